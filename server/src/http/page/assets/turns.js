// An entity's turns, with their calls and what those came to.

import { argumentLine, argumentList } from "./content.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { fork } from "./forms.js";
import { structured } from "./json.js";
import { runLink } from "./links.js";
import { isLive, mark } from "./status.js";
import { button } from "./widgets.js";

const FIRST_TURNS = 100;
const FIRST_CALLS = 25;
const FINISHES = { length: "cut at max_tokens", content_filter: "filtered" };

const sender = (from) => from.person ?? (from.child ? `its child ${from.child}` : "its parent");

/** `draft` is what the model has written of its next reply. */
export function turnList(node, run, turns, reader, draft) {
  const last = turns.at(-1);
  const awaitsModel = isLive(run) && (!last || last.observation.length >= (last.reply.calls?.length ?? 0));
  const waiting = run.started_at ? "Waiting for the model" : "Waiting to begin";
  return [
    reader.list("turns", turns, FIRST_TURNS, (each) => turn(node, run, each, reader, isLive(run) && each === last)),
    awaitsModel && h("p.waiting", null, mark("running"), draft ? "The model is writing" : waiting),
    awaitsModel && draft && h("pre.prose.draft", null, draft),
    !last && !awaitsModel && h("p.muted", null, "The model has not replied."),
  ];
}

function turn(node, run, { sequence, reply, observation, usage, ...rest }, reader, isOpen) {
  const key = `turn ${sequence}`;
  const children = node.children.filter(({ place }) => place[0] === sequence);
  const tags = [
    rest.copied_from && "copied",
    rest.is_fallback && "fallback",
    FINISHES[reply.finish],
    rest.reward != null && `reward ${rest.reward}`,
  ];
  const facts = [rest.model, format.duration(rest.duration_ms), `${format.tokens(usage)} tokens`, format.cost(usage.cost_usd)];
  const aside = (name, label, text) =>
    reader.disclosure(`${key} ${name}`, h("em", null, label), () => reader.text(`${key} ${name}`, text));
  const observed = (asked) => observation.find(({ call }) => call.id === asked.id) ?? { call: asked };
  return h(
    "article.turn",
    { key, "aria-label": `Turn ${sequence}` },
    h(
      "header",
      null,
      h("h4", null, `Turn ${sequence}`),
      tags.map((tag) => tag && h("span.count", null, tag)),
      h("span.facts", { title: format.tokenDetail(usage) }, facts.filter((fact) => fact !== format.NONE).join(" · ")),
      !node.parent &&
        button("fork", "Fork", () => fork(node.id, sequence), { class: "quiet small", "aria-label": `Fork from turn ${sequence}` }),
    ),
    rest.folds?.map(({ text }, index) => aside(`fold ${index}`, "Earlier turns were folded into a summary", text)),
    rest.intent && (sequence > 1 || rest.intent !== run.intent) && aside("intent", `Intent: ${format.oneLine(rest.intent)}`, rest.intent),
    rest.messages?.map(({ from, text }, index) =>
      aside(`message ${index}`, `Message from ${sender(from)}: ${format.oneLine(text)}`, text),
    ),
    reply.text && reader.text(`${key} text`, reply.text),
    calls(key, (reply.calls ?? []).map(observed), reader, isOpen),
    children.length > 0 &&
      h("a.spawned", { href: runLink(children[0].id) }, `Spawned ${format.plural(children.length, "child", "children")}`),
    rest.reminder && aside("reminder", "The model was reminded to call done", rest.reminder),
  );
}

/** An observation with no `is_error` is a call that has no result yet. */
function calls(parentKey, observations, reader, isOpen) {
  return reader.list(`${parentKey} calls`, observations, FIRST_CALLS, ({ call, result, is_error: failed, inner }, index) => {
    const key = `${parentKey} call ${index}`;
    const [state, word] =
      failed === undefined ? (isOpen ? ["running", "running"] : ["pending", "no result"]) : failed ? ["failed", "failed"] : ["terminated", "ok"];
    const summary = [
      mark(state),
      h("code", null, call.name),
      h("span.unseen", null, ` (${word}) `),
      h("span.preview", null, argumentLine(call)),
    ];
    const shown = () => (typeof result === "string" ? structured(result) : result);
    const body = () =>
      h(
        "dl.arguments",
        null,
        argumentList(call.arguments, (value, name) => reader.text(`${key} argument ${name}`, value, "code")),
        inner && [h("dt", null, format.plural(inner.length, "call")), h("dd", null, calls(key, inner, reader, isOpen))],
        result != null && [
          h("dt.outcome", null, failed ? "Error" : "Result"),
          h("dd", null, reader.text(`${key} result`, shown(), failed ? "code problem" : "code")),
        ],
      );
    return reader.disclosure(key, summary, body, Boolean(failed));
  });
}
