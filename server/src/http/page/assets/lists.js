// The lists of runs and of batches, newest first.

import { get, query } from "./api.js";
import { draw, h } from "./dom.js";
import { count } from "./format.js";
import { startBatch, startRun } from "./forms.js";
import { batchLink, runLink } from "./links.js";
import { CALM_MS, poll } from "./poll.js";
import { endedRows, progressBar } from "./progress.js";
import { batchBadge, isLive, treeBadge } from "./status.js";
import { Pager, SPENDING, rowLink, table } from "./table.js";
import { button, empty, placeholder, staleness, time } from "./widgets.js";

const PAGE = 50;
const STATUSES = [["", "All"], ["running", "Running"], ["terminated", "Done"], ["truncated", "Truncated"], ["failed", "Failed"]];
const AGENT = ["Agent", "agent", (work) => work.agent];
const STARTED = ["Started", "number time", (work) => time(work.started_at)];

const LISTS = {
  runs: {
    title: "Runs",
    keyOf: (run) => run.run_id,
    none: () => empty("No runs yet", "Runs from this page, the API and the command line all appear here.", button("plus", "Start a run", startRun)),
    columns: [
      ["Status", "status", treeBadge],
      ["Intent", "", (run) => [rowLink(runLink(run.run_id), run.intent), h("span.aside", null, run.error ?? run.reason)]],
      AGENT,
      ["Turns", "number wide-only", (run) => count(run.turns)],
      ...SPENDING,
      STARTED,
    ],
  },
  batches: {
    title: "Batches",
    keyOf: (batch) => batch.batch_id,
    none: () => empty("No batches yet", "A batch puts one agent on each of many intents.", button("plus", "Start a batch", startBatch)),
    columns: [
      ["Status", "status", batchBadge],
      ["Batch", "", (batch) => rowLink(batchLink(batch.batch_id), batch.label || batch.batch_id)],
      AGENT,
      ["Progress", "meter wide-only", progressBar],
      ["Rows", "number rows", (batch) => `${count(endedRows(batch))} of ${count(batch.rows)}`],
      ["Failed", "number wide-only", (batch) => h("span", { class: batch.failed ? "problem" : "muted" }, count(batch.failed))],
      ...SPENDING,
      STARTED,
    ],
  },
};

export function listView(host, { section, options }, signal) {
  const { title, keyOf, none, columns } = LISTS[section];
  const pager = new Pager();
  const wanted = (options) => ({ q: options.get("q"), status: options.get("status") });
  let before = options.get("before");
  let filter = wanted(options);
  let page = null;

  async function step() {
    const reply = await get(section + query({ limit: PAGE, before, ...filter }), signal);
    page = reply;
    return page[section].some(isLive) ? CALM_MS / 2 : CALM_MS;
  }

  function body() {
    if (!page[section].length && !before) return filter.q || filter.status ? empty("Nothing matches", "Try other words.") : none();
    const go = (to) => (location.hash = `#/${section}${query({ ...filter, before: to })}`);
    return [h("div.card", null, table(title, columns, page[section], keyOf)), pager.draw(before, page.next, go)];
  }

  function search(event) {
    event.preventDefault();
    const { q, status } = event.currentTarget.elements;
    location.hash = `#/${section}${query({ q: q.value || null, status: status?.value || null })}`;
  }

  const searchBar = () =>
    h(
      "form.section-bar",
      { role: "search", onsubmit: search, onchange: search },
      h("input", { type: "search", name: "q", value: filter.q, placeholder: "Search", "aria-label": "Search" }),
      section === "runs" &&
        h(
          "select",
          { name: "status", "aria-label": "Show" },
          STATUSES.map(([value, text]) => h("option", { value, selected: value === filter.status }, text)),
        ),
    );

  const redraw = (error) =>
    draw(host, h("div.page", null, h("h1", null, title), searchBar(), page && staleness(error), page ? body() : placeholder(error, "list")));
  const wake = poll(signal, step, redraw);
  redraw(null);

  return {
    title: () => title,
    navigate(route) {
      before = route.options.get("before");
      filter = wanted(route.options);
      for (const control of host.querySelectorAll("form [name]")) control.value = filter[control.name] ?? "";
      host.scrollTop = 0;
      wake();
    },
  };
}
