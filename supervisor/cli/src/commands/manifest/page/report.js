// @ts-check
// Draws a preview, and the gate's answer to a trial call.

import { counted, find, make, prose, sentence } from "./elements.js";

/**
 * @typedef {import("./elements.js").Child} Child
 * @typedef {"ALLOW" | "ASK" | "DENY" | "ABSENT"} Verdict
 * @typedef {{ verdict: Verdict, rule: string, why: string }} Outcome
 * @typedef {{ name: string, clean: Outcome, tainted: Outcome }} Row
 * @typedef {Row & { actions: string[], depends_on_arguments: boolean, taints: boolean }} Tool
 * @typedef {Row & { base: string | null, action_type: string, side_effect: string,
 *   conditions: string[] }} Action
 * @typedef {{ path: string, access: string, taint_source: boolean }} Root
 * @typedef {{ subject: string, text: string }} Guarantee
 * @typedef {{ read_only_workspace: boolean, egress_closed: boolean,
 *   roots: { default: string, rules: Root[] } | null }} Backing
 * @typedef {{ id: string, sha256: string, tools: Tool[], actions: Action[], backing: Backing,
 *   budget: Record<string, number | null>, kernel: Guarantee[], hook_only: Guarantee[] }} Preview
 * @typedef {{ verdict: Verdict, action: string | null, reason: string, taints: boolean }} Decision
 * @typedef {{ clean: Decision, tainted: Decision }} Trial
 */

/** @type {Record<string, string>} */
const ACCESS = {
  ReadWrite: "Read and write",
  Read: "Read only",
  Ask: "Needs approval",
  Deny: "Out of bounds",
};

/** @param {Verdict} verdict */
const pill = (verdict) => make("span", `verdict ${verdict.toLowerCase()}`, verdict);

/** @param {string} text */
const tag = (text) => make("span", "tag", text);

/**
 * @param {string} title
 * @param {string} lead
 * @param {...Child} content
 */
function section(title, lead, ...content) {
  return make("section", "", make("h3", "", title), make("p", "lead", lead), ...content);
}

/**
 * @param {string} classes
 * @param {[Child, Child][]} rows
 */
function pairs(classes, rows) {
  const items = rows.map(([term, text]) =>
    make("div", "", make("dt", "", term), make("dd", "", text)),
  );
  return make("dl", `card ${classes}`, ...items);
}

/**
 * A long name may break after its underscores, rather than anywhere.
 * @param {string} name
 */
const breakable = (name) => name.split(/(?<=_)(?!_)/).flatMap((part) => [part, make("wbr", "")]);

/**
 * @param {Outcome} outcome
 * @param {Outcome} [beside] The cell to its left, whose reason need not be repeated.
 */
function cell({ verdict, rule, why }, beside) {
  if (verdict === "ALLOW") return make("td", "", pill(verdict));
  const reason = why === beside?.why ? "For the same reason." : sentence(why);
  const name = make("code", "aside rule", ...breakable(rule));
  return make("td", "", pill(verdict), name, prose("aside", reason));
}

/**
 * The clean-against-tainted matrix.
 * @template {Row} R
 * @param {string} heading
 * @param {R[]} rows
 * @param {(row: R) => Child[]} about
 */
function matrix(heading, rows, about) {
  const head = make("tr", "", ...[heading, "Clean", "Tainted"].map((text) => make("th", "", text)));
  const body = rows.map((row) => {
    const name = make("th", "", ...breakable(row.name), ...about(row));
    name.scope = "row";
    return make("tr", "", name, cell(row.clean), cell(row.tainted, row.clean));
  });
  return rows.length > 0 && make("table", "", make("thead", "", head), make("tbody", "", ...body));
}

/** @param {Row} row */
const exists = (row) => row.clean.verdict !== "ABSENT";

/** @param {Preview} preview */
function summary({ id, sha256, tools, backing }) {
  const offered = tools.filter(exists);
  const hasMcp = offered.some((tool) => tool.name.startsWith("mcp__"));
  const builtIn = offered.filter((tool) => !tool.name.startsWith("mcp__")).length;
  const writable = backing.roots ? "As the roots allow" : "Writable";
  return [
    make("h2", "", id),
    make("p", "hash", "sha256 ", make("span", "", sha256)),
    pairs("facts", [
      ["Offered", counted(builtIn, "tool") + (hasMcp ? ", and MCP" : "")],
      ["Workspace", backing.read_only_workspace ? "Read-only" : writable],
      ["Network", backing.egress_closed ? "Closed" : "Closes on taint"],
    ]),
  ];
}

