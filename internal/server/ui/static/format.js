// Writes the API's values for people.
import { element, link, note, verbatim } from "./dom.js";

export const number = (value = 0) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const outOf = (part, whole) => `${number(part)} of ${number(whole)}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

const clockFormat = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const dayFormat = new Intl.DateTimeFormat("en", { dateStyle: "medium" });

export const clock = (date) => clockFormat.format(date);

// time shows a time in the browser's zone, and its day unless that is today.
export function time(text) {
  if (!text) return undefined;
  const date = new Date(text), day = dayFormat.format(date);
  return element("time", { datetime: text, title: text }, day === dayFormat.format(new Date()) ? clock(date) : `${day} ${clock(date)}`);
}

// duration shortens one of Go's, such as 1h0m0s or 9h59m58.5s, to 1h or 9h59m58s.
export const duration = (text) => text?.replace(/(m\d+)\.\d+s$/, "$1s").replace(/m0s$/, "m").replace(/h0m$/, "h");

export const noSuch = (kind, name, stale) =>
  note(`There is no ${kind} named ${name}${stale ? " in this member's copy, which may be stale" : ""}.`, "verdict warn");

export const labels = (pairs = {}) => verbatim(Object.entries(pairs).map((pair) => pair.join("=")).join(", "));

export const ports = (entries) => entries.map(({ name, hostIP, hostPort, count = 1, protocol, containerPort }) => {
  const numbers = hostPort ? (count > 1 ? `${hostPort}-${hostPort + count - 1}` : hostPort) : `container ${containerPort ?? ""}`;
  return [name, `${numbers}/${protocol}`, hostIP && `on ${hostIP}`].filter(Boolean).join(" ");
}).join(", ");

export const nodeLink = (node) => node && link({ view: "node", node }, node);
export const setLink = (set) => set && link({ view: "set", set }, set);
export const serviceLink = (service) => link({ view: "service", service }, service);
