//! Spawned children and messages, as the loop sees them.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Effect, Machine, calls};
use crate::{Control, InboxMessage, Outcome, Record, RunId, Status, Task, ToolCall, fan_in, text};

const PARENT: &str = "parent";
const MAX_NAME_BYTES: usize = 64;
const LONGEST_WAIT: Duration = Duration::from_hours(1);

/// A child that works in the background.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    pub id: RunId,
    pub name: Option<String>,
    /// The call that spawned it.
    call: ToolCall,
    /// Whether the model has been told that it ended, and has sent it nothing since.
    pub is_reported: bool,
}

/// A call that concerns other entities, with its targets found.
#[derive(Clone, Debug, PartialEq)]
pub enum TeamCall {
    /// Check that the inbox of this child, or with none of the parent, has room.
    Send { to: Option<RunId>, text: String },
    /// Wait, and find the targets that have ended.
    Wait(Wait),
    /// Stop this child, and find it once it has ended.
    Interrupt(RunId),
    /// Find all of these.
    List(Vec<RunId>),
}

/// What `wait_agent` waits for, apart from a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    /// None, for an entity that has no children.
    pub targets: Vec<RunId>,
    /// Whether all of them must end, and not only one.
    pub is_for_all: bool,
    /// The longest wait.
    pub timeout: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SendArguments {
    target: String,
    message: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WaitArguments {
    targets: Option<Vec<String>>,
    all: Option<bool>,
    #[serde(default, deserialize_with = "crate::wards::seconds_or_text")]
    timeout: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InterruptArguments {
    target: String,
}

impl Member {
    pub(super) fn new(id: RunId, call: ToolCall) -> Self {
        Self { id, name: name_in(&call), call, is_reported: false }
    }
}

fn name_in(call: &ToolCall) -> Option<String> {
    let name = calls::arguments(call).ok()?.remove("name")?;
    Some(text::of_value(&name).trim().to_owned()).filter(|name| !name.is_empty())
}

impl Machine {
    /// Each spawned child with its task, and whether the model knows that it has ended.
    pub fn spawned(&self) -> Vec<(RunId, Result<Task, String>, bool)> {
        let task = |call| calls::tasks(&self.rules, call)?.pop().unwrap_or(Err(String::new()));
        Vec::from_iter(
            self.progress
                .team
                .iter()
                .map(|member| (member.id.clone(), task(&member.call), member.is_reported)),
        )
    }

    /// Says that the inbox may have a message. It is read before the next model call, and before the end.
    pub fn expect_message(&mut self) {
        self.expects_message = true;
    }

    /// `effect`, unless the inbox is to be read first.
    pub(super) fn or_read_inbox(&mut self, effect: Effect) -> Effect {
        let is_end = matches!(&effect, Effect::Finish(outcome) if outcome.status != Status::Failed);
        if !self.expects_message || self.winding_down.is_some() || !(is_end || effect == Effect::Ask) {
            return effect;
        }
        (self.expects_message, self.is_at_end) = (false, is_end);
        Effect::ReadInbox
    }

    pub(super) fn receive(&mut self, messages: Vec<InboxMessage>) {
        if !self.is_at_end || messages.iter().any(InboxMessage::restarts) {
            for message in messages {
                let restarts = std::mem::take(&mut self.is_at_end);
                self.record(Record::Received { message, restarts });
            }
        }
    }

    /// Why the `spawn_agent` of `call` is refused, if it is.
    pub(super) fn check_spawn(&self, call: &ToolCall) -> Result<(), String> {
        let (team, most) = (&self.progress.team, self.rules.wards.max_batch_size);
        if team.iter().filter(|member| !member.is_reported).count() >= most as usize {
            return Err(format!(
                "this is over max_batch_size, {most}. Collect some children with wait_agent first."
            ));
        }
        match name_in(call) {
            Some(name) if name.len() > MAX_NAME_BYTES => {
                Err(format!("`name` may have {MAX_NAME_BYTES} bytes"))
            }
            Some(name) if name == PARENT || self.find(&name).is_ok() => {
                Err(format!("the name `{name}` is taken; choose another"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn take_spawn(&mut self, spawned: Result<RunId, String>) {
        let result = spawned.map(|child| {
            self.record(Record::Spawned { child: child.clone() });
            json!({ "id": child, "name": self.progress.team.last().and_then(|member| member.name.as_ref()) })
        });
        match self.rules.medium {
            Some(_) => self.answer_medium(result, 1),
            None => self.observe(result),
        }
    }

    /// What a call of `control` asks for. `None` if it is a wait that is over before it begins.
    pub(super) fn team_call(
        &self,
        control: Control,
        arguments: Map<String, Value>,
    ) -> Result<Option<TeamCall>, String> {
        let (team, arguments) = (&self.progress.team, Value::Object(arguments));
        let invalid = |error: serde_json::Error| format!("bad arguments for `{}`: {error}", control.name());
        Ok(Some(match control {
            Control::SendMessage => {
                let SendArguments { target, message } =
                    SendArguments::deserialize(arguments).map_err(invalid)?;
                InboxMessage::check(&message)?;
                let to = (target != PARENT).then(|| self.find(&target)).transpose()?;
                TeamCall::Send { to: to.map(|member| member.id.clone()), text: message }
            }
            Control::WaitAgent => {
                let WaitArguments { targets, all, timeout } =
                    WaitArguments::deserialize(arguments).map_err(invalid)?;
                let named = targets
                    .iter()
                    .flatten()
                    .map(|target| self.find(target))
                    .collect::<Result<Vec<_>, _>>()?;
                let chosen = team
                    .iter()
                    .filter(|member| !member.is_reported && (named.is_empty() || named.contains(member)));
                let targets = Vec::from_iter(chosen.map(|member| member.id.clone()));
                if targets.is_empty() && !team.is_empty() {
                    return Ok(None);
                }
                TeamCall::Wait(Wait {
                    targets,
                    is_for_all: all == Some(true),
                    timeout: timeout.map(|asked| asked.min(LONGEST_WAIT)),
                })
            }
            Control::InterruptAgent => {
                let InterruptArguments { target } =
                    InterruptArguments::deserialize(arguments).map_err(invalid)?;
                TeamCall::Interrupt(self.find(&target)?.id.clone())
            }
            Control::ListAgents | Control::AskUser => {
                TeamCall::List(team.iter().map(|member| member.id.clone()).collect())
            }
        }))
    }

    /// Gives the current call the children that it asked about.
    pub(super) fn take_found(&mut self, found: &[(RunId, Outcome)]) {
        let call = self.progress.open_turn().and_then(|turn| turn.current_call());
        let control = call.and_then(|call| self.rules.tool(&call.name)?.control);
        let share = match self.rules.medium {
            Some(_) => usize::MAX,
            None => fan_in::share(found.iter().map(|(_, outcome)| outcome), self.allowance()),
        };
        let mut shown = Vec::from_iter(found.iter().map(|(child, outcome)| {
            let name = self.find(child.as_str()).ok().and_then(|member| member.name.as_ref());
            let mut entry =
                Map::from_iter([("id".to_owned(), json!(child)), ("name".to_owned(), json!(name))]);
            entry.extend(fan_in::present(child, outcome, share).as_object().cloned().unwrap_or_default());
            Value::Object(entry)
        }));
        if control == Some(Control::WaitAgent) && !found.is_empty() {
            self.record(Record::Reported {
                children: found.iter().map(|(child, _)| child.clone()).collect(),
            });
        }
        let only = shown.pop_if(|_| control == Some(Control::InterruptAgent));
        self.observe(Ok(only.unwrap_or(shown.into())));
    }

    fn find(&self, target: &str) -> Result<&Member, String> {
        let team = &self.progress.team;
        team.iter()
            .find(|member| member.id.as_str() == target || member.name.as_deref() == Some(target))
            .ok_or_else(|| {
                let names = team.iter().map(|member| member.name.as_deref().unwrap_or(member.id.as_str()));
                format!(
                    "you have spawned no child `{}`; {}",
                    text::one_line(target, 80),
                    text::suggest(target, names)
                )
            })
    }
}
