// The recent events of a set, an autoscaler or a service. They are its past, and say nothing of its present state.
import { disclosure, table, toned } from "./dom.js";
import { number, time } from "./format.js";

export const eventsOf = (events, title = "Past events") => events.length > 0 && disclosure(`${title} (${events.length})`,
  table(events.toReversed(), (event) => `${event.reason} ${event.message}`, [
    ["Reason", (event) => toned(event.type === "Warning" ? "warn" : "", event.reason)],
    ["Message", (event) => event.message, "wide"],
    ["Times", (event) => number(event.count), "figure"],
    ["Last", (event) => time(event.lastAt)],
  ]));
