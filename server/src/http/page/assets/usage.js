// What has been spent: a plot by day, and a table by client, agent or model.

import { get, query } from "./api.js";
import { draw, h } from "./dom.js";
import * as format from "./format.js";
import { IDLE_MS, poll } from "./poll.js";
import { table } from "./table.js";
import { empty, placeholder, staleness } from "./widgets.js";

const DAYS = 30;
const DAY_MS = 86_400_000;
const GROUPS = ["agent", "model", "client", "day"];

/** The thirty days that end with the latest line, in dollars if any has a price, or else in tokens. */
function plot(lines) {
  const isPriced = lines.some((line) => line.cost_usd != null);
  const amount = (line) => (!line ? 0 : isPriced ? (line.cost_usd ?? 0) : format.totalTokens(line));
  const text = (number) => (isPriced ? format.cost(number) : format.plural(number, "token"));
  const last = Date.parse(lines.at(-1).key);
  const days = Array.from({ length: DAYS }, (_, place) => new Date(last - (DAYS - 1 - place) * DAY_MS).toISOString().slice(0, 10));
  const amounts = days.map((day) => amount(lines.find((line) => line.key === day)));
  const most = Math.max(...amounts);
  const bar = (day, place) => {
    const label = `${day}: ${text(amounts[place])}`;
    return h("span", { key: day, role: "img", title: label, "aria-label": label, vars: { share: most && amounts[place] / most } });
  };
  return h(
    "figure.card.plot",
    { "aria-label": "Spending by day" },
    h("figcaption", null, `By day, in UTC. The highest is ${text(most)}.`),
    h("div.columns", null, days.map(bar)),
    h("div.axis", null, h("span", null, days[0]), h("span", null, days.at(-1))),
  );
}

export function usageView(host, { options }, signal) {
  const chosen = (options) => GROUPS.find((group) => group === options.get("by")) ?? GROUPS[0];
  let group = chosen(options);
  let shown = null;

  async function step() {
    const by = group;
    const [days, lines] = await Promise.all(["day", by].map(async (group_by) => (await get(`usage${query({ group_by })}`, signal)).usage));
    shown = { by, days, lines };
    return IDLE_MS;
  }

  function body({ by, days, lines }) {
    if (!days.length) return empty("Nothing has been spent", "Every model call in this loom is counted here.");
    const columns = [
      [format.sentence(by), "", (line) => line.key ?? format.NONE],
      ["Runs", "number", (line) => format.count(line.runs)],
      ["Tokens in", "number", (line) => format.short(line.input_tokens)],
      ["Tokens out", "number wide-only", (line) => format.short(line.output_tokens)],
      ["Cost", "number", (line) => format.cost(line.cost_usd)],
    ];
    const choose = (to) => () => (location.hash = `#/usage${query({ by: to })}`);
    const choice = (each) => h("button", { type: "button", "aria-pressed": each === group, onclick: choose(each) }, `By ${each}`);
    return [
      plot(days),
      h("div.section-bar", null, h("div.choices", { role: "group", "aria-label": "Grouping" }, GROUPS.map(choice))),
      h("div.card", null, table("Usage", columns, lines, (line) => line.key ?? "")),
    ];
  }

  const redraw = (error) =>
    draw(host, h("div.page", null, h("h1", null, "Usage"), shown && staleness(error), shown ? body(shown) : placeholder(error, "report")));
  const wake = poll(signal, step, redraw);
  redraw(null);

  return {
    title: () => "Usage",
    navigate(route) {
      group = chosen(route.options);
      wake();
    },
  };
}
