//! What several routes answer with. These names are promised to clients.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use convoke_domain::{self as domain, Cost, RunId, RunResult};
use convoke_loom::ApprovalRequest;
use convoke_supervisor::jobs::RunView;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::error::ApiError;

/// A run: one entity's work on one intent.
#[derive(Serialize, ToSchema)]
pub(super) struct Run {
    #[serde(flatten)]
    outcome: Outcome,
    agent: String,
    intent: String,
    /// Null until it has begun.
    started_at: Option<Time>,
    ended_at: Option<Time>,
    /// Whether it has not ended, and no process is working on it or has promised to.
    interrupted: bool,
    forked_from: Option<ForkPoint>,
    /// The client that it belongs to.
    client: Option<String>,
    /// What it was submitted with.
    metadata: BTreeMap<String, String>,
}

/// Where a run stands.
#[derive(Serialize, ToSchema)]
pub(super) struct Outcome {
    run_id: String,
    /// Null unless it is a child.
    parent_id: Option<String>,
    /// `running`, `terminated` (with an answer), `truncated` or `failed`; `pending` for a row that was not reached.
    status: &'static str,
    /// The answer: text, or any JSON under a schema. For a truncated run, what was done so far.
    result: Value,
    /// What truncated it, such as `max_turns`, `timeout`, `max_total_tokens`, `max_cost_usd` or `cancelled`.
    reason: Option<&'static str>,
    /// What failed it.
    error: Option<String>,
    /// More about the reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    /// Set when its answer rests on work that failed, such as that of all its children.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    /// The name of the model that gave the result.
    model: Option<String>,
    descendants: Descendants,
    /// How many of its tree's tool calls failed.
    tool_errors: u64,
    /// Null unless it is running and can't go on.
    waiting: Option<Waiting>,
    turns: u32,
    usage: Usage,
    trace_id: Option<String>,
    /// The files that its tree changed, as a unified diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

/// How the entities below a run ended, at every depth.
#[derive(Serialize, ToSchema)]
struct Descendants {
    terminated: u64,
    truncated: u64,
    failed: u64,
}

/// What a run, an entity below it, or a row of a batch waits on.
#[derive(Serialize, ToSchema)]
pub(super) struct Waiting {
    /// `approval`, `question`, `provider` or `provider_batch`.
    on: &'static str,
    detail: String,
}

#[derive(Serialize, ToSchema)]
struct ForkPoint {
    run_id: String,
    turn: u32,
}

/// What was spent, children included.
#[derive(Serialize, ToSchema)]
pub(super) struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    cached_tokens: u64,
    cache_write_tokens: u64,
    reasoning_tokens: u64,
    /// Null when no model has a price.
    cost_usd: Option<f64>,
    /// Whether a provider left any of it unreported.
    estimated: bool,
}

/// A call that waits for a person's yes.
#[derive(Serialize, ToSchema)]
pub(super) struct Approval {
    run_id: String,
    /// Its id, for `/v1/runs/{run_id}/approvals/{call}`.
    call: String,
    agent: String,
    tool: String,
    /// As the model wrote them.
    arguments: String,
    asked_at: Time,
}

/// What an agent asks with `ask_user`.
#[derive(Serialize, ToSchema)]
pub(super) struct Question {
    run_id: String,
    /// Its id, for `/v1/runs/{run_id}/questions/{call}`.
    call: String,
    agent: String,
    question: String,
    /// Answers that it suggests. Any other will do too.
    options: Vec<String>,
    asked_at: Time,
}

/// RFC 3339, in UTC.
#[derive(Serialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub(super) struct Time(String);

impl From<RunView> for Run {
    fn from(run: RunView) -> Self {
        Self {
            outcome: run.result.into(),
            agent: run.agent,
            intent: run.intent,
            started_at: run.started_at.map(Time::from),
            ended_at: run.ended_at.map(Time::from),
            interrupted: run.is_interrupted,
            client: run.labels.client,
            metadata: run.labels.metadata,
            forked_from: run.forked_from.map(|(run, turn)| ForkPoint { run_id: run.to_string(), turn }),
        }
    }
}

impl Run {
    /// For a list or a tree, whose size must not depend on how much its runs said.
    pub(super) fn brief(mut run: RunView) -> Self {
        const WIDTH: usize = 200;
        let cut = |text: &str| domain::text::one_line(text, WIDTH);
        let result = &mut run.result;
        let answer = domain::text::of_value(&result.result);
        if answer.len() > WIDTH {
            result.result = cut(&answer).into();
        }
        (result.diff, result.error) = (None, result.error.as_deref().map(cut));
        run.intent = cut(&run.intent);
        run.into()
    }
}

impl From<RunResult> for Outcome {
    fn from(run: RunResult) -> Self {
        let domain::Descendants { terminated, truncated, failed, .. } = run.descendants;
        Self {
            run_id: run.run_id.to_string(),
            parent_id: run.run_id.parent().as_ref().map(RunId::to_string),
            status: run.status.as_str(),
            result: run.result,
            reason: run.reason.map(domain::Reason::as_str),
            error: run.error,
            detail: run.detail,
            warning: run.warning,
            model: run.model,
            descendants: Descendants { terminated, truncated, failed },
            tool_errors: run.tool_errors,
            waiting: run.waiting.map(Waiting::from),
            turns: run.turns,
            usage: run.usage.into(),
            trace_id: run.trace_id,
            diff: run.diff,
        }
    }
}

impl From<domain::Waiting> for Waiting {
    fn from(waiting: domain::Waiting) -> Self {
        Self { on: waiting.on.as_str(), detail: waiting.detail }
    }
}

impl From<domain::Usage> for Usage {
    fn from(usage: domain::Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cached_tokens: usage.cached_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            reasoning_tokens: usage.reasoning_tokens,
            cost_usd: usage.cost_usd.map(Cost::dollars),
            estimated: usage.estimated,
        }
    }
}

impl From<ApprovalRequest> for Approval {
    fn from(ApprovalRequest { run_id, id, agent, call, at, .. }: ApprovalRequest) -> Self {
        let (run_id, asked_at) = (run_id.to_string(), at.into());
        Self { run_id, call: id, agent, tool: call.name, arguments: call.arguments, asked_at }
    }
}

impl From<ApprovalRequest> for Question {
    fn from(request: ApprovalRequest) -> Self {
        let (question, options) =
            request.question().map(|asked| (asked.question, asked.options)).unwrap_or_default();
        let Approval { run_id, call, agent, asked_at, .. } = request.into();
        Self { run_id, call, agent, question, options: options.unwrap_or_default(), asked_at }
    }
}

impl From<SystemTime> for Time {
    fn from(at: SystemTime) -> Self {
        Self(jiff::Timestamp::try_from(at).unwrap_or_default().to_string())
    }
}

/// A point in a tree's history, as clients are given it to ask on from.
pub(super) fn cursor(at: SystemTime) -> String {
    at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros().to_string()
}

/// The point that `cursor` names, or with none the beginning.
pub(super) fn point_of(field: &str, cursor: Option<&str>) -> Result<SystemTime, ApiError> {
    let micros = cursor.filter(|cursor| !cursor.is_empty()).map_or(Ok(0), str::parse::<u64>);
    match micros {
        Ok(micros) if micros < 1 << 56 => Ok(SystemTime::UNIX_EPOCH + Duration::from_micros(micros)),
        _ => Err(ApiError::invalid(field, "it must be one that the service gave")),
    }
}
