// @ts-check
// Joins the editor to the compiler: the choice of manifest, its draft, saving, and each round trip.

import * as editor from "./editor.js";
import { counted, find, make, sentence } from "./elements.js";
import { showPreview, showTrial } from "./report.js";

/**
 * @typedef {{ name: string, text: string }} Example
 * @typedef {Example & { id: string, quoted_path: string, version: string | null, exists: boolean,
 *   problem: string | null }} DiskFile
 * @typedef {{ text: string, base: string, tab: string, sequence: number }} Draft
 * @typedef {{ examples: Example[], file: DiskFile | null, notice: string | null,
 *   drafts: Record<string, Draft | null> | null }} Documents
 * @typedef {{ problems: import("./editor.js").Problem[],
 *   preview: import("./report.js").Preview | null,
 *   trial: import("./report.js").Trial | null }} Answer
 * @typedef {{ label: string, value: string, input: (value: string) => object }} Sample
 */

/**
 * One of the manifests that can be chosen.
 * @typedef {object} Manifest
 * @property {string} id The server's name for it.
 * @property {string} name
 * @property {HTMLOptionElement} option
 * @property {DiskFile | null} file The user's file as it was last seen, if this is that.
 * @property {string} original The text without any edit.
 * @property {string} text The text with the edits.
 * @property {string} base The version of the file that the edits began from.
 * @property {string} seen The revision of the last draft that this tab took from the server.
 * @property {Draft | null} rival A draft that another tab has kept since.
 * @property {boolean} isKept Whether the server has the edits as they are now.
 * @property {boolean} isSending
 * @property {string | null} trouble Why the server does not have them.
 */

/** Long enough to skip the keystrokes within a word, in milliseconds. */
const PAUSE = 120;
/** The compiler refuses more than 1 MiB, and needs only one byte more to say so. */
const MOST_SENT = 2 ** 20 + 1;
/** The compiler stops after this many problems. */
const MOST_PROBLEMS = 50;
/** A browser lets a request outlive its tab only if the body is under 64 KiB. */
const MOST_SENT_ON_CLOSING = 60_000;
/** How long to wait before a draft that was not kept is sent again, in milliseconds. */
const RETRY = 3000;

const KEY = { "pinfold-key": encodeURIComponent(location.hash.slice(1)) };
const TAB = crypto.randomUUID();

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
const saver = find("save", HTMLButtonElement);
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
/** The chosen manifest, once the server has listed them. @type {Manifest | undefined} */
let current;
/** Whether this tab has the key, without which the server keeps no drafts. */
let hasKey = false;
let draftsSent = 0;
let isSaving = false;
/** Counts saves, so that a look at the file from before one is not taken for a change. */
let saves = 0;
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
  const advice = "If “pinfold manifest serve” has stopped, start it again and open its new link.";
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
  // A session reads the file in the language that its name says, so the preview must too.
  const name = current?.file?.name ?? "";
  const address = `/compile?${new URLSearchParams({ name, tool: tool.value, input })}`;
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
    const more = problems.length >= MOST_PROBLEMS ? " or more" : "";
    announce(
      counted(problems.length, "problem") + more,
      "bad",
      `The manifest does not compile.${last}`,
    );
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

/**
 * Text with line ends as a textarea has them.
 * @param {string} text
 */
const normal = (text) => text.replace(/\r\n?/g, "\n");

/** @param {Draft} draft */
const revision = ({ tab, sequence }) => `${tab}-${sequence}`;

/** @param {Manifest} manifest */
const isEdited = (manifest) => manifest.text !== manifest.original;

/**
 * The file's version, if its text can be shown. What the user has not seen is no base for edits.
 * @param {DiskFile | null} file
 */
const shownVersion = (file) => (file?.problem ? null : file?.version);

/**
 * Whether the file has changed on disk since the edits began.
 * @param {Manifest} manifest
 */
function isInConflict(manifest) {
  const version = manifest.file?.version;
  return Boolean(version) && version !== manifest.base && isEdited(manifest);
}

/**
 * Where this tab holds edits that the server does not have yet.
 * @param {Manifest} manifest
 */
const unsentKey = (manifest) => `unsent ${manifest.file?.id ?? manifest.id}`;

/** @param {string | null | undefined} text */
function notify(text) {
  const notice = find("notice", HTMLElement);
  notice.textContent = text ? sentence(text) : "";
  notice.hidden = !text;
}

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
  const keepalive = isClosing && body.size < MOST_SENT_ON_CLOSING;
  return ask(`/draft?${query}`, { method: "POST", headers: KEY, body, keepalive });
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
function changed(manifest) {
  if (!isEdited(manifest)) manifest.base = shownVersion(manifest.file) ?? manifest.base;
  const { text, base, seen } = manifest;
  const unsent = { text, base, seen, tab: TAB };
  remember(unsentKey(manifest), isEdited(manifest) ? JSON.stringify(unsent) : "");
  manifest.isKept = false;
  keep(manifest);
  showState();
}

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

