// Finds out whether the page's data can be trusted, and says so in the header, which stays in sight.
import { get, Refusal } from "./client.js";
import { element, note } from "./dom.js";
import { counted } from "./format.js";
import { patch } from "./patch.js";

const status = document.querySelector("#status"), notices = document.querySelector("#notices");

// causeOf shortens the message of /readyz, which has a clause for each Raft group.
function causeOf(message) {
  const clauses = message.split("; ");
  const leaderless = clauses.filter((clause) => /^shard-\d+ has no leader/.test(clause));
  if (leaderless.length > 0) return `this member cannot reach a quorum for ${counted(leaderless.length, "shard")}`;
  return clauses.length > 2 ? `${clauses[0]}, and ${clauses.length - 1} more` : message;
}

// shortShards lack live replicas, as portd_shard_replicas_short counts them.
function shortShards({ members, shards, replicas }) {
  const alive = new Set(members.filter((member) => member.alive).map((member) => member.name));
  const wanted = Math.min(replicas, members.filter((member) => !member.leaving).length);
  return shards.filter((shard) => shard.replicas.filter((name) => alive.has(name)).length < wanted);
}

function problemsOf(cluster) {
  const { members, needsSync, nodesNeedingSync, verify } = cluster;
  const down = members.filter((member) => !member.alive).map((member) => member.name), short = shortShards(cluster);
  return [
    down.length > 0 && `${down.length === 1 ? "A member is" : `${down.length} members are`} down: ${down.join(", ")}.`,
    short.length > 0 && `Too few live replicas in ${counted(short.length, "shard")}.`,
    needsSync && `Restored from a backup, with ${counted(nodesNeedingSync ?? 0, "known node")} yet to sync. A node grants nothing until it has, or until you run portd cluster resume.`,
    verify?.differs && "The last verify found a difference between replicas.",
  ].filter(Boolean);
}

// checkHealth returns {unreachable}, or {degraded, problems}. degraded says why the member is not ready.
export async function checkHealth() {
  const [ready, cluster] = await Promise.allSettled([get("readyz"), get("v1/cluster?stale=true")]);
  if (cluster.reason?.code === "unauthenticated") throw cluster.reason;
  if (ready.reason && !(ready.reason instanceof Refusal)) return { unreachable: true, problems: [] };
  return { degraded: (ready.reason ?? cluster.reason)?.message, problems: cluster.value ? problemsOf(cluster.value) : [] };
}

// verdictOf returns the header's word, its tone and its notice. It is green only if all is current and well.
function verdictOf({ unreachable, degraded, problems, waiting, paused }, panels) {
  const any = (state) => panels.some((panel) => panel.state === state);
  if (unreachable) return ["Offline", "bad", "Cannot reach portd. What is shown is old. The page keeps trying."];
  if (degraded) return ["Not current", "bad", `The data may be stale or missing: ${causeOf(degraded)}.`];
  if (any("stale") || any("failed")) return ["Not current", "bad", "The data may be stale or missing: portd could not give a current answer."];
  if (paused) return ["Paused", ""];
  if (waiting || any("waiting")) return ["Waiting", "warn", "portd is slow to answer, so the data may be stale."];
  if (!problems || any("loading")) return ["Loading", ""];
  if (problems.length > 0) return ["Needs attention", "warn"];
  if (panels.some((panel) => panel.held)) return ["Held", ""];
  return ["Live", "good"];
}

export function showHealth(health, panels) {
  const [word, tone, notice] = verdictOf(health, panels);
  if (status.textContent !== word) status.textContent = word;
  status.className = `badge ${tone}`;
  patch(notices, element("div", {}, notice && note(notice, tone), health.problems?.length > 0 && note(health.problems.join(" "), "warn")));
  for (const panel of panels) panel.showAge(health);
}
