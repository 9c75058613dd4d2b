// @ts-check
// Has the server keep each edit, so that none is lost with the tab.

import { isEdited, manifests, shownVersion } from "./manifests.js";
import { MOST_SENT, ask, askAtOnce } from "./server.js";
import { showState } from "./status.js";
import { recall, remember } from "./storage.js";

/** @typedef {import("./manifests.js").Draft} Draft */
/** @typedef {import("./manifests.js").Manifest} Manifest */

/** A browser lets a request outlive its tab only if the body is under 64 KiB. */
const MOST_SENT_ON_CLOSING = 60_000;
/** How long to wait before a draft that was not kept is sent again, in milliseconds. */
const RETRY = 3000;
/** A server that is suspended never answers, and the user must hear that their draft is not kept. */
const PATIENCE = 5000;
const TAB = crypto.randomUUID();

/** Whether this tab has the key, without which the server keeps no drafts. */
let hasKey = false;
let draftsSent = 0;

export function beginKeepingDrafts() {
  hasKey = true;
}

/**
 * Where this tab holds edits that the server does not have yet.
 * @param {Manifest} manifest
 */
const unsentKey = (manifest) => `unsent ${manifest.file?.id ?? manifest.id}`;

/**
 * @param {Manifest} manifest
 * @param {boolean} [isClosing]
 * @returns {Promise<{ rival?: Draft | null, refusal?: string }>}
 */
function sendDraft(manifest, isClosing = false) {
  const body = new Blob([manifest.text]);
  if (body.size >= MOST_SENT) return Promise.resolve({ refusal: "the text is larger than 1 MiB." });
  const query = new URLSearchParams({
    document: manifest.id,
    base: manifest.base,
    seen: manifest.seen,
    tab: TAB,
    sequence: String(++draftsSent),
    discard: String(!isEdited(manifest)),
  });
  const address = `/draft?${query}`;
  if (!isClosing) return ask(address, { method: "POST", body, signal: AbortSignal.timeout(PATIENCE) });
  return askAtOnce(address, { method: "POST", body, keepalive: body.size < MOST_SENT_ON_CLOSING });
}

/**
 * Sends the draft until the server has the latest, one request at a time.
 * @param {Manifest} manifest
 */
async function keep(manifest) {
  if (manifest.isSending || manifest.isKept || manifest.rival) return;
  if (!hasKey) {
    manifest.trouble = "this tab was not opened with the link that pinfold printed.";
    return showState();
  }
  const { text, base, original } = manifest;
  manifest.isSending = true;
  const { rival, refusal } = await sendDraft(manifest).catch(() => ({
    rival: null,
    refusal: "pinfold has stopped, or has a new link. Copy or download your text.",
  }));
  manifest.isSending = false;
  manifest.rival = rival ?? null;
  manifest.trouble = refusal ?? null;
  const isLatest =
    text === manifest.text && base === manifest.base && original === manifest.original;
  manifest.isKept = isLatest && !rival && !refusal;
  if (manifest.isKept) remember(unsentKey(manifest), "");
  showState();
  if (refusal && isLatest) setTimeout(keep, RETRY, manifest);
  else keep(manifest);
}

/**
 * Notes that the text or its base has changed, and has the server keep that.
 * @param {Manifest} manifest
 */
export function changed(manifest) {
  if (!isEdited(manifest)) manifest.base = shownVersion(manifest.file) ?? manifest.base;
  const { text, base, seen } = manifest;
  const unsent = { text, base, seen, tab: TAB };
  remember(unsentKey(manifest), isEdited(manifest) ? JSON.stringify(unsent) : "");
  manifest.isKept = false;
  keep(manifest);
  showState();
}

/**
 * Takes up what was typed just before a reload, or while the server was away. That is newer than the draft.
 * @param {Manifest} manifest
 * @param {Draft | null | undefined} draft
 */
export function recoverUnsent(manifest, draft) {
  const unsent = JSON.parse(recall(unsentKey(manifest)) || "null");
  if (unsent) {
    const seen = draft?.tab === unsent.tab ? manifest.seen : unsent.seen;
    Object.assign(manifest, { text: unsent.text, base: unsent.base, seen });
  }
  // A draft that the file has caught up with, as when a download was saved over it, is discarded.
  if (unsent || (draft && !isEdited(manifest))) changed(manifest);
}

/** Another tab may have discarded or replaced this tab's drafts while it was in the background. */
export function keepAgain() {
  for (const manifest of [...manifests.values()].filter(isEdited)) changed(manifest);
}

/** The manifests whose edits the server does not have. */
const unkept = () => [...manifests.values()].filter((it) => !it.isKept);

export function sendOnClosing() {
  for (const manifest of hasKey ? unkept() : []) sendDraft(manifest, true).catch(() => {});
}

export function wouldClosingLoseEdits() {
  /** @param {Manifest} it */
  const wouldBeLost = (it) =>
    it.trouble || it.rival || new Blob([it.text]).size >= MOST_SENT_ON_CLOSING;
  return unkept().filter(isEdited).some(wouldBeLost);
}
