// Keeps each section live, and asks for a token when portd wants one.
import { Refusal, token } from "./client.js";
import { button, note, redraw } from "./dom.js";
import { sections } from "./sections.js";

const firstLimit = 12;
const mostRows = 1000;
// A section rests for a second, or for five times as long as it took, so a large cluster is asked less often.
const leastPause = 1000;
const pauseFactor = 5;

const [main, login, forget, status] = ["main", "#login", "#forget", "#status"].map((selector) => document.querySelector(selector));

function setStatus(text, tone) {
  if (status.textContent !== text) status.textContent = text;
  status.className = tone;
}

function askForToken(reason) {
  if (!login.hidden) return;
  token.forget();
  document.querySelector("#login-reason").textContent = reason;
  [main.hidden, forget.hidden, login.hidden] = [true, true, false];
  setStatus("", "");
  login.elements.token.focus();
}

// follow keeps a section live, and returns the function that refreshes it at once.
function follow(id, { load, draw }) {
  const content = document.querySelector(`#${id} .content`);
  const form = document.querySelector(`#${id} form`);
  let limit = firstLimit, turn = 0, timer, shown;

  function showMore() {
    limit = Math.min(4 * limit, mostRows);
    refresh();
  }

  function show(answer) {
    const text = JSON.stringify([answer, limit]);
    if (text === shown) return;
    shown = text;
    const more = answer.next && (limit < mostRows ? button("/more", "Show more", showMore) : note("There are more than this page shows."));
    redraw(content, answer.refusal ? [note(answer.refusal, "bad")] : [...draw(answer), more]);
  }

  async function refresh() {
    clearTimeout(timer);
    if (document.hidden || !login.hidden) return;
    const own = ++turn, began = performance.now();
    const fields = Object.fromEntries([...new FormData(form ?? undefined)].map(([name, value]) => [name, value.trim()]));
    const [answer, failure] = await load(fields, limit).then((loaded) => [loaded], (error) => [undefined, error]);
    if (own !== turn || !login.hidden) return;

    if (failure?.code === "unauthenticated") {
      return askForToken(token.get() ? "portd does not know that token." : "This portd needs a token.");
    } else if (failure && !(failure instanceof Refusal)) {
      setStatus("Cannot reach portd; this is what it last said", "bad");
    } else {
      [main.hidden, forget.hidden] = [false, !token.get()];
      setStatus("Live", "good");
      show(answer ?? { refusal: failure.message });
    }
    timer = setTimeout(refresh, Math.max(leastPause, Math.min(pauseFactor * (performance.now() - began), 10 * leastPause)));
  }

  form?.addEventListener("input", () => {
    clearTimeout(timer);
    [limit, timer] = [firstLimit, setTimeout(refresh, 200)];
    turn++;
  });
  form?.addEventListener("submit", (event) => {
    event.preventDefault();
    refresh();
  });
  return refresh;
}

const refreshes = Object.entries(sections).map(([id, section]) => follow(id, section));
const refreshAll = () => refreshes.forEach((refresh) => refresh());

login.addEventListener("submit", (event) => {
  event.preventDefault();
  // What no token has would not fit in a header either.
  token.set(login.elements.token.value.trim().replace(/[^!-~]/g, "?"));
  login.reset();
  login.hidden = true;
  refreshAll();
});
forget.addEventListener("click", () => askForToken("The token has been forgotten."));
document.addEventListener("visibilitychange", refreshAll);
refreshAll();
