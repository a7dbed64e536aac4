// One batch: its progress, what holds it up, what went wrong, and its rows.

import { download, get, path, query } from "./api.js";
import { draw, h } from "./dom.js";
import * as format from "./format.js";
import { cancel, decideAll, resume } from "./forms.js";
import { icon } from "./icons.js";
import { asText } from "./json.js";
import { batchLink, runLink } from "./links.js";
import { attempt } from "./messages.js";
import { IDLE_MS, LIVE_MS, poll } from "./poll.js";
import { Rate, endedRows, progressBar } from "./progress.js";
import { onServiceChange, service } from "./service.js";
import { batchBadge, elapsed, isLive, runBadge, treeBadge, wordFor } from "./status.js";
import { Pager, SPENDING, rowLink, table } from "./table.js";
import { button, choices, crumbs, identifier, notice, placeholder, staleness, stat, time } from "./widgets.js";

const PAGE = 100;

const CAUSES = [
  ["Status", "status", (cause) => runBadge(cause)],
  ["Cause", "wrapped", (cause) => cause.cause],
  ["Rows", "number", (cause) => format.count(cause.rows)],
  ["Example", "number", (cause) => h("a", { href: runLink(cause.example) }, "Open")],
];

function outcome(row) {
  const text = format.oneLine(row.error ?? row.reason ?? asText(row.result ?? "", 0));
  return h("span", { class: row.error ? "problem" : "muted", title: text }, text);
}

const ROWS = [
  ["#", "number index", (row) => row.index],
  ["Status", "status", treeBadge],
  ["Intent", "", (row) => (row.status === "pending" ? format.oneLine(row.intent) : rowLink(runLink(row.run_id), row.intent))],
  ["Result", "", outcome],
  ...SPENDING,
];

function speed(perSecond) {
  if (!Number.isFinite(perSecond)) return [format.NONE];
  const [rows, unit] = perSecond >= 1 ? [perSecond, "rows/s"] : [perSecond * 60, "rows/min"];
  return [rows >= 100 ? format.count(Math.round(rows)) : rows.toFixed(1), unit];
}

function figures(batch, rate) {
  const { usage, max_total_tokens: tokenBudget, max_cost_usd: costBudget } = batch;
  return h(
    "dl.stats",
    null,
    stat("Rows ended", format.count(endedRows(batch)), `of ${format.count(batch.rows)}`),
    batch.skipped > 0 && stat("Skipped", format.count(batch.skipped), "had nothing to ask"),
    stat("Rate", ...speed(rate.perSecond)),
    isLive(batch) && stat("Time left", format.duration((1000 * batch.pending) / rate.perSecond)),
    stat("Time", format.duration(elapsed(batch))),
    stat("Tokens", format.tokens(usage), tokenBudget != null && `of ${format.short(tokenBudget)}`),
    stat("Cost", format.cost(usage.cost_usd), costBudget != null && `of ${format.cost(costBudget)}`),
  );
}

/** The limiter is shared, so these are the whole service's waits. */
function limiter() {
  const waits = service.status?.waits ?? [];
  const line = ({ provider, model, reason, waiting, seconds }) =>
    h(
      "li",
      null,
      h("code", null, [provider, model].filter(Boolean).join("/")),
      ` ${format.plural(waiting, "call")} held: ${reason}`,
      seconds != null && ` (${format.duration(seconds * 1000)})`,
    );
  return h(
    "div.limiter",
    { "data-state": waits.length ? "truncated" : null },
    icon("clock"),
    h("ul", { "aria-label": "Limiter" }, waits.length ? waits.map(line) : h("li", null, "The service's limiter is holding no call.")),
  );
}

export function batchView(host, { id, options }, signal) {
  const [rate, pager] = [new Rate(), new Pager()];
  let [batch, page, error] = [null, null, null];
  let isDownloading = false;

  async function step() {
    const asked = query({ limit: PAGE, from: options.get("from"), status: options.get("status") });
    batch = await get(path`batches/${id}`, signal);
    rate.observe(batch);
    page = await get(path`batches/${id}/rows` + asked, signal);
    return isLive(batch) ? LIVE_MS : IDLE_MS;
  }

  async function save(kind) {
    if (isDownloading) return;
    isDownloading = true;
    redraw();
    await attempt(() => download(path`batches/${id}/results` + query({ format: kind }), `${id}.${kind}`));
    isDownloading = false;
  }

  function heading() {
    const answerAll = batch.waiting?.on === "approval" && button("approval", "Answer all", () => decideAll(id));
    const action = isLive(batch)
      ? [answerAll, button("stop", "Cancel", () => cancel("batches", id))]
      : batch.terminated < batch.rows && button("play", "Resume", () => resume("batches", id));
    return h(
      "header.heading",
      null,
      h("div.context", null, crumbs(["Batches", "#/batches"]), identifier(id)),
      h("h1", null, `Batch of ${format.plural(batch.rows, "row")} `, h("span.aside", null, batch.label)),
      h("div.byline", null, batchBadge(batch), h("strong", null, batch.agent), time(batch.started_at)),
      h(
        "div.actions",
        null,
        action,
        button("download", "Download results", () => save("jsonl"), { "aria-disabled": isDownloading }),
        button(null, "As a workbook", () => save("xlsx"), { "aria-disabled": isDownloading }),
      ),
    );
  }

  function rows() {
    const status = options.get("status");
    const go = (to) => (location.hash = batchLink(id, to));
    const filters = ["terminated", "truncated", "failed", "pending"].map((each) => [each, format.sentence(wordFor(each)), batch[each]]);
    return [
      h(
        "div.section-bar",
        null,
        h("h2", null, "Rows"),
        choices("Show rows", [[null, "All", batch.rows], ...filters], status, (to) => go({ status: to })),
        pager.draw(options.get("from"), page.next, (from) => go({ status, from })),
      ),
      h("div.card", null, page.rows.length ? table("Rows", ROWS, page.rows, (row) => row.index) : h("p.empty", null, "No such rows.")),
    ];
  }

  const body = () => [
    heading(),
    staleness(error),
    batch.stopped && notice("interrupted", `Stopped with ${format.plural(batch.pending, "row")} left: `, batch.stopped),
    batch.warnings.map((warning) => notice("truncated", format.sentence(warning))),
    batch.waiting && notice("pending", batch.waiting.on === "provider" ? "Waiting for the provider: " : "Waiting: ", batch.waiting.detail),
    h("div.card.overview", null, figures(batch, rate), progressBar(batch), isLive(batch) && limiter()),
    batch.causes.length > 0 && [
      h("div.section-bar", null, h("h2", null, "Failures by cause")),
      h("div.card", null, table("Failures by cause", CAUSES, batch.causes, ({ status, cause }) => `${status} ${cause}`)),
    ],
    page && rows(),
  ];

  const redraw = () => draw(host, h("div.page", null, batch ? body() : placeholder(error, "batch")));
  const wake = poll(signal, step, (thrown) => {
    error = thrown;
    redraw();
  });
  onServiceChange(redraw, signal);
  redraw();

  return {
    title: () => batch?.label || "Batch",
    navigate(route) {
      options = route.options;
      wake();
    },
  };
}
