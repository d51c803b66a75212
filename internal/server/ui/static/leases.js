// The search of the leases, and of who has a port.
import { path } from "./client.js";
import { howToAllocate } from "./commands.js";
import { badge, link, note, table, verbatim } from "./dom.js";
import { duration, labels, nodeLink, noSuch, ports, serviceLink, time } from "./format.js";

export const portField = { name: "port", label: "Who has this port?", inputmode: "numeric", size: 8 };
export const nodeField = { name: "node", label: "On node" };
export const idField = { name: "lease", label: "Lease id" };

// An id may start or end with a space. byID tries it as it was typed, and then without the spaces that pasting adds.
export async function byID(id, search) {
  const exact = await search(id);
  const trimmed = id?.trim();
  return exact.items.length === 0 && trimmed && trimmed !== id ? search(trimmed) : exact;
}

async function load(reader, params, { limit }) {
  const port = params.port?.trim(), node = params.node?.trim().toLowerCase();
  const [list, status] = await Promise.all([
    byID(params.lease, (id) => reader.list("leases", { port, node, id, limit })),
    // Every node knows what services hold, so without one any name will do.
    port && reader.read(path`nodes/${node || "any"}/ports/${port}`),
  ]);
  const isEmpty = list.items.length === 0;
  const found = isEmpty && node && await reader.find(path`nodes/${node}`);
  // A backup lacks the leases that were granted after it, until their nodes have synced.
  const needsSync = isEmpty && port && (node ? found?.status.needsSync : (await reader.read("cluster")).needsSync);
  return { ...list, port, node, status, isUnknown: isEmpty && node && !found, needsSync, stale: reader.stale };
}

// verdictOf says what stands on the port. Only a current answer can call it free.
function verdictOf({ port, node, status, items, needsSync, stale }, id) {
  const service = status.holders?.find((holder) => !holder.protocol)?.holder;
  if (service) return [`Port ${port} is held on every node by the service `, serviceLink(service.replace("service/", "")), "."];
  if (!node && (items.length > 0 || id)) return undefined;
  if (stale && !(node && status.holders)) return `Whether port ${port} is in use is not known: this member's copy shows no holder, but may be stale.`;
  if (needsSync && status.state === "free") {
    return `Whether port ${port} is in use is not known: the restored backup has no holder, but ${node || "some node"} has not synced since.`;
  }
  if (!node) return `Nothing holds port ${port} on any node.`;
  const subject = `Port ${port} on ${node}`, until = status.freeIn ? ` It is free again in ${duration(status.freeIn)}.` : "";
  switch (status.state) {
    case "held": return [`${subject} is held by `, verbatim([...new Set(status.holders.map(({ holder }) => holder))].join(", ")), "."];
    case "reserved": return `${subject} is reserved: no lease may take it.`;
    case "cooling": return `${subject} is cooling after its last lease.${until}`;
    case "busy": return `${subject} is busy: another process had bound it.${until}`;
    default: return `${subject} is ${status.state}.`;
  }
}

// idOf links the lease of a server to its set.
function idOf({ id }) {
  const [, set] = id.match(/^set\/([^/]+)\//) ?? [];
  return set ? link({ view: "set", set }, verbatim(id)) : verbatim(id);
}

function draw(answer, { view, lease: id }) {
  const { items, port, node, isUnknown, stale } = answer;
  if (isUnknown) return noSuch("node", node, stale);
  const verdict = port && verdictOf(answer, id);
  const none = stale ? "This member's copy has no such lease, but may be stale." : id || port || node ? "No lease matches." : "No lease yet.";
  return [
    verdict && note(verdict, "verdict"),
    table(items, (lease) => `${lease.node} ${lease.id}`, [
      ["Id", idOf],
      ["Node", (lease) => view !== "node" && nodeLink(lease.node)],
      ["Ports", (lease) => ports(lease.ports)],
      ["Team", (lease) => lease.team],
      ["Labels", (lease) => labels(lease.labels), "wide"],
      ["TTL", (lease) => (lease.stopping ? badge("stopping", "warn") : duration(lease.ttl))],
      ["Since", (lease) => time(lease.createdAt)],
    ]) ?? [!verdict && note(none), view === "leases" && !(stale || id || port || node) && howToAllocate()],
    (port || id) && note(link({ view: "history", port, node, lease: id }, "Look this up in the history")),
  ];
}

export const leases = { id: "leases", title: "Leases", fields: [portField, nodeField, idField], load, draw };
export const leasesOfNode = { ...leases, fields: [portField, idField] };
