// A section loads what it needs, given its form's fields and its limit, and draws that.
import { read, readList } from "./client.js";
import { button, counted, element, note, number, table, toned } from "./dom.js";
import { gauge, portPicture } from "./pictures.js";

const cluster = {
  load: () => read("cluster"),
  draw({ members, shards, replicas, needsSync }) {
    const idsOf = (wanted) => shards.filter(wanted).map((shard) => shard.id).join(", ");
    const leaderless = idsOf((shard) => !shard.leader);
    return [
      leaderless && note(`No leader for the shards ${leaderless}.`, "bad"),
      needsSync && note("Restored from a backup: a node grants nothing until it has synced, or the cluster is resumed.", "warn"),
      table(["Member", "State", "Address", "Leads", "Holds", "Version"], members.map((m) => [
        m.name, !m.alive ? toned("bad", "down") : m.leaving ? toned("warn", "leaving") : toned("good", "up"), m.address,
        idsOf((shard) => shard.leader === m.name), idsOf((shard) => shard.replicas.includes(m.name)), m.version,
      ])),
      note(`${counted(shards.length, "shard")}, each on up to ${counted(replicas, "member")}.`),
    ];
  },
};

const ranges = {
  async load() {
    const [list, usage] = await Promise.all([readList("ranges"), read("usage", { limit: 1 })]);
    const portsOf = new Map(list.items.map((range) => [range.name, range.ports]));
    return { leases: usage.leases, nodes: usage.matching, items: usage.ranges.map((range) => ({ ...range, ports: portsOf.get(range.name) })) };
  },
  draw: ({ items, leases, nodes }) => [
    table(["Range", "Ports", "Held", "All nodes", "Fullest node"],
      items.map((r) => [r.name, r.ports, number(r.used), gauge(r.used / Math.max(r.size, 1)), gauge(r.fullest)]), "There is no range."),
    note(`${counted(leases, "lease")} on ${counted(nodes, "node")}.`),
  ],
};

// linkTo returns a name that, when clicked, fills it into a field of another section.
function linkTo(section, field, name) {
  return button(`${section}/${name}`, name, () => {
    const form = document.querySelector(`#${section} form`);
    form.reset();
    form.elements[field].value = name;
    form.elements[field].focus();
    form.requestSubmit();
  }, "link");
}

const counterOf = (counter) => counter && `${number(counter.count)} of ${number(counter.capacity)}`;
const pairsOf = (labels = {}) => Object.entries(labels).map((pair) => pair.join("=")).join(", ");
const requestedOf = ({ resources, requested }, name) => resources?.[name] && `${requested?.[name] ?? 0} of ${resources[name]}`;

const nodeTones = { ready: "good", not_ready: "bad", virtual: "quiet" };

const nodes = {
  async load(fields, limit) {
    const { nodes: items, matching } = await read("usage", { ...fields, limit });
    return { items, matching, next: matching > items.length };
  },
  draw: ({ items, matching }) => [
    table(["Node", "State", "Address", "Leases", "CPU", "Memory", "Fullest range", "Held", "Its ports"], items.map((n) => [
      linkTo("leases", "node", n.name), toned(nodeTones[n.state] ?? "warn", n.state.replace("_", " ")),
      n.address, number(n.leases), requestedOf(n, "cpu"), requestedOf(n, "memory"), n.range, `${number(n.used)} of ${number(n.size)}`, portPicture(n),
    ]), "No node."),
    matching > items.length && note(`The fullest ${number(items.length)} of ${number(matching)}.`),
  ],
};

function describePort({ name, hostIP, hostPort, count = 1, protocol, containerPort }) {
  const numbers = hostPort ? (count > 1 ? `${hostPort}-${hostPort + count - 1}` : hostPort) : `container ${containerPort ?? ""}`;
  return [name, `${numbers}/${protocol}`, hostIP && `on ${hostIP}`].filter(Boolean).join(" ");
}

const leases = {
  async load({ port, node, id }, limit) {
    // Every node knows what services hold, so without one any name will do.
    const [list, state] = await Promise.all([
      readList("leases", { port, node, id, limit }),
      port && read(`nodes/${encodeURIComponent(node || "any")}/ports/${encodeURIComponent(port)}`),
    ]);
    const service = state.holders?.find((holder) => !holder.protocol)?.holder;
    const verdict = service ? `Port ${port} is held on every node by ${service}.` : port && node && `Port ${port} on ${node} is ${state.state}.`;
    return { verdict, next: list.next, items: list.items.map(({ expiresIn, ...lease }) => lease) };
  },
  draw: ({ verdict, items }) => [
    verdict && note(verdict, ""),
    table(["Node", "Id", "Ports", "Labels", "TTL", "Since"], items.map((lease) => [
      lease.node, lease.id, lease.ports.map(describePort).join(", "), pairsOf(lease.labels),
      lease.stopping ? toned("warn", "stopping") : lease.ttl, new Date(lease.createdAt).toLocaleString(),
    ]), "No lease."),
  ],
};

