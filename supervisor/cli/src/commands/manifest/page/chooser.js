// @ts-check
// Offers the manifests, and joins the chosen one to the editor.

import { compileAnotherManifest, compileSoon } from "./compiler.js";
import { beginKeepingDrafts, changed, recoverUnsent } from "./drafts.js";
import * as editor from "./editor.js";
import { find, make } from "./elements.js";
import {
  choose,
  current,
  isEdited,
  manifests,
  normal,
  revision,
  shownVersion,
} from "./manifests.js";
import { notify, showState } from "./status.js";
import { recall, remember } from "./storage.js";

/** @typedef {import("./manifests.js").DiskFile} DiskFile */
/** @typedef {import("./manifests.js").Documents} Documents */
/** @typedef {import("./manifests.js").Draft} Draft */
/** @typedef {import("./manifests.js").Example} Example */
/** @typedef {import("./manifests.js").Manifest} Manifest */

export const chooser = find("documents", HTMLSelectElement);

export function open() {
  choose(chooser.value);
  editor.load(current?.text ?? "");
  remember(`chosen ${location.hash}`, chooser.value);
  showState();
  compileAnotherManifest();
}

export function edited() {
  if (!current) return;
  current.text = editor.field.value;
  changed(current);
  compileSoon();
}

/**
 * Adds a manifest to those that can be chosen, with its draft if it has one.
 * @param {string} id
 * @param {Example} source
 * @param {DiskFile | null} file
 * @param {Draft | null | undefined} draft
 */
function add(id, { name, text }, file, draft) {
  /** @type {Manifest} */
  const manifest = {
    id,
    name,
    file,
    option: new Option(name, id),
    original: normal(text),
    text: draft?.text ?? normal(text),
    base: draft?.base ?? shownVersion(file) ?? "",
    seen: draft ? revision(draft) : "",
    rival: null,
    isKept: true,
    isSending: false,
    trouble: null,
  };
  manifests.set(id, manifest);
  recoverUnsent(manifest, draft);
  return manifest.option;
}

/** @param {Documents} documents */
export function offer({ examples, file, drafts, notice }) {
  if (drafts) beginKeepingDrafts();
  const blank = { name: "new manifest", text: "" };
  const yours = [
    file && add("file", file, file, drafts?.file),
    add("new", blank, null, drafts?.new),
  ];
  const others = examples.map((it) => add(it.name, it, null, drafts?.[it.name]));
  chooser.append(
    Object.assign(make("optgroup", "", ...yours), { label: "Yours" }),
    Object.assign(make("optgroup", "", ...others), { label: "Examples" }),
  );
  const last = recall(`chosen ${location.hash}`) ?? "";
  const first = file ? "file" : ([...manifests.values()].find(isEdited)?.id ?? examples[0].name);
  chooser.value = manifests.has(last) ? last : first;
  notify(file?.problem ?? notice);
  editor.field.readOnly = false;
  open();
}
