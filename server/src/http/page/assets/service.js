// What every view may want to know: the service's state, its clock, and the calls that wait for a person.

import { get } from "./api.js";
import { CALM_MS, poll, refresh } from "./poll.js";

const BUSY_MS = 1_000;
const changes = new EventTarget();
let skew = 0;

export const service = { status: null, approvals: [], error: null };

/** The time by the service's clock, which is the one that stamps runs. */
export const now = () => Date.now() + skew;

export const onServiceChange = (listener, signal) => changes.addEventListener("change", () => listener(), { signal });

export function traceUrl(traceId) {
  const template = service.status?.trace_url;
  return traceId && /^https?:\/\//i.test(template) ? template.replace("{trace_id}", encodeURIComponent(traceId)) : null;
}

export function watchService() {
  async function step() {
    const status = await get("status");
    // A reply's delay looks like skew, so small differences are let be.
    const measured = Date.parse(status.now) - Date.now();
    if (Math.abs(measured - skew) > 1_000) skew = measured;
    const [{ approvals }, { questions }] = await Promise.all([get("approvals"), get("questions")]);
    Object.assign(service, { status, approvals: [...questions, ...approvals] });
    return status.open_runs + status.open_batches + service.approvals.length ? BUSY_MS : CALM_MS;
  }
  poll(new AbortController().signal, step, (error) => {
    if (service.error && !error) refresh();
    service.error = error;
    changes.dispatchEvent(new Event("change"));
  });
}
