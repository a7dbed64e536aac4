//! Counts of entities and of what they do, for Prometheus.

use std::collections::HashMap;

use convoke_domain::Status;
use parking_lot::RwLock;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::launch::Rank;

const RANKS: [Rank; 3] = [Rank::Run, Rank::Row, Rank::Child];
const ENDINGS: [Status; 3] = [Status::Terminated, Status::Truncated, Status::Failed];
/// An MCP server names its own tools, and may go on naming new ones. Those past this many share a label.
const MAX_TOOLS: usize = 1_000;
const OTHER_TOOLS: &str = "(other)";

/// The metrics of all the entities of a runtime.
#[derive(Debug)]
pub struct Metrics {
    live: Gauge,
    /// Not registered, since providers count these by model.
    calls_in_flight: Gauge,
    restarts: Counter,
    runs: Family<[(&'static str, &'static str); 2], Counter>,
    /// The series of `runs`, by rank and ending.
    ended: [[Counter; ENDINGS.len()]; RANKS.len()],
    tool_calls: Family<[(&'static str, String); 2], Counter>,
    /// The series of `tool_calls`: each tool's successes and errors.
    tools: RwLock<HashMap<String, [Counter; 2]>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let runs = Family::default();
        let ended = RANKS.map(|rank| {
            ENDINGS.map(|status| {
                runs.get_or_create_owned(&[("kind", rank.as_str()), ("status", status.as_str())])
            })
        });
        Self {
            live: Gauge::default(),
            calls_in_flight: Gauge::default(),
            restarts: Counter::default(),
            runs,
            ended,
            tool_calls: Family::default(),
            tools: RwLock::default(),
        }
    }
}

impl Metrics {
    /// Adds these metrics to `registry`.
    pub fn register(&self, registry: &mut Registry) {
        registry.register("live_entities", "Entities that are at work or waiting", self.live.clone());
        registry.register("runs_ended", "Runs, rows and children that have ended", self.runs.clone());
        registry.register("restarts", "Entities that were rebuilt after a panic", self.restarts.clone());
        registry.register("tool_calls", "Calls of tools that have returned", self.tool_calls.clone());
    }

    pub(crate) fn alive(&self) -> Alive {
        self.live.inc();
        Alive(self.live.clone())
    }

    /// How many model calls have been sent and have no reply yet.
    pub fn calls_in_flight(&self) -> u64 {
        self.calls_in_flight.get().unsigned_abs()
    }

    pub(crate) fn call_sent(&self) -> Alive {
        self.calls_in_flight.inc();
        Alive(self.calls_in_flight.clone())
    }

    pub(crate) fn restarted(&self) {
        self.restarts.inc();
    }

    /// A row that its batch stopped before it had a reply is pending, which is no ending.
    pub(crate) fn ended(&self, rank: Rank, status: Status) {
        if let Some(ending) = ENDINGS.iter().position(|ending| *ending == status) {
            self.ended[rank as usize][ending].inc();
        }
    }

    /// `tool` is a name from the agent's definition, never one that a model made up.
    pub(crate) fn tool_returned(&self, tool: &str, is_error: bool) {
        if let Some(series) = self.tools.read().get(tool) {
            series[usize::from(is_error)].inc();
            return;
        }
        let mut tools = self.tools.write();
        let tool = if tools.len() < MAX_TOOLS { tool } else { OTHER_TOOLS };
        let series = tools.entry(tool.to_owned()).or_insert_with(|| {
            ["ok", "error"].map(|outcome| {
                self.tool_calls
                    .get_or_create_owned(&[("tool", tool.to_owned()), ("outcome", outcome.to_owned())])
            })
        });
        series[usize::from(is_error)].inc();
    }
}

/// Counts an entity or a call as live until it is dropped, as it also is by a panic.
#[derive(Debug)]
pub(crate) struct Alive(Gauge);

impl Drop for Alive {
    fn drop(&mut self) {
        self.0.dec();
    }
}
