// Bars that show how full something is.
import { element } from "./dom.js";

export const toneOf = (share) => (share >= 0.9 ? "bad" : share >= 0.75 ? "warn" : "");

// blocks draws blocks, each a start and a width, along a strip.
const blocks = (style, list) => element("path", { class: style, d: list.map(([start, width]) => `M${start} 0h${width}v1h${-width}z`).join("") });

function strip(style, label, length, ...paths) {
  return element("svg", { class: style, role: "img", "aria-label": label, viewBox: `0 0 ${length} 1`, preserveAspectRatio: "none" }, paths);
}

export function gauge(share) {
  const text = share >= 1 ? "Full" : share > 0 && share < 0.01 ? "<1%" : `${Math.floor(share * 100)}%`;
  return element("span", { class: `gauge ${toneOf(share)}` }, strip("", text, 1, blocks("held", [[0, Math.min(share, 1)]])), text);
}

const spansOf = (list = "") => list.split(",").filter(Boolean).map((span) => span.split("-").map(Number)).map(([first, last = first]) => [first, last]);

// portPicture draws a node's range from left to right, without its gaps, and fills in what is held or barred.
export function portPicture(node) {
  const range = spansOf(node.ports);
  const placeOf = (port) => range.reduce((sum, [first, last]) => sum + Math.max(0, Math.min(port, last + 1) - first), 0);
  const visibleWidth = node.size / 400;
  const blocksOf = (style) => blocks(style, spansOf(node[style]).map(([first, last]) => [placeOf(first), Math.max(last - first + 1, visibleWidth)]));
  return strip("ports", `${node.used} of ${node.size} ports are held`, Math.max(node.size, 1), blocksOf("barred"), blocksOf("held"));
}
