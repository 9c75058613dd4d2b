// @ts-check
// The manifests that can be chosen, and what follows from their text.

/**
 * @typedef {{ name: string, text: string }} Example
 * @typedef {Example & { id: string, quoted_path: string, version: string | null, exists: boolean,
 *   problem: string | null }} DiskFile
 * @typedef {{ text: string, base: string, tab: string, sequence: number }} Draft
 * @typedef {{ examples: Example[], file: DiskFile | null, notice: string | null,
 *   drafts: Record<string, Draft | null> | null }} Documents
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

/** @type {Map<string, Manifest>} */
export const manifests = new Map();
/** The chosen manifest, once the server has listed them. @type {Manifest | undefined} */
export let current;

/** @param {string} id */
export function choose(id) {
  current = manifests.get(id);
}

/**
 * Text with line ends as a textarea has them.
 * @param {string} text
 */
export const normal = (text) => text.replace(/\r\n?/g, "\n");

/** @param {Draft} draft */
export const revision = ({ tab, sequence }) => `${tab}-${sequence}`;

/** @param {Manifest} manifest */
export const isEdited = (manifest) => manifest.text !== manifest.original;

/**
 * The file's version, if its text can be shown. What the user has not seen is no base for edits.
 * @param {DiskFile | null} file
 */
export const shownVersion = (file) => (file?.problem ? null : file?.version);

/**
 * Whether the file has changed on disk since the edits began.
 * @param {Manifest} manifest
 */
export function isInConflict(manifest) {
  const version = manifest.file?.version;
  return Boolean(version) && version !== manifest.base && isEdited(manifest);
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
export function downloadName({ id, name, text }) {
  const stem = id === "new" ? "manifest" : name.replace(/\.(ya?ml|json|toml)$/i, "");
  if (isToml(text)) return /\.toml$/i.test(name) ? name : `${stem}.toml`;
  return /\.(ya?ml|json)$/i.test(name) ? name : `${stem}.yaml`;
}
