// The address bar holds the view and its search, so that a reload, the back button and a shared link show the same.

export const currentParams = () => Object.fromEntries(new URLSearchParams(location.search));

// queryOf leaves out the parameters that are empty.
export const queryOf = (params) => `?${new URLSearchParams(Object.entries(params).filter(([, value]) => (value ?? "") !== ""))}`;

// followAddress calls onNavigate after a click on a link within the page, and after the back and forward buttons.
export function followAddress(onNavigate) {
  addEventListener("popstate", () => onNavigate({ clicked: false }));
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='?']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    history.pushState(null, "", link.href);
    onNavigate({ clicked: true });
  });
}

// editedForm is the form whose keystrokes share the present entry of the browser's history.
let editedForm;
for (const type of ["popstate", "focusout", "change", "submit"]) addEventListener(type, () => (editedForm = undefined));

const valueOf = (input) => (input.type === "datetime-local" && input.value ? new Date(input.value).toISOString() : input.value);

// saveForm writes the values of a form's fields to the address.
export function saveForm(form) {
  const values = Object.fromEntries([...form.querySelectorAll("[name]")].map((input) => [input.name, valueOf(input)]));
  const address = queryOf({ ...currentParams(), ...values });
  if (address === queryOf(currentParams())) return;
  if (form === editedForm) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  editedForm = form;
}

// restoreField gives an input its value from the address. A time is in UTC there, and local in the input.
export function restoreField(input) {
  const value = currentParams()[input.name] ?? "";
  const time = new Date(value);
  if (input.type !== "datetime-local") input.value = value;
  else input.value = isNaN(time) ? "" : new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}