function eventsOf({ name, events }) {
  if (events.length === 0) return toned("quiet", "none");
  const reasonOf = (event) => toned(event.type === "Warning" ? "warn" : "", event.reason);
  return element("details", {},
    element("summary", { "data-key": name }, reasonOf(events.at(-1))),
    element("ul", {}, events.toReversed().map((event) => element("li", {}, reasonOf(event), `: ${event.message} `,
      toned("quiet", `${event.count > 1 ? `${event.count} times, last ` : ""}${new Date(event.lastAt).toLocaleString()}`)))));
}

function objects(kind, headings, cellsOf, showName = (name) => name) {
  const nameOf = (object) => [showName(object.name), object.deleting && toned("warn", " deleting")];
  return {
    load: (_, limit) => readList(`${kind}s`, { limit }),
    draw: ({ items }) => [
      table(["Name", ...headings, "Events"], items.map((object) => [nameOf(object), ...cellsOf(object), eventsOf(object)]), `No ${kind}.`),
    ],
  };
}

// Games for Agones keep their players in a list or counter of that name.
const playersIn = ({ players, lists, counters }) => players ?? lists?.players ?? counters?.players;

const rolloutTones = { Complete: "good", Stalled: "bad" };

function rolloutOf({ rolledBackFrom, status: { rollout } }) {
  return rollout && [
    element("div", { class: rolloutTones[rollout.state] ?? "", title: rollout.message }, rollout.state),
    rolledBackFrom && element("div", { class: "warn" }, `rolled back from ${rolledBackFrom}`),
  ];
}

function conditionsOf({ name, status: { conditions } }) {
  if (!conditions?.length) return toned("quiet", "none");
  return element("details", {},
    element("summary", { "data-key": `conditions/${name}` }, toned("warn", [...new Set(conditions.map((c) => c.reason))].join(", "))),
    element("ul", {}, conditions.map((c) => element("li", {}, `${c.message} `, toned("quiet", `since ${new Date(c.since).toLocaleString()}`)))));
}

const setHeadings = ["Wanted", "Ready", "Allocated", "Reserved", "Pending", "Starting", "Ending", "Players", "Revision", "Build", "Rollout", "Conditions"];

const sets = objects("set", setHeadings, (set) => {
  const { replicas, status: s } = set;
  const counts = [s.allocatedReplicas, s.reservedReplicas, s.pendingReplicas ?? 0, s.startingReplicas ?? 0];
  // The servers that no count names have failed, and are about to be stopped.
  const ending = counts.reduce((left, count) => left - count, s.replicas - s.readyReplicas) + s.shutdownReplicas;
  return [
    number(replicas), toned(replicas > 0 && s.readyReplicas === 0 ? "warn" : "", number(s.readyReplicas)), ...counts.map(number), number(ending),
    counterOf(playersIn(s)), set.revision, set.template.build, rolloutOf(set), conditionsOf(set),
  ];
}, (name) => linkTo("servers", "set", name));

const serverTones = { Ready: "good", Pending: "warn", Error: "bad", Unhealthy: "bad", Shutdown: "quiet" };

function playersOf(server) {
  const players = playersIn(server);
  return counterOf(players?.values ? { ...players, count: players.values.length } : players);
}

const servers = {
  load: async ({ set }, limit) => (set ? readList(`sets/${encodeURIComponent(set)}/servers`, { limit }) : {}),
  draw: ({ items }) => [
    !items ? note("Click the name of a set to see its servers.") :
      table(["Name", "State", "Node", "Ports", "Players", "Revision", "Build", "Labels", "Reason"], items.map((s) => [
        s.name, toned(serverTones[s.state] ?? "", s.state), s.node, s.ports.map(describePort).join(", "), playersOf(s), s.revision, s.build,
        pairsOf(s.labels), s.reason && [s.reason, s.message && toned("quiet", ` ${s.message}`)],
      ]), "No server."),
  ],
};

const autoscalers = objects("autoscaler", ["Policy", "State", "Current", "Desired", "Last scaled"], ({ policy, status: s }) => [
  s.lastAppliedPolicy ?? policy.type, !s.ableToScale ? toned("bad", "unable") : s.scalingLimited ? toned("warn", "limited") : toned("good", "able"),
  number(s.currentReplicas), number(s.desiredReplicas), s.lastScaleTime && new Date(s.lastScaleTime).toLocaleString(),
]);

const services = objects("service", ["Type", "Ports", "Backends", "Ingress"], (s) => [
  s.type, s.ports.map((p) => `${p.port}/${p.protocol}${p.nodePort ? ` at ${p.nodePort}` : ""}`).join(", "),
  s.set ? `the set ${s.set}` : s.type !== "ClusterIP" && `nodes, ${s.externalTrafficPolicy}`,
  s.status.ingress?.map((ingress) => ingress.ip ?? ingress.hostname).join(", ") ?? (s.type === "LoadBalancer" && toned("warn", "none yet")),
]);

export const sections = { cluster, ranges, nodes, leases, sets, servers, autoscalers, services };
