// The forms that set work going.

import { get, path, post } from "./api.js";
import { field, form } from "./dialog.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { structured } from "./json.js";
import { batchLink, runLink } from "./links.js";
import { attempt } from "./messages.js";
import { refresh } from "./poll.js";

let lastAgent = null;
let isOpening = false;

const number = (text) => (text ? Number(text) : undefined);
const budget = (values) => ({ max_total_tokens: number(values.tokens), max_cost_usd: number(values.cost) });

const budgetFields = (placeholder) => [
  field("Token budget", h("input", { name: "tokens", type: "number", min: 1, placeholder })),
  field("Budget in dollars", h("input", { name: "cost", type: "number", min: 0, step: "any", placeholder })),
];

function agentField(agents, values) {
  const chosen = agents.find(({ id }) => id === (values.agent ?? lastAgent)) ?? agents[0];
  const options = agents.map(({ id }) => h("option", { value: id, selected: id === lastAgent }, id));
  const hint = chosen ? [chosen.description, chosen.model].filter(Boolean).join(" · ") : "The config declares no agent.";
  return field("Agent", h("select", { name: "agent", required: true }, options), hint);
}

function go(link) {
  location.hash = link;
  refresh();
}

/** Opens a form once the agents are known. */
async function withAgents(open) {
  if (isOpening) return;
  isOpening = true;
  await attempt(() => get("agents").then(({ agents, pipelines }) => open(agents, pipelines)));
  isOpening = false;
}

export const startRun = () =>
  withAgents((agents) =>
    form({
      title: "New run",
      verb: "Start run",
      fields: (values) => [
        agentField(agents, values),
        field("Intent", h("textarea", { name: "intent", rows: 6, required: true, autofocus: true }), "Ctrl+Enter starts it."),
        h(
          "div.fields",
          null,
          field("Conversation", h("input", { name: "conversation", placeholder: "None", autocomplete: "off" })),
          budgetFields("None"),
        ),
      ],
      async submit({ agent, intent, conversation, ...rest }, key) {
        const body = { agent, intent, conversation: conversation || undefined, stream: true, ...budget(rest) };
        const run = await post("runs", body, key);
        lastAgent = agent;
        go(runLink(run.run_id));
      },
    }),
  );

function intentsIn(text = "") {
  const list = structured(text);
  if (Array.isArray(list) && list.every((each) => typeof each === "string")) return list;
  return text.split(/\r?\n/).filter((line) => line.trim());
}

async function loadIntents({ target }) {
  if (!target.files.length) return;
  const { intents } = target.form.elements;
  intents.value = await target.files[0].text();
  intents.dispatchEvent(new Event("input", { bubbles: true }));
}

/** The file's own bytes, so that the service reads its encoding as the command line would. */
const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

const intentFields = (values) => [
  field(
    "Intents",
    h("textarea", { name: "intents", rows: 8, wrap: "off", required: true, autofocus: true }),
    `${plural(intentsIn(values.intents).length, "row")}. One intent a line, or a JSON array of strings.`,
  ),
  field("Or read them from a file", h("input", { type: "file", accept: ".txt,.json", onchange: loadIntents })),
];

function tableFields(pipelines, values) {
  const options = ["", ...pipelines].map((name) => h("option", { value: name }, name || "None"));
  return [
    pipelines.length > 0 && field("Pipeline", h("select", { name: "pipeline" }, options)),
    !values.pipeline &&
      field("Template", h("textarea", { name: "template", rows: 4 }), "Makes each row's intent, as in: Classify this: {{ text }}"),
  ];
}

export const startBatch = () =>
  withAgents((agents, pipelines) => {
    let file = null;
    const choose = ({ target }) => ([file] = target.files);
    form({
      title: "New batch",
      verb: "Start batch",
      fields: (values) => [
        !(file && values.pipeline) && agentField(agents, values),
        !file && intentFields(values),
        field("Or take the rows of a table", h("input", { type: "file", oninput: choose }), "CSV, Excel, Parquet or JSON Lines."),
        file && tableFields(pipelines, values),
        h(
          "div.fields",
          null,
          field("Rows at once", h("input", { name: "concurrency", type: "number", min: 1, placeholder: "Default" })),
          budgetFields("None"),
        ),
      ],
      async submit({ agent, intents, template, pipeline, concurrency, ...rest }, key) {
        const rows = file
          ? { file: await inBase64(file), template: template || undefined, pipeline: pipeline || undefined }
          : { intents: intentsIn(intents) };
        const batch = await post("batches", { agent, ...rows, concurrency: number(concurrency), ...budget(rest) }, key);
        lastAgent = agent ?? lastAgent;
        go(batchLink(batch.batch_id));
      },
    });
  });

export const fork = (runId, turn) =>
  form({
    title: `Fork from turn ${turn}`,
    verb: "Fork",
    fields: () => [
      h("p.muted", null, `A new run starts with a copy of this one through turn ${turn}. No recorded call runs again.`),
      field("New intent", h("textarea", { name: "intent", rows: 4 }), "Leave it empty to let the model go on as it was."),
    ],
    async submit({ intent }, key) {
      const run = await post(path`runs/${runId}/fork`, { turn, intent: intent.trim() ? intent : undefined }, key);
      go(runLink(run.run_id));
    },
  });

/** `section` is "runs" or "batches". */
export const resume = (section, id) =>
  form({
    title: section === "runs" ? "Resume this run" : "Resume this batch",
    verb: "Resume",
    fields: () => [
      h("p.muted", null, "Work goes on from its last recorded turn. A new budget includes what has been spent."),
      h("div.fields", null, budgetFields("Unchanged")),
      field(
        "If the agent has changed",
        h("select", { name: "changes" }, h("option", { value: "" }, "Refuse"), h("option", { value: "accept" }, "Accept the changes")),
      ),
    ],
    submit: (values) => post(path`${section}/${id}/resume`, { ...budget(values), accept_changes: values.changes === "accept" }).then(refresh),
  });

export const cancel = (section, id) => attempt(() => post(path`${section}/${id}/cancel`));

export const decideAll = (batch) =>
  form({
    title: "Answer every waiting call",
    verb: "Answer all",
    fields: () => [
      h("p.muted", null, "This covers every call in the batch that waits for approval now, also those that you have not looked at."),
      field("Answer", h("select", { name: "approved" }, h("option", { value: "" }, "Refuse"), h("option", { value: "yes" }, "Approve"))),
      field("Reason for refusing", h("input", { name: "reason", placeholder: "None", autocomplete: "off" })),
    ],
    submit: ({ approved, reason }) => post("approvals", { within: batch, approved: approved === "yes", reason }).then(refresh),
  });

export const message = (id) =>
  form({
    title: "Send a message",
    verb: "Send",
    fields: () => [field("Message", h("textarea", { name: "text", rows: 4, required: true, autofocus: true }), "Its model is shown this before its next call.")],
    submit: ({ text }) => post(path`runs/${id}/messages`, { text }).then(refresh),
  });
