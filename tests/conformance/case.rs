//! A case's setup and actions. Every type refuses the keys that it does not know.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::Problem;

/// The model that an action uses unless it names another.
pub const MAIN_LLM: &str = "llm";
/// The model of every child whose level has none of its own.
pub const CHILD_LLM: &str = "child_llm";

pub struct Case {
    pub setup: Setup,
    pub llms: BTreeMap<String, Llm>,
    pub steps: Vec<Step>,
    pub expect: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    setup: Map<String, Value>,
    action: Value,
    expect: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    #[serde(default)]
    pub circle: Circle,
    #[serde(default)]
    pub identity: Identity,
    pub folding: Option<Folding>,
    pub retry: Option<Retry>,
    #[serde(default)]
    pub filesystem: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Circle {
    #[serde(deserialize_with = "named_or_described")]
    pub gates: Vec<Gate>,
    pub wards: Vec<Map<String, Value>>,
    pub r#type: Option<Medium>,
    pub medium: Option<Medium>,
    pub circle_type: Option<Medium>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Medium {
    #[serde(alias = "tool")]
    Conversation,
    #[serde(alias = "code_circle")]
    Code,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    pub name: String,
    pub parameters: Option<Value>,
    pub behavior: Option<Behavior>,
    pub delay_ms: Option<u64>,
    pub result: Option<Value>,
    pub error: Option<String>,
    pub dependencies: Option<Dependencies>,
    pub ephemeral: bool,
    pub stateful: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Behavior {
    Delay,
    Throw,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dependencies {
    pub root: String,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub system_prompt: Option<String>,
    pub temperature: Option<f64>,
    pub tool_choice: Option<Choice>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Auto,
    Required,
    None,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Folding {
    pub trigger_after_turns: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    pub max_retries: Option<u32>,
    pub retryable_status_codes: Option<Vec<u16>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Llm {
    pub responses: Vec<Response>,
    pub raw_response: Option<Value>,
    pub provider: Option<Provider>,
    pub r#type: Option<Medium>,
    pub usage: Option<Tokens>,
    // By now, a step that used the name has the key instead.
    #[serde(rename = "name")]
    _name: Option<String>,
    // Every script keeps what it is asked, answers whatever the history, and has its errors retried.
    #[serde(rename = "record_inputs")]
    _record_inputs: bool,
    #[serde(rename = "stateless")]
    _stateless: bool,
    #[serde(rename = "retry_behavior")]
    _retry_behavior: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provider {
    MockOpenai,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Response {
    pub content: Option<String>,
    pub tool_calls: Option<Vec<Call>>,
    pub code: Option<String>,
    pub error: Option<HttpError>,
    pub tool_result: Option<Value>,
    pub usage: Option<Tokens>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub id: Option<String>,
    pub gate: String,
    #[serde(default)]
    pub args: Value,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpError {
    pub status: u16,
    #[serde(default)]
    pub message: String,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tokens {
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    ConstructCantrip(bool),
    Cast { intent: Option<String>, llm: Option<String> },
    AcpExchange(Vec<AcpMessage>),
    MutateIdentity(#[expect(dead_code, reason = "there is nothing to give it to")] Identity),
    DeleteTurn(usize),
    AnnotateReward { turn: usize, reward: f64 },
    Fork { from_turn: u32, llm: Option<String>, intent: Option<String> },
    ExtractThread(usize),
    ExportLoom { format: Option<Format>, redaction: Option<Redaction> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AcpMessage {
    pub id: Option<Value>,
    pub method: String,
    #[serde(default)]
    pub params: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Jsonl,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Redaction {
    Default,
    None,
}

impl Case {
    /// Reads a case from which its labels have been taken.
    pub fn read(body: Value) -> Result<Self, Problem> {
        let Written { mut setup, action, expect } = part("case", body)?;
        if expect.is_empty() {
            return Err("it expects nothing".into());
        }
        let mut steps = Vec::new();
        gather(action, &mut steps)?;
        if steps.is_empty() {
            return Err("it does nothing".into());
        }
        for name in
            steps.iter_mut().filter_map(Step::llm_mut).filter(|name| !setup.contains_key(name.as_str()))
        {
            if let Some((key, _)) = setup.iter().find(|(_, llm)| llm["name"] == **name) {
                name.clone_from(key);
            }
        }
        let is_llm = |key: &&String| {
            [MAIN_LLM, CHILD_LLM, "fork_llm"].contains(&key.as_str())
                || child_level(key).is_some()
                || steps.iter().any(|step| step.llm() == Some(key))
        };
        let names: Vec<String> = setup.keys().filter(is_llm).cloned().collect();
        if let Some(name) = steps.iter().filter_map(Step::llm).find(|name| !names.contains(name)) {
            return Err(format!("the setup has no model `{name}`").into());
        }
        let mut llms = BTreeMap::new();
        for name in names {
            if let Some(llm) = part::<Option<Llm>>(&name, setup.remove(&name).unwrap_or_default())? {
                llms.insert(name, llm);
            }
        }
        Ok(Self { setup: part("setup", setup.into())?, llms, steps, expect })
    }
}

impl Step {
    fn llm_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Cast { llm, .. } | Self::Fork { llm, .. } => llm.as_mut(),
            _ => None,
        }
    }

    fn llm(&self) -> Option<&String> {
        match self {
            Self::Cast { llm, .. } | Self::Fork { llm, .. } => llm.as_ref(),
            _ => None,
        }
    }
}

/// The level of children that a key such as `child_llm_l2` gives a model to.
pub fn child_level(key: &str) -> Option<u32> {
    key.strip_prefix(CHILD_LLM)?.strip_prefix("_l")?.parse().ok()
}

/// An action is a list of actions, or a map of steps that `then` follows with another action.
fn gather(action: Value, steps: &mut Vec<Step>) -> Result<(), Problem> {
    match action {
        Value::Array(actions) => actions.into_iter().try_for_each(|action| gather(action, steps)),
        Value::Object(mut map) => {
            let then = map.shift_remove("then");
            for (key, value) in map {
                steps.push(part("action", json!({ key: value }))?);
            }
            then.map_or(Ok(()), |then| gather(then, steps))
        }
        other => Err(format!("{other} is not an action").into()),
    }
}

fn part<T: DeserializeOwned>(name: &str, value: Value) -> Result<T, Problem> {
    serde_json::from_value(value).map_err(|error| format!("{name}: {error}").into())
}

fn named_or_described<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Gate>, D::Error> {
    let gate = |gate: Value| {
        let gate = if gate.is_string() { json!({ "name": gate }) } else { gate };
        Gate::deserialize(gate).map_err(serde::de::Error::custom)
    };
    Vec::deserialize(from)?.into_iter().map(gate).collect()
}
