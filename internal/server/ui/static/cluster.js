// The panels about the cluster as a whole.
import { howToAllocate, howToRunSet, tokenHint } from "./commands.js";
import { badge, detail, figures, link, note, table, toned } from "./dom.js";
import { counted, duration, number, sum, time } from "./format.js";
import { nodeStates } from "./nodes.js";
import { gauge } from "./pictures.js";

// The panels that need the usage all ask alike, and so share one request.
const readUsage = (reader, limit) => reader.read("usage", { limit });

export const gettingStarted = {
  id: "start", title: "Nothing is here yet", optional: true,
  async load(reader, _, { limit }) {
    const [usage, sets] = await Promise.all([readUsage(reader, limit), reader.list("sets", { limit })]);
    return { isNew: usage.leases === 0 && sets.items.length === 0 && !reader.stale };
  },
  draw: ({ isNew }) => isNew && [howToAllocate(), howToRunSet(), tokenHint()],
};

export const summary = {
  id: "summary", title: "Totals",
  load: (reader, _, { limit }) => readUsage(reader, limit),
  draw({ leases, ranges, states = {} }) {
    const { virtual = 0, ...real } = states;
    const byState = Object.entries(nodeStates).filter(([state]) => real[state]).map(([state, { text, tone }]) =>
      link({ view: "nodes", nodeState: state }, toned(tone === "good" ? "" : tone, `${number(real[state])} ${text}`)));
    const fullest = ranges.toSorted((a, b) => b.fullest - a.fullest)[0];
    return figures([
      ["Leases", number(leases)],
      ["Nodes", number(sum(Object.values(real))), byState.map((item, i) => [i > 0 && ", ", item])],
      ["Virtual nodes", toned(virtual ? "warn" : "", number(virtual)), virtual > 0 && link({ view: "nodes", nodeState: "virtual" }, "machines are missing")],
      ["Fullest range on a node", fullest && gauge(fullest.fullest), fullest?.fullest > 0 && fullest.name],
    ]);
  },
};

export const cluster = {
  id: "cluster", title: "Cluster", half: true,
  load: (reader) => reader.read("cluster"),
  draw({ members, shards, replicas, verify }) {
    const idsOf = (wanted) => shards.filter(wanted).map((shard) => shard.id).join(", ");
    const leaderless = idsOf((shard) => !shard.leader);
    return [
      leaderless && note(`No leader for the shards ${leaderless}.`, "bad"),
      table(members, (m) => m.name, [
        ["Member", (m) => [m.name, detail(m.address)]],
        ["State", (m) => (!m.alive ? badge("down", "bad") : m.leaving ? badge("leaving", "warn") : badge("up", "good"))],
        ["Leads shards", (m) => idsOf((shard) => shard.leader === m.name)],
        ["Holds shards", (m) => idsOf((shard) => shard.replicas.includes(m.name))],
        ["Version", (m) => m.version],
      ]),
      note([`${counted(shards.length, "shard")}, each on up to ${counted(replicas, "member")}.`, verify?.ok && [" Verified at ", time(verify.at), "."]]),
      verify?.problems?.map((problem) => note(["The verify at ", time(verify.at), `: ${problem}`], verify.differs ? "bad" : "warn")),
    ];
  },
};

export const ranges = {
  id: "ranges", title: "Ranges", half: true,
  async load(reader, _, { limit }) {
    const [list, usage] = await Promise.all([reader.list("ranges"), readUsage(reader, limit)]);
    const byName = new Map(list.items.map((range) => [range.name, range]));
    return { items: usage.ranges.map((range) => ({ ...byName.get(range.name), ...range })) };
  },
  draw: ({ items }) => table(items, (r) => r.name, [
    ["Range", (r) => [r.name, detail(r.ports, r.cooldown && `, cools for ${duration(r.cooldown)}`)]],
    ["Leased", (r) => number(r.used), "figure"],
    ["Services", (r) => r.services && number(r.services), "figure"],
    ["Fullest node", (r) => gauge(r.fullest)],
  ]) ?? note("There is no range."),
};
