// The list of services, and the view of one.
import { path } from "./client.js";
import { howToAddService } from "./commands.js";
import { badge, facts, note, subheading, table } from "./dom.js";
import { eventsOf } from "./events.js";
import { nodeLink, noSuch, number, serviceLink, setLink, time } from "./format.js";
import { showState } from "./sets.js";

// A balancer reports one of these after a call of its provider. It sends no heartbeat, so the last says nothing of whether it still runs.
const balancerReasons = ["SyncLoadBalancerFailed", "EnsuredLoadBalancer", "UpdatedLoadBalancer", "DeletedLoadBalancer"];

// stateOf returns [word, tone, explanation]. It is never green with a balancer, nor without the backends, which a list leaves out.
function stateOf({ type, set, deleting, loadBalancerClass = "", finalizerClasses = [], events, status: { ingress, backends, backendsSilent } }) {
  const last = events.findLast(({ reason }) => balancerReasons.includes(reason));
  const wantsBalancer = type === "LoadBalancer";
  // The finalizer is set before the first call. After a change of class, the old balancer may be the last to report.
  const isServed = finalizerClasses.includes(loadBalancerClass) && last && (last.reason !== "DeletedLoadBalancer" || ingress);
  if (last?.type === "Warning" && (wantsBalancer || finalizerClasses.length > 0)) return ["Failing", "bad", [time(last.lastAt), `: ${last.message}`]];
  if (deleting) return ["Deleting", "warn", "its balancer has yet to remove it"];
  if (wantsBalancer && !isServed) {
    return ["No balancer", "warn", `no portd balancer ${loadBalancerClass ? `of the class ${loadBalancerClass} ` : ""}has served it yet`];
  }
  if (finalizerClasses.length > (wantsBalancer ? 1 : 0)) return ["Old balancer", "warn", "a balancer that it no longer wants has yet to remove it"];
  if (backendsSilent) return ["Backends silent", "warn", "most of its nodes send no heartbeat, and are kept as backends"];
  if (type === "ClusterIP" && !set) return ["Holds nothing", ""];
  if (backends?.length === 0) return ["No backends", "warn", set ? "no server of its set is up on an eligible node" : "no eligible node has an address"];
  if (wantsBalancer) return ["Configured", "", ["its balancer last reported at ", time(last.lastAt), "; portd cannot tell whether it still runs"]];
  return ["Active", backends ? "good" : ""];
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
    // One backend more than is shown says that there are more.
    const found = await reader.find(path`services/${params.service}`, { backends: limit + 1 });
    const backends = found?.status.backends ?? [];
    return { found, backends: backends.slice(0, limit), more: backends.length > limit, stale: reader.stale };
  },
  draw({ found, backends, more, stale }, params) {
    if (!found) return noSuch("service", params.service, stale);
    const [word, tone, explanation] = stateOf(found);
    return [
      note([badge(word, tone), " ", explanation], ""),
      facts([
        ["Type", found.type], ["Ports", portsOf(found)], ["Health check port", found.healthCheckNodePort],
        ["Sends to", targetOf(found)], ["Ingress", ingressOf(found)], ["Balancer class", found.loadBalancerClass],
      ]),
      eventsOf(found.events),
      subheading(more ? `Backends (more than ${number(backends.length)})` : `Backends (${number(backends.length)})`),
      table(backends, (b) => `${b.node} ${b.server}`, [
        ["Node", (b) => nodeLink(b.node)],
        ["Server", (b) => b.server],
        ["Address", (b) => b.address],
        ["Ports", (b) => b.ports.map((p) => `${p.port}/${p.protocol}`).join(", ")],
      ]),
    ];
  },
};
