// @ts-check
// Joins the page's controls to what they do, and starts it.

import { chooser, edited, offer, open } from "./chooser.js";
import { lost, offerTrialCalls } from "./compiler.js";
import { keepAgain, sendOnClosing, wouldClosingLoseEdits } from "./drafts.js";
import * as editor from "./editor.js";
import { find } from "./elements.js";
import { current, isEdited } from "./manifests.js";
import { download, keepMine, lookAtFile, save, takeTheirs } from "./saving.js";
import { askForDocuments } from "./server.js";
import { recall, remember } from "./storage.js";

const themer = find("theme", HTMLButtonElement);
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

async function copy() {
  const button = find("copy", HTMLButtonElement);
  const copied = navigator.clipboard.writeText(editor.field.value);
  button.textContent = await copied.then(
    () => "Copied",
    () => "Not allowed",
  );
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

/** The system's theme holds until the button is used. */
function useTheme() {
  const theme = recall("theme") ?? (systemIsDark.matches ? "dark" : "light");
  const other = theme === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = theme;
  themer.value = other;
  themer.textContent = other === "dark" ? "Dark" : "Light";
  themer.ariaLabel = `Use the ${other} theme`;
}

editor.field.addEventListener("input", edited);
chooser.addEventListener("change", open);
find("revert", HTMLButtonElement).addEventListener("click", () => {
  editor.replace(current?.original ?? "");
  edited();
});
find("save", HTMLButtonElement).addEventListener("click", () => save());
addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey) || !current) return;
  event.preventDefault();
  if (!current.file) download();
  else if (isEdited(current)) save();
});
find("keep-mine", HTMLButtonElement).addEventListener("click", keepMine);
find("take-theirs", HTMLButtonElement).addEventListener("click", takeTheirs);
find("how", HTMLButtonElement).addEventListener("click", () => find("run", HTMLElement).focus());
addEventListener("focus", lookAtFile);
addEventListener("focus", keepAgain);
addEventListener("pagehide", sendOnClosing);
addEventListener("beforeunload", (event) => {
  if (wouldClosingLoseEdits()) event.preventDefault();
});
find("copy", HTMLButtonElement).addEventListener("click", copy);
find("download", HTMLButtonElement).addEventListener("click", download);
themer.addEventListener("click", () => {
  remember("theme", themer.value);
  useTheme();
});
systemIsDark.addEventListener("change", useTheme);
// A new link to the same port differs only in its key, and the browser would not load it.
addEventListener("hashchange", () => location.reload());

useTheme();
offerTrialCalls();
askForDocuments().then(offer, lost);
