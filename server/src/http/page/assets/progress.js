// How far a batch has come, and how fast.

import { h } from "./dom.js";
import { count } from "./format.js";
import { elapsed, isLive, wordFor } from "./status.js";

const WINDOW_MS = 30_000;
const SETTLING_MS = 3_000;
const ENDINGS = ["terminated", "truncated", "failed"];

export const endedRows = (batch) => batch.rows - batch.pending;

export const progressBar = (batch) =>
  h(
    "div.progress",
    {
      role: "progressbar",
      "aria-label": "Rows ended",
      "aria-valuemax": batch.rows,
      "aria-valuenow": endedRows(batch),
      title: [...ENDINGS, "skipped", "pending"].map((status) => `${count(batch[status])} ${wordFor(status)}`).join(", "),
    },
    ENDINGS.map((status) => batch[status] > 0 && h("span", { "data-state": status, vars: { share: batch[status] / (batch.rows - batch.skipped) } })),
  );

/** Rows a second: over the last half minute once that has been watched for a while, and until then since the start. */
export class Rate {
  #samples = [];
  perSecond = NaN;

  observe(batch, at = performance.now()) {
    const ended = endedRows(batch);
    // A resumed batch takes its failed rows back.
    if (!isLive(batch) || ended < this.#samples.at(-1)?.ended) this.#samples = [];
    this.#samples.push({ at, ended });
    while (at - this.#samples[1]?.at >= WINDOW_MS) this.#samples.shift();
    const [oldest] = this.#samples;
    const isRecent = at - oldest.at >= SETTLING_MS && isLive(batch);
    this.perSecond = 1000 * (isRecent ? (ended - oldest.ended) / (at - oldest.at) : ended / elapsed(batch));
  }
}
