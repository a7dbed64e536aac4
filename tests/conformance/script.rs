//! A case's model: in this process, or behind the real Chat Completions adapter.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use convoke::{
    Reply, RunId, Usage, async_trait,
    model::{Completion, ErrorKind, Message, Model, ModelError, Request, ToolCall},
};
use convoke_testkit::{self as testkit, MockProvider};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    case::{HttpError, Llm, Response, Tokens},
    gates,
    siblings::Siblings,
};

/// Ends a run whose script has no more to say, which is no error of the library's.
pub const USED_UP: &str = "the script has no reply left";
/// Ends a run whose script says what a [`Reply`] can't hold.
pub const TOOL_RESULT: &str = "the script gives a tool result in place of a reply";

#[derive(Clone)]
pub struct Script(Arc<Mutex<State>>);

struct State {
    left: VecDeque<Response>,
    /// What has been set aside for each child that works beside others.
    hands: HashMap<RunId, VecDeque<Response>>,
    siblings: Siblings,
    usage: Option<Tokens>,
    /// Each request, in the form of Chat Completions.
    requests: Vec<Value>,
}

impl Script {
    pub fn new(llm: &Llm, siblings: Siblings) -> Self {
        let left = llm.responses.iter().cloned().collect();
        let state = State { left, hands: HashMap::new(), siblings, usage: llm.usage, requests: Vec::new() };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn requests(&self) -> Vec<Value> {
        self.0.lock().requests.clone()
    }

    /// A server that answers with `raw`, or else with the script in its order.
    pub fn serve(&self, raw: Option<Value>) -> MockProvider {
        let script = self.clone();
        MockProvider::start(move |request| {
            let mut state = script.0.lock();
            state.requests.push(request.body().clone());
            if let Some(raw) = &raw {
                return testkit::Response::json(raw.clone());
            }
            let next = state.left.pop_front();
            match state.answer(next) {
                Ok((reply, tokens)) => {
                    let finish = if reply.calls.is_empty() { "stop" } else { "tool_calls" };
                    testkit::completion(assistant(&reply), finish)
                        .usage(tokens.prompt_tokens, tokens.completion_tokens)
                }
                Err(error) => testkit::refuse(error.status, &error.message),
            }
        })
    }
}

#[async_trait]
impl Model for Script {
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let mut state = self.0.lock();
        state.requests.push(as_chat(request));
        let next = state.next_for(&request.prompt.run)?;
        match state.answer(next) {
            Ok((reply, tokens)) => {
                Ok(Completion::new(reply, Usage::new(tokens.prompt_tokens, tokens.completion_tokens)))
            }
            Err(error) => Err(ModelError::from_status(error.status, error.message)),
        }
    }
}

impl State {
    fn next_for(&mut self, run: &RunId) -> Result<Option<Response>, ModelError> {
        let unplaced = || ModelError::new(ErrorKind::Other, "the runner can't tell this child's position");
        let group = self.siblings.of(run).ok_or_else(unplaced)?;
        if group.len() == 1 {
            return Ok(self.left.pop_front());
        }
        if !self.hands.contains_key(run) {
            self.deal(group);
        }
        Ok(self.hands.get_mut(run).and_then(VecDeque::pop_front))
    }

    /// Gives each child in turn the replies up to one that would end it, leaving one for each child after it.
    fn deal(&mut self, group: Vec<RunId>) {
        for (after, child) in (0..group.len()).rev().zip(group) {
            let ending = self.left.iter().position(may_end_a_child).map_or(self.left.len(), |at| at + 1);
            let count = ending.min(self.left.len().saturating_sub(after).max(1));
            self.hands.insert(child, self.left.drain(..count).collect());
        }
    }

    fn answer(&self, response: Option<Response>) -> Result<(Reply, Tokens), HttpError> {
        let refusal = |message: &str| HttpError { status: 400, message: message.to_owned() };
        let response = response.ok_or_else(|| refusal(USED_UP))?;
        if let Some(error) = response.error.or(response.tool_result.map(|_| refusal(TOOL_RESULT))) {
            return Err(error);
        }
        let mut reply = Reply::say(response.content.unwrap_or_default());
        let mut add = |id: Option<String>, tool: &str, arguments: Value| {
            let id = id.unwrap_or_else(|| format!("scripted_{}_{}", self.requests.len(), reply.calls.len()));
            reply.calls.push(ToolCall::new(id, tool, arguments.to_string()));
        };
        for call in response.tool_calls.unwrap_or_default() {
            add(call.id, gates::control(&call.gate).unwrap_or(&call.gate), call.args);
        }
        if let Some(code) = response.code {
            add(None, "js", json!({ "code": code }));
        }
        Ok((reply, response.usage.or(self.usage).unwrap_or_default()))
    }
}

pub fn is_retried(status: u16) -> bool {
    status == 429 || (500..600).contains(&status)
}

fn may_end_a_child(response: &Response) -> bool {
    match (&response.error, &response.code, response.tool_calls.as_deref()) {
        (Some(error), ..) => !is_retried(error.status),
        (_, Some(code), _) => ["done(", "submit_answer(", "throw "].iter().any(|word| code.contains(word)),
        (.., None | Some([])) => true,
        (.., Some(calls)) => calls.iter().any(|call| call.gate == "done" && !call.args["answer"].is_null()),
    }
}

fn as_chat(request: &Request) -> Value {
    let prompt = &request.prompt;
    let system = prompt.system.iter().map(|text| json!({ "role": "system", "content": text }));
    let history = prompt.messages.iter().map(|message| match message {
        Message::Assistant(reply) => assistant(reply),
        Message::Tool(result) => json!({ "role": "tool", "content": result.text }),
        said => json!({ "role": "user", "content": said.text() }),
    });
    json!({
        "messages": Value::from_iter(system.chain(history)),
        "tools": Value::from_iter(prompt.tools.iter().map(|tool| json!({ "function": tool }))),
        "tool_choice": request.settings.tool_choice,
    })
}

fn assistant(reply: &Reply) -> Value {
    let calls = reply.calls.iter().map(|call| {
        let function = json!({ "name": call.name, "arguments": call.arguments });
        json!({ "id": call.id, "type": "function", "function": function })
    });
    json!({ "role": "assistant", "content": reply.text, "tool_calls": Value::from_iter(calls) })
}
