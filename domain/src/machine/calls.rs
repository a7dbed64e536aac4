//! What a reply's calls come to under the rules. It depends on the reply alone, so a rebuilt
//! machine decides the same.

use serde_json::{Map, Value};

use super::{Act, Delegation, Effect, Rules};
use crate::{
    Control, Task, ToolCall,
    controls::{self, CALL_AGENT, CALL_AGENT_BATCH, DONE},
    text,
};

pub(super) enum Action {
    /// The call is not carried out, and the model is told why.
    Refuse(String),
    /// The answer misses its schema in these ways.
    RefuseAnswer(String),
    Done {
        read_as: Option<Value>,
    },
    Run {
        effect: Effect,
        repeatable: bool,
    },
    Delegate(Vec<Delegation>),
    Team(Control, Map<String, Value>),
    /// A person has the result.
    AskPerson,
    /// The loop itself has the result.
    Answer(Value),
    Act(Act),
}

/// What to do about the call at `position`, whose predecessors all have results.
pub(super) fn decide(rules: &Rules, calls: &[ToolCall], position: usize) -> Action {
    try_decide(rules, calls, position).unwrap_or_else(Action::Refuse)
}

fn try_decide(rules: &Rules, calls: &[ToolCall], position: usize) -> Result<Action, String> {
    let call = calls.get(position).ok_or("there is no such call")?;
    let name = call.name.as_str();
    if name == DONE {
        let given = match answer(call) {
            Err(missing) if rules.output_schema.is_some() => return Ok(Action::RefuseAnswer(missing)),
            given => given?,
        };
        return Ok(match super::answer::conform(rules.output_schema.as_ref(), given.clone()) {
            Ok(conformed) => Action::Done { read_as: (conformed != given).then_some(conformed) },
            Err(problems) => Action::RefuseAnswer(problems),
        });
    }
    if controls::spawning(name).is_some() && rules.wards.max_depth == 0 {
        return Err(format!(
            "`{name}` is not available: max_depth allows no more levels of children. Do the work yourself."
        ));
    }
    let Some(tool) = rules.tool(name) else {
        let names = rules.tools.iter().map(|tool| tool.name.as_str()).chain([DONE]);
        return Err(format!(
            "there is no tool `{}`; {}",
            text::one_line(name, 80),
            text::suggest(name, names)
        ));
    };
    if controls::spawning(name).is_some() {
        return delegations(rules, calls, position).map(Action::Delegate);
    }
    if rules.wards.read_only && !tool.read_only {
        return Err(format!("`{name}` changes things, which the `read_only` ward does not allow here"));
    }
    match tool.control {
        Some(Control::AskUser) => return check_question(&arguments(call)?).map(|()| Action::AskPerson),
        Some(control) => return Ok(Action::Team(control, arguments(call)?)),
        None => {}
    }
    let effect = Effect::Call {
        call_id: call.id.clone(),
        name: call.name.clone(),
        arguments: arguments(call)?.into(),
    };
    Ok(Action::Run { effect, repeatable: tool.repeatable })
}

fn check_question(arguments: &Map<String, Value>) -> Result<(), String> {
    let is_text = |value: &Value| value.as_str().is_some_and(|text| !text.trim().is_empty());
    let are_texts =
        |value: &Value| value.is_null() || value.as_array().is_some_and(|all| all.iter().all(is_text));
    match arguments.get("question").is_some_and(is_text) && arguments.get("options").is_none_or(are_texts) {
        true => Ok(()),
        false => Err("`question` must be text, and any `options` a list of texts".to_owned()),
    }
}

/// The answer that a `done` call gives.
pub(crate) fn answer(done: &ToolCall) -> Result<Value, String> {
    let answer = arguments(done)?.remove("answer").filter(|answer| !answer.is_null());
    answer.ok_or_else(|| "missing required argument `answer`; call `done` again with it".to_owned())
}

