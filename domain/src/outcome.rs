//! How a run stands, and how it ended.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Cost, RunId, Saving, Usage, Waiting};

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// A row of a batch that was not reached.
    Pending,
    /// It has begun and not ended.
    Running,
    /// It finished, with an answer.
    Terminated,
    /// Something stopped it before it finished; the [`Reason`] says what.
    Truncated,
    /// An error ended it.
    Failed,
    /// A row of a batch that has nothing to ask, and so gets no run.
    Skipped,
}

impl Status {
    /// The name that JSON uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Terminated => "terminated",
            Self::Truncated => "truncated",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }

    /// The word for people, which differs from JSON's in one case: `terminated` is "done".
    pub fn word(self) -> &'static str {
        if self == Self::Terminated { "done" } else { self.as_str() }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What truncated a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The `max_turns` ward.
    MaxTurns,
    /// The `timeout` ward.
    Timeout,
    /// A budget in tokens.
    MaxTotalTokens,
    /// A budget in dollars.
    MaxCostUsd,
    /// Someone cancelled it.
    Cancelled,
    /// The entity that spawned it ended first.
    ParentTerminated,
    /// The model's reply was cut at its cap.
    Length,
    /// The model refused, or its provider withheld the reply.
    ContentFilter,
    /// The model's server read only part of the prompt.
    PromptCut,
}

impl Reason {
    /// The name that JSON uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::MaxTurns => "max_turns",
            Self::Timeout => "timeout",
            Self::MaxTotalTokens => "max_total_tokens",
            Self::MaxCostUsd => "max_cost_usd",
            Self::Cancelled => "cancelled",
            Self::ParentTerminated => "parent_terminated",
            Self::Length => "length",
            Self::ContentFilter => "content_filter",
            Self::PromptCut => "prompt_cut",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// How an entity ended, as the loom and its parent are told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether it finished.
    pub status: Status,
    /// The answer; for a truncated run, what was done so far.
    pub result: Value,
    /// Set when it was truncated.
    pub reason: Option<Reason>,
    /// Set when it failed.
    pub error: Option<String>,
    /// More about the reason, such as how much budget the next call needed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Outcome {
    /// A run that has not ended.
    pub fn open(status: Status) -> Self {
        Self { status, result: Value::Null, reason: None, error: None, detail: None }
    }

    /// A run that finished with `answer`.
    pub fn terminated(answer: Value) -> Self {
        Self { result: answer, ..Self::open(Status::Terminated) }
    }

    /// A run that `reason` stopped.
    pub fn truncated(reason: Reason, so_far: Value) -> Self {
        Self { result: so_far, reason: Some(reason), ..Self::open(Status::Truncated) }
    }

    /// A run that an error ended.
    pub fn failed(error: impl fmt::Display) -> Self {
        Self { error: Some(error.to_string()), ..Self::open(Status::Failed) }
    }
}

/// How the entities below a run ended, at every depth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Descendants {
    /// Finished, with an answer.
    pub terminated: u64,
    /// Stopped before they finished.
    pub truncated: u64,
    /// Ended by an error.
    pub failed: u64,
}

impl Descendants {
    /// Counts one more, if it has ended.
    pub fn count(&mut self, status: Status) {
        self.terminated += u64::from(status == Status::Terminated);
        self.truncated += u64::from(status == Status::Truncated);
        self.failed += u64::from(status == Status::Failed);
    }
}

/// What a run came to. Its JSON is what `convoke run --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunResult {
    /// The run's id in the loom.
    pub run_id: RunId,
    /// Whether it finished.
    pub status: Status,
    /// The answer; for a truncated run, what was done so far.
    pub result: Value,
    /// Set when it was truncated.
    pub reason: Option<Reason>,
    /// Set when it failed.
    pub error: Option<String>,
    /// More about the reason, such as how much budget the next call needed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Set when it has an answer that rests on work which failed, such as that of all its children.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// The name of the model that gave the result.
    #[serde(default)]
    pub model: Option<String>,
    /// How sure that model was of it, as a log-probability, if it was asked and its provider said.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "crate::json::optional_float"
    )]
    pub logprob: Option<f64>,
    /// How the entities below it ended.
    #[serde(default)]
    pub descendants: Descendants,
    /// How many of its tree's tool calls failed.
    #[serde(default)]
    pub tool_errors: u64,
    /// Set while it is running and can't go on.
    #[serde(default)]
    pub waiting: Option<Waiting>,
    /// Model replies to this entity, not counting its children's.
    pub turns: u32,
    /// Of the whole tree.
    pub usage: Usage,
    /// Set when traces are being exported.
    pub trace_id: Option<String>,
    /// A unified diff of the files that its tree changed, if it changed any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Set on a row that cost nothing, because it took the answer of this run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused_from: Option<RunId>,
}

