// Shows the view that the address names. A view draws into the host until its signal aborts, and gives
// {title(), navigate(route)}; `navigate` is for another address of the same view.

import { batchView } from "./batch.js";
import { draw, h } from "./dom.js";
import { plural } from "./format.js";
import { drawFrame } from "./frame.js";
import { listenForKeys } from "./keys.js";
import { batchOf, currentRoute, rootOf } from "./links.js";
import { listView } from "./lists.js";
import { announce } from "./messages.js";
import { runView } from "./run.js";
import { onServiceChange, service, watchService } from "./service.js";
import { applyTheme } from "./theme.js";
import { usageView } from "./usage.js";
import { empty } from "./widgets.js";

const host = document.getElementById("view");
let current = null;
let waiting = 0;

function missingView() {
  draw(host, h("div.page", null, empty("No such page", "The address names nothing.", h("a", { href: "#/runs" }, "See the runs"))));
  return { title: () => "No such page", navigate() {} };
}

function viewOf({ section, id }) {
  if (section === "usage" && !id) return usageView;
  if (section !== "runs" && section !== "batches") return missingView;
  if (!id) return listView;
  return section === "runs" ? runView : batchView;
}

function navigate() {
  const route = currentRoute();
  const key = `${route.section}/${rootOf(route.id ?? "")}`;
  if (key === current?.key) current.view.navigate(route);
  else {
    current?.life.abort();
    draw(host);
    host.focus();
    const life = new AbortController();
    const section = route.id && batchOf(route.id) ? "batches" : route.section;
    current = { key, life, section, view: viewOf(route)(host, route, life.signal) };
  }
  redraw();
}

function redraw() {
  const { length } = service.approvals;
  if (length > waiting) announce(`${plural(length, "call")} waiting for you`);
  waiting = length;
  document.title = `${waiting ? `(${waiting}) ` : ""}${current.view.title()} · convoke`;
  drawFrame(current.section);
}

applyTheme();
addEventListener("hashchange", navigate);
navigate();
listenForKeys();
onServiceChange(redraw);
watchService();
