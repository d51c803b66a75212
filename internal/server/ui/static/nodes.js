// The list of nodes, and the view of one.
import { path } from "./client.js";
import { badge, detail, facts, note, table } from "./dom.js";
import { counted, duration, labels, nodeLink, noSuch, number, outOf } from "./format.js";
import { gauge, portPicture } from "./pictures.js";

export const nodeStates = {
  ready: { text: "ready", tone: "good" },
  not_ready: { text: "not ready", tone: "bad" },
  draining: { text: "draining", tone: "warn" },
  cordoned: { text: "cordoned", tone: "warn" },
  unregistered: {
    text: "unregistered", tone: "",
    meaning: "An unregistered node is known only from its leases, which work as usual. portd places nothing there.",
  },
  virtual: {
    text: "virtual", tone: "",
    meaning: "A virtual node stands for machines that are missing. It holds the ports of Pending servers and placements until a real node has room.",
  },
};

// A state that a newer member knows is shown by its name.
const stateOf = ({ state, unregistered }) => nodeStates[unregistered ? "unregistered" : state] ?? { text: state, tone: "" };
const stateBadge = (usage) => badge(stateOf(usage).text, stateOf(usage).tone);

const requestedOf = ({ resources, requested }, name) => resources?.[name] && `${requested?.[name] ?? 0} of ${resources[name]}`;

// fillerOf says what fills a node.
function fillerOf(n) {
  if (n.limit === "capacity") return `${counted(n.leases, "lease")}, at a capacity of ${number(n.capacity)}`;
  if (n.limit === "cpu") return `${requestedOf(n, "cpu")} CPUs requested`;
  if (n.limit === "memory") return `${requestedOf(n, "memory")} of memory requested`;
  const barred = [n.reserved && `${number(n.reserved)} reserved`, n.cooling && `${number(n.cooling)} cooling or busy`].filter(Boolean);
  return n.range && [`${outOf(n.used, n.size)} ports held`, ...barred].join(", ");
}

export const nodes = {
  id: "nodes", title: "Nodes, fullest first",
  fields: [
    { name: "namePart", label: "Name contains" },
    { name: "nodeState", label: "State", options: [["", "any"], ...Object.entries(nodeStates).map(([state, { text }]) => [state, text])] },
  ],
  async load(reader, { namePart, nodeState }, { limit }) {
    const { nodes: items, matching } = await reader.read("usage", { contains: namePart?.trim(), nodeState, limit });
    return { items, matching, more: matching > items.length };
  },
  draw: ({ items, matching, more }, { namePart, nodeState }) => [
    table(items, (n) => n.name, [
      ["Node", (n) => [nodeLink(n.name), detail(n.address)]],
      ["State", stateBadge],
      ["Leases", (n) => number(n.leases), "figure"],
      ["CPU", (n) => requestedOf(n, "cpu"), "figure"],
      ["Memory", (n) => requestedOf(n, "memory"), "figure"],
      ["How full", (n) => [gauge(n.fullness ?? 0), detail(fillerOf(n))], "wide"],
      ["Its fullest range", (n) => n.range && [portPicture(n), detail(n.range)], "wide"],
    ]) ?? note(namePart || nodeState ? "No node matches." : "No node yet. One appears with its first lease, or when its agent starts."),
    [...new Set(items.map((n) => stateOf(n).meaning))].filter(Boolean).sort().map((meaning) => note(meaning)),
    more && note(`The fullest ${outOf(items.length, matching)}.`),
  ],
};

function whyNotReady({ ready, heartbeatTTL }) {
  if (!ready) return `It is marked "ready": false.`;
  return heartbeatTTL && `It has sent no heartbeat within ${duration(heartbeatTTL)}. Check that its agent runs, and can reach portd.`;
}

// usageOf finds one node in the usage, which can only be searched by a part of the name.
async function usageOf(reader, name) {
  for (const limit of [20, 1000]) {
    const { nodes: items, matching } = await reader.read("usage", { contains: name, limit });
    const usage = items.find((n) => n.name === name);
    if (usage || matching <= limit) return usage;
  }
}

export const node = {
  id: "node",
  async load(reader, params) {
    const found = await reader.find(path`nodes/${params.node}`);
    return { found, usage: found && await usageOf(reader, found.name), stale: reader.stale };
  },
  draw: ({ found: n, usage, stale }, params) => (!n ? noSuch("node", params.node, stale) : [
    usage && note([stateBadge(usage), " ", stateOf(usage) === nodeStates.not_ready ? whyNotReady(n) : stateOf(usage).meaning]),
    n.status.needsSync && note("It grants nothing until it has synced after the restore.", "warn"),
    facts([
      ["How full", usage && gauge(usage.fullness ?? 0), usage && fillerOf(usage)],
      ["Address", n.address],
      ["Leases", n.capacity === undefined ? number(n.status.leases) : outOf(n.status.leases, n.capacity)],
      ["CPU", requestedOf({ ...n, ...n.status }, "cpu")],
      ["Memory", requestedOf({ ...n, ...n.status }, "memory")],
      ["Reserved", n.reserved],
      ["Heartbeat TTL", duration(n.heartbeatTTL)],
      ["Only for the sets", n.sets && (Object.keys(n.sets).filter((name) => n.sets[name]).join(", ") || "none")],
      ["Team", n.team],
      ["Labels", labels(n.labels)],
      ["Shard", n.status.shard],
    ]),
    table(Object.entries(n.status.ranges), ([name]) => name, [
      ["Range", ([name]) => [name, detail(n.ranges?.[name])]],
      ...Object.entries({ Size: "size", Held: "used", Reserved: "reserved", "Cooling or busy": "cooling", Free: "free" })
        .map(([heading, field]) => [heading, ([, status]) => number(status[field]), "figure"]),
      ["How full", ([, { size, free }]) => gauge((size - free) / Math.max(size, 1))],
    ]),
  ]),
};
