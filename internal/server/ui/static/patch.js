// Updates the page in place. Nodes that stay keep their focus, their selection and a click that is under way.

// keyed maps keys to nodes. A node is known by its data-key, or else by its place among those of its kind.
function keyed(nodes) {
  const byKey = new Map(), seen = new Map();
  for (const node of nodes) {
    const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    byKey.set(`${seen.get(kind)} ${kind}`, node);
  }
  return byKey;
}

// counterpart returns the node below next that has the place which node has below root, if there is one.
function counterpart(node, root, next) {
  if (node === root) return next;
  const parent = counterpart(node.parentNode, root, next);
  const [key] = [...keyed(node.parentNode.childNodes)].find(([, sibling]) => sibling === node);
  return parent && keyed(parent.childNodes).get(key);
}

function selectedRange() {
  const selection = getSelection();
  return selection.isCollapsed ? undefined : selection.getRangeAt(0);
}

// wouldDisturb reports whether patching root would change the selected text, or remove what has the keyboard's focus.
export function wouldDisturb(root, next) {
  const range = selectedRange();
  if (range?.intersectsNode(root)) {
    const selected = root.contains(range.commonAncestorContainer) ? range.commonAncestorContainer : root;
    if (counterpart(selected, root, next)?.textContent !== selected.textContent) return true;
  }
  const focused = root.querySelector(":focus-visible");
  return Boolean(focused) && !counterpart(focused, root, next);
}

// patch makes the children of parent like those of next, from which it takes the new ones.
export function patch(parent, next) {
  const old = keyed(parent.childNodes), wanted = keyed(next.childNodes);
  for (const [key, node] of old) if (!wanted.has(key)) node.remove();

  let place = parent.firstChild;
  for (const [key, model] of wanted) {
    const node = old.get(key) ?? model;
    if (node !== model) update(node, model);
    // A node that is moved loses its focus and selection, so those before it move instead.
    if (node !== place && node.parentNode === parent && isInUse(node)) {
      while (node !== place) {
        place = place.nextSibling;
        place.previousSibling.remove();
      }
    }
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

const isInUse = (node) => node.contains(document.activeElement) || selectedRange()?.intersectsNode(node);

function update(node, model) {
  if (node.isEqualNode(model) || node.dataset?.action === "copy") return; // the button keeps its "Copied"
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  patch(node, model);
}
