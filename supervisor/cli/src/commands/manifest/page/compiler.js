// @ts-check
// Has the text compiled, with a trial call, and shows the answer.

import * as editor from "./editor.js";
import { counted, find } from "./elements.js";
import { current } from "./manifests.js";
import { showPreview, showTrial } from "./report.js";
import { MOST_SENT, ask } from "./server.js";

/**
 * @typedef {{ problems: import("./editor.js").Problem[],
 *   preview: import("./report.js").Preview | null,
 *   trial: import("./report.js").Trial | null }} Answer
 * @typedef {{ label: string, value: string, input: (value: string) => object }} Sample
 */

/** Long enough to skip the keystrokes within a word, in milliseconds. */
const PAUSE = 120;
/** The compiler stops after this many problems. */
const MOST_PROBLEMS = 50;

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

const tool = find("tool", HTMLSelectElement);
const argument = find("argument", HTMLInputElement);
const report = find("report", HTMLElement);

let round = new AbortController();
let timer = 0;
/** Whether the trial call should move to a tool that the next preview offers. */
let isNewManifest = true;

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
export function lost(error) {
  const cause = error instanceof Error ? error.message : "no answer";
  const advice = "If “pinfold manifest serve” has stopped, start it again and open its new link.";
  announce("Not connected", "bad", `Pinfold did not answer (${cause}). ${advice}`);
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

export function compileSoon() {
  clearTimeout(timer);
  timer = setTimeout(compile, PAUSE);
}

export function compileAnotherManifest() {
  report.hidden = isNewManifest = true;
  compile();
}

/** @param {string} name */
function chooseTool(name) {
  tool.value = name;
  argument.value = SAMPLES[name].value;
  argument.ariaLabel = argument.placeholder = SAMPLES[name].label;
}

export function offerTrialCalls() {
  tool.append(...Object.keys(SAMPLES).map((name) => new Option(name)));
  chooseTool("Bash");
  argument.addEventListener("input", compileSoon);
  tool.addEventListener("change", () => {
    chooseTool(tool.value);
    compile();
  });
}
