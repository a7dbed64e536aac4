// Keys that work anywhere outside a field or a dialog.

import { showApprovals } from "./approvals.js";
import { dialog } from "./dialog.js";
import { h } from "./dom.js";
import { startBatch, startRun } from "./forms.js";

function moveInTable(by) {
  const links = [...document.querySelectorAll(".row-link")];
  links[Math.max(0, links.indexOf(document.activeElement) + by)]?.focus();
}

const SHORTCUTS = {
  r: ["Runs", () => (location.hash = "#/runs")],
  b: ["Batches", () => (location.hash = "#/batches")],
  u: ["Up to the list or the batch", () => document.querySelector(".crumbs a:last-child")?.click()],
  n: ["New run", startRun],
  N: ["New batch", startBatch],
  a: ["Approvals", showApprovals],
  j: ["Next row", () => moveInTable(1)],
  k: ["Previous row", () => moveInTable(-1)],
  "/": ["Search, or filter the tree", () => document.querySelector("input[type=search]")?.focus()],
  "?": ["This list", showKeys],
};
const IN_A_TABLE = { ArrowDown: "j", ArrowUp: "k" };
const IN_THE_TREE = [
  ["↑ ↓", "Previous and next entity"],
  ["← →", "Collapse and expand; parent and child"],
  ["Home End", "First and last entity"],
  ["PgUp PgDn", "A screen at a time"],
  ["Enter", "To the entity's turns"],
  ["Esc", "Back to the tree"],
];

export function showKeys() {
  const entry = ([keys, meaning]) => [h("dt", null, keys.split(" ").map((key) => h("kbd", null, key))), h("dd", null, meaning)];
  const list = (title, entries) => h("section", null, h("h3", null, title), h("dl", null, entries.map(entry)));
  const anywhere = Object.entries(SHORTCUTS).map(([key, [meaning]]) => [key, meaning]);
  dialog({ title: "Keys", content: () => h("div.keys", null, list("Anywhere", anywhere), list("In the tree", IN_THE_TREE)) });
}

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.matches("input, textarea, select") || document.querySelector("dialog[open]")) return;
    const shortcut = SHORTCUTS[(target.matches(".row-link") && IN_A_TABLE[key]) || key];
    if (!shortcut) return;
    event.preventDefault();
    shortcut[1]();
  });
}
