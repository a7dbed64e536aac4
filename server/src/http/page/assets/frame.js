// The bars above and below every view.

import { showApprovals } from "./approvals.js";
import { draw, h } from "./dom.js";
import * as format from "./format.js";
import { startBatch, startRun } from "./forms.js";
import { icon } from "./icons.js";
import { showKeys } from "./keys.js";
import { service } from "./service.js";
import { toggleTheme } from "./theme.js";
import { forgetToken, token } from "./token.js";
import { button, iconButton } from "./widgets.js";

function top(section) {
  const waiting = service.approvals.length;
  const tab = (name) => h("a", { href: `#/${name}`, "aria-current": name === section ? "page" : null }, format.sentence(name));
  return [
    h("a.brand", { href: "#/runs" }, h("img", { src: "assets/icon.svg", alt: "", width: 22, height: 22 }), h("span", null, "convoke")),
    h("nav.tabs", { "aria-label": "Sections" }, tab("runs"), tab("batches"), tab("usage")),
    h(
      "button.button",
      { type: "button", class: waiting ? "calling" : "quiet", onclick: showApprovals },
      icon("approval"),
      h("span.label", null, "Approvals "),
      waiting > 0 && h("span.count", null, format.count(waiting)),
    ),
    button("plus", "New batch", startBatch),
    button("plus", "New run", startRun, { class: "primary" }),
  ];
}

function connection() {
  const { status, error } = service;
  if (error) return ["failed", `${format.sentence(error.message)} What is shown may be out of date. Trying again…`];
  if (!status) return ["pending", "Connecting…"];
  return status.draining ? ["truncated", "The service is shutting down, and takes no new work."] : ["terminated", "Live"];
}

function activity({ open_runs, open_batches, waits, notices }) {
  const held = waits.map(({ provider, waiting, reason }) => `${provider}: ${format.plural(waiting, "call")} held, ${reason}`);
  const warnings = [...notices.map(format.sentence), ...held].join(" · ");
  const open = [open_runs && format.plural(open_runs, "run"), open_batches && format.plural(open_batches, "batch", "batches")];
  return [
    open.some(Boolean) && h("span.wide-only", null, `${open.filter(Boolean).join(" and ")} at work`),
    warnings && h("span.warnings", { "data-state": "truncated", title: warnings }, warnings),
  ];
}

function bottom() {
  const { status, error } = service;
  const [state, text] = connection();
  return [
    h("span.connection", { role: "status", "data-state": state }, text),
    status && !error && activity(status),
    h("span.spacer"),
    status && h("span.wide-only", null, `v${status.version}`),
    token() && button(null, "Forget token", forgetToken, { class: "quiet" }),
    button(null, "Keys", showKeys, { class: "quiet wide-only" }),
    iconButton("theme", "Switch between light and dark", toggleTheme),
  ];
}

export function drawFrame(section) {
  draw(document.getElementById("top"), top(section));
  draw(document.getElementById("bottom"), bottom());
}
