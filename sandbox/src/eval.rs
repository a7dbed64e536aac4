//! `eval`: JavaScript for calculating, with no way out of the sandbox.

use std::{
    hash::{BuildHasher, RandomState},
    time::{SystemTime, UNIX_EPOCH},
};

use convoke_tools::{Tool, ToolContext, ToolError, async_trait};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{Limits, Moment, Sandbox, Setup, Step};

/// The `eval` tool. Each entity that calls it has a sandbox of its own.
#[derive(Clone, Debug, Default)]
pub struct Eval {
    limits: Limits,
}

#[derive(Default)]
struct Kept(Mutex<Option<Sandbox>>);

impl Eval {
    /// What models and configs call it.
    pub const NAME: &str = "eval";

    /// The tool, under other limits than the default ones.
    pub fn new(limits: Limits) -> Self {
        Self { limits }
    }

    /// A sandbox with the variables that the entity's earlier calls left.
    async fn replay(&self, context: &ToolContext) -> Sandbox {
        let mut sandbox = Sandbox::new(Setup { limits: self.limits, ..Setup::default() });
        for (code, now_ms, seed, stop_at_tick) in context.notes::<(String, u64, u64, u64)>(Self::NAME) {
            sandbox.run(&code, Moment { now_ms, seed }, Some(stop_at_tick)).await;
        }
        sandbox
    }
}

#[async_trait]
impl Tool for Eval {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn description(&self) -> &str {
        "Runs JavaScript, and returns its console output and a short preview of its last expression's value. \
         Use console.log to see more of a value. Variables and functions last from call to call. There are no \
         files, network, modules or timers, and time and memory are limited."
    }

    fn schema(&self) -> Value {
        json!({
            "type": "object",
            "properties": {"code": {"type": "string", "description": "The JavaScript to run"}},
            "required": ["code"],
            "additionalProperties": false,
        })
    }

    async fn execute(&self, arguments: Value, context: &ToolContext) -> Result<Value, ToolError> {
        let code = arguments.get("code").and_then(Value::as_str).ok_or("`code` must be a string")?;
        let kept = context.state::<Kept>();
        let mut kept = kept.0.lock().await;
        let sandbox = match &mut *kept {
            Some(sandbox) => sandbox,
            None => kept.insert(self.replay(context).await),
        };
        let moment = now();
        let step = sandbox.run(code, moment, None).await;
        if let Step::Finished(evaluation) = &step {
            // Code that ended in time must not run out of it when it is replayed on a slower machine.
            let stop_at_tick = evaluation.stopped_at_tick.unwrap_or(u64::MAX);
            context.note(Self::NAME, &(code, moment.now_ms, moment.seed, stop_at_tick));
        }
        match step {
            Step::Finished(evaluation) if evaluation.is_error => Err(ToolError::new(evaluation.text)),
            Step::Finished(evaluation) => Ok(evaluation.text.into()),
            Step::Call { name, .. } => Err(ToolError::new(format!("eval has no function {name}"))),
        }
    }
}

fn now() -> Moment {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Moment {
        now_ms: elapsed.as_millis().try_into().unwrap_or(u64::MAX),
        seed: RandomState::new().hash_one(()),
    }
}
