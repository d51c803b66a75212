// Everything on the page is built from these. A string always becomes a text node, never markup.

export function element(tag, attributes, ...children) {
  const made = tag === "svg" || tag === "path"
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter((child) => child !== undefined && child !== false));
  return made;
}

export const toned = (tone, ...children) => element("span", { class: tone }, ...children);
export const note = (text, tone = "quiet") => element("p", { class: tone }, text);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// The key of a control lets it keep the focus when its section is drawn again.
export function button(key, text, onClick, style = "") {
  const made = element("button", { type: "button", class: style, "data-key": key }, text);
  made.addEventListener("click", onClick);
  return made;
}

export function table(headings, rows, ifEmpty) {
  if (rows.length === 0) return note(ifEmpty);
  return element("table", {},
    element("thead", {}, element("tr", {}, headings.map((heading) => element("th", { scope: "col" }, heading)))),
    element("tbody", {}, rows.map((cells) => element("tr", {}, cells.map((cell) => element("td", {}, cell))))));
}

// redraw replaces the children of parent, and keeps the focus and what the user has opened.
export function redraw(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  const opened = new Set([...parent.querySelectorAll("[open] > summary")].map((summary) => summary.dataset.key));
  parent.replaceChildren(...children.filter(Boolean));
  for (const control of parent.querySelectorAll("[data-key]")) {
    if (opened.has(control.dataset.key)) control.parentElement.open = true;
    if (control.dataset.key === focused) control.focus({ preventScroll: true });
  }
}
