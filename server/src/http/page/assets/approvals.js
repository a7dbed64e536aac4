// Calls that wait for a person: for approval, or for the answer to a question.

import { get, path, post } from "./api.js";
import { argumentList } from "./content.js";
import { dialog } from "./dialog.js";
import { h } from "./dom.js";
import { count, oneLine, sentence } from "./format.js";
import { icon } from "./icons.js";
import { asText } from "./json.js";
import { runLink } from "./links.js";
import { refresh } from "./poll.js";
import { onServiceChange, service } from "./service.js";
import { button, empty, time } from "./widgets.js";

const MOST_WAITING = 50;
const MOST_KEPT = 500;

const keyOf = (approval) => `${approval.run_id} ${approval.call}`;

/** Spells out the characters that would hide or reorder part of what is being approved. */
const visible = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (each) => `\\u{${each.codePointAt(0).toString(16)}}`);

/**
 * Cards for waiting calls. One that is settled keeps its place, so that a second click or key press
 * can't land on the call after it.
 */
export class ApprovalCards {
  #cards = new Map();

  constructor(redraw) {
    this.redraw = redraw;
  }

  /** `open` is called when a card's link to its run is followed; without it there is no link. */
  draw(waiting, open) {
    const keys = new Set(waiting.map(keyOf));
    for (const approval of waiting.slice(0, MOST_WAITING)) {
      if (this.#cards.has(keyOf(approval))) continue;
      const card = { approval };
      this.#cards.set(keyOf(approval), card);
      if (open) this.#introduce(card);
    }
    for (const key of [...this.#cards.keys()].slice(0, -MOST_KEPT)) this.#cards.delete(key);
    return [...this.#cards].map(([key, card]) => this.#card(key, card, keys.has(key), open));
  }

  /** Away from its run, a card says what the entity is working on. It can be answered without that. */
  async #introduce(card) {
    const run = await get(path`runs/${card.approval.run_id}`).catch(() => null);
    card.intent = run && oneLine(run.intent);
    this.redraw();
  }

  #card(key, card, isWaiting, open) {
    const { run_id, agent, tool, question, asked_at } = card.approval;
    const verdict = card.verdict ?? (isWaiting || card.busy ? null : "No longer waiting");
    card.inert = Boolean(verdict || card.busy);
    const asks = question ? "asks a question" : "asks to call ";
    return h(
      "section.approval",
      { key, class: verdict && "settled", "aria-label": `${agent} ${asks}${tool ?? ""}` },
      h(
        "header",
        null,
        icon("approval"),
        h("span", null, open ? h("a", { href: runLink(run_id), onclick: open }, agent) : agent, ` ${asks}`),
        tool && h("code", null, tool),
        time(asked_at),
      ),
      open && h("p.purpose", null, card.intent),
      question
        ? h("p.question", null, visible(question))
        : h("dl.arguments", null, argumentList(card.approval.arguments, (value) => h("pre.code", null, visible(asText(value))))),
      h("div.actions", null, h("span.verdict", { role: "status" }, verdict ?? card.error), question ? this.#answers(card) : this.#decisions(card)),
    );
  }

  #decisions(card) {
    const { run_id, call } = card.approval;
    const decide = (approved) => post(path`runs/${run_id}/approvals/${call}`, { approved, reason: card.text });
    return [
      this.#input(card, "Reason for refusing"),
      this.#button(card, "Refuse", "Refused", () => decide(false)),
      this.#button(card, "Approve", "Approved", () => decide(true), "primary"),
    ];
  }

  #answers(card) {
    const { run_id, call, options } = card.approval;
    const answer = (answer) => post(path`runs/${run_id}/questions/${call}`, { answer });
    return [
      options.map((option) => this.#button(card, visible(option), "Answered", () => answer(option))),
      this.#input(card, "Your answer"),
      this.#button(card, "Answer", "Answered", () => answer(card.text ?? ""), "primary"),
    ];
  }

  #input(card, label) {
    const oninput = ({ target }) => (card.text = target.value);
    return h("input", { "aria-label": label, placeholder: label, autocomplete: "off", disabled: card.inert, oninput });
  }

  #button(card, label, verdict, send, kind) {
    return button(null, label, () => card.inert || this.#settle([card], verdict, send), { class: kind, "aria-disabled": card.inert });
  }

  /** Buttons for all the approvals that are drawn, if there are several. */
  forAll() {
    const cards = [...this.#cards.values()].filter(({ inert, approval }) => !inert && !approval.question);
    const calls = cards.map(({ approval: { run_id, call } }) => ({ run_id, call }));
    const all = (label, approved, verdict) =>
      button(null, `${label} all ${count(calls.length)}`, () => this.#settle(cards, verdict, () => post("approvals", { approved, calls })));
    return calls.length > 1 && h("div.actions", null, all("Refuse", false, "Refused"), all("Approve", true, "Approved"));
  }

  async #settle(cards, verdict, send) {
    for (const card of cards) card.busy = true;
    this.redraw();
    const outcome = await send().then(
      () => ({ verdict }),
      (error) => ({ error: sentence(error.message) }),
    );
    for (const card of cards) Object.assign(card, outcome, { busy: false });
    this.redraw();
    refresh();
  }
}

export function showApprovals() {
  const cards = new ApprovalCards(() => shown.redraw());
  function content() {
    const drawn = cards.draw(service.approvals, () => shown.close());
    const hidden = service.approvals.length - MOST_WAITING;
    // The list takes the first focus, so that a stray Enter answers nothing.
    return h(
      "div.approvals",
      { tabindex: -1, autofocus: true },
      drawn,
      cards.forAll(),
      !drawn.length && empty("Nothing is waiting", "A call of a tool in an agent's require_approval appears here, and so does a question."),
      hidden > 0 && h("p.muted", null, `${count(hidden)} more will appear as these are answered.`),
    );
  }
  const shown = dialog({ title: "Approvals", kind: "drawer", content });
  onServiceChange(shown.redraw, shown.signal);
}
