// @ts-check
// Finds and makes elements. Text only ever becomes a text node.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} classes
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function make(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * A message, with what it has in backquotes set as code.
 * @param {string} classes
 * @param {string} text
 */
export function prose(classes, text) {
  const parts = text.split("`");
  // An odd backquote came from the manifest itself, and must stay visible.
  if (parts.length % 2 === 0) return make("span", classes, text);
  return make(
    "span",
    classes,
    ...parts.map((part, at) => (at % 2 ? make("code", "", part) : part)),
  );
}

/**
 * One of pinfold's clauses, as a sentence. Text that already ends in a stop keeps it.
 * @param {string} clause
 */
export function sentence(clause) {
  return clause.charAt(0).toUpperCase() + clause.slice(1) + (clause.endsWith(".") ? "" : ".");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
