// @ts-check
// Requests to `pinfold manifest serve`. Once that has stopped, any local user may listen on its port.

/** The compiler refuses more than 1 MiB, and needs only one byte more to say so. */
export const MOST_SENT = 2 ** 20 + 1;

/** Without it, the server neither shows the file nor keeps drafts. */
let key = encodeURIComponent(location.hash.slice(1));
/** Whether the last request found a server that knew the key. */
let wasGenuine = false;

/** @param {string} text */
async function sha256(text) {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {AbortSignal | null} [signal] */
async function serverKnowsTheKey(signal) {
  const challenge = crypto.randomUUID();
  const proof = await (await fetch(`/proof?${challenge}`, { signal })).text();
  return proof.trim() === (await sha256(`${challenge} ${key}`));
}

/**
 * @param {string} address
 * @param {RequestInit} options
 */
async function send(address, options) {
  const response = await fetch(address, { ...options, headers: { "pinfold-key": key } });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

/** The first request. With a link from an earlier run, the page goes on as if it had no key. */
export async function askForDocuments() {
  wasGenuine = await serverKnowsTheKey();
  if (!wasGenuine) key = "";
  return send("/documents", {});
}

/**
 * @param {string} address
 * @param {RequestInit} [options]
 */
export async function ask(address, options = {}) {
  if (key) {
    try {
      wasGenuine = await serverKnowsTheKey(options.signal);
    } catch (error) {
      // A request that gave way to a newer one says nothing of the server.
      if (!(error instanceof DOMException && error.name === "AbortError")) wasGenuine = false;
      throw error;
    }
    if (!wasGenuine) throw new Error("another program is listening on its port");
  }
  return send(address, options);
}

/**
 * For a tab that is closing, and cannot wait for a proof.
 * @param {string} address
 * @param {RequestInit} options
 */
export function askAtOnce(address, options) {
  return wasGenuine ? send(address, options) : Promise.reject(new Error("pinfold has stopped"));
}
