// @ts-check
// Requests to `pinfold manifest serve`.

/** The compiler refuses more than 1 MiB, and needs only one byte more to say so. */
export const MOST_SENT = 2 ** 20 + 1;

/** The header without which the server neither shows the file nor keeps drafts. */
export const KEY = { "pinfold-key": encodeURIComponent(location.hash.slice(1)) };

/**
 * @param {string} address
 * @param {RequestInit} options
 */
export async function ask(address, options) {
  const response = await fetch(address, options);
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}
