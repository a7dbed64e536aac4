// Draws a tree. Only the rows in sight exist, so its size makes no difference to the document.

import { draw, h } from "./dom.js";
import * as format from "./format.js";
import { icon } from "./icons.js";
import { service } from "./service.js";
import { elapsed, mark, stateOf, wordFor } from "./status.js";
import { timeline } from "./timeline.js";
import { choices, iconButton } from "./widgets.js";

const ROW_PX = 28;
const SPARE_ROWS = 8;

export class TreePane {
  #host;
  #tree;
  #onSelect;
  #selected = null;
  /** The rows as they were last drawn. */
  #rows = [];

  constructor(host, tree, onSelect, signal) {
    [this.#host, this.#tree, this.#onSelect] = [host, tree, onSelect];
    const observer = new ResizeObserver(() => this.draw());
    observer.observe(host);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  get #scroller() {
    return this.#host.querySelector("[role=tree]");
  }

  focus() {
    this.#scroller.focus();
  }

  /** Marks `node` as selected, and brings it into sight. */
  show(node) {
    this.#selected = node;
    if (!this.#tree.inView(node)) this.#tree.reveal(node);
    this.draw();
    if (!this.#tree.inView(node)) return;
    const scroller = this.#scroller;
    const top = node.row * ROW_PX;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW_PX - scroller.clientHeight));
    this.draw();
  }

  draw() {
    const { rows } = this.#tree;
    const top = this.#anchoredTop();
    const height = this.#host.clientHeight;
    const first = Math.max(0, Math.floor(Math.min(top, rows.length * ROW_PX - height) / ROW_PX) - SPARE_ROWS);
    const shown = rows.slice(first, Math.ceil((top + height) / ROW_PX) + SPARE_ROWS);
    // A screen reader is pointed at the selected row, so that one exists wherever it is.
    const active = this.#tree.inView(this.#selected) ? this.#selected : null;
    if (active && !shown.includes(active)) shown[active.row < first ? "unshift" : "push"](active);

    const scale = timeline(this.#tree);
    const waiting = new Set(service.approvals.map(({ run_id }) => run_id));
    const props = {
      role: "tree",
      tabindex: 0,
      "aria-label": "Entities",
      "aria-activedescendant": active && `entity-${active.id}`,
      vars: { rows: rows.length, "row-height": `${ROW_PX}px`, step: scale.step },
      onscroll: () => this.draw(),
      onkeydown: (event) => this.#onKey(event),
    };
    const items = shown.map((node) => this.#row(node, scale, waiting.has(node.id)));
    draw(
      this.#host,
      this.#toolbar(),
      columns(scale),
      h("div.tree", props, h("div.tree-rows", { role: "none" }, items)),
      !rows.length && h("p.empty", null, "No entity matches."),
    );
    this.#rows = rows;
    if (this.#scroller.scrollTop !== top) this.#scroller.scrollTop = top;
  }

  /** Where to scroll so that rows which came or went above the first one in sight don't move it. */
  #anchoredTop() {
    const top = this.#scroller?.scrollTop ?? 0;
    const index = Math.floor(top / ROW_PX);
    const anchor = this.#rows[index];
    return this.#tree.inView(anchor) ? top + (anchor.row - index) * ROW_PX : top;
  }

  #toolbar() {
    const tree = this.#tree;
    const filter = (change) => {
      tree.filter(change);
      this.#rows = [];
      this.#scroller.scrollTop = 0;
      this.draw();
    };
    const collapseAll = (collapsed) => () => {
      tree.collapseAll(collapsed);
      this.draw();
    };
    const rare = tree.counts.interrupted || tree.status === "interrupted" ? ["interrupted"] : [];
    const statuses = ["running", "failed", "truncated", ...rare].map((each) => [each, format.sentence(each), tree.counts[each]]);
    return h(
      "div.toolbar",
      null,
      choices("Show entities", [[null, "All", tree.nodes.size], ...statuses], tree.status, (status) => filter({ status })),
      h("input", {
        type: "search",
        placeholder: "Filter",
        "aria-label": "Filter by agent, intent or error",
        oninput: ({ target }) => filter({ search: target.value }),
        onkeydown: ({ key }) => (key === "Enter" || key === "ArrowDown") && this.focus(),
      }),
      iconButton("fold", "Collapse all", collapseAll(true)),
      iconButton("unfold", "Expand all", collapseAll(false)),
    );
  }

  #row(node, scale, needsApproval) {
    const { agent, intent, usage, error, reason } = node.entity;
    const state = needsApproval ? "approval" : stateOf(node.entity);
    const figures = [format.duration(elapsed(node.entity)), format.tokens(usage), format.cost(usage.cost_usd)];
    const spoken = [wordFor(state), figures[0], `${figures[1]} tokens`, figures[2]];
    const toggle = (event) => {
      event.stopPropagation();
      this.#collapse(node, !node.collapsed);
    };
    return h(
      "div.tree-row",
      {
        key: node.id,
        id: `entity-${node.id}`,
        role: "treeitem",
        class: !node.matches && "unmatched",
        "data-state": state,
        "aria-label": `${agent}: ${format.oneLine(intent)}, ${spoken.join(", ")}`,
        "aria-level": node.depth + 1,
        "aria-posinset": node.position,
        "aria-setsize": node.siblings,
        "aria-expanded": node.isBranch ? !node.collapsed : null,
        "aria-selected": node === this.#selected,
        vars: { row: node.row, depth: node.depth },
        onclick: () => this.#onSelect(node),
      },
      h(
        "div.name",
        { title: [intent, error ?? reason].filter(Boolean).join("\n\n") },
        h("span.twisty", { onclick: node.isBranch && toggle }, node.isBranch && icon("chevron")),
        mark(state),
        h("strong", null, agent),
        h("span.intent", null, format.oneLine(intent)),
        node.children.length > 0 && h("span.count", null, format.count(node.children.length)),
      ),
      h("div.track", null, h("span.bar", { vars: scale.bar(node) })),
      figures.map((figure) => h("div.number", null, figure)),
    );
  }

  #collapse(node, collapsed) {
    this.#tree.collapse(node, collapsed);
    this.draw();
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { rows } = this.#tree;
    const node = this.#tree.inView(this.#selected) ? this.#selected : null;
    const page = Math.floor(this.#scroller.clientHeight / ROW_PX) - 1;
    const moves = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    const move = (by) => rows.length && this.#onSelect(rows[Math.max(0, Math.min(rows.length - 1, (node?.row ?? -1) + by))]);

    if (event.key in moves) move(moves[event.key]);
    else if (event.key === "ArrowRight") {
      if (node?.isBranch && node.collapsed) this.#collapse(node, false);
      else if (node?.isBranch) move(1);
    } else if (event.key === "ArrowLeft") {
      if (node?.isBranch && !node.collapsed) this.#collapse(node, true);
      else if (node?.parent) this.#onSelect(node.parent);
    } else return;
    event.preventDefault();
  }
}

const columns = ({ ticks }) =>
  h(
    "div.tree-columns",
    { "aria-hidden": true },
    h("div.name", null, "Entity"),
    h("div.track", null, ticks.map(({ at, label }) => h("span.tick", { vars: { at } }, label))),
    ["Time", "Tokens", "Cost"].map((label) => h("div.number", null, label)),
  );
