//! What the handle's methods can fail with.

use std::sync::Arc;

use convoke_actors::{BuildError, ResolveError};
use convoke_config::ConfigError;
use convoke_domain::{BatchId, RunId};
use convoke_loom::LoomError;
use convoke_providers::SetupError;
use convoke_tools::{BriefingError, InvalidTool, McpError, SkillsError, WorkspaceError};

/// Work could not be started, or could not be recorded.
///
/// What goes wrong inside a run is not an error: it is the run's status.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config, or something that it or the environment should have named, is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The loom can't be read or written.
    #[error(transparent)]
    Loom(#[from] LoomError),
    /// An agent, a tool or a provider can't be set up as it is described.
    #[error(transparent)]
    Setup(Arc<dyn std::error::Error + Send + Sync>),
    /// An intent is blank.
    #[error("the intent{} is empty; say what the agent is to do", row.map(|row| format!(" of row {row}")).unwrap_or_default())]
    EmptyIntent {
        /// Its index in a batch.
        row: Option<u64>,
    },
    /// A file can't be attached, or the model can't take it. The message names the file.
    #[error("{0}")]
    Attachment(String),
    /// A batch's input could not be read to its end.
    #[error("the batch's input can't be read: {0}")]
    Input(Arc<dyn std::error::Error + Send + Sync>),
    /// A budget in dollars can't be kept to.
    #[error(
        "a budget in dollars needs a price on every model that can be reached, and `{model}` (of agent `{agent}`) has \
         none; set `price` under its [models] table, or pass --price INPUT,OUTPUT"
    )]
    Unpriced {
        /// The agent that uses the model.
        agent: String,
        /// The model's name.
        model: String,
    },
    /// A client's allowance in dollars could not count the calls of a model.
    #[error(
        "the client `{client}` has `max_cost_usd`, and its model `{model}` has no price; set `price` under that \
         model's [models] table, or give the client other `agents`"
    )]
    UnpricedAllowance {
        /// The client's name.
        client: String,
        /// The model's name.
        model: String,
    },
    /// The config could not be read again.
    #[error("{} is no longer there", .0.display())]
    ConfigGone(std::path::PathBuf),
    /// A member of a group was started while the group was not under way.
    #[error("a batch of a group can be started only between the group's start and its finish")]
    GroupNotStarted,
    /// The loom has no such run.
    #[error("the loom has no run {0}; `convoke runs` lists those that it has")]
    UnknownRun(RunId),
    /// A message did not reach its run.
    #[error("the message was not sent to {run}: {why}")]
    Undelivered {
        /// The run.
        run: RunId,
        /// Why not.
        why: convoke_loom::Undelivered,
    },
    /// The run has no such turn.
    #[error("run {run} has no turn {turn}; {}", match turns {
        0 => "it has had no turns".to_owned(),
        1 => "it has only turn 1".to_owned(),
        last => format!("it has turns 1 to {last}"),
    })]
    UnknownTurn {
        /// The run.
        run: RunId,
        /// The turn that was asked for.
        turn: u32,
        /// How many it has.
        turns: u32,
    },
    /// A reward is infinite, or not a number.
    #[error("a reward must be a finite number, such as 1 or -0.5, and not {0}")]
    InvalidReward(f64),
    /// A child works under its parent's wards and context, so it can't go on alone.
    #[error("{0} is a child; fork its root, {root}, instead", root = .0.root())]
    ForkOfChild(RunId),
    /// A child goes on only as part of its tree.
    #[error("{0} is a child; resume its root, {root}, and it goes on too", root = .0.root())]
    NotARoot(RunId),
    /// The run's agent was built in code, so only that code can give it again.
    #[error(
        "run {0} was started by a program with an agent of its own; resume it from there, with `resume_with` in \
         Rust or `run(resume=…)` in Python, or fork it there, with `Fork::agent`"
    )]
    AgentNotDeclared(RunId),
    /// Its tools would work in another folder than the one that an editor gave them.
    #[error(
        "run {run} works in {directory}; go on with it from its editor, or with `convoke resume` or `convoke fork`"
    )]
    InAnotherFolder {
        /// The run.
        run: RunId,
        /// Its folder, where [`Convoke::for_run`](crate::Convoke::for_run) works.
        directory: String,
    },
    /// Going on would mix the replies of two agents in one answer, or in one batch.
    #[error("{id} was begun before a change to {}, so going on would mix two agents", changes.join(" and "))]
    AgentChanged {
        /// The run or the batch.
        id: RunId,
        /// Such as "the system message of `worker`".
        changes: Vec<String>,
    },
    /// A change would make rows start over whose tools have had side effects.
    #[error(
        "{} would run {} again whose tools have had side effects, and repeat those",
        if changes.is_empty() { "this".to_owned() } else { format!("a change to {}", changes.join(" and ")) },
        count_rows(*rows)
    )]
    WouldRepeat {
        /// How many rows.
        rows: u64,
        /// Such as "the template". There are none if the rows were chosen to be redone.
        changes: Vec<String>,
        /// Whether keeping the earlier runs would avoid it. Not if their cells have changed, or were never recorded.
        can_keep: bool,
    },
    /// Rows that are new to this batch have had side effects in another: before a fresh start, a move or a renaming.
    #[error("this would run {} again whose tools had side effects in batch {batch} ({label}), and repeat those", count_rows(*rows))]
    AlreadyRun {
        /// How many rows.
        rows: u64,
        /// The batch that has most of them.
        batch: BatchId,
        /// What listings call that.
        label: String,
        /// Whether keeping earlier runs would avoid it, by continuing that batch under this one's name.
        can_keep: bool,
    },
    /// The input seems to be that of another batch, which has yet to collect its calls from a provider's job.
    #[error("this would pay again for {} of batch {batch}, which has yet to collect its provider's job", count_rows(*rows))]
    AlreadyBought {
        /// How many rows.
        rows: u64,
        /// The batch that has paid for them.
        batch: BatchId,
        /// Whether keeping earlier runs would avoid it, by continuing that batch under this one's name.
        can_keep: bool,
    },
    /// A detached start would go on with a batch that someone has cancelled.
    #[error("batch {0} was cancelled, and a detached start does not undo that")]
    CancelledDetached(BatchId),
    /// A row that was chosen is past the end of the input.
    #[error("there is no row with index {index}: indices begin at 0, and the input has {}", count_rows(*rows))]
    NoSuchRow {
        /// The one that was asked for.
        index: u64,
        /// How many there are.
        rows: u64,
    },
    /// Workers prepare an agent from their own config.
    #[error("the agent `{0}` was built in code, so no worker can prepare it; declare it in the config")]
    NotForWorkers(String),
    /// A worker was started on a runtime that has no queue.
    #[error("this runtime has not joined a cluster, so a worker has nowhere to get work")]
    NoCluster,
    /// No tool has that name.
    #[error("there is no tool `{name}`; {hint}")]
    UnknownTool {
        /// The name that was asked for.
        name: String,
        /// The nearest that there is.
        hint: String,
    },
    /// No call of a tool could work: its program is missing, or can't be confined.
    #[error("agent `{agent}` can't use its tool `{name}`: {why}")]
    UnusableTool {
        /// The agent that has it.
        agent: String,
        /// The tool.
        name: String,
        /// What is wrong, and what would mend it.
        why: String,
    },
    /// Another process has been working on the conversation for as long as this one will wait.
    #[error(
        "the conversation {0:?} is busy with an intent from another process; try again when that has ended"
    )]
    ConversationBusy(String),
    /// The runtime's actors are gone.
    #[error("the runtime has shut down")]
    ShutDown,
}

macro_rules! setup_errors {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Setup(Arc::new(error))
            }
        }
    )*};
}

setup_errors!(BriefingError, BuildError, InvalidTool, McpError, SetupError, SkillsError, WorkspaceError);

impl From<ResolveError> for Error {
    fn from(error: ResolveError) -> Self {
        error.downcast::<Self>().map_or_else(|other| Self::Setup(other.into()), |ours| *ours)
    }
}

fn count_rows(rows: u64) -> String {
    if rows == 1 { "1 row".to_owned() } else { format!("{rows} rows") }
}
