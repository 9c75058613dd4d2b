// @ts-check
// The editor: a plain textarea, with numbered and coloured lines drawn behind it.

import { find, make, prose } from "./elements.js";

/** @typedef {{ line: number, message: string, suggestion: string }} Problem */

// Beyond these, drawing would make typing slow, so the textarea shows its own text.
const MOST_LINES = 4000;
const LONGEST_COLOURED = 500;

// For colour only: what a manifest means is up to the compiler.
const TOKENS =
  /(?<comment>(?<!\S)#.*)|(?<string>"(?:[^"\\]|\\.)*"|'[^']*')|(?<key>[\w$.-]+(?=:(?:\s|$)|\s*=)|^\[\[?[\w.]+\]\]?)|(?<term>![A-Za-z]+|(?<![\w-])(?:[A-Z][A-Za-z]+|true|false|\d+)(?![\w-]))/g;

const frame = find("editor", HTMLElement);
const lines = find("lines", HTMLElement);
const list = find("problems", HTMLElement);
export const field = find("text", HTMLTextAreaElement);

/** @type {string[]} */
let drawn = [];

/** @param {string} text */
function colour(text) {
  const line = make("div", "line");
  let done = 0;
  for (const token of text.length > LONGEST_COLOURED ? [] : text.matchAll(TOKENS)) {
    const kind = Object.entries(token.groups ?? {}).find(([, found]) => found)?.[0] ?? "";
    line.append(make("span", "", text.slice(done, token.index)), make("span", kind, token[0]));
    done = token.index + token[0].length;
  }
  line.append(make("span", "", text.slice(done)));
  return line;
}

/** Draws again the lines that have changed. */
function draw() {
  const all = field.value.split("\n");
  const next = all.length > MOST_LINES ? [] : all;
  frame.classList.toggle("plain", next !== all);
  const common = Math.min(drawn.length, next.length);
  let [head, tail] = [0, 0];
  while (head < common && drawn[head] === next[head]) head++;
  while (head + tail < common && drawn.at(-1 - tail) === next.at(-1 - tail)) tail++;
  const old = [...lines.children];
  for (const line of old.slice(head, old.length - tail)) line.remove();
  const fresh = document.createDocumentFragment();
  fresh.append(...next.slice(head, next.length - tail).map(colour));
  lines.insertBefore(fresh, old[old.length - tail] ?? null);
  drawn = next;
  // The browser scrolls the textarea to its caret before the lines have made room.
  if (next === all) {
    frame.scrollTop += field.scrollTop;
    field.scrollTop = 0;
  }
}

/** @param {string} text */
export function load(text) {
  field.value = text;
  field.setSelectionRange(0, 0);
  draw();
  frame.scrollTop = 0;
}

/**
 * Replaces the selection as typing would, so that it can be undone.
 * @param {string} text
 */
export function type(text) {
  field.focus();
  return document.execCommand(text ? "insertText" : "delete", false, text);
}

/**
 * Replaces all of the text, so that Undo brings it back.
 * @param {string} text
 */
export function replace(text) {
  if (field.value === text) return;
  field.select();
  if (!type(text)) load(text);
}

/** @param {number} number */
function goTo(number) {
  const all = field.value.split("\n");
  const start = all.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  const line = all[number - 1] ?? "";
  field.setSelectionRange(start + line.length - line.trimStart().length, start + line.length);
  field.focus({ preventScroll: drawn.length > 0 });
  lines.children[number - 1]?.scrollIntoView({ block: "center" });
}

/** @param {Problem[]} problems */
export function mark(problems) {
  for (const line of lines.querySelectorAll(".wrong")) line.classList.remove("wrong");
  const items = problems.map(({ line, message, suggestion }) => {
    lines.children[line - 1]?.classList.add("wrong");
    const where = make("span", "where", `Line ${line}`);
    const button = make("button", "", where, prose("", message), prose("fix", suggestion));
    button.addEventListener("click", () => goTo(line));
    return make("li", "", button);
  });
  const height = frame.clientHeight;
  list.replaceChildren(...items);
  list.hidden = items.length === 0;
  // The list takes its room from the editor, and must not cover the line that is being typed.
  if (frame.clientHeight < height && document.activeElement === field) {
    const caret = field.value.slice(0, field.selectionEnd).split("\n").length;
    lines.children[caret - 1]?.scrollIntoView({ block: "nearest" });
  }
  field.setAttribute("aria-invalid", String(items.length > 0));
}

field.addEventListener("input", draw);

// Enter keeps the indentation. Tab is left to move the focus.
field.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || event.ctrlKey || event.metaKey) return;
  const before = field.value.slice(0, field.selectionStart);
  const indent = /^ */.exec(before.slice(before.lastIndexOf("\n") + 1))?.[0];
  if (indent && type(`\n${indent}`)) event.preventDefault();
});
