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

function showLeasesOf(node) {
  const form = document.querySelector("#leases form");
  form.reset();
  form.elements.node.value = node;
  form.elements.node.focus();
  form.requestSubmit();
}

const nodeTones = { ready: "good", not_ready: "bad", virtual: "quiet" };

const nodes = {
  async load(fields, limit) {
    const { nodes: items, matching } = await read("usage", { ...fields, limit });
    return { items, matching, next: matching > items.length };
  },
  draw: ({ items, matching }) => [
    table(["Node", "State", "Address", "Leases", "Fullest range", "Held", "Its ports"], items.map((n) => [
      button(n.name, n.name, () => showLeasesOf(n.name), "link"), toned(nodeTones[n.state] ?? "warn", n.state.replace("_", " ")),
      n.address, number(n.leases), n.range, `${number(n.used)} of ${number(n.size)}`, portPicture(n),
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
      lease.node, lease.id, lease.ports.map(describePort).join(", "), Object.entries(lease.labels ?? {}).map((pair) => pair.join("=")).join(", "),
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

function objects(kind, headings, cellsOf) {
  const nameOf = (object) => [object.name, object.deleting && toned("warn", " deleting")];
  return {
    load: (_, limit) => readList(`${kind}s`, { limit }),
    draw: ({ items }) => [
      table(["Name", ...headings, "Events"], items.map((object) => [nameOf(object), ...cellsOf(object), eventsOf(object)]), `No ${kind}.`),
    ],
  };
}

const sets = objects("set", ["Wanted", "Ready", "Allocated", "Reserved", "Not ready", "Stopping", "Players"], ({ replicas, status: s }) => [
  number(replicas), toned(replicas > 0 && s.readyReplicas === 0 ? "warn" : "", number(s.readyReplicas)), number(s.allocatedReplicas),
  number(s.reservedReplicas), number(s.replicas - s.readyReplicas - s.allocatedReplicas - s.reservedReplicas), number(s.shutdownReplicas),
  s.players && `${number(s.players.count)} of ${number(s.players.capacity)}`,
]);

const autoscalers = objects("autoscaler", ["Policy", "State", "Current", "Desired", "Last scaled"], ({ policy, status: s }) => [
  s.lastAppliedPolicy ?? policy.type, !s.ableToScale ? toned("bad", "unable") : s.scalingLimited ? toned("warn", "limited") : toned("good", "able"),
  number(s.currentReplicas), number(s.desiredReplicas), s.lastScaleTime && new Date(s.lastScaleTime).toLocaleString(),
]);

const services = objects("service", ["Type", "Ports", "Backends", "Ingress"], (s) => [
  s.type, s.ports.map((p) => `${p.port}/${p.protocol}${p.nodePort ? ` at ${p.nodePort}` : ""}`).join(", "),
  s.set ? `the set ${s.set}` : s.type !== "ClusterIP" && `nodes, ${s.externalTrafficPolicy}`,
  s.status.ingress?.map((ingress) => ingress.ip ?? ingress.hostname).join(", ") ?? (s.type === "LoadBalancer" && toned("warn", "none yet")),
]);

export const sections = { cluster, ranges, nodes, leases, sets, autoscalers, services };
