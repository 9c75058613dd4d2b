// @ts-check
// Saves the text to its file or as a download, and follows the file on disk.

import { edited, open } from "./chooser.js";
import { changed } from "./drafts.js";
import * as editor from "./editor.js";
import { make } from "./elements.js";
import { current, downloadName, isEdited, manifests, normal, revision } from "./manifests.js";
import { MOST_SENT, ask } from "./server.js";
import { notify, showState } from "./status.js";

/** @typedef {import("./manifests.js").DiskFile} DiskFile */
/** @typedef {import("./manifests.js").Manifest} Manifest */

let isSaving = false;
/** Counts saves, so that a look at the file from before one is not taken for a change. */
let saves = 0;

/**
 * Takes in the file as it now is. Edits stay, and without any the editor follows the file.
 * @param {Manifest} manifest
 * @param {DiskFile} file
 */
function seeFile(manifest, file) {
  const before = manifest.file;
  manifest.file = file;
  if (file.problem !== before?.problem) notify(file.problem);
  if (file.version === null || file.version === before?.version) return showState();
  // The editor may hold the last copy of a file that is gone or spoilt.
  const follows = !isEdited(manifest) && file.exists && !file.problem;
  manifest.original = normal(file.text);
  if (follows) {
    manifest.text = manifest.original;
    manifest.base = file.version;
    if (manifest === current) open();
    return;
  }
  changed(manifest);
}

export async function lookAtFile() {
  const manifest = manifests.get("file");
  if (!manifest || isSaving) return;
  const savesBefore = saves;
  // The next edit or save reports a server that has gone.
  const file = await ask("/file").catch(() => null);
  if (file && savesBefore === saves) seeFile(manifest, file);
}

/** @param {string} [base] The version of the file that may be replaced. */
export async function save(base = current?.base) {
  const manifest = current;
  if (!manifest?.file || isSaving) return;
  const { text, file } = manifest;
  const body = new Blob([text]);
  if (body.size >= MOST_SENT) return notify("The text is larger than 1 MiB, and was not saved.");
  isSaving = true;
  saves++;
  const address = `/save?${new URLSearchParams({ base: base ?? "" })}`;
  const answer = await ask(address, { method: "POST", body }).catch((error) => ({
    refusal: `The file ${file.name} was not saved (${error.message}). Is pinfold manifest serve still running?`,
  }));
  isSaving = false;
  notify(answer.refusal);
  if (answer.conflict) seeFile(manifest, answer.conflict);
  if (answer.saved) {
    manifest.file = { ...file, text, version: answer.saved, exists: true, problem: null };
    manifest.original = text;
    manifest.base = answer.saved;
    changed(manifest);
  }
}

export function keepMine() {
  if (!current?.rival) return save(current?.file?.version ?? undefined);
  current.seen = revision(current.rival);
  current.rival = null;
  changed(current);
}

export function takeTheirs() {
  if (!current) return;
  const { rival } = current;
  if (rival) Object.assign(current, { rival: null, seen: revision(rival), base: rival.base });
  editor.replace(rival?.text ?? current.original);
  edited();
}

export function download() {
  if (!current) return;
  const link = make("a", "");
  link.download = downloadName(current);
  link.href = URL.createObjectURL(new Blob([current.text], { type: "application/octet-stream" }));
  link.click();
  URL.revokeObjectURL(link.href);
}