pub(super) fn arguments(call: &ToolCall) -> Result<Map<String, Value>, String> {
    if call.arguments.trim().is_empty() {
        return Ok(Map::new());
    }
    match serde_json::from_str(&call.arguments) {
        Ok(Value::Object(arguments)) => Ok(arguments),
        Ok(Value::Null) => Ok(Map::new()),
        Ok(_) => Err(format!("the arguments of `{}` must be a JSON object", call.name)),
        Err(error) => Err(format!("the arguments of `{}` are not valid JSON: {error}", call.name)),
    }
}

/// The delegation at `position`, with the `call_agent` calls next to it that can run beside it.
fn delegations(rules: &Rules, calls: &[ToolCall], position: usize) -> Result<Vec<Delegation>, String> {
    let mut tally = Tally::default();
    let mut admitted = calls.iter().enumerate().map(|(at, call)| tally.admit(rules, at, call)).skip(position);
    let first = admitted.next().flatten().ok_or("there is no such call")??;
    // Calls that each wait for a yes run one by one.
    let has_neighbours =
        first.tool == CALL_AGENT && !rules.needs_approval.iter().any(|tool| tool == CALL_AGENT);
    let neighbours =
        admitted.map_while(|next| next?.ok().filter(|next| has_neighbours && next.tool == CALL_AGENT));
    Ok(std::iter::once(first).chain(neighbours).collect())
}

/// The children that a reply has asked for so far.
#[derive(Default)]
struct Tally {
    in_turn: usize,
    neighbours: usize,
}

impl Tally {
    /// `None` for a call that is no delegation.
    fn admit(
        &mut self,
        rules: &Rules,
        position: usize,
        call: &ToolCall,
    ) -> Option<Result<Delegation, String>> {
        if call.name != CALL_AGENT {
            self.neighbours = 0;
        }
        let tool = controls::spawning(&call.name)?;
        let delegation = tasks(rules, call).and_then(|tasks| {
            let wards = &rules.wards;
            let together = self.neighbours + tasks.len();
            if together > wards.max_batch_size as usize {
                let limit = wards.max_batch_size;
                return Err(format!("{together} tasks at once is over max_batch_size, {limit}. Send at most {limit} at a time."));
            }
            if self.in_turn + tasks.len() > wards.max_child_calls_per_turn as usize {
                return Err(too_many_children(rules));
            }
            self.in_turn += tasks.len();
            self.neighbours += usize::from(tool == CALL_AGENT);
            Ok(Delegation { call: position, first_position: 0, call_id: call.id.clone(), tool, tasks })
        });
        Some(delegation)
    }
}

pub(super) fn tasks(rules: &Rules, call: &ToolCall) -> Result<Vec<Result<Task, String>>, String> {
    let mut arguments = arguments(call)?;
    if controls::SPECIALISTS.contains(&call.name.as_str()) {
        let prompt =
            arguments.get("prompt").and_then(Value::as_str).filter(|prompt| !prompt.trim().is_empty());
        let intent = prompt.ok_or("missing required argument `prompt`, the task as text")?.to_owned();
        return Ok(vec![Ok(Task { intent, agent: Some(call.name.clone()), ..Task::default() })]);
    }
    if call.name == controls::SPAWN_AGENT {
        arguments.remove("name");
    }
    let parse = if rules.medium.is_some() { Task::parse_from_code } else { Task::parse };
    if call.name != CALL_AGENT_BATCH {
        return Ok(vec![Ok(parse(arguments.into())?)]);
    }
    let tasks = match arguments.remove("tasks") {
        // Some models write a nested list as a string of JSON.
        Some(Value::String(text)) => serde_json::from_str(&text).ok(),
        other => other,
    };
    match tasks {
        Some(Value::Array(tasks)) => Ok(tasks.into_iter().map(parse).collect()),
        _ => {
            Err("missing required argument `tasks`, a list of objects that each have an `intent`".to_owned())
        }
    }
}

pub(super) fn too_many_children(rules: &Rules) -> String {
    let limit = rules.wards.max_child_calls_per_turn;
    format!("this is over max_child_calls_per_turn, {limit}. Ask for the rest in a later turn.")
}
