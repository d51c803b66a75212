// Which panels each view has. The address's parameter "view" names one.
import { cluster, gettingStarted, ranges, summary } from "./cluster.js";
import { claimHistory, leaseHistory } from "./history.js";
import { leases, leasesOfNode } from "./leases.js";
import { node, nodes } from "./nodes.js";
import { endedServers, servers } from "./servers.js";
import { service, services } from "./services.js";
import { builds, set } from "./set.js";
import { autoscalers, sets } from "./sets.js";
import { teams } from "./teams.js";

const optional = (panel) => ({ ...panel, optional: true });
const titled = (panel, title) => ({ ...panel, title });

// viewOf returns a view's title, the tab that it belongs to, its panels, and the rows that each shows at first.
export function viewOf(params) {
  const view = (tab, panels, title = tab, rows = 50) => ({ tab, panels, title, rows });
  const viewOfOne = (tab, title, first, ...rest) => view(tab, [titled(first, title), ...rest], title, 20);
  if (params.view === "node" && params.node) return viewOfOne("Nodes", `Node ${params.node}`, node, leasesOfNode);
  if (params.view === "set" && params.set) return viewOfOne("Sets", `Set ${params.set}`, set, builds, servers, endedServers);
  if (params.view === "service" && params.service) return viewOfOne("Services", `Service ${params.service}`, service);
  switch (params.view) {
    case "nodes": return view("Nodes", [nodes]);
    case "leases": return view("Leases", [leases]);
    case "sets": return view("Sets", [sets, optional(autoscalers)]);
    case "services": return view("Services", [services]);
    case "teams": return view("Teams", [teams]);
    case "history": return view("History", [leaseHistory, claimHistory]);
    default: {
      const rest = [sets, autoscalers, services, teams].map(optional);
      return view("Overview", [gettingStarted, summary, cluster, ranges, nodes, ...rest, leases], "Overview", 12);
    }
  }
}
