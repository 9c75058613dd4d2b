// @ts-check
// Uses the manifest page in one of two ways, `editing` or `saving`, as the argument says.
// It serves `mine.yaml` from the current directory, which holds a world called `mine`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { resolve } from "node:path";

import * as browser from "./browser.mjs";

const { activate, focus, paste, press, read, shows, text, type, until } = browser;

/** @type {import("node:child_process").ChildProcess | undefined} */
let server;
let link = new URL("http://127.0.0.1/");

async function stopServer() {
  if (server?.kill("SIGKILL")) await once(server, "exit");
  server = undefined;
}

/** @param {string[]} words */
async function serve(...words) {
  await stopServer();
  const child = spawn("pinfold", ["manifest", "serve", ...words], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  server = child;
  link = new URL(String((await once(child.stdout, "data"))[0]).trim());
}

/** @param {string} world */
async function visit(world) {
  await browser.screen(1280, 800, "light");
  await browser.send("Page.navigate", { url: link.href });
  await shows("h2", world);
}

/** @param {string} world */
async function reload(world) {
  await read("document.querySelector('h2').remove()");
  await browser.send("Page.reload");
  await shows("h2", world);
}

const MANIFEST = `world_id: typed
capabilities: [{ trust: Trusted, actions: [Web] }]
base_actions:
  - { name: fetch, action_type: Web, side_effect: Network }
`;

/** @param {string} name */
function verdicts(name) {
  return read(`[...[...document.querySelectorAll("tbody tr")]
    .find((row) => row.cells[0].firstChild.data.startsWith("${name}"))
    .querySelectorAll(".verdict")].map((it) => it.innerText)`);
}

async function typingIsCompiled() {
  await paste("#text", MANIFEST);
  await shows("h2", "typed");
  assert.deepEqual(await verdicts("WebFetch"), ["ALLOW", "DENY"]);
  await shows(".facts", "Read-only");
}

async function aMistakeIsShownAtItsLine() {
  await type("budgit: {}");
  await shows("#problems", "did you mean budget?");
  assert.match(await text("#problems"), /^Line 5\s+unknown key budgit/);
  assert.equal(await text(".line.wrong"), "budgit: {}");
  assert.equal(await text("#status"), "1 problem");
  await shows("#stale", "last version");

  // By keyboard alone: on to the problem, back to its line, and type over that.
  await press("Tab");
  assert.equal(await read("document.activeElement.closest('ol').id"), "problems");
  await press("Enter");
  await type("budget: { max_network_calls: 0 }");
  await shows("#details", "max_network_calls");
  assert.deepEqual(await verdicts("fetch"), ["DENY", "DENY"]);
  assert.equal(await read("document.querySelector('.wrong')"), null);
}

async function aDraftOutlastsAReload() {
  await reload("typed");
  await focus("#revert");
  await press("Enter");
  await shows("h2", "mine");
}

async function thePageSaysWhatItIsForAndHowToRunIt() {
  await shows("#purpose", "which of Claude’s tool calls are allowed");
  await activate("#how");
  assert.ok(await read("command.getBoundingClientRect().bottom <= innerHeight"));
  assert.equal(await text("#command"), `pinfold --manifest ${resolve("mine.yaml")} claude`);
}

async function reasonsAreInPlainSight() {
  await paste("#text", MANIFEST);
  await shows("#summary", "no approval lifts that");
  assert.doesNotMatch(await text("#report"), /not_granted/);
  await paste("#text", MANIFEST.replace("[Web]", "[Read]"));
  await shows("#summary", "capabilities does not grant its type, Web, to Trusted");
  assert.deepEqual(await verdicts("WebFetch"), ["ABSENT", "ABSENT"]);
  await read(`tool.value = "WebFetch", tool.dispatchEvent(new Event("change"))`);
  await shows("#trial", "not_granted");
  assert.doesNotMatch(await text("#report"), /not_declared/);
}

async function whatCanNeverSucceedIsNotAllowed() {
  const editing = MANIFEST.replaceAll("Web", "Patch").replace("Network", "FilesystemWrite");
  await paste("#text", `${editing}roots: { default: ReadWrite }`);
  await shows("#details", "Read and write");
  assert.deepEqual(await verdicts("Write"), ["ALLOW", "ALLOW"]);
  await paste("#text", `${editing}roots: { default: Read }`);
  await shows("#summary", "fetch can write to no path");
  assert.deepEqual(await verdicts("Write"), ["DENY", "DENY"]);
  assert.deepEqual(await verdicts("fetch"), ["DENY", "DENY"]);
}

async function everyProblemIsShownAtOnce() {
  const scope =
    "scoped_capabilities: [{ name: it, base_action: fetch, args: { url: ActorInput } }]";
  await paste("#text", MANIFEST + scope);
  await shows("#details", "a form of fetch");
  await paste("#text", `${MANIFEST}${scope.replace("url", "ulr")}\nbudgit: {}\nworld_id: again`);
  await shows("#status", "3 problems");
  assert.match(await text("#problems"), /argument ulr[^]*mean url[^]*budgit[^]*duplicate key/);
  assert.equal(await read("document.querySelectorAll('.line.wrong').length"), 3);
}

async function aDownloadIsNamedForItsLanguage() {
  const downloadPath = fs.mkdtempSync(resolve("downloads-"));
  await browser.send("Page.setDownloadBehavior", { behavior: "allow", downloadPath });
  for (const [name, content] of [
    ["mine.yaml", "# a = b\nworld_id: |\n  x\nworld_id = y\n"],
    ["mine.toml", '# note: indented\n\n  "world_id" = "indented"\n'],
  ]) {
    await paste("#text", content);
    await activate("#download");
    const path = `${downloadPath}/${name}`;
    await until(
      () => fs.existsSync(path) && fs.readFileSync(path, "utf8") === content,
      () => `there is no ${name} among ${fs.readdirSync(downloadPath)}`,
    );
  }
  await shows("#problems", "this is TOML, but the file's name says YAML");
}

/** @param {string} world */
const named = (world) => MANIFEST.replace("typed", world);
const onDisk = () => fs.readFileSync("mine.yaml", "utf8");
const hasChoice = () => read("conflict.checkVisibility()");

const DRAFTS = `${process.env.HOME}/.local/state/pinfold/manifest-drafts.v1`;
const drafts = () => fs.readdirSync(DRAFTS).filter((name) => name.endsWith(".json"));

/** @param {string} part */
function draftIsKept(part) {
  return until(
    () => drafts().some((name) => fs.readFileSync(`${DRAFTS}/${name}`, "utf8").includes(part)),
    () => `no draft holds ${part}`,
  );
}

/** @param {string} world */
async function edit(world) {
  await paste("#text", named(world));
  await shows("h2", world);
  await draftIsKept(world);
}

async function saveWritesTheFile() {
  await edit("first");
  await shows("#kept", "Not saved to mine.yaml yet");
  assert.match(onDisk(), /world_id: mine/);
  await activate("#save");
  await shows("#kept", "Saved in mine.yaml");
  assert.equal(onDisk(), named("first"));
  await until(
    () => drafts().length === 0,
    () => "the saved draft is still kept",
  );

  await edit("second");
  await browser.send("Input.dispatchKeyEvent", { type: "keyDown", key: "s", modifiers: 2 });
  await shows("#kept", "Saved in mine.yaml");
  assert.equal(onDisk(), named("second"));
}

async function aDraftOutlastsItsTabAndItsServer() {
  await paste("#text", named("hurried"));
  await browser.newTab();
  await draftIsKept("hurried");
  await visit("hurried");

  await serve("mine.yaml", "--port", "8788");
  await browser.newTab();
  await visit("hurried");
  assert.equal(await hasChoice(), false);

  await stopServer();
  await paste("#text", named("offline"));
  await shows("#kept", "This draft is not being kept");
  await serve("mine.yaml", "--port", "8788");
  // The page asks before it is left with text that the server lacks.
  await browser.send("Page.enable");
  await browser.send("Page.navigate", { url: link.href });
  const accept = () => browser.send("Page.handleJavaScriptDialog", { accept: true });
  await until(
    () => accept().then(Boolean, () => false),
    () => "the page gave no warning",
  );
  await draftIsKept("offline");
  await shows("h2", "offline");
  assert.equal(onDisk(), named("second"));
}

async function aChangeOnDiskIsTheUsersChoice() {
  const markup = "# <img src=x onerror=window.hacked=1>\n";
  await edit("ours");
  fs.writeFileSync("mine.yaml", markup + named("theirs"));
  await activate("#save");
  await shows("#conflict", "has changed on disk");
  assert.match(onDisk(), /theirs/);
  await reload("ours");
  await activate("#conflict summary");
  await shows("#theirs mark", markup.trim());
  assert.equal(await read("document.querySelectorAll('main img').length"), 0);

  // The choice was about the version that was shown, and not about a later one.
  fs.writeFileSync("mine.yaml", named("later"));
  await activate("#keep-mine");
  await shows("#theirs", "later");
  assert.equal(onDisk(), named("later"));
  await activate("#keep-mine");
  await shows("#kept", "Saved in");
  assert.equal(onDisk(), named("ours"));

  await edit("unwanted");
  fs.writeFileSync("mine.yaml", named("wanted"));
  await reload("unwanted");
  await activate("#take-theirs");
  await shows("#kept", "Saved in");
  assert.equal(await read("text.value"), named("wanted"));
  await read("document.execCommand('undo')");
  await shows("h2", "unwanted");

  await edit("downloaded");
  fs.writeFileSync("mine.yaml", named("downloaded"));
  await reload("downloaded");
  await shows("#kept", "Saved in");
  assert.equal(await hasChoice(), false);

  fs.writeFileSync("mine.yaml", named("followed"));
  await read("dispatchEvent(new Event('focus'))");
  await shows("h2", "followed");
  fs.rmSync("mine.yaml");
  await read("dispatchEvent(new Event('focus'))");
  await shows("#conflict", "has been removed");
  await activate("#keep-mine");
  await shows("#kept", "Saved in");
  assert.equal(onDisk(), named("followed"));
}

async function twoTabsDoNotOverwriteEachOther() {
  const first = await browser.newTab(false);
  await visit("followed");
  await edit("right");
  browser.returnTo(first);
  await paste("#text", named("left"));
  await shows("#conflict", "Another tab has a different draft");
  await draftIsKept("right");
  await activate("#keep-mine");
  await draftIsKept("left");
}

async function aTabNoticesThatAnotherHasReplacedItsDraft() {
  const first = await browser.newTab(false);
  await visit("left");
  await edit("other");
  browser.returnTo(first);
  await read("dispatchEvent(new Event('focus'))");
  await shows("#conflict", "Another tab has a different draft");
  await activate("#keep-mine");
  await draftIsKept("left");
}

async function aSuspendedServerIsNoticed() {
  server?.kill("SIGSTOP");
  await paste("#text", named("waiting"));
  await shows("#kept", "not being kept");
  server?.kill("SIGCONT");
  await draftIsKept("waiting");
}

async function aDraftNeedsNoFile() {
  await serve("--port", "8789");
  await browser.newTab();
  await visit("careful-coding");
  await edit("fileless");
  await shows("#run", "Download the manifest");
  await assert.rejects(activate("#save"), /cannot be pressed/);
  await serve("--port", "8790");
  await browser.newTab();
  await visit("fileless");
}

async function whoeverTakesThePortGetsNeitherTheKeyNorTheText() {
  await serve("mine.yaml");
  const first = link.port;
  await serve("mine.yaml");
  assert.notEqual(link.port, first);
  await browser.newTab();
  await browser.send("Page.navigate", { url: link.href });
  await shows("#status", "Compiles");
  // Once this is compiled and kept, no request is between its proof and its sending.
  await edit("public");
  await stopServer();

  let heard = "";
  const other = createServer((request, response) => {
    heard += `${request.method} ${request.url} ${request.rawHeaders}\n`;
    response.end("{}");
  });
  await once(other.listen(Number(link.port), "127.0.0.1"), "listening");
  await paste("#text", named("private"));
  await shows("#kept", "not being kept");
  await shows("#stale", "another program is listening");
  await activate("#save");
  await read(`dispatchEvent(new Event("focus")), dispatchEvent(new Event("pagehide"))`);
  await shows("main", "was not saved");
  other.close().closeAllConnections();
  assert.match(heard, /^GET \/proof\?/m);
  // The browser fetches the tab's icon when it likes.
  assert.equal(heard.replace(/^GET \/(proof\?|icon\.svg ).*\n/gm, ""), "");
  assert.ok(!heard.includes(link.hash.slice(1)));
}

async function hostileTextStaysText() {
  const hostile = "<img src=x onerror=window.hacked=1><script>window.hacked=1</script>";
  await paste("#text", MANIFEST.replace(/typed|fetch/g, `"${hostile}"`));
  await shows("h2", hostile);
  await shows("#details", hostile);
  await type(`"${hostile}": 1`);
  await shows("#problems", `unknown key ${hostile}`);
  assert.equal(await read("document.querySelectorAll('main img, main script').length"), 0);
  assert.equal(await read("window.hacked"), undefined);

  await paste("#text", `# ${"x".repeat(2 ** 20)}`);
  await shows("#problems", "larger than 1 MiB");
  await shows("#kept", "not being kept");
}

async function everyExampleCompilesAndFitsAPhone() {
  await browser.screen(340, 700, "dark");
  await focus("#documents");
  await press("ArrowDown");
  await shows("#status", "Empty");
  for (const id of ["careful-coding", "read-only-review", "inbox-triage", "fix-the-tests"]) {
    await press("ArrowDown");
    await shows("h2", id);
    assert.ok(await read("document.documentElement.scrollWidth <= innerWidth"), id);
    assert.ok(await read("text.scrollHeight === text.clientHeight"), `${id} wraps as it is drawn`);
  }
}

async function aCallCanBeTried() {
  await paste("#argument", "make test");
  await shows("#trial", "ALLOW");
  await type("; ls");
  await shows("#trial", "Denied by the rule scope");
}

async function theThemeFollowsTheSystem() {
  const background = () => read("getComputedStyle(document.body).backgroundColor");
  await shows("#theme", "Light");
  const dark = await background();
  await browser.screen(1280, 800, "light");
  await shows("#theme", "Dark");
  assert.notEqual(await background(), dark);
  await focus("#theme");
  await press("Enter");
  assert.equal(await background(), dark);
}

async function nothingComesFromOutside() {
  assert.deepEqual(browser.errors, []);
  assert.ok(browser.requests.length > 0);
  assert.deepEqual(
    browser.requests.filter((it) => new URL(it).origin !== link.origin),
    [],
  );
  await assert.rejects(read("document.body.innerHTML = '<b>markup</b>'"), /TrustedHTML/);
}

async function editing() {
  await thePageSaysWhatItIsForAndHowToRunIt();
  await typingIsCompiled();
  await aMistakeIsShownAtItsLine();
  await aDraftOutlastsAReload();
  await reasonsAreInPlainSight();
  await whatCanNeverSucceedIsNotAllowed();
  await everyProblemIsShownAtOnce();
  await aDownloadIsNamedForItsLanguage();
  await hostileTextStaysText();
  await everyExampleCompilesAndFitsAPhone();
  await aCallCanBeTried();
  await theThemeFollowsTheSystem();
  await nothingComesFromOutside();
}

async function saving() {
  await saveWritesTheFile();
  await aDraftOutlastsItsTabAndItsServer();
  await aChangeOnDiskIsTheUsersChoice();
  await twoTabsDoNotOverwriteEachOther();
  await aTabNoticesThatAnotherHasReplacedItsDraft();
  await aSuspendedServerIsNoticed();
  await aDraftNeedsNoFile();
  await whoeverTakesThePortGetsNeitherTheKeyNorTheText();
  assert.deepEqual(
    browser.errors.filter((it) => !it.startsWith("Failed to load resource")),
    [],
  );
}

try {
  await serve("mine.yaml");
  await visit("mine");
  await (process.argv[2] === "saving" ? saving() : editing());
  console.log("the page works");
} finally {
  await stopServer();
  await browser.close();
}
