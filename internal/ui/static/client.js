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
