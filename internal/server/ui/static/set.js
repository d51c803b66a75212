// The view of one set: how it stands, and its rollout.
import { path } from "./client.js";
import { badge, facts, figures, link, note, table, toned } from "./dom.js";
import { eventsOf } from "./events.js";
import { labels, noSuch, number, sum } from "./format.js";
import { nodeStates } from "./nodes.js";
import { countsOf, playersOf, showState, stateOfAutoscaler, statesOf } from "./sets.js";

const warnedOf = { Pending: "warn", Failed: "bad" };
const count = (state, value) => toned((value > 0 && warnedOf[state]) || "", number(value));

const lackOfRoom = () => note([
  nodeStates.virtual.meaning, " ", link({ view: "nodes", nodeState: "virtual" }, "See the virtual nodes"),
  ". To add a machine, run portd agent for this set on it.",
]);

export const set = {
  id: "set",
  async load(reader, params) {
    const [found, autoscaler] = await Promise.all([reader.find(path`sets/${params.set}`), reader.find(path`autoscalers/${params.set}`)]);
    return { found, autoscaler, stale: reader.stale };
  },
  draw: ({ found, autoscaler, stale }, params) => (!found ? noSuch("set", params.set, stale) : [
    statesOf(found).map(([word, tone, explanation]) => note([badge(word, tone), " ", explanation], "")),
    found.status.conditions?.some(({ reason }) => reason === "NoNodeFits") && lackOfRoom(),
    figures([
      ["Wanted", number(found.replicas)],
      ...Object.entries(countsOf(found)).map(([state, value]) => [state, count(state, value)]),
      ["Shutdown", number(found.status.shutdownReplicas)],
    ]),
    facts([
      ["Players", playersOf(found.status)],
      ["Claims so far", number(found.status.allocations)],
      ["Scheduling", found.scheduling],
      ["Node selector", labels(found.nodeSelector)],
      ["Autoscaler", autoscaler && [`${autoscaler.status.lastAppliedPolicy ?? autoscaler.policy.type} `, showState(stateOfAutoscaler(autoscaler))]],
    ]),
    eventsOf(found.events),
    autoscaler && eventsOf(autoscaler.events, "Its autoscaler's past events"),
  ]),
};

// revisionsOf counts a set's servers by revision and state, its own revision first.
function revisionsOf(found) {
  const others = (found.status.otherRevisions ?? []).map(({ revision, build, states }) =>
    ({ revision, build, counts: { ...states, Failed: (states.Error ?? 0) + (states.Unhealthy ?? 0) } }));
  const rest = Object.entries(countsOf(found)).map(([state, all]) => [state, all - sum(others.map(({ counts }) => counts[state] ?? 0))]);
  return [{ revision: found.revision, build: found.template.build, counts: Object.fromEntries(rest), isWanted: true }, ...others.toReversed()];
}

export const builds = {
  id: "builds", title: "Rollout", optional: true,
  load: async (reader, params) => ({ found: await reader.find(path`sets/${params.set}`) }),
  draw({ found }) {
    const rollout = found?.status.rollout;
    return rollout && [
      // Complete is not green, as it also holds of a set whose servers all crash.
      note([badge(rollout.state, rollout.state === "Stalled" ? "bad" : ""), " ", rollout.message], ""),
      table(revisionsOf(found), (r) => r.revision, [
        ["Template", (r) => [`revision ${r.revision}`, r.isWanted && toned("quiet", " (wanted)")]],
        ["Build", (r) => r.build],
        ...Object.keys(countsOf(found)).map((state) => [state, (r) => count(state, r.counts[state]), "figure"]),
      ]),
    ];
  },
};
