// The lists of sets and autoscalers, and how each stands now.
import { howToRunSet } from "./commands.js";
import { badge, detail, note, table } from "./dom.js";
import { counted, number, outOf, setLink, sum, time } from "./format.js";

// countsOf returns how many servers a set has in each state. Failed stands for Error and Unhealthy.
export function countsOf({ status: s }) {
  const counts = {
    Ready: s.readyReplicas, Allocated: s.allocatedReplicas, Reserved: s.reservedReplicas,
    Starting: s.startingReplicas ?? 0, Pending: s.pendingReplicas ?? 0,
  };
  return { ...counts, Failed: s.replicas - sum(Object.values(counts)) };
}

// Games for Agones keep their players in a list or counter of that name.
export function playersOf({ players, lists, counters }) {
  const found = players ?? lists?.players ?? counters?.players;
  return found && outOf(found.values?.length ?? found.count, found.capacity);
}

// statesOf returns all that holds of a set now, the gravest first, as [word, tone, explanation].
export function statesOf(set) {
  const { conditions = [], rollout } = set.status, counts = countsOf(set);
  const serving = counts.Ready + counts.Allocated + counts.Reserved;
  const noRoom = conditions.find(({ reason }) => reason === "NoNodeFits");
  const states = [
    ...conditions.filter((condition) => condition !== noRoom).map(({ reason, message }) => [reason, reason === "LimitsNotEnforced" ? "warn" : "bad", message]),
    counts.Failed > 0 && ["Failing", "bad", `${counted(counts.Failed, "server")} failed`],
    noRoom && ["NoNodeFits", "warn", [`${number(counts.Pending)} Pending since `, time(noRoom.since), `: ${noRoom.message}`]],
    set.deleting && ["Deleting", "warn", `${counted(set.status.replicas + set.status.shutdownReplicas, "server")} left`],
    set.rolledBackFrom && ["Rolled back", "warn", `revision ${set.rolledBackFrom} stalled`],
    rollout?.state === "Progressing" && ["Rolling out", "", rollout.message],
  ].filter(Boolean);
  if (states.length > 0) return states;
  if (serving < set.replicas) return [["Scaling up", "", `${outOf(serving, set.replicas)} are up`]];
  if (serving === 0) return [["Empty", ""]];
  return [counts.Ready === 0 ? ["None ready", "warn", "every server is in use"] : ["Healthy", "good"]];
}

export const showState = ([word, tone, explanation]) => [badge(word, tone), detail(explanation)];

export const sets = {
  id: "sets", title: "Sets",
  load: (reader, _, { limit }) => reader.list("sets", { limit }),
  draw: ({ items }, { view }) => table(items, (set) => set.name, [
    ["Set", (set) => [setLink(set.name), detail(set.template.build && `build ${set.template.build}`)]],
    ["Now", (set) => statesOf(set).map(showState), "wide"],
    ["Wanted", (set) => number(set.replicas), "figure"],
    ...["Ready", "Allocated", "Reserved", "Starting", "Pending"].map((state) => [state, (set) => number(countsOf(set)[state]), "figure"]),
    ["Players", (set) => playersOf(set.status), "figure"],
  ]) ?? (view === "sets" && [note("No set yet."), howToRunSet()]),
};

export function stateOfAutoscaler({ status, events }) {
  const lastMessage = (...reasons) => events.findLast(({ reason }) => reasons.includes(reason))?.message;
  const failure = lastMessage("FailedGetSet", "PolicyFailed");
  if (!status.ableToScale) return failure ? ["Unable", "bad", failure] : ["Idle", "", "no policy has applied yet"];
  return status.scalingLimited ? ["Limited", "warn", lastMessage("ScalingLimited")] : ["Able", "good"];
}

export const autoscalers = {
  id: "autoscalers", title: "Autoscalers",
  load: (reader, _, { limit }) => reader.list("autoscalers", { limit }),
  draw: ({ items }) => table(items, (a) => a.name, [
    ["Set", (a) => setLink(a.name)],
    ["Now", (a) => showState(stateOfAutoscaler(a)), "wide"],
    ["Policy", (a) => a.status.lastAppliedPolicy ?? a.policy.type],
    ["Servers at its last run", (a) => number(a.status.currentReplicas), "figure"],
    ["Desired", (a) => number(a.status.desiredReplicas), "figure"],
    ["Last scaled", (a) => time(a.status.lastScaleTime)],
  ]),
};
