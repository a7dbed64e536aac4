//! From a tree's events to updates: each word is said once, and each activity that is planned is settled.
//! Secrets are taken out here, before any text is cut short.

use std::{
    collections::{HashMap, VecDeque},
    iter,
};

use convoke_domain::{
    Event, EventKind, Observation, Reply, RunId, RunResult, StreamRedactor, ToolCall, Turn, controls, text,
};
use serde_json::{Value, json};

use super::{Activity, ChatUpdate, Purpose, Question, permission::Asking, update::title};
use crate::Convoke;

/// Of a result. The loom has all of it.
const MAX_SHOWN_BYTES: usize = 16 * 1024;
const NO_RESULT: &str = "This was refused, or did not finish.";

pub(super) struct Projection {
    convoke: Convoke,
    updates: VecDeque<ChatUpdate>,
    runs: HashMap<RunId, Speaker>,
    /// The run that the draft is of.
    first: Option<RunId>,
    /// What has been said of the reply that is being written.
    draft: String,
    words: StreamRedactor,
    /// The text of the first entity's latest reply.
    last_words: String,
    /// The number of the message that is being said.
    message: u32,
    /// How many events had been missed when the latest reply came. Text after a gap waits for its reply.
    missed: u64,
}

#[derive(Default)]
struct Speaker {
    agent: String,
    turn: u32,
    /// Its activities that are not settled, its own run first.
    open: Vec<String>,
}

impl Projection {
    pub(super) fn new(convoke: &Convoke) -> Self {
        Self {
            convoke: convoke.clone(),
            updates: VecDeque::new(),
            runs: HashMap::new(),
            first: None,
            draft: String::new(),
            words: convoke.redactor().stream(),
            last_words: String::new(),
            message: 0,
            missed: 0,
        }
    }

    pub(super) fn next(&mut self) -> Option<ChatUpdate> {
        self.updates.pop_front()
    }

    /// `missed` counts the events that have been lost so far.
    pub(super) fn hear(&mut self, Event { run_id: run, kind, .. }: Event, missed: u64) {
        let is_first = run.parent().is_none();
        match kind {
            EventKind::Started { agent, intent } if !is_first => self.begin_child(&run, &agent, &intent),
            EventKind::Text { delta } if is_first && missed == self.missed => {
                self.say(&run, &delta);
                self.draft.push_str(&delta);
                self.first = Some(run);
            }
            EventKind::AttemptFailed { .. } | EventKind::Restarted { .. } if is_first => self.retract(&run),
            EventKind::Replied { turn, reply, .. } => {
                if is_first {
                    self.missed = missed;
                }
                self.reply(&run, turn, &reply);
            }
            EventKind::ToolStarted { call_id, name, arguments } => {
                let id = self.plan(&run, &ToolCall::new(call_id, name, arguments)).id;
                self.updates.push_back(ChatUpdate::Began(id));
            }
            EventKind::ToolEnded { call_id, text, is_error, .. } => {
                self.observe(&run, &call_id, &text, is_error);
            }
            EventKind::Ended(result) if !is_first => {
                self.abandon_calls(&run);
                let why = result.error.clone().or(result.reason.map(|reason| format!("Truncated: {reason}")));
                let text = why.map_or_else(|| result.text(), Into::into);
                self.settle(&run, run.to_string(), &text, !result.is_terminated());
                self.runs.remove(&run);
            }
            _ => {}
        }
    }

    pub(super) fn ask(&mut self, (request, reply): Asking) {
        if !reply.is_closed() {
            let activity = self.plan(&request.run_id, &request.call);

            self.updates.push_back(ChatUpdate::Question(Question { activity, request, reply }));
        }
    }

    fn reply(&mut self, run: &RunId, turn: u32, reply: &Reply) {
        self.abandon_calls(run);
        self.runs.entry(run.clone()).or_default().turn = turn;
        if run.parent().is_none() {
            self.complete(run, &reply.text);
        }
        for call in reply.calls.iter().take_while(|call| call.name != controls::DONE) {
            self.plan(run, call);
        }
    }

    /// Tells of a turn that is over.
    pub(super) fn recount(&mut self, turn: &Turn) {
        self.reply(&turn.run, turn.sequence, &turn.reply);
        for Observation { call, result, is_error, .. } in &turn.observation {
            self.observe(&turn.run, &call.id, &text::of_value(result), *is_error);
        }
    }

    fn observe(&mut self, run: &RunId, call_id: &str, text: &str, is_error: bool) {
        let id = self.id_of(run, call_id);
        self.settle(run, id, text, is_error);
    }

