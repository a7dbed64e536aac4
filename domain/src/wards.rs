//! Limits that the runtime enforces, and how they compose down a tree.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::usage::{Budget, Cost, smaller};

/// How many turns a child with no definition of its own gets, unless its task asks for more.
const GENERIC_CHILD_TURNS: u32 = 3;

/// The limits on one entity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Wards {
    /// Model replies for one intent.
    pub max_turns: u32,
    /// Levels of children below this entity. At 0 it can't delegate.
    pub max_depth: u32,
    /// Children in one `call_agent_batch`, or in neighbouring `call_agent` calls.
    pub max_batch_size: u32,
    /// Children at work at the same time.
    pub max_concurrent_children: u32,
    /// Children asked for by all the calls of one reply.
    pub max_child_calls_per_turn: u32,
    /// Whether only `done` ends the entity, and plain text does not.
    pub require_done_tool: bool,
    /// Whether tools that change anything are refused.
    pub read_only: bool,
    /// Computing time for one piece of code in the code medium, not counting waits on tools.
    pub max_eval_ms: u32,
    /// Working time for one intent. Waits for the limiter or a budget don't count.
    pub timeout: Option<Duration>,
    /// Tokens for this entity and everything below it.
    pub max_total_tokens: Option<u64>,
    /// Money for this entity and everything below it.
    pub max_cost_usd: Option<Cost>,
}

impl Default for Wards {
    fn default() -> Self {
        Self {
            max_turns: 25,
            max_depth: 1,
            max_batch_size: 50,
            max_concurrent_children: 8,
            max_child_calls_per_turn: 1000,
            require_done_tool: false,
            read_only: false,
            max_eval_ms: 5000,
            timeout: None,
            max_total_tokens: None,
            max_cost_usd: None,
        }
    }
}

impl Wards {
    /// The defaults, but with no limit on turns: for an agent that only a timeout or a budget is to end.
    pub fn open_ended() -> Self {
        Self { max_turns: u32::MAX, ..Self::default() }
    }

    /// Whether none of them would end an entity whose model went on for ever.
    pub fn is_open_ended(&self) -> bool {
        self.max_turns == u32::MAX && self.timeout.is_none() && self.budget() == Budget::default()
    }

    /// The two wards that limit spending.
    pub fn budget(&self) -> Budget {
        Budget { max_total_tokens: self.max_total_tokens, max_cost_usd: self.max_cost_usd }
    }

    /// The smaller of each number, and either side's `true`.
    #[must_use]
    pub fn tighten(self, other: Self) -> Self {
        Self {
            max_turns: self.max_turns.min(other.max_turns),
            max_depth: self.max_depth.min(other.max_depth),
            max_batch_size: self.max_batch_size.min(other.max_batch_size),
            max_concurrent_children: self.max_concurrent_children.min(other.max_concurrent_children),
            max_child_calls_per_turn: self.max_child_calls_per_turn.min(other.max_child_calls_per_turn),
            require_done_tool: self.require_done_tool || other.require_done_tool,
            read_only: self.read_only || other.read_only,
            max_eval_ms: self.max_eval_ms.min(other.max_eval_ms),
            timeout: smaller(self.timeout, other.timeout),
            max_total_tokens: smaller(self.max_total_tokens, other.max_total_tokens),
            max_cost_usd: smaller(self.max_cost_usd, other.max_cost_usd),
        }
    }

    /// The wards of a child, given those of its definition (`None` for a generic child) and what its
    /// task asks for. They are never looser than these.
    #[must_use]
    pub fn for_child(self, defined: Option<Self>, asked: &WardRequest) -> Self {
        let inherited = Self { max_depth: self.max_depth.saturating_sub(1), ..self };
        let defined = defined
            .unwrap_or(Self { max_turns: asked.max_turns.unwrap_or(GENERIC_CHILD_TURNS), ..inherited });
        inherited.tighten(defined).tighten(asked.over(inherited))
    }

    /// These wards, as tight as `asked` makes them.
    #[must_use]
    pub fn narrowed(self, asked: &WardRequest) -> Self {
        self.tighten(asked.over(self))
    }
}

/// The wards that a model asks for when it delegates. They can only tighten.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "each field is the ward of the same name")]
pub struct WardRequest {
    pub max_turns: Option<u32>,
    pub max_depth: Option<u32>,
    pub max_batch_size: Option<u32>,
    pub max_concurrent_children: Option<u32>,
    pub max_child_calls_per_turn: Option<u32>,
    pub require_done_tool: Option<bool>,
    pub read_only: Option<bool>,
    pub max_eval_ms: Option<u32>,
    #[serde(default, deserialize_with = "seconds_or_text")]
    pub timeout: Option<Duration>,
    pub max_total_tokens: Option<u64>,
    pub max_cost_usd: Option<Cost>,
}

impl WardRequest {
    fn over(&self, base: Wards) -> Wards {
        Wards {
            max_turns: self.max_turns.unwrap_or(base.max_turns),
            max_depth: self.max_depth.unwrap_or(base.max_depth),
            max_batch_size: self.max_batch_size.unwrap_or(base.max_batch_size),
            // With no slot at all, a batch would wait for ever.
            max_concurrent_children: self
                .max_concurrent_children
                .unwrap_or(base.max_concurrent_children)
                .max(1),
            max_child_calls_per_turn: self.max_child_calls_per_turn.unwrap_or(base.max_child_calls_per_turn),
            require_done_tool: self.require_done_tool.unwrap_or(false),
            read_only: self.read_only.unwrap_or(false),
            max_eval_ms: self.max_eval_ms.unwrap_or(base.max_eval_ms),
            timeout: self.timeout,
            max_total_tokens: self.max_total_tokens,
            max_cost_usd: self.max_cost_usd,
        }
    }
}

pub(crate) fn seconds_or_text<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Option<Duration>, D::Error> {
    use serde_json::Value;
    let duration = match Value::deserialize(from)? {
        Value::Null => return Ok(None),
        Value::String(text) => humantime::parse_duration(&text).ok(),
        other => other.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
    };
    duration.map(Some).ok_or_else(|| serde::de::Error::custom("`timeout` is a duration such as \"30s\""))
}
