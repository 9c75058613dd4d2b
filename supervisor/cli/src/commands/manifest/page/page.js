// @ts-check
// Joins the editor to the compiler: the choice of manifest, its draft, and each round trip.

import * as editor from "./editor.js";
import { counted, find, make } from "./elements.js";
import { showPreview, showTrial } from "./report.js";

/**
 * @typedef {{ name: string, text: string }} Manifest
 * @typedef {{ examples: Manifest[], file: Manifest | null, notice: string | null }} Documents
 * @typedef {{ problems: import("./editor.js").Problem[],
 *   preview: import("./report.js").Preview | null,
 *   trial: import("./report.js").Trial | null }} Answer
 * @typedef {{ label: string, value: string, input: (value: string) => object }} Sample
 */

/** Long enough to skip the keystrokes within a word, in milliseconds. */
const PAUSE = 120;
/** The compiler refuses more than 1 MiB, and needs only one byte more to say so. */
const MOST_SENT = 2 ** 20 + 1;

/** @type {Record<string, Sample>} */
const SAMPLES = {
  Bash: { label: "Command", value: "git status && git push", input: (command) => ({ command }) },
  Read: { label: "File to read", value: "README.md", input: (file_path) => ({ file_path }) },
  Grep: { label: "Directory to search", value: ".", input: (path) => ({ path, pattern: "" }) },
  Write: {
    label: "File to write",
    value: "notes.md",
    input: (file_path) => ({ file_path, content: "" }),
  },
  Edit: {
    label: "File to edit",
    value: "src/main.rs",
    input: (file_path) => ({ file_path, old_string: "a", new_string: "b" }),
  },
  WebFetch: {
    label: "Address",
    value: "https://example.com/",
    input: (url) => ({ url, prompt: "" }),
  },
  WebSearch: { label: "Query", value: "release notes", input: (query) => ({ query }) },
};

const chooser = find("documents", HTMLSelectElement);
const revert = find("revert", HTMLButtonElement);
const tool = find("tool", HTMLSelectElement);
const argument = find("argument", HTMLInputElement);
const report = find("report", HTMLElement);
const themer = find("theme", HTMLButtonElement);
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** @type {Map<string, Manifest>} */
const manifests = new Map();
/** What this tab remembers, also where the browser keeps no storage. @type {Map<string, string>} */
const memory = new Map();
let round = new AbortController();
let timer = 0;
/** Whether the trial call should move to a tool that the next preview offers. */
let isNewManifest = true;

/** @param {string} key */
function recall(key) {
  try {
    return memory.get(key) ?? sessionStorage.getItem(key);
  } catch {
    return null;
  }
}

/**
 * @param {string} key
 * @param {string} value
 */
function remember(key, value) {
  memory.set(key, value);
  try {
    sessionStorage.setItem(key, value);
  } catch {
    // Storage is full or forbidden, so this lasts only until the page is loaded again.
  }
}

/**
 * @param {string} text
 * @param {"good" | "bad" | ""} tone
 * @param {string | null} [stale] Why the report does not show the text as it is now.
 */
function announce(text, tone, stale = null) {
  const [status, note] = [find("status", HTMLElement), find("stale", HTMLElement)];
  if (status.textContent !== text) status.textContent = text;
  status.className = tone;
  note.textContent = stale;
  note.hidden = !stale;
  report.classList.toggle("stale", Boolean(stale));
  report.inert = Boolean(stale);
}

/** @param {unknown} error */
function lost(error) {
  const cause = error instanceof Error ? error.message : "no answer";
  const advice = "If “pinfold manifest serve” has stopped, start it again. Your text is kept.";
  announce("Not connected", "bad", `Pinfold did not answer (${cause}). ${advice}`);
}

/**
 * @param {string} address
 * @param {RequestInit} options
 */
