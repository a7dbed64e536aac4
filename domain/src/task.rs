//! A piece of work that a model hands to a child.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Attachment, WardRequest, text};

/// The arguments of `call_agent`, or one entry of `call_agent_batch`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// What the child is to do.
    pub intent: String,
    /// One of the parent's delegates; a generic child when `None`.
    pub agent: Option<String>,
    /// Material for the child.
    #[serde(default)]
    pub context: Value,
    /// Paths of files for the child to see.
    pub attachments: Option<Vec<String>>,
    /// Can only tighten.
    pub wards: Option<WardRequest>,
    /// Can only narrow.
    pub tools: Option<Vec<String>>,
}

impl Task {
    /// Reads a task as a model's code wrote it, where `tools` may be called `gates` and `wards` may be a list.
    pub(crate) fn parse_from_code(mut written: Value) -> Result<Self, String> {
        if let Some(task) = written.as_object_mut().filter(|task| !task.contains_key("tools"))
            && let Some(gates) = task.remove("gates")
        {
            task.insert("tools".to_owned(), gates);
        }
        if let Some(wards) = written.get_mut("wards")
            && let Some(list) = wards.as_array()
        {
            *wards = tightest(list).into();
        }
        Self::parse(written)
    }

    /// Reads a task as a model wrote it. A bare string is an intent.
    pub fn parse(written: Value) -> Result<Self, String> {
        let mut task = match written {
            Value::String(intent) => Self { intent, ..Self::default() },
            Value::Object(_) => {
                Self::deserialize(written).map_err(|error| format!("invalid task: {error}"))?
            }
            _ => return Err("invalid task: it must be an object with an `intent`".to_owned()),
        };
        if task.intent.trim().is_empty() {
            return Err("invalid task: its `intent` is empty".to_owned());
        }
        if task.attachments.as_ref().is_some_and(|paths| paths.len() > Attachment::MAX_IN_A_MESSAGE) {
            return Err(format!(
                "invalid task: it may have {} `attachments` at most",
                Attachment::MAX_IN_A_MESSAGE
            ));
        }
        task.agent = task.agent.filter(|agent| !agent.is_empty());
        Ok(task)
    }

    /// The first message of a child whose medium holds the context for it.
    pub fn opening_beside_context(&self) -> String {
        match text::of_value(&self.context).as_ref() {
            "" => self.intent.clone(),
            context => format!(
                "{}\n\nThe variable `context` holds {} bytes, and begins: {}",
                self.intent,
                context.len(),
                text::one_line(context, 120)
            ),
        }
    }

    /// The child's first message. The context goes here and not beside the system message, so that
    /// siblings share a prefix that a provider can cache.
    pub fn opening(&self) -> String {
        match text::of_value(&self.context).as_ref() {
            "" => self.intent.clone(),
            context => format!("{}\n\nContext:\n{context}", self.intent),
        }
    }
}

/// Of a ward that is given twice, the smaller number or either `true`.
fn tightest(wards: &[Value]) -> Map<String, Value> {
    let mut merged = Map::new();
    for (name, value) in wards.iter().filter_map(Value::as_object).flatten() {
        let is_looser = match (merged.get(name), value) {
            (Some(Value::Bool(true)), _) | (Some(_), Value::Null) => true,
            (Some(Value::Number(held)), Value::Number(asked)) => held.as_f64() < asked.as_f64(),
            _ => false,
        };
        if !is_looser {
            merged.insert(name.clone(), value.clone());
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_code_may_say_gates_or_list_its_wards() {
        let plain = Task::parse(json!({ "intent": "go", "tools": ["ls"], "wards": { "max_turns": 2 } }));
        let (gates, wards) = (json!(["ls"]), json!([{ "max_turns": 5 }, { "max_turns": 2 }]));
        assert_eq!(
            Task::parse_from_code(json!({ "intent": "go", "gates": gates, "wards": wards })),
            Ok(plain.unwrap())
        );
        assert!(Task::parse(json!({ "intent": "go", "gates": gates })).unwrap_err().contains("`gates`"));
        assert!(Task::parse(json!({ "intent": "go", "wards": wards })).is_err());
    }
}
