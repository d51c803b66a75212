// The teams, and how much of its quota each uses.
import { howToAddTeam } from "./commands.js";
import { detail, note, table } from "./dom.js";
import { number, outOf } from "./format.js";
import { gauge } from "./pictures.js";

const listOf = (names = []) => names.join(", ") || "none";

export const teams = {
  id: "teams", title: "Teams",
  load: (reader, _, { limit }) => reader.list("teams", { limit }),
  draw: ({ items }, { view }) => table(items, (team) => team.name, [
    ["Team", (team) => team.name],
    ["Leases", ({ status = {} }) => number(status.leases), "figure"],
    ["Quota", ({ status = {}, maxPorts }) => [gauge(maxPorts ? (status.ports ?? 0) / maxPorts : 1), detail(`${outOf(status.ports, maxPorts)} ports`)], "wide"],
    ["Ports per node", ({ portsPerNode }) => (portsPerNode === undefined ? "no limit" : `up to ${number(portsPerNode)}`)],
    ["Ranges", (team) => listOf(team.ranges)],
    ["Names", (team) => listOf(team.names)],
  ]) ?? (view === "teams" && [note("No team yet. Without one, a token is limited by its role alone."), howToAddTeam()]),
};