async function ask(address, options) {
  const response = await fetch(address, options);
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

async function compile() {
  round.abort();
  const { signal } = (round = new AbortController());
  if (editor.field.value.trim() === "") {
    editor.mark([]);
    report.hidden = true;
    return announce(
      "Empty",
      "",
      "Paste a manifest, or choose an example. Its verdicts appear here.",
    );
  }
  const input = JSON.stringify(SAMPLES[tool.value].input(argument.value));
  const address = `/compile?${new URLSearchParams({ tool: tool.value, input })}`;
  const body = new Blob([editor.field.value]).slice(0, MOST_SENT);
  try {
    show(await ask(address, { method: "POST", body, signal }));
  } catch (error) {
    if (!signal.aborted) lost(error);
  }
}

/** @param {Answer} answer */
function show({ problems, preview, trial }) {
  editor.mark(problems);
  if (!preview) {
    const last = report.hidden ? "" : " This is the last version that did.";
    announce(counted(problems.length, "problem"), "bad", `The manifest does not compile.${last}`);
    return;
  }
  if (isNewManifest) {
    isNewManifest = false;
    const offered = preview.tools.filter((row) => row.clean.verdict !== "ABSENT");
    const first = Object.keys(SAMPLES).find((name) => offered.some((row) => row.name === name));
    if (first && first !== tool.value) {
      chooseTool(first);
      compile();
      return;
    }
  }
  showPreview(preview);
  showTrial(trial);
  report.hidden = false;
  announce("Compiles", "good");
}

function compileSoon() {
  clearTimeout(timer);
  timer = setTimeout(compile, PAUSE);
}

/** @param {string} name */
function chooseTool(name) {
  tool.value = name;
  argument.value = SAMPLES[name].value;
  argument.ariaLabel = argument.placeholder = SAMPLES[name].label;
}

/** The chosen manifest before any edit, with line ends as a textarea has them. */
function original() {
  return manifests.get(chooser.value)?.text.replace(/\r\n?/g, "\n") ?? "";
}

/** A draft is kept with the text that it began from, and dropped if the file has changed since. */
function open() {
  const began = recall(`original ${chooser.value}`);
  editor.load((began === original() ? recall(`draft ${chooser.value}`) : null) ?? original());
  revert.disabled = editor.field.value === original();
  remember(`chosen ${location.hash}`, chooser.value);
  report.hidden = isNewManifest = true;
  compile();
}

function edited() {
  remember(`original ${chooser.value}`, original());
  remember(`draft ${chooser.value}`, editor.field.value);
  revert.disabled = editor.field.value === original();
  compileSoon();
}

function download() {
  const text = editor.field.value;
  const stem = manifests.get(chooser.value)?.name.replace(/\.(ya?ml|toml)$/, "");
  const link = make("a", "");
  link.download = `${stem}.${/^world_id\s*=/m.test(text) ? "toml" : "yaml"}`;
  link.href = URL.createObjectURL(new Blob([text]));
  link.click();
  URL.revokeObjectURL(link.href);
}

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

/** @param {Documents} documents */
function offer({ examples, file, notice }) {
  const blank = { name: "new manifest", text: "" };
  for (const [label, group] of Object.entries({
    Yours: file ? [file, blank] : [blank],
    Examples: examples,
  })) {
    const options = group.map((manifest) => {
      manifests.set(`${label} ${manifest.name}`, manifest);
      return new Option(manifest.name, `${label} ${manifest.name}`);
    });
    chooser.append(Object.assign(make("optgroup", "", ...options), { label }));
  }
  const last = recall(`chosen ${location.hash}`) ?? "";
  const first = file ? `Yours ${file.name}` : `Examples ${examples[0].name}`;
  chooser.value = manifests.has(last) ? last : first;
  Object.assign(find("notice", HTMLElement), { textContent: notice, hidden: !notice });
  open();
}

editor.field.addEventListener("input", edited);
chooser.addEventListener("change", open);
argument.addEventListener("input", compileSoon);
tool.addEventListener("change", () => {
  chooseTool(tool.value);
  compile();
});
revert.addEventListener("click", () => {
  editor.field.select();
  if (!editor.type(original())) editor.load(original());
  edited();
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
tool.append(...Object.keys(SAMPLES).map((name) => new Option(name)));
chooseTool("Bash");
const key = encodeURIComponent(location.hash.slice(1));
ask("/documents", { headers: { "pinfold-key": key } }).then(offer, lost);
