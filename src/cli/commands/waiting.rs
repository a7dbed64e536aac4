//! `convoke approvals`, `approve`, `deny`, `questions` and `answer`.

use convoke::{Decision, RunId, WaitingOn};
use serde_json::json;

use crate::cli::{
    Context, Exit, Failure, Outcome,
    approval::person,
    view::{screen, text, waiting},
};

/// List the calls that wait for approval
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  convoke approvals\n  convoke approvals 01k8z3v6qe9c2m4t7w5xbyhdna --json"
)]
pub struct Approvals {
    #[command(flatten)]
    listing: Listing,
}

/// List the questions that agents have asked
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  convoke questions --json")]
pub struct Questions {
    #[command(flatten)]
    listing: Listing,
}

#[derive(Debug, clap::Args)]
struct Listing {
    /// Only those in this run or batch
    #[arg(value_name = "RUN")]
    id: Option<RunId>,
    /// How many to list, oldest first
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Allow a call that waits for approval
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  convoke approve 01k8z3v6qe9c2m4t7w5xbyhdna\n  convoke approve 01k8z3v6qe9c2m4t7w5xbyhdna --all"
)]
pub struct Approve {
    #[command(flatten)]
    calls: Calls,
}

#[derive(Debug, clap::Args)]
struct Calls {
    /// The id of a run, a batch, a row or a child
    #[arg(value_name = "RUN")]
    id: RunId,
    /// Apply to every call that is waiting in that run or batch now
    #[arg(long)]
    all: bool,
}

/// Refuse a call that waits for approval
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  convoke deny 01k8z3v6qe9c2m4t7w5xbyhdna --reason 'Wrong customer'")]
pub struct Deny {
    #[command(flatten)]
    calls: Calls,
    /// The reason to give the model
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
}

/// Answer an agent's question
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  convoke answer 01k8z3v6qe9c2m4t7w5xbyhdna 'The EU region'")]
pub struct Answer {
    #[command(flatten)]
    calls: Calls,
    /// The answer
    #[arg(allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    text: String,
}

impl Approvals {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        self.listing.print(context, WaitingOn::Approval, "approvals").await
    }
}

impl Questions {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        self.listing.print(context, WaitingOn::Question, "questions").await
    }
}

impl Listing {
    async fn print(self, context: &Context<'_>, on: WaitingOn, name: &str) -> Outcome {
        let convoke = context.inspect().await?;
        let mut requests = convoke.requests(on, self.id.as_ref(), self.limit.saturating_add(1)).await?;
        let has_more = requests.len() > self.limit as usize;
        requests.truncate(self.limit as usize);
        if self.json {
            screen::print_json(&json!({ name: Vec::from_iter(requests.iter().map(waiting::json)) }))?;
        } else if requests.is_empty() {
            screen::note(format!("No {name} are waiting."));
        } else {
            screen::print(Vec::from_iter(requests.iter().map(waiting::line)).join("\n"))?;
        }
        if has_more {
            screen::note(format!("These are the oldest {}; raise --limit for more.", self.limit));
        }
        Ok(Exit::Done)
    }
}

impl Approve {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        self.calls.decide(context, WaitingOn::Approval, Decision::Approve, "Approved").await
    }
}

impl Calls {
    async fn decide(self, context: &Context<'_>, on: WaitingOn, decision: Decision, done: &str) -> Outcome {
        let (convoke, id) = (context.inspect().await?, &self.id);
        let (noun, list) =
            if on == WaitingOn::Question { ("question", "questions") } else { ("call", "approvals") };
        let list = context.command(format!("{list} {id}"));
        let what = match (self.all, &convoke.requests(on, Some(id), 2).await?[..]) {
            (true, _) => format!(
                "{done} {}.",
                text::counted(convoke.decide_all(on, id, decision, &person()).await?, noun)
            ),
            (false, []) => {
                return Err(Failure::new(format!(
                    "no {noun} waits for {} in {id}",
                    if noun == "call" { "approval" } else { "an answer" }
                )));
            }
            (false, [only]) => match convoke.decide(only, decision.clone(), &person()).await? {
                Some(stands) if stands == decision => format!("{done}: {}", waiting::call(only)),
                _ => {
                    return Err(Failure::new(format!(
                        "that {noun} has just been answered by someone else, or withdrawn"
                    )));
                }
            },
            (false, _) => {
                return Err(Failure::new(format!(
                    "several {noun}s wait in {id}; name the run of one, or add --all. To see them: {list}"
                )));
            }
        };
        let resume = context.command(format!("resume {}", id.work()));
        screen::note(format!(
            "{what}\nIf a service or a command is still running the work, it goes on by itself. Otherwise: {resume}"
        ));
        Ok(Exit::Done)
    }
}

impl Deny {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        self.calls.decide(context, WaitingOn::Approval, Decision::Deny(self.reason), "Refused").await
    }
}

impl Answer {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        self.calls.decide(context, WaitingOn::Question, Decision::Answer(self.text), "Answered").await
    }
}