    /// Settles all that is open, unless the run has only parked, and gives the answer if it has not been said.
    pub(super) fn conclude(&mut self, result: Option<&RunResult>) {
        if result.is_some_and(|result| result.waiting.is_some()) {
            self.runs.clear();
        }
        for id in self.runs.drain().flat_map(|(_, speaker)| speaker.open.into_iter().rev()) {
            self.updates.push_back(ChatUpdate::Settled { id, text: NO_RESULT.to_owned(), is_error: true });
        }
        if let Some(run) = self.first.take().filter(|_| !self.draft.is_empty()) {
            self.end_message(&run);
        }
        let Some(result) = result.filter(|result| result.is_terminated()) else { return };
        let was_said = self.last_words.trim() == result.text().trim()
            || serde_json::from_str::<Value>(&self.last_words).is_ok_and(|said| said == result.result);
        if !was_said {
            self.complete(&result.run_id, &result.text());
        }
    }

    /// Says what is left of the message `whole`.
    fn complete(&mut self, run: &RunId, whole: &str) {
        // A stream may have white space around it that its reply has lost.
        let rest =
            (whole.strip_prefix(&self.draft)).or_else(|| whole.trim_start().strip_prefix(self.draft.trim()));
        if rest.is_none() {
            self.retract(run);
        }
        self.say(run, rest.unwrap_or(whole));
        self.end_message(run);
        whole.clone_into(&mut self.last_words);
    }

    fn retract(&mut self, run: &RunId) {
        if !self.draft.is_empty() {
            self.end_message(run);
            self.updates.push_back(ChatUpdate::Retracted);
        }
    }

    fn say(&mut self, run: &RunId, piece: &str) {
        let text = self.words.push(piece);
        self.utter(run, text);
    }

    fn end_message(&mut self, run: &RunId) {
        let text = self.words.finish();
        self.utter(run, text);
        self.draft.clear();
        self.message += 1;
    }

    fn utter(&mut self, run: &RunId, text: String) {
        if !text.is_empty() {
            self.updates.push_back(ChatUpdate::Said { message: format!("{run}#{}", self.message), text });
        }
    }

    fn begin_child(&mut self, run: &RunId, agent: &str, intent: &str) {
        agent.clone_into(&mut self.runs.entry(run.clone()).or_default().agent);
        let arguments =
            json!({ "agent": agent, "intent": text::prefix(&self.convoke.redact(intent), MAX_SHOWN_BYTES) });
        let activity = Activity {
            id: run.to_string(),
            title: title(agent, &arguments),
            purpose: Purpose::Delegate,
            arguments,
            path: None,
            depth: depth(run),
        };
        self.open(run, &activity);
        self.updates.push_back(ChatUpdate::Began(activity.id));
    }

    /// Tells of `call`, unless that has been done.
    fn plan(&mut self, run: &RunId, call: &ToolCall) -> Activity {
        let mut arguments = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!(call.arguments));
        self.convoke.redactor().redact_json(&mut arguments);
        let name = match self.runs.get(run).filter(|speaker| !speaker.agent.is_empty()) {
            Some(child) => format!("{} › {}", child.agent, call.name),
            None => call.name.clone(),
        };
        let activity = Activity {
            id: self.id_of(run, &call.id),
            title: title(&self.convoke.redact(&name), &arguments),
            purpose: Purpose::of(&call.name),
            path: arguments
                .get("path")
                .and_then(Value::as_str)
                .map(|path| self.convoke.directory().join(path)),
            arguments,
            depth: depth(run),
        };
        self.open(run, &activity);
        activity
    }

    fn open(&mut self, run: &RunId, activity: &Activity) {
        let open = &mut self.runs.entry(run.clone()).or_default().open;
        if !open.contains(&activity.id) {
            open.push(activity.id.clone());
            self.updates.push_back(ChatUpdate::Planned(activity.clone()));
        }
    }

    fn settle(&mut self, run: &RunId, id: String, whole: &str, is_error: bool) {
        let Some(speaker) = self.runs.get_mut(run).filter(|speaker| speaker.open.contains(&id)) else {
            return;
        };
        speaker.open.retain(|open| *open != id);
        let whole = self.convoke.redact(whole);
        let mut text = text::prefix(&whole, MAX_SHOWN_BYTES).to_owned();
        if text.len() < whole.len() {
            text += &format!("\n[{} more bytes]", whole.len() - text.len());
        }
        self.updates.push_back(ChatUpdate::Settled { id, text, is_error });
    }

    /// A call that is refused never starts, so only the next reply shows that it is over.
    fn abandon_calls(&mut self, run: &RunId) {
        let Some(speaker) = self.runs.get_mut(run) else { return };
        for id in speaker.open.extract_if(.., |id| id != run.as_str()) {
            self.updates.push_back(ChatUpdate::Settled { id, text: NO_RESULT.to_owned(), is_error: true });
        }
    }

    fn id_of(&self, run: &RunId, call_id: &str) -> String {
        format!("{run}:{}:{call_id}", self.runs.get(run).map_or(0, |speaker| speaker.turn))
    }
}

fn depth(run: &RunId) -> usize {
    iter::successors(run.parent(), RunId::parent).count()
}