impl RunResult {
    /// A result with no turns, usage or trace.
    pub fn new(run_id: RunId, outcome: Outcome) -> Self {
        let Outcome { status, result, reason, error, detail } = outcome;
        Self {
            run_id,
            status,
            result,
            reason,
            error,
            detail,
            warning: None,
            model: None,
            logprob: None,
            descendants: Descendants::default(),
            tool_errors: 0,
            waiting: None,
            turns: 0,
            usage: Usage::default(),
            trace_id: None,
            diff: None,
            reused_from: None,
        }
    }

    /// This result as that of the row `run_id`, which paid nothing for it.
    #[must_use]
    pub fn reused_as(self, run_id: RunId) -> Self {
        let mut usage = Usage::default();
        usage.cost_usd = self.usage.cost_usd.map(|_| Cost::default());
        if self.is_terminated() {
            usage.saved.reuse_usd = Saving::between(self.usage.spend().cost, Cost::default());
            usage.saved.reuse_usd += self.usage.saved.reuse_usd;
        }
        Self { run_id, usage, reused_from: self.reused_from.or(Some(self.run_id)), ..self }
    }

    /// Whether the run finished with an answer.
    pub fn is_terminated(&self) -> bool {
        self.status == Status::Terminated
    }

    /// Whether the run finished with an answer, and with no [`warning`](Self::warning).
    pub fn is_success(&self) -> bool {
        self.is_terminated() && self.warning.is_none()
    }

    /// What failed below it, such as "2 of 40 children failed, and 1 of its tool calls failed". `None` if nothing did.
    pub fn failures_below(&self) -> Option<String> {
        let Descendants { terminated, truncated, failed } = self.descendants;
        let all = terminated + truncated + failed;
        let parts = [
            (failed, format!("{failed} of {all} children failed")),
            (truncated, format!("{truncated} of {all} children did not finish")),
            (self.tool_errors, format!("{} of its tool calls failed", self.tool_errors)),
        ];
        let parts = parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, part)| part);
        parts.reduce(|all, part| format!("{all}, and {part}"))
    }

    /// This result if the run finished with an answer, and otherwise an error that says why it did not.
    pub fn finished(self) -> Result<Self, Unfinished> {
        if self.is_terminated() { Ok(self) } else { Err(Unfinished(Box::new(self))) }
    }

    /// The result as text: a string as it is, nothing for null, and anything else as JSON.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        crate::text::of_value(&self.result)
    }

    /// The result as text, followed by the diff if there is one.
    pub fn text_with_diff(&self) -> std::borrow::Cow<'_, str> {
        match &self.diff {
            Some(diff) => format!("{}\n\n{diff}", self.text()).trim_start().to_owned().into(),
            None => self.text(),
        }
    }

    /// How it ended, without the accounting.
    pub fn outcome(&self) -> Outcome {
        Outcome {
            status: self.status,
            result: self.result.clone(),
            reason: self.reason,
            error: self.error.clone(),
            detail: self.detail.clone(),
        }
    }
}

/// A run that has no answer, as an error.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Unfinished(Box<RunResult>);

impl Unfinished {
    /// How the run stands, with what it had done.
    pub fn run(&self) -> &RunResult {
        &self.0
    }
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RunResult { run_id, status, reason, error, detail, .. } = self.run();
        write!(f, "run {run_id} did not finish: {status}")?;
        if let Some(reason) = reason {
            write!(f, " ({reason})")?;
        }
        error.iter().chain(detail).try_for_each(|more| write!(f, ": {more}"))
    }
}
