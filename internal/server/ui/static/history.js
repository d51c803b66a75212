// Searches of the past: who held a port, and what became of a claim.
import { badge, detail, note, table, verbatim } from "./dom.js";
import { nodeLink, ports, setLink, time } from "./format.js";
import { byID, idField, nodeField, portField } from "./leases.js";
import { buildOf, historyOff, reasonOf, stateBadge, unlessOff } from "./servers.js";

const by = (name) => name && `by ${name}`;

// checkHistory finds out before any search whether there is a history.
const checkHistory = (reader) => unlessOff(reader.read("events", { after: "now", limit: 1 }).then(() => ({})));

export const leaseHistory = {
  id: "lease-history", title: "Who held a port", once: true,
  fields: [{ ...portField, label: "Port" }, nodeField, idField, { name: "at", label: "At (local time)", type: "datetime-local", step: 1 }],
  async load(reader, { port, node, lease: id, at }, { limit }) {
    if (!port?.trim() && !id) return checkHistory(reader);
    return unlessOff(byID(id, (exact) => reader.list("history", { port: port?.trim(), node: node?.trim(), id: exact, at, limit })));
  },
  draw({ items, completeSince, isOff }, { at }) {
    if (isOff) return historyOff();
    if (!items) return note("Give a port or a lease id. Without a time, all that portd remembers is listed, oldest first.");
    const isForgotten = new Date(at) < new Date(completeSince);
    return [
      table(items, (lease) => `${lease.node} ${lease.serial}`, [
        ["Id", (lease) => verbatim(lease.id)],
        ["Node", (lease) => nodeLink(lease.node)],
        ["Ports", (lease) => ports(lease.ports)],
        ["Team", (lease) => lease.team],
        ["Granted", (lease) => [time(lease.createdAt), detail(by(lease.by))]],
        ["Ended", (lease) => (lease.endedAt ? [time(lease.endedAt), detail(lease.reason, " ", by(lease.endedBy))] : badge("still held"))],
      ]) ?? (!isForgotten && note("The history has no such lease.", "verdict")),
      isForgotten && note("That time is before the history begins, so leases may be missing.", "verdict warn"),
      note(["The history is complete since ", time(completeSince), "."]),
    ];
  },
};

export const claimHistory = {
  id: "claim-history", title: "What became of a claim", once: true,
  fields: [{ name: "claim", label: "Claim id" }],
  async load(reader, { claim }, { limit }) {
    if (!claim) return checkHistory(reader);
    const found = await unlessOff(byID(claim, (exact) => reader.read("events", { claim: exact, last: limit })));
    return { ...found, more: found.items?.length === limit };
  },
  draw({ items, isOff }) {
    if (isOff) return historyOff();
    if (!items) return note("Give the id of a claim, to see its server and why that ended.");
    return table(items.toReversed(), ({ action, object }) => `${object.name} ${object.version} ${action}`, [
      ["Server", ({ object }) => [object.name, detail("of ", setLink(object.set))]],
      ["Time", (event) => [time(event.time), detail(by(event.by))]],
      ["State", ({ action, object }) => (action === "removed" ? badge("Removed") : stateBadge(object))],
      ["Node", ({ object }) => [nodeLink(object.node), detail(ports(object.ports))]],
      ["Build", ({ object }) => buildOf(object)],
      ["Reason", ({ object }) => reasonOf(object), "wide"],
    ]) ?? note("The history has no such claim.", "verdict");
  },
};
