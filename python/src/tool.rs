//! A Python function as a tool.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use convoke::{
    async_trait,
    tool::{Fingerprint, Tool, ToolContext, ToolError, ToolTraits},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::work::Link;

type Outcome = Result<Value, ToolError>;

/// The calls that Python has yet to answer.
#[derive(Debug, Default)]
pub struct Calls {
    count: AtomicU64,
    open: Mutex<HashMap<u64, oneshot::Sender<Outcome>>>,
}

impl Calls {
    pub fn answer(&self, call: u64, outcome: Outcome) {
        if let Some(caller) = self.open.lock().remove(&call) {
            let _ = caller.send(outcome);
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Function {
    /// Which of the work's functions it is.
    number: usize,
    name: String,
    description: String,
    schema: Value,
    /// A digest of its code.
    code: String,
    read_only: bool,
    repeatable: bool,
}

impl Function {
    pub fn tool(&self, link: &Arc<Link>) -> impl Tool + use<> {
        FunctionTool { function: self.clone(), link: Arc::downgrade(link) }
    }
}

struct FunctionTool {
    function: Function,
    link: Weak<Link>,
}

/// Tells Python when a call is dropped before its answer.
struct OpenCall<'a>(&'a Link, u64);

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        if self.0.calls.open.lock().remove(&self.1).is_some() {
            self.0.outbox.send("cancel", self.1);
        }
    }
}

#[async_trait]
impl Tool for FunctionTool {
    fn name(&self) -> &str {
        &self.function.name
    }

    fn description(&self) -> &str {
        &self.function.description
    }

    fn schema(&self) -> Value {
        self.function.schema.clone()
    }

    async fn execute(&self, arguments: Value, _: &ToolContext) -> Outcome {
        let link = self.link.upgrade().ok_or("the Python call that started this run has ended")?;
        let (call, (caller, answer)) = (link.calls.count.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        link.calls.open.lock().insert(call, caller);
        let _open = OpenCall(&link, call);
        link.outbox.send("call", (call, self.function.number, arguments));
        answer.await?
    }

    fn traits(&self) -> ToolTraits {
        match self.function {
            Function { read_only: true, .. } => ToolTraits::new().read_only(),
            Function { repeatable: true, .. } => ToolTraits::new().repeatable(),
            _ => ToolTraits::new(),
        }
    }

    fn implementation(&self) -> Option<Fingerprint> {
        Some(Fingerprint::of(&self.function.code))
    }
}
