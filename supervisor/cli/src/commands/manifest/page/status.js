// @ts-check
// Says where the text is kept, and what the user has to choose.

import { find, make, sentence } from "./elements.js";
import { current, downloadName, isEdited, isInConflict, manifests } from "./manifests.js";

/** @typedef {import("./manifests.js").Manifest} Manifest */

const saver = find("save", HTMLButtonElement);
const revert = find("revert", HTMLButtonElement);

/** @param {string | null | undefined} text */
export function notify(text) {
  const notice = find("notice", HTMLElement);
  notice.textContent = text ? sentence(text) : "";
  notice.hidden = !text;
}

/**
 * The words of the choice that the user has to make, if there is one.
 * @param {Manifest} manifest
 */
function choice(manifest) {
  const { name, file, rival, original } = manifest;
  if (rival) {
    const text = "Another tab has a different draft of this manifest. Only one can be kept.";
    return { text, mine: "Keep this tab’s", theirs: "Use the other tab’s", other: rival.text };
  }
  if (!isInConflict(manifest)) return null;
  if (!file?.exists) {
    const text = `${name} has been removed from the disk.`;
    return { text, mine: "Save it again", theirs: "Discard my text", other: "" };
  }
  const text = `${name} has changed on disk since your edits began. Nothing has been overwritten.`;
  return { text, mine: "Overwrite the file", theirs: "Use the file’s version", other: original };
}

/** @param {Manifest} manifest */
function showChoice(manifest) {
  const words = choice(manifest);
  find("conflict", HTMLElement).hidden = !words;
  if (!words) return;
  say("conflict-text", words.text);
  say("keep-mine", words.mine);
  say("take-theirs", words.theirs);
  find("conflict-details", HTMLElement).hidden = words.other === "";
  const mine = new Set(manifest.text.split("\n"));
  const theirs = document.createDocumentFragment();
  for (const line of words.other.split("\n")) {
    theirs.append(mine.has(line) ? line : make("mark", "", line), "\n");
  }
  theirs.normalize();
  find("theirs", HTMLElement).replaceChildren(theirs);
}

/**
 * A screen reader announces a status whenever it is set, so an unchanged one is left alone.
 * @param {string} id
 * @param {string} text
 */
function say(id, text) {
  const element = find(id, HTMLElement);
  if (element.textContent !== text) element.textContent = text;
}

/** @param {Manifest} manifest */
function whereTheTextIs(manifest) {
  const { name, file, rival, trouble } = manifest;
  if (!isEdited(manifest)) {
    if (!file) return "Your edits are kept as a draft. Download makes a file of them.";
    return file.exists && !file.problem ? `Saved in ${name}.` : `${name} cannot be read.`;
  }
  if (trouble) return `This draft is not being kept: ${trouble}`;
  if (rival) return "This draft is not being kept until you choose.";
  return file ? `Not saved to ${name} yet. A draft is kept.` : "A draft is kept.";
}

/** Shows whether the text is saved, any choice to be made, and how to run the result. */
export function showState() {
  for (const manifest of manifests.values()) {
    const label = manifest.name + (isEdited(manifest) ? " (draft)" : "");
    if (manifest.option.text !== label) manifest.option.text = label;
  }
  if (!current) return;
  const { file, rival, trouble } = current;
  const hasEdits = isEdited(current);
  saver.hidden = !file;
  saver.disabled = revert.disabled = !hasEdits;
  say("kept", whereTheTextIs(current));
  find("kept", HTMLElement).className = hasEdits && (trouble || rival) ? "bad" : "";
  showChoice(current);
  const unsaved = hasEdits ? "Save the manifest first. Then run" : "Run";
  const first = file ? unsaved : "Download the manifest, and move it to your project. Then run";
  say("run-lead", `${first} this in your project’s directory:`);
  say("command", `pinfold --manifest ${file?.quoted_path ?? downloadName(current)} claude`);
}
