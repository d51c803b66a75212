// Asks for a token when portd wants one.
import { token } from "./client.js";

const [form, reason, forget] = ["#login", "#login-reason", "#forget"].map((selector) => document.querySelector(selector));

export const isLockedOut = () => !form.hidden;

function showForm(shown) {
  form.hidden = !shown;
  forget.hidden = !token.get();
  document.body.classList.toggle("locked", shown);
}

export function askForToken(why = token.get() ? "portd does not know that token." : "This portd needs a token.") {
  if (isLockedOut()) return;
  token.forget();
  reason.textContent = why;
  showForm(true);
  form.elements.token.focus();
}

// followLogin calls onLogin whenever the user has given a token.
export function followLogin(onLogin) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // What no token has would not fit in a header either.
    token.set(form.elements.token.value.trim().replace(/[^!-~]/g, "?"));
    form.reset();
    showForm(false);
    onLogin();
  });
  forget.addEventListener("click", () => askForToken("The token has been forgotten."));
  showForm(false);
}