/** @param {Preview} preview */
function tools({ tools }) {
  // Tools that fare alike share a row.
  /** @type {Map<string, Tool>} */
  const rows = new Map();
  /** @param {Tool} tool */
  const isDeclared = (tool) => exists(tool) || tool.clean.rule !== "not_declared";
  for (const tool of tools.filter(isDeclared)) {
    const fate = JSON.stringify({ ...tool, name: "" });
    const earlier = rows.get(fate);
    rows.set(fate, earlier ? { ...tool, name: `${earlier.name}, ${tool.name}` } : tool);
  }
  const table = matrix("Tool", [...rows.values()], (tool) => [
    tool.taints && tag("taints"),
    tool.depends_on_arguments && tag("at most"),
    make("span", "aside", tool.actions.join(", ")),
  ]);
  const absent = tools.filter((tool) => !isDeclared(tool)).map((tool) => tool.name);
  const undeclared = `No action offers these, so Claude does not see them: ${absent.join(", ")}`;
  const foot = absent.length > 0 && make("p", "foot", pill("ABSENT"), undeclared);
  const lead =
    "A session is tainted once it has taken in untrusted content. " +
    "“At most” means that some arguments get a stricter verdict.";
  return section("Claude’s tools", lead, make("div", "card", table, foot));
}

/** @param {Preview} preview */
function actions({ actions }) {
  const table = matrix("Action", actions, (action) => {
    const from = action.base ? ` · a form of ${action.base}` : "";
    const kind = make("span", "aside", `${action.action_type} · ${action.side_effect}${from}`);
    return [kind, ...action.conditions.map((condition) => prose("aside", condition))];
  });
  const none = make("p", "foot", "None yet: add one under base_actions.");
  const lead = "The best verdict that a call can get as each action.";
  return section("Actions", lead, make("div", "card", table || none));
}

/** @param {Preview} preview */
function roots({ backing: { roots } }) {
  if (!roots) return null;
  /** @type {[Child, Child][]} */
  const rows = roots.rules.map((root) => [
    make("code", "", root.path),
    make("span", "", ACCESS[root.access], root.taint_source && tag("taints")),
  ]);
  rows.push(["Any other path", ACCESS[roots.default]]);
  return section("Roots", "The longest one that holds a path decides.", pairs("pairs", rows));
}

/** @param {Preview} preview */
function budget({ budget }) {
  const limits = Object.entries(budget).filter(([, limit]) => limit !== null);
  if (limits.length === 0) return null;
  const list = pairs(
    "pairs",
    limits.map(([name, limit]) => [make("code", "", name), String(limit)]),
  );
  return section("Budget", "A call beyond it is denied.", list);
}

/** @param {Preview} preview */
function guarantees({ kernel, hook_only }) {
  /** @type {(classes: string, all: Guarantee[]) => HTMLElement} */
  const list = (classes, all) =>
    pairs(
      classes,
      all.map(({ subject, text }) => [subject, text]),
    );
  const backed = "This holds even if a process inside goes round the gate.";
  const unbacked = "This holds for Claude’s tool calls, and not for what a command then does.";
  return [
    section("The kernel enforces", backed, list("pairs kernel", kernel)),
    section("The hook alone enforces", unbacked, list("pairs hook", hook_only)),
  ];
}

/** @param {Preview} preview */
export function showPreview(preview) {
  const parts = [actions, roots, budget, guarantees].flatMap((part) => part(preview) ?? []);
  find("summary", HTMLElement).replaceChildren(...summary(preview), tools(preview));
  find("details", HTMLElement).replaceChildren(...parts);
}

/** @param {Trial | null} trial */
export function showTrial(trial) {
  /** @type {(title: string, decision: Decision) => HTMLElement} */
  const side = (title, { verdict, reason, taints }) =>
    make(
      "div",
      "",
      make("b", "", title),
      pill(verdict),
      taints && tag("taints"),
      prose("aside", reason),
    );
  const sides = trial ? [side("Clean", trial.clean), side("Tainted", trial.tainted)] : [];
  const place = find("trial", HTMLElement);
  // A screen reader announces this whenever it is replaced.
  if (place.textContent !== sides.map((it) => it.textContent).join(""))
    place.replaceChildren(...sides);
}
