//! `convoke demo`.

mod sample;
mod script;

use std::path::Path;

use convoke::{
    Agent, AgentBuilder,
    model::ModelClient,
    tool::{Launcher, Registry, Workspace},
};

use self::sample::{POLICY_FILE, TICKET_FOLDER};
use super::run;
use crate::cli::{
    Context, Exit, Failure, Outcome,
    view::{screen, text},
};

const TRIAGER: &str = "triager";
const SCRIPTED: &str = "The model is scripted, so this needs no key. The agents and tools are real.";
const NEXT_STEPS: &str = "\
Next, with a real model (set OPENAI_API_KEY, or use ollama/NAME):
  convoke demo --model openai/gpt-6-luna
  convoke batch questions.txt --model openai/gpt-6-luna --output answers.csv
  convoke init   # a config for agents of your own";

/// Watch one agent delegate sample tickets to others; needs no key or config
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  convoke demo\n  convoke demo --model openai/gpt-6-luna")]
pub struct Args {
    /// Use a real model instead of the scripted one: an id from the config, or PROVIDER/NAME
    #[arg(short, long)]
    model: Option<String>,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let builder =
            if self.model.is_some() { context.builder() } else { context.builder().without_config() };
        let builder = if context.places.loom.is_some() { builder } else { builder.loom_in_memory() };
        let convoke = context.open_with(builder).await?;
        let (model, notice) = match &self.model {
            Some(name) => (convoke.model(name)?, format!("The model is {}.", text::line(name, 80))),
            None => (script::model().into(), SCRIPTED.to_owned()),
        };
        context.interrupt.defer();
        let folder = sample::write().map_err(|error| {
            Failure::new(format!("the sample can't be written: {error}; set TMPDIR to a folder with room"))
        })?;
        let coordinator = coordinator(folder.path(), model)?;

        screen::print(format!(
            "A coordinator hands each of eight support tickets to a child agent, which reads\n\
             the ticket (read_file) and finds its rule in the shop's policy (grep).\n{}\n",
            text::wary(notice)
        ))?;
        let cast = convoke.cast(&coordinator, "Triage the tickets");
        let (result, tree) = run::follow(context, &convoke, cast).await?;

        let mut lines = tree.lines(usize::MAX, screen::page_width());
        lines.extend(tree.causes.lines("as in", result.error.as_deref()));
        lines.extend(
            Some(text::clean(&result.text()))
                .filter(|answer| !answer.is_empty())
                .map(|answer| format!("\n{answer}")),
        );
        screen::print(lines.join("\n"))?;
        match text::cause(&result) {
            Some(cause) => screen::note(format!("{} {cause}", text::bad("The demo stopped:"))),
            None if self.model.is_none() => screen::print(format!("\n{NEXT_STEPS}"))?,
            None => {}
        }
        Ok(Exit::done_if(result.is_success()))
    }
}

/// The demo's agents, whose tools reach only `folder`.
fn coordinator(folder: &Path, model: ModelClient) -> Result<Agent, Failure> {
    let registry = Registry::builtin(
        Workspace::new(folder, &[folder.to_owned()], &[])?,
        &Launcher::new(folder, Vec::new()),
    );
    let agent = |id: &str, tools: &[&str]| -> AgentBuilder {
        let tools = tools.iter().filter_map(|name| registry.get(name).cloned());
        Agent::builder(id).model(model.clone()).max_turns(8).tools(tools)
    };
    let triager = agent(TRIAGER, &["read_file", "grep"])
        .description("Decides what to do about one ticket, given its path.")
        .system_message(format!(
            "You are given the path of a support ticket. Read it, and find the rule for it in {POLICY_FILE}. \
             Answer in one line, with its subject and what the policy says to do. If no rule fits, say so."
        ))
        .build()?;
    let coordinator = agent("coordinator", &["ls"])
        .system_message(format!(
            "List the folder `{TICKET_FOLDER}`. In one call_agent_batch, give the path of each ticket to the \
             {TRIAGER} as its intent. Then answer with their results, one to a line."
        ))
        .delegate(&triager)
        .default_child(&triager)
        .max_concurrent_children(4);
    Ok(coordinator.build()?)
}