async function lookAtFile() {
  const manifest = manifests.get("file");
  if (!manifest || isSaving) return;
  const savesBefore = saves;
  // The next edit or save reports a server that has gone.
  const file = await ask("/file", { headers: KEY }).catch(() => null);
  if (file && savesBefore === saves) seeFile(manifest, file);
}

/** @param {string} [base] The version of the file that may be replaced. */
async function save(base = current?.base) {
  const manifest = current;
  if (!manifest?.file || isSaving) return;
  const { text, file } = manifest;
  const body = new Blob([text]);
  if (body.size >= MOST_SENT) return notify("The text is larger than 1 MiB, and was not saved.");
  isSaving = true;
  saves++;
  const address = `/save?${new URLSearchParams({ base: base ?? "" })}`;
  const answer = await ask(address, { method: "POST", headers: KEY, body }).catch((error) => ({
    refusal: `${file.name} was not saved: ${error.message}.`,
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

function keepMine() {
  if (!current?.rival) return save(current?.file?.version ?? undefined);
  current.seen = revision(current.rival);
  current.rival = null;
  changed(current);
}

function takeTheirs() {
  if (!current) return;
  const { rival } = current;
  if (rival) Object.assign(current, { rival: null, seen: revision(rival), base: rival.base });
  editor.replace(rival?.text ?? current.original);
  edited();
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
function showState() {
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

function open() {
  current = manifests.get(chooser.value);
  editor.load(current?.text ?? "");
  remember(`chosen ${location.hash}`, chooser.value);
  report.hidden = isNewManifest = true;
  showState();
  compile();
}

function edited() {
  if (!current) return;
  current.text = editor.field.value;
  changed(current);
  compileSoon();
}

/**
 * As the compiler decides it: the first line that says anything is `[table]` or `key =`.
 * @param {string} text
 */
function isToml(text) {
  return /^(\[|[^:=]*=)/.test(/^[^\S\n]*([^#\s].*)/m.exec(text)?.[1] ?? "");
}

/**
 * The manifest's own name, unless its ending would have the text read in the wrong language.
 * @param {Manifest} manifest
 */
function downloadName({ id, name, text }) {
  const stem = id === "new" ? "manifest" : name.replace(/\.(ya?ml|json|toml)$/i, "");
  if (isToml(text)) return /\.toml$/i.test(name) ? name : `${stem}.toml`;
  return /\.(ya?ml|json)$/i.test(name) ? name : `${stem}.yaml`;
}

function download() {
  if (!current) return;
  const link = make("a", "");
  link.download = downloadName(current);
  link.href = URL.createObjectURL(new Blob([current.text], { type: "application/octet-stream" }));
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
  // What was typed just before a reload, or while the server was away, is newer than the draft.
  const unsent = JSON.parse(recall(unsentKey(manifest)) || "null");
  if (unsent) {
    const seen = draft?.tab === unsent.tab ? manifest.seen : unsent.seen;
    Object.assign(manifest, { text: unsent.text, base: unsent.base, seen });
  }
  // A draft that the file has caught up with, as when a download was saved over it, is discarded.
  if (unsent || (draft && !isEdited(manifest))) changed(manifest);
  return manifest.option;
}

/** @param {Documents} documents */
function offer({ examples, file, drafts, notice }) {
  hasKey = drafts !== null;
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

/** The manifests whose edits the server does not have. */
const unkept = () => [...manifests.values()].filter((it) => !it.isKept);

editor.field.addEventListener("input", edited);
chooser.addEventListener("change", open);
argument.addEventListener("input", compileSoon);
tool.addEventListener("change", () => {
  chooseTool(tool.value);
  compile();
});
revert.addEventListener("click", () => {
  editor.replace(current?.original ?? "");
  edited();
});
saver.addEventListener("click", () => save());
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
addEventListener("pagehide", () => {
  for (const manifest of hasKey ? unkept() : []) sendDraft(manifest, true).catch(() => {});
});
addEventListener("beforeunload", (event) => {
  /** @param {Manifest} it */
  const wouldBeLost = (it) =>
    it.trouble || it.rival || new Blob([it.text]).size >= MOST_SENT_ON_CLOSING;
  if (unkept().filter(isEdited).some(wouldBeLost)) event.preventDefault();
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
ask("/documents", { headers: KEY }).then(offer, lost);
