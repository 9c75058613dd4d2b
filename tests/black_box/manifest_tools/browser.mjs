// @ts-check
// Drives headless Chromium through its debugging pipe, with real key events.

import { spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

/** Only a test that is failing waits this long, in milliseconds. */
const DEADLINE = 30_000;

const flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"];
const profile = `--user-data-dir=${mkdtempSync(`${tmpdir()}/browser-`)}`;
const chromium = spawn("chromium", [...flags, profile, "--remote-debugging-pipe"], {
  stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
});
const commands = /** @type {import("node:stream").Writable} */ (chromium.stdio[3]);
const replies = /** @type {import("node:stream").Readable} */ (chromium.stdio[4]);

/** Every address that the page has asked for. @type {string[]} */
export const requests = [];
/** Every exception, and all that the browser has logged as an error. @type {string[]} */
export const errors = [];

/** @type {((reply: any) => void)[]} */
const waiting = [];
/** @type {string | undefined} */
let sessionId;
/** @type {{ targetId: string, sessionId: string } | undefined} */
let tab;
let unread = "";

replies.setEncoding("utf8").on("data", (text) => {
  const messages = (unread + text).split("\0");
  unread = messages.pop() ?? "";
  for (const { id, method, params, ...reply } of messages.map((it) => JSON.parse(it))) {
    if (id) waiting[id - 1](reply);
    if (method === "Network.requestWillBeSent") requests.push(params.request.url);
    if (method === "Runtime.exceptionThrown") errors.push(JSON.stringify(params));
    if (method === "Log.entryAdded" && params.entry.level === "error")
      errors.push(params.entry.text);
  }
});

/** The browser could not do what it was asked, as happens while it goes from one page to the next. */
class BrowserError extends Error {}

/**
 * @param {string} method
 * @param {object} [params]
 */
export async function send(method, params = {}) {
  const { result, error } = await new Promise((resolve) => {
    commands.write(`${JSON.stringify({ id: waiting.push(resolve), sessionId, method, params })}\0`);
  });
  if (error) throw new BrowserError(`${method}: ${error.message}`);
  return result;
}

/** @param {string} expression */
export async function read(expression) {
  const { result, exceptionDetails } = await send("Runtime.evaluate", {
    expression,
    returnByValue: true,
  });
  if (exceptionDetails) throw new Error(result.description);
  return result.value;
}

/**
 * The text that is drawn in an element.
 * @param {string} selector
 * @returns {Promise<string>}
 */
export function text(selector) {
  return read(`document.querySelector(${JSON.stringify(selector)})?.innerText ?? ""`);
}

/**
 * @param {() => boolean | Promise<boolean>} holds
 * @param {() => string | Promise<string>} failure
 */
export async function until(holds, failure) {
  const holdsByNow = async () => {
    try {
      return await holds();
    } catch (error) {
      if (error instanceof BrowserError) return false;
      throw error;
    }
  };
  for (const began = Date.now(); !(await holdsByNow()); await sleep(20)) {
    if (Date.now() - began > DEADLINE) throw new Error(`${await failure()} ${errors}`);
  }
}

/**
 * @param {string} selector
 * @param {string} part
 */
export function shows(selector, part) {
  const drawn = `document.querySelector(${JSON.stringify(selector)})?.checkVisibility()`;
  return until(
    async () => (await read(drawn)) && (await text(selector)).includes(part),
    async () => `${selector} lacks ${part}: ${await text(selector)}`,
  );
}

/** @param {string} selector */
export function focus(selector) {
  return read(`document.querySelector(${JSON.stringify(selector)}).focus()`);
}

/** @param {"Tab" | "Enter" | "ArrowDown"} key */
export async function press(key) {
  const windowsVirtualKeyCode = { Tab: 9, Enter: 13, ArrowDown: 40 }[key];
  const event = { key, windowsVirtualKeyCode, text: key === "Enter" ? "\r" : undefined };
  for (const type of ["keyDown", "keyUp"]) await send("Input.dispatchKeyEvent", { type, ...event });
}

/** @param {string} keys */
export async function type(keys) {
  for (const text of keys) await send("Input.dispatchKeyEvent", { type: "keyDown", text });
}

/**
 * Pastes over all that a field holds.
 * @param {string} selector
 * @param {string} text
 */
export async function paste(selector, text) {
  await focus(selector);
  await read("document.activeElement.select()");
  await send("Input.insertText", { text });
}

/**
 * @param {number} width
 * @param {number} height
 * @param {"light" | "dark"} theme
 */
export async function screen(width, height, theme) {
  await send("Emulation.setDeviceMetricsOverride", {
    width,
    height,
    deviceScaleFactor: 1,
    mobile: false,
  });
  await send("Emulation.setEmulatedMedia", {
    features: [{ name: "prefers-color-scheme", value: theme }],
  });
}

export async function close() {
  sessionId = undefined;
  await send("Browser.close");
}

/** Closes the tab, if one is open, and opens one that shares nothing with it. */
export async function newTab(closesTheOld = true) {
  const old = tab;
  sessionId = undefined;
  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  if (old && closesTheOld) await send("Target.closeTarget", { targetId: old.targetId });
  tab = { targetId, ...(await send("Target.attachToTarget", { targetId, flatten: true })) };
  sessionId = tab?.sessionId;
  for (const domain of ["Network", "Runtime", "Log"]) await send(`${domain}.enable`);
  await send("Emulation.setFocusEmulationEnabled", { enabled: true });
  return old;
}

/** @param {typeof tab} other What `newTab` returned. */
export function returnTo(other) {
  tab = other;
  sessionId = other?.sessionId;
}

/**
 * Presses a button from the keyboard, which a hidden or disabled one does not allow.
 * @param {string} selector
 */
export async function activate(selector) {
  await focus(selector);
  if (!(await read(`document.activeElement.matches(${JSON.stringify(selector)})`))) {
    throw new Error(`${selector} cannot be pressed`);
  }
  await press("Enter");
}

await newTab();
