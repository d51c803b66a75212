// Shows the view that the address names, and keeps it live.
import { currentParams, followAddress, saveForm } from "./address.js";
import { Reader } from "./client.js";
import { checkHealth, showHealth } from "./health.js";
import { askForToken, followLogin, isLockedOut } from "./login.js";
import { Panel, slowAnswer } from "./panel.js";
import { viewOf } from "./views.js";

// The page rests for a second, or for five times as long as a refresh took, so a large cluster is asked less often.
const leastRest = 1000, restFactor = 5, longestRest = 15_000;
const typingPause = 200;

const main = document.querySelector("main"), pause = document.querySelector("#pause");

let panels = [], health = {}, paused = false;
let refreshTimer, refreshTurn = 0, healthTimer, healthTurn = 0;

const showStatus = () => showHealth({ ...health, paused }, panels);
const isIdle = () => document.hidden || isLockedOut();

function onFailure(error) {
  if (error.code !== "unauthenticated") throw error;
  askForToken();
}

// Rows stay where they are while a button is down, so that the click lands on what was pressed.
let pressed;
addEventListener("pointerdown", (event) => {
  if (event.button === 0 && !event.target.closest("select, input")) pressed ??= Promise.withResolvers();
});
for (const type of ["pointerup", "pointercancel", "pointermove", "contextmenu", "blur"]) {
  addEventListener(type, (event) => {
    if (type === "pointermove" && event.buttons !== 0) return;
    if (pressed) setTimeout(pressed.resolve); // which is after the click
    pressed = undefined;
  });
}

// refresh loads the view's panels, and goes on doing so. askedOf is the panel that the user has just used.
// While the page is paused, no other is loaded again.
async function refresh(askedOf) {
  clearTimeout(refreshTimer);
  if (isIdle()) return;
  const turn = ++refreshTurn, requests = new Map();
  const due = panels.filter((panel) => !paused || panel === askedOf || panel.state === "loading");
  await Promise.all(due.map((panel) =>
    panel.refresh(new Reader(requests, Boolean(health.degraded)), { asked: panel === askedOf, untouched: () => pressed?.promise }).catch(onFailure)));
  if (turn !== refreshTurn || paused) return;
  const isTroubled = panels.some((panel) => panel.state === "failed" || panel.state === "stale");
  const rest = isTroubled ? 0 : Math.min(restFactor * Math.max(0, ...panels.map((panel) => panel.took)), longestRest);
  refreshTimer = setTimeout(refresh, Math.max(leastRest, rest));
}

// watchHealth goes on while the page is paused.
async function watchHealth() {
  clearTimeout(healthTimer);
  if (isIdle()) return;
  const turn = ++healthTurn;
  const setHealth = (next) => {
    if (turn !== healthTurn) return;
    const changed = Boolean(next.degraded) !== Boolean(health.degraded);
    health = next;
    showStatus();
    if (changed) refresh();
  };
  const watchdog = setTimeout(() => setHealth({ ...health, waiting: true }), slowAnswer);
  // The refusal of an earlier turn may be about an earlier token.
  await checkHealth().then(setHealth, (error) => turn === healthTurn && onFailure(error));
  clearTimeout(watchdog);
  if (turn === healthTurn) healthTimer = setTimeout(watchHealth, leastRest);
}

function showView({ clicked }) {
  const view = viewOf(currentParams());
  panels.forEach((panel) => panel.abandon());
  panels = view.panels.map((description) => new Panel(description, view.rows, showStatus));
  main.replaceChildren(...panels.map((panel) => panel.section));
  document.title = `${view.title} · portd`;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.textContent === view.tab ? "page" : null;
  if (clicked) {
    scrollTo(0, 0);
    if (!document.activeElement.closest("nav")) main.focus({ preventScroll: true });
  }
  refresh();
}

const panelOf = (event) => panels.find((panel) => panel.section.contains(event.target));

main.addEventListener("input", (event) => {
  const panel = panelOf(event);
  if (panel.description.once) return;
  saveForm(event.target.form);
  panel.abandon();
  refreshTurn++;
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(refresh, typingPause, panel);
});

main.addEventListener("submit", (event) => {
  event.preventDefault();
  saveForm(event.target);
  refresh(panelOf(event));
});

main.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-action]");
  if (button?.dataset.action === "more") {
    panelOf(event).showMore();
    refresh(panelOf(event));
  } else if (button?.dataset.action === "copy") {
    // Browsers offer the clipboard only over HTTPS and on loopback. Elsewhere the user copies the selection.
    const code = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
      button.addEventListener("blur", () => (button.textContent = "Copy"), { once: true });
    } catch {
      getSelection().selectAllChildren(code);
    }
  }
});

pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  panels.forEach((panel) => panel.abandon());
  start();
});

// start drops the green status until portd has answered, as the page may not have asked for a long time.
function start() {
  health = { ...health, problems: health.problems?.length ? health.problems : undefined };
  showStatus();
  watchHealth();
  refresh();
}

document.addEventListener("visibilitychange", start);
followLogin(start);
followAddress(showView);
showView({ clicked: false });
watchHealth();
