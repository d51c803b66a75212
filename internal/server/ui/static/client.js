export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

// read lets any replica answer, so that the page works when it is needed most: without a quorum.
export async function read(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries({ ...parameters, stale: true }).filter(([, value]) => value !== ""));
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(`v1/${path}?${query}`, { headers, cache: "no-store", signal: AbortSignal.timeout(10_000) });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer.error);
  return answer;
}

// readList reads a list's first limit items, or all of them. A page may end early, so that can take several.
export async function readList(path, { limit, ...filters } = {}) {
  const items = [];
  let next = "";
  do {
    const page = await read(path, { ...filters, limit: limit ? limit - items.length : "", cursor: next });
    items.push(...page.items);
    next = page.next;
  } while (next && items.length < (limit ?? Infinity));
  return { items, next };
}
