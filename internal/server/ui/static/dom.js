// Everything on the page is built from these. A string always becomes a text node, never markup.
// Elements carry no listeners, so that patch.js can keep an old one in place of a new one.
import { queryOf } from "./address.js";

export const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export function element(tag, attributes, ...children) {
  const made = tag === "svg" || tag === "path"
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value !== undefined) made.setAttribute(name, value);
  made.append(...present(children));
  return made;
}

// A tone is good, warn, bad or quiet. A badge without one is neutral.
export const toned = (tone, ...children) => element("span", { class: tone }, children);
export const badge = (text, tone = "") => element("span", { class: `badge ${tone}` }, text);
export const note = (children, tone = "quiet") => element("p", { class: tone }, children);
export const detail = (...children) => present(children).length > 0 && element("div", { class: "detail" }, children);
export const link = (params, ...children) => element("a", { href: queryOf(params) }, children);
export const subheading = (text) => element("h3", {}, text);

// verbatim shows users' text with its spaces.
export const verbatim = (text) => text && element("bdi", { class: "verbatim" }, text);

export const command = (line) => element("div", { class: "command" },
  element("code", {}, line),
  element("button", { type: "button", "data-action": "copy" }, "Copy"));

export const disclosure = (summary, ...children) => element("details", {}, element("summary", {}, summary), children);

// figures shows [label, value, remark] triples in large type, and facts shows [label, value] pairs.
export const figures = (items) => pairs("figures", items);
export const facts = (items) => pairs("facts", items);

function pairs(style, items) {
  return element("dl", { class: style }, items.filter(([, value]) => present([value]).length > 0).map(([label, value, remark]) =>
    element("div", { "data-key": label }, element("dt", {}, label), element("dd", {}, value, detail(remark)))));
}

// table has a row for each item. A column is [heading, cellOf, style], where the style is "figure" for a number
// and "wide" for long text. A column that is empty in every row is left out.
export function table(items, keyOf, columns) {
  if (items.length === 0) return undefined;
  const shown = columns
    .map(([heading, cellOf, style]) => ({ heading, style, cells: items.map((item) => present([cellOf(item)])) }))
    .filter(({ cells }) => cells.some((cell) => cell.length > 0));
  const rowOf = (item, row) => element("tr", { "data-key": keyOf(item) },
    shown.map(({ heading, style, cells }) => element("td", { class: style, "data-key": heading }, cells[row])));
  return element("table", {},
    element("thead", {}, element("tr", {}, shown.map(({ heading, style }) => element("th", { scope: "col", class: style, "data-key": heading }, heading)))),
    element("tbody", {}, items.map(rowOf)));
}
