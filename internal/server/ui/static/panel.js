// A panel is one section of a view. It is made from a description:
//
//   id, title  name it
//   half       lets it share a row with another
//   fields     its search form: {name, label, type, options}. Each is a parameter of the address. Its name
//              must not be one that a form has itself, such as id or contains, which it would hide
//   once       is for a costly search, which is loaded only when it is submitted
//   load       (reader, params, {limit, previous}) => answer. An answer with `more` has more rows than limit
//   draw       (answer, params) => children. Without any, a panel that is `optional` is hidden
import { currentParams, restoreField } from "./address.js";
import { Refusal, Unreachable } from "./client.js";
import { element, note, present } from "./dom.js";
import { clock } from "./format.js";
import { patch, wouldDisturb } from "./patch.js";

const mostRows = 1000;
// An answer that takes longer than this no longer counts as current.
export const slowAnswer = 2500;

function fieldOf({ name, label, type = "search", options, ...attributes }) {
  const control = options
    ? element("select", { name }, options.map(([value, text]) => element("option", { value }, text)))
    : element("input", { name, type, autocomplete: "off", autocapitalize: "none", spellcheck: "false", ...attributes });
  return element("label", {}, element("span", {}, label), control);
}

export class Panel {
  // state is loading, current, stale, waiting or failed. held says that a newer answer waits for the user.
  state = "loading";
  held = false;
  // took is how long the last load took, in milliseconds.
  took = 0;
  #turn = 0;
  #pending = false;
  // These are about the last answer.
  #search;
  #answer;
  #answeredAt;
  #drawnAt;

  constructor(description, firstLimit, onChange) {
    const { id, title, half, optional, fields = [] } = description;
    Object.assign(this, { description, firstLimit, limit: firstLimit, onChange });
    this.heading = element("h2", { id: `${id}-title`, tabindex: -1 }, title);
    this.mark = element("span", { class: "mark" });
    this.content = element("div", { class: "content" });
    const form = fields.length > 0 && element("form", { role: "search", "aria-labelledby": `${id}-title` },
      fields.map(fieldOf), element("button", { hidden: description.once ? undefined : "" }, "Search"));
    this.section = element("section", { id, class: half && "half", hidden: optional && "", "aria-labelledby": `${id}-title` },
      element("div", { class: "heading" }, this.heading, this.mark), form, this.content);
    this.section.querySelectorAll("input, select").forEach(restoreField);
  }

  showMore() {
    this.limit = Math.min(4 * this.limit, mostRows);
  }

  // abandon drops the answer that is on its way.
  abandon() {
    this.#turn++;
    this.#pending = false;
  }

  // refresh loads and draws the panel. asked says that the user wants it, so that nothing holds it back.
  // untouched resolves once the user holds no mouse button down.
  async refresh(reader, { asked, untouched }) {
    const { fields = [], once, load } = this.description;
    const params = currentParams(), search = JSON.stringify(fields.map(({ name }) => params[name] ?? ""));
    if (search !== this.#search) {
      [this.#search, this.#answer, this.#drawnAt, this.limit] = [search, undefined, undefined, this.firstLimit];
      this.#setState("loading");
    } else if (once && !asked && (this.#pending || this.state === "current")) {
      return;
    }

    const turn = ++this.#turn, began = performance.now();
    this.#pending = true;
    const watchdog = setTimeout(() => turn === this.#turn && this.#wait(), slowAnswer);
    const loading = load(reader, params, { limit: this.limit, previous: this.#answer });
    const [answer, failure] = await loading.then((loaded) => [loaded], (error) => [undefined, error]);
    clearTimeout(watchdog);
    this.took = once ? 0 : performance.now() - began;
    await untouched();
    if (turn !== this.#turn) return;
    this.#pending = false;

    if (failure?.code === "unauthenticated") throw failure;
    if (failure && (!(failure instanceof Refusal) || failure.passing)) return this.#fail(failure);
    [this.#answer, this.#answeredAt] = [answer, new Date()];
    this.#draw(failure ? [note(failure.message, "bad")] : this.#childrenOf(answer, params), asked);
    this.#setState(reader.stale ? "stale" : "current");
  }

  #childrenOf(answer, params) {
    const more = answer.more && (this.limit < mostRows
      ? element("button", { type: "button", "data-action": "more" }, "Show more")
      : note("There are more than this page shows. Narrow the search."));
    return present([this.description.draw(answer, params), more]);
  }

  #draw(children, asked) {
    const next = element("div", {}, children), hadFocus = this.content.contains(document.activeElement);
    this.section.hidden = Boolean(this.description.optional) && children.length === 0;
    this.held = !asked && !this.section.hidden && Boolean(this.#drawnAt) && wouldDisturb(this.content, next);
    if (this.held) return;
    patch(this.content, next);
    this.#drawnAt = this.#answeredAt;
    if (hadFocus && !this.content.contains(document.activeElement)) this.heading.focus({ preventScroll: true });
  }

  #wait() {
    if (this.state === "failed") return;
    if (!this.#drawnAt) this.content.replaceChildren(note("Waiting for portd."));
    this.#setState("waiting");
  }

  // An answer to the same search stays, marked as old. One to another search would mislead.
  #fail(failure) {
    if (!(failure instanceof Refusal || failure instanceof Unreachable)) reportError(failure);
    if (!this.#drawnAt) patch(this.content, element("div", {}, note(`No data: ${failure.message}.`, "bad")));
    this.#setState("failed");
  }

  #setState(state) {
    this.state = state;
    this.onChange();
  }

  // showAge marks an answer that is not current, for the panel's own reasons or for those of the whole page.
  showAge({ paused, unreachable, degraded }) {
    const asOf = this.#drawnAt && `as of ${clock(this.#drawnAt)}`;
    const isOld = unreachable || this.state === "failed" || this.state === "waiting";
    const [text, tone] = !asOf ? ["", ""]
      : isOld ? [`Old answer, ${asOf}`, "bad"]
      : this.state === "stale" || degraded ? ["May be stale", "warn"]
      : paused ? [`Paused, ${asOf}`, "quiet"]
      : this.held ? [`Held for your selection, ${asOf}`, "quiet"]
      : this.description.once ? [`As of ${clock(this.#drawnAt)}`, "quiet"]
      : ["", ""];
    if (this.mark.textContent !== text) this.mark.textContent = text;
    this.mark.className = `mark ${tone}`;
    this.content.classList.toggle("doubtful", tone === "bad" || tone === "warn" || this.state === "loading");
  }
}
