// A set's servers: those that it has, and those that ended last.
import { path } from "./client.js";
import { badge, detail, disclosure, element, link, note, table, toned, verbatim } from "./dom.js";
import { labels, nodeLink, ports, time } from "./format.js";
import { playersOf } from "./sets.js";

const stateTones = { Ready: "good", Allocated: "", Reserved: "", Starting: "", Pending: "warn", Error: "bad", Unhealthy: "bad", Shutdown: "" };
const failures = ["Crashed", "OutOfMemory", "HealthCheckFailed", "StartFailed", "StartTimeout", "NodeLost"];

export const stateBadge = ({ state }) => badge(state, stateTones[state]);
export const buildOf = ({ build, revision }) => build ?? (revision && `revision ${revision}`);

export const reasonOf = ({ reason, message, exitCode, output }) => reason && [
  toned(failures.includes(reason) ? "bad" : "", reason), exitCode !== undefined && `, exit code ${exitCode}`, detail(message),
  output && (output === "(hidden)" ? detail("This token may not read its output.") : disclosure("Output", element("pre", {}, output))),
];

const claimOf = ({ claim }) => claim?.id && verbatim(claim.id);

export const servers = {
  id: "servers", title: "Servers",
  fields: [
    { name: "state", label: "State", options: [["", "any"], ...Object.keys(stateTones).map((state) => [state, state])] },
    { name: "node", label: "On node" },
  ],
  load: (reader, { set, state, node }, { limit }) => reader.list(path`sets/${set}/servers`, { state, node: node?.trim(), limit }),
  draw: ({ items }, { state, node }) => table(items, (s) => s.name, [
    ["Server", (s) => s.name],
    ["State", stateBadge],
    ["Node", (s) => nodeLink(s.node)],
    ["Ports", (s) => ports(s.ports)],
    ["Build", buildOf],
    ["Players", playersOf, "figure"],
    ["Claim", claimOf],
    ["Labels", (s) => labels(s.labels), "wide"],
    ["Reason", reasonOf, "wide"],
  ]) ?? note(state || node ? "No server matches." : "No server."),
};
