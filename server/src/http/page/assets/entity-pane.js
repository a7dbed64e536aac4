// One entity: what it was asked, what it came to, and its turns.

import { get, path } from "./api.js";
import { ApprovalCards } from "./approvals.js";
import { Reader } from "./content.js";
import { draw, h } from "./dom.js";
import { Draft } from "./draft.js";
import * as format from "./format.js";
import { cancel, message } from "./forms.js";
import { asText } from "./json.js";
import { isTopRun, runLink } from "./links.js";
import { CALM_MS, IDLE_MS, poll } from "./poll.js";
import { service } from "./service.js";
import { elapsed, isLive, runBadge, stateOf } from "./status.js";
import { turnList } from "./turns.js";
import { button, copyButton, identifier, notice, placeholder, staleness } from "./widgets.js";

const REASONS = {
  max_turns: "It used all the turns that max_turns allows.",
  timeout: "It ran past its timeout.",
  max_total_tokens: "The next call might not have fitted the token budget.",
  max_cost_usd: "The next call might not have fitted the budget in dollars.",
  cancelled: "It was cancelled.",
  parent_terminated: "Its parent ended first.",
  length: "The model's reply was cut at max_tokens.",
  prompt_cut: "The model's server read only part of the prompt.",
  content_filter: "The model refused, or its provider withheld the reply.",
};

/** A run's events include all its descendants', which past this many cost more than a draft is worth. */
const MOST_FOLLOWED = 500;

const versionOf = (entity) => `${stateOf(entity)} ${entity.turns} ${entity.ended_at}`;

const section = (title, tool, ...body) => h("section.part", { key: title }, h("header", null, h("h3", null, title), tool), body);

export class EntityPane {
  #host;
  #tree;
  #wake;
  #draft = null;
  /** All that belongs to the entity on show. */
  #shown = null;

  constructor(host, tree, signal) {
    [this.#host, this.#tree] = [host, tree];
    signal.addEventListener("abort", () => this.#draft?.close());
    this.#wake = poll(signal, () => this.#load(signal), () => this.#draw());
  }

  focus() {
    this.#host.focus();
  }

  show(node) {
    if (node === this.#shown?.node) return;
    const redraw = () => this.#draw();
    this.#shown = { node, reader: new Reader(redraw), approvals: new ApprovalCards(redraw) };
    this.#host.scrollTop = 0;
    this.update();
  }

  /** To be called when the tree or the approvals may have changed. */
  update() {
    const shown = this.#shown;
    const version = versionOf(shown.node.entity);
    if (shown.wanted !== version) this.#wake();
    shown.wanted = version;
    this.#follow(shown.node);
    this.#draw();
  }

  /** Only a top run's replies are streamed. A hidden tab gives its connection back, as a browser has just six. */
  #follow({ id, entity }) {
    if (isTopRun(id) && isLive(entity) && !document.hidden && this.#tree.nodes.size <= MOST_FOLLOWED) {
      this.#draft ??= new Draft(id, () => this.#tree.cursor, () => this.#draw());
    } else {
      this.#draft?.close();
      this.#draft = null;
    }
  }

  async #load(signal) {
    const shown = this.#shown;
    if (!shown) return IDLE_MS;
    const { id, entity } = shown.node;
    if (shown.loaded === versionOf(entity) && !isLive(entity)) return IDLE_MS;
    try {
      const [run, { turns }] = await Promise.all([get(path`runs/${id}`, signal), get(path`runs/${id}/turns`, signal)]);
      Object.assign(shown, { run, turns, loaded: versionOf(entity), error: null });
    } catch (error) {
      shown.error = error;
      throw error;
    }
    return CALM_MS / 2;
  }

  #draw() {
    if (!this.#shown) return;
    const { node, run, error, approvals } = this.#shown;
    const { agent, usage, turns, model, descendants, tool_errors: toolErrors } = node.entity;
    const waiting = service.approvals.filter(({ run_id }) => run_id === node.id);
    const facts = [
      model ?? format.NONE,
      format.plural(turns, "turn"),
      descendants?.failed ? `${format.count(descendants.failed)} failed below it` : format.NONE,
      descendants?.truncated ? `${format.count(descendants.truncated)} truncated below it` : format.NONE,
      toolErrors ? format.plural(toolErrors, "tool error") : format.NONE,
      format.duration(elapsed(node.entity)),
      format.tokenDetail(usage),
      format.cost(usage.cost_usd),
    ];
    draw(
      this.#host,
      h(
        "div",
        { key: node.id },
        h(
          "header.entity-heading",
          null,
          h("h2", null, agent),
          runBadge(node.entity, waiting.length ? "approval" : undefined),
          identifier(node.id),
          h("p.facts", null, facts.filter((fact) => fact !== format.NONE).join(" · ")),
        ),
        isLive(node.entity) &&
          h("div.actions", null, button(null, "Message", () => message(node.id)), node.parent && button("stop", "Stop", () => cancel("runs", node.id))),
        approvals.draw(waiting),
        run ? [staleness(error), this.#body()] : placeholder(error, "entity"),
      ),
    );
  }

  #body() {
    const { node, run, turns, reader } = this.#shown;
    const { forked_from: source, result } = run;
    const answer = run.status === "terminated" ? "Result" : "Result so far";
    return [
      run.error && notice("failed", run.error),
      run.warning && notice("truncated", "This answer rests on work that failed: ", run.warning),
      run.reason && notice("truncated", REASONS[run.reason] ?? run.reason, run.detail && ` ${format.sentence(run.detail)}`),
      run.waiting?.on.startsWith("provider") && notice("pending", "Waiting for the provider: ", run.waiting.detail),
      run.interrupted && notice("interrupted", "It has not ended, and no process is working on it."),
      source && h("p.muted", null, "Forked from ", h("a", { href: runLink(source.run_id) }, `turn ${source.turn} of another run`), "."),
      section("Intent", copyButton("Copy the intent", run.intent), reader.text("intent", run.intent)),
      result != null && section(answer, copyButton("Copy the result", asText(result)), reader.text("result", result)),
      run.diff && section("File changes", copyButton("Copy the diff", run.diff), reader.diff("diff", run.diff)),
      section("Turns", null, turnList(node, run, turns, reader, this.#draft?.text)),
    ];
  }
}
