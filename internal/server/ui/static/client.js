// Reads portd's API.
import { queryOf } from "./address.js";

const timeout = 15_000;

// Refusal is an error that portd answered. Any other error means that no answer came.
export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }

  // passing tells a fault of the cluster from a fault of the question.
  get passing() {
    return ["unavailable", "outcome_unknown", "overloaded", "internal"].includes(this.code);
  }
}

export class Unreachable extends Error {}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export async function get(address) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  let response, answer;
  try {
    response = await fetch(address, { headers, cache: "no-store", signal: AbortSignal.timeout(timeout) });
    answer = await response.json();
  } catch (cause) {
    throw new Unreachable("portd does not answer", { cause });
  }
  if (response.ok) return answer;
  throw answer?.error?.code ? new Refusal(answer.error) : new Unreachable(`a proxy answers ${response.status}`);
}

// path is a template tag that escapes the names in a path.
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

// Reader makes the reads of one answer, and remembers whether any of them may be stale.
export class Reader {
  stale = false;

  // requests is shared by the readers of one refresh, so that each address is fetched once.
  // With degraded, reads do not wait for a quorum that is known to be missing.
  constructor(requests, degraded) {
    this.requests = requests;
    this.degraded = degraded;
  }

  #fetch(route, params = {}) {
    const address = `v1/${route}${queryOf(params)}`;
    if (!this.requests.has(address)) this.requests.set(address, get(address));
    return this.requests.get(address);
  }

  // read is linearizable if it can be. Otherwise any replica answers, so that the page works without a quorum.
  async read(route, params = {}) {
    if (!this.degraded) {
      try {
        return await this.#fetch(route, params);
      } catch (error) {
        if (!error.passing) throw error;
      }
    }
    this.stale = true;
    return this.#fetch(route, { ...params, stale: true });
  }

  // find returns undefined for an object that does not exist.
  async find(route, params) {
    try {
      return await this.read(route, params);
    } catch (error) {
      if (error.code !== "not_found") throw error;
    }
  }

  // list reads a list's first limit items, or all of them. A page may end early, so that can take several.
  async list(route, { limit, ...filters } = {}) {
    const items = [];
    let page;
    do {
      page = await this.read(route, { ...filters, limit: limit && limit - items.length, cursor: page?.next });
      items.push(...page.items);
    } while (page.next && items.length < (limit ?? Infinity));
    return { ...page, items, more: Boolean(page.next) };
  }
}
