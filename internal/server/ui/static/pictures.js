import { element } from "./dom.js";

const toneOf = (share) => (share >= 0.9 ? "bad" : share >= 0.75 ? "warn" : "");

// strip draws blocks, each a start and a width, along a line of the given length.
function strip(style, label, length, blocks) {
  const attributes = { class: style, role: "img", "aria-label": label, viewBox: `0 0 ${length} 1`, preserveAspectRatio: "none" };
  return element("svg", attributes, element("path", { d: blocks.map(([start, width]) => `M${start} 0h${width}v1h${-width}z`).join("") }));
}

export function gauge(share) {
  const text = share > 0 && share < 0.01 ? "<1%" : `${Math.floor(share * 100)}%`;
  return [strip(`gauge ${toneOf(share)}`, text, 1, [[0, share]]), text];
}

const spansOf = (list = "") => list.split(",").filter(Boolean).map((span) => span.split("-").map(Number)).map(([first, last = first]) => [first, last]);

// portPicture draws a node's range from left to right, without its gaps, and fills in what is held.
export function portPicture(node) {
  const range = spansOf(node.ports);
  const placeOf = (port) => range.reduce((sum, [first, last]) => sum + Math.max(0, Math.min(port, last + 1) - first), 0);
  const visibleWidth = node.size / 400;
  const blocks = spansOf(node.held).map(([first, last]) => [placeOf(first), Math.max(last - first + 1, visibleWidth)]);
  return strip(`ports ${toneOf(node.used / node.size)}`, `${node.used} of ${node.size} ports are held`, Math.max(node.size, 1), blocks);
}
