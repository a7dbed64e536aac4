// How a run or a batch stands, in a word, a shape and a colour.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { rootOf } from "./links.js";
import { now, service } from "./service.js";

const MEANINGS = {
  pending: "Not reached yet",
  running: "At work",
  approval: "Waits for a person",
  interrupted: "It has not ended, and no process is working on it",
  terminated: "Finished with an answer",
  truncated: "Stopped before it finished",
  failed: "Ended by an error",
};
const BATCH_LOOKS = { running: "running", finished: "terminated", stopped: "interrupted" };

export const stateOf = (run) => (run.interrupted ? "interrupted" : run.status);
export const isLive = (work) => stateOf(work) === "running";

/** Milliseconds from start to end, or to now. NaN if that is not known. */
export const elapsed = (work) => (isLive(work) ? now() : Date.parse(work.ended_at)) - Date.parse(work.started_at);

export const mark = (state) => h("span.mark", { "data-state": state, title: MEANINGS[state] }, icon(state));

const badge = (state, word, title) => h("span.badge", { "data-state": state, title }, icon(state), word);

const WORDS = { approval: "needs approval", terminated: "done" };

export const wordFor = (state) => WORDS[state] ?? state;

export function runBadge(run, state = stateOf(run)) {
  if (run.warning) return badge("truncated", "doubtful", run.warning);
  if (state === "running" && run.waiting) return badge("pending", "waiting", run.waiting.detail);
  return badge(state, wordFor(state), MEANINGS[state]);
}

/** For a run in a list, where a call that waits anywhere in its tree is what matters most. */
export function treeBadge(run) {
  const isWaiting = isLive(run) && service.approvals.some(({ run_id }) => rootOf(run_id) === run.run_id);
  return runBadge(run, isWaiting ? "approval" : undefined);
}

export const batchBadge = (batch) =>
  batch.status === "finished" && batch.warnings.length > 0
    ? badge("truncated", "doubtful", batch.warnings[0])
    : badge(BATCH_LOOKS[batch.status], batch.status, batch.stopped);
