// The list of services, and the view of one.
import { path } from "./client.js";
import { howToAddService } from "./commands.js";
import { badge, facts, note, subheading, table } from "./dom.js";
import { eventsOf } from "./events.js";
import { nodeLink, number, serviceLink, setLink } from "./format.js";
import { showState } from "./sets.js";

// A balancer reports one of these after each call of its provider, so the last of them is how the balancer stands.
const balancerReasons = ["SyncLoadBalancerFailed", "EnsuredLoadBalancer", "UpdatedLoadBalancer", "DeletedLoadBalancer"];

// stateOf returns [word, tone, explanation]. It is green only if the backends are known, and a list leaves those out.
function stateOf({ type, set, deleting, finalizer, events, status: { backends, backendsSilent } }) {
  const last = events.findLast(({ reason }) => balancerReasons.includes(reason));
  const hasBalancer = type === "LoadBalancer" || finalizer;
  if (hasBalancer && last?.type === "Warning") return ["Failing", "bad", last.message];
  if (deleting) return ["Deleting", "warn", "its balancer has yet to remove it"];
  if (hasBalancer && (!last || last.reason === "DeletedLoadBalancer")) return ["No balancer", "warn", "no portd balancer has served it yet"];
  if (backendsSilent) return ["Backends silent", "warn", "most of its nodes send no heartbeat, and are kept as backends"];
  if (type === "ClusterIP" && !set) return ["Holds nothing", ""];
  if (backends?.length === 0) return ["No backends", "warn", set ? "no server of its set is up on an eligible node" : "no eligible node has an address"];
  return [hasBalancer ? "Balanced" : "Active", backends ? "good" : ""];
}

const portsOf = ({ ports }) => ports.map((p) => `${p.port}/${p.protocol}${p.nodePort ? ` at ${p.nodePort}` : ""}`).join(", ");
const targetOf = (s) => (s.set ? ["the set ", setLink(s.set)] : s.type !== "ClusterIP" && `nodes (${s.externalTrafficPolicy})`);
const ingressOf = ({ status }) => status.ingress?.map(({ ip, hostname }) => ip ?? hostname).join(", ");

// Deriving a service's backends takes a pass over the nodes, so the list does it only in a small cluster.
const smallCluster = { services: 12, nodes: 200, leases: 2000 };

export const services = {
  id: "services", title: "Services",
  async load(reader, _, { limit }) {
    const list = await reader.list("services", { limit });
    if (list.items.length === 0 || list.items.length > smallCluster.services) return list;
    const usage = await reader.read("usage", { limit });
    if (usage.matching > smallCluster.nodes || usage.leases > smallCluster.leases) return list;
    return { ...list, items: await Promise.all(list.items.map(async (s) => await reader.find(path`services/${s.name}`) ?? s)) };
  },
  draw: ({ items }, { view }) => table(items, (s) => s.name, [
    ["Service", (s) => serviceLink(s.name)],
    ["Now", (s) => showState(stateOf(s)), "wide"],
    ["Type", (s) => s.type],
    ["Ports", portsOf],
    ["Sends to", targetOf],
    ["Backends", (s) => s.status.backends && number(s.status.backends.length), "figure"],
    ["Ingress", ingressOf],
  ]) ?? (view === "services" && [note("No service yet."), howToAddService()]),
};

export const service = {
  id: "service",
  async load(reader, params, { limit }) {
    const found = await reader.read(path`services/${params.service}`);
    const { backends = [] } = found.status;
    return { found, backends: backends.slice(0, limit), total: backends.length, more: backends.length > limit };
  },
  draw({ found, backends, total }) {
    const [word, tone, explanation] = stateOf(found);
    return [
      note([badge(word, tone), " ", explanation], ""),
      facts([
        ["Type", found.type], ["Ports", portsOf(found)], ["Health check port", found.healthCheckNodePort],
        ["Sends to", targetOf(found)], ["Ingress", ingressOf(found)], ["Balancer class", found.loadBalancerClass],
      ]),
      eventsOf(found.events),
      subheading(`Backends (${number(total)})`),
      table(backends, (b) => `${b.node} ${b.server}`, [
        ["Node", (b) => nodeLink(b.node)],
        ["Server", (b) => b.server],
        ["Address", (b) => b.address],
        ["Ports", (b) => b.ports.map((p) => `${p.port}/${p.protocol}`).join(", ")],
      ]),
    ];
  },
};
