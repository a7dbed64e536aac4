//! `convoke run`.

use std::{
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use convoke::{Attachment, Cast, Content, Convoke, RunResult};

use crate::cli::{
    Context, Exit, Failure, Outcome,
    approval::AtTerminal,
    blocking,
    options::{AgentOptions, BudgetOptions},
    view::{self, advice, screen, tree::Tree},
};

const MAX_INTENT_BYTES: usize = 16 << 20;
const EXAMPLES: &str = "\
Examples:
  convoke run \"Name three rivers\" --model openai/gpt-6-luna
  convoke run \"Summarise each file in docs/\" --agent lead --max-cost 0.50
  convoke run \"What is the total?\" --attach invoice.pdf
  git diff | convoke run - --system \"Review this change.\" --json";

/// Give one task to an agent, and print its answer
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What the agent is to do; `-` reads it from stdin
    intent: String,
    /// An image, PDF, Word, HTML or text file that goes with the intent; `-` is stdin. Repeatable
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Continue the conversation with this name, or start it
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    conversation: Option<String>,
    /// Print the whole result as JSON, with its status, usage and ids
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    agent: AgentOptions,
    #[command(flatten)]
    budget: BudgetOptions,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let convoke = context.open().await?;
        let agent = self.agent.agent(&convoke).await?;
        if self.attach.iter().filter(|path| *path == Path::new("-")).count() + usize::from(self.intent == "-")
            > 1
        {
            return Err(Failure::new(
                "stdin can be read only once, so only one of the intent and the files can be `-`",
            ));
        }
        let text = if self.intent == "-" { blocking(read_intent).await?? } else { self.intent };
        let mut intent = Content::from(text);
        for path in &self.attach {
            intent.attachments.push(attach(&convoke, path).await?);
        }
        let cast = match &self.conversation {
            Some(name) => convoke.conversation(&agent, name).send(intent),
            None => convoke.cast(&agent, intent),
        };
        answer(context, &convoke, cast.budget(self.budget.budget()), self.json).await
    }
}

/// Sees `cast` through, and prints what it came to.
pub async fn answer(context: &Context<'_>, convoke: &Convoke, cast: Cast, json: bool) -> Outcome {
    let (result, tree) = follow(context, convoke, cast).await?;
    view::run::summary(&result, &tree);
    let printed = match result.text_with_diff() {
        _ if json => screen::print_json(&result),
        text if text.is_empty() => Ok(()),
        text => screen::print_answer(&text),
    };
    if let Some(advice) = advice::for_run(&result, |arguments| context.command(arguments)) {
        screen::note(advice);
    }
    let (id, command) = (&result.run_id, |arguments| context.command(arguments));
    view::waiting::report(convoke, id, command, &command(format!("resume {id}")))
        .await
        .map_err(Failure::midway)?;
    let show = || format!("The result is kept: {}", context.command(format!("show {}", result.run_id)));
    printed.map_err(|error| Failure::midway(error).and(show()))?;
    Ok(Exit::done_if(result.is_success()))
}

/// Starts `cast`, and shows its progress until it has ended and is all recorded.
pub async fn follow(
    context: &Context<'_>,
    convoke: &Convoke,
    mut cast: Cast,
) -> Result<(RunResult, Tree), Failure> {
    let events = cast.subscribe();
    let run = cast.stream(screen::is_terminal()).approver(AtTerminal::new(convoke)).start().await?;
    context.interrupt.defer();
    let id = run.id().clone();
    context.interrupt.cancels(convoke, run.canceller());
    let recorded = async {
        let result = view::run::watch(convoke, run, events).await?;
        convoke.flush().await?;
        Ok((result, Tree::of(&convoke.tree(&id).await?)))
    };
    let go_on = format!("To go on: {}", context.command(format!("resume {id}")));
    recorded.await.map_err(|error| Failure::of_work(error, go_on))
}

async fn attach(convoke: &Convoke, path: &Path) -> Result<Attachment, Failure> {
    if path != Path::new("-") {
        return Ok(convoke.attach(path).await?);
    }
    let content = blocking(|| convoke::read_attachment("stdin", io::stdin(), 0)).await??;
    Ok(convoke.attach_bytes("stdin", content).await?)
}

fn read_intent() -> Result<String, Failure> {
    if io::stdin().is_terminal() {
        screen::note("Type the intent, then press Ctrl-D.");
    }
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_INTENT_BYTES as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Failure::new(format!("stdin can't be read: {error}")))? > MAX_INTENT_BYTES {
        return Err(Failure::new("the intent is longer than 16 MiB; split it into rows for `convoke batch`"));
    }
    let text = convoke::text::decoded(&bytes).map_err(|error| Failure::new(format!("in stdin, {error}")))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}
