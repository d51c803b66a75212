// A set's servers: those that it has, and those that ended last.
import { path } from "./client.js";
import { badge, detail, disclosure, element, link, note, table, toned, verbatim } from "./dom.js";
import { labels, nodeLink, ports, time } from "./format.js";
import { playersOf } from "./sets.js";

// Ready is not green, as a server keeps that state on a node that has fallen silent.
const stateTones = { Ready: "", Allocated: "", Reserved: "", Starting: "", Pending: "warn", Error: "bad", Unhealthy: "bad", Shutdown: "" };
const failures = ["Crashed", "OutOfMemory", "HealthCheckFailed", "StartFailed", "StartTimeout", "NodeLost"];

export const stateBadge = ({ state }) => badge(state, stateTones[state]);
export const buildOf = ({ build, revision }) => build ?? (revision && `revision ${revision}`);

export const reasonOf = ({ reason, message, exitCode, output }) => reason && [
  toned(failures.includes(reason) ? "bad" : "", reason), exitCode !== undefined && `, exit code ${exitCode}`, detail(message),
  output && (output === "(hidden)" ? detail("This token may not read its output.") : disclosure("Output", element("pre", {}, output))),
];

const claimOf = ({ claim }) => claim?.id && link({ view: "history", claim: claim.id }, verbatim(claim.id));

export const servers = {
  id: "servers", title: "Servers", optional: true,
  fields: [
    { name: "state", label: "State", options: [["", "any"], ...Object.keys(stateTones).map((state) => [state, state])] },
    { name: "node", label: "On node" },
  ],
  load: (reader, { set, state, node }, { limit }) => reader.list(path`sets/${set}/servers`, { state, node: node?.trim(), limit })
    .catch((error) => (error.code === "not_found" ? {} : Promise.reject(error))),
  draw: ({ items }, { state, node }) => items && (table(items, (s) => s.name, [
    ["Server", (s) => s.name],
    ["State", stateBadge],
    ["Node", (s) => nodeLink(s.node)],
    ["Ports", (s) => ports(s.ports)],
    ["Build", buildOf],
    ["Players", playersOf, "figure"],
    ["Claim", claimOf],
    ["Labels", (s) => labels(s.labels), "wide"],
    ["Reason", reasonOf, "wide"],
  ]) ?? note(state || node ? "No server matches." : "No server.")),
};

export const historyOff = () => note("This cluster keeps no history: it runs with --history 0.");

// unlessOff turns the refusal of a member without a history into an answer.
export const unlessOff = (loading) => loading.catch((error) => (error.code === "conflict" ? { isOff: true } : Promise.reject(error)));

const lastEnded = 20;

// readEnded searches the history once, and from then on reads only what is new.
async function readEnded(reader, set, previous) {
  const filter = { kind: "server", action: "removed", set };
  const news = previous?.next && await reader.read("events", { ...filter, after: previous.next, limit: lastEnded })
    .catch((error) => (error.code === "expired" ? undefined : Promise.reject(error)));
  if (!news || news.items.length === lastEnded) return reader.read("events", { ...filter, last: lastEnded });
  return { items: [...previous.items, ...news.items].slice(-lastEnded), next: news.next };
}

export const endedServers = {
  id: "ended", title: "Last ended servers",
  load: (reader, { set }, { previous }) => unlessOff(readEnded(reader, set, previous)),
  draw: ({ items, isOff }) => (isOff ? historyOff() : table(items.toReversed(), (event) => event.object.name, [
    ["Server", ({ object }) => object.name],
    ["Removed", (event) => time(event.time)],
    ["Reason", ({ object }) => reasonOf(object), "wide"],
    ["Node", ({ object }) => nodeLink(object.node)],
    ["Build", ({ object }) => buildOf(object)],
    ["Claim", ({ object }) => claimOf(object)],
  ]) ?? note("The history has no ended server of this set.")),
};
