//! A run's records, read as turns or cut for a fork.

use std::{sync::Arc, time::SystemTime};

use serde_json::Value;

use crate::{
    History, Identity, InboxMessage, Observation, Record, RunId, Status, Summary, ToolCall, Turn, Usage,
    Utterance, machine,
};

/// A record, and when it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Stamped {
    /// Its place among all the loom's records.
    pub position: u64,
    /// The time of writing.
    pub at: SystemTime,
    /// What was written.
    pub record: Record,
}

/// One run's history.
#[derive(Clone, Debug, PartialEq)]
pub struct Journal {
    /// Whose it is.
    pub run: RunId,
    /// The run whose history this one continues.
    pub follows: Option<RunId>,
    /// Its first user message.
    pub intent: Arc<str>,
    /// Where it stands.
    pub status: Status,
    /// Oldest first.
    pub records: Vec<Stamped>,
    /// What its agent was before each change, oldest first, with the position of its last record under that.
    pub earlier_identities: Vec<(u64, Arc<Identity>)>,
}

impl Journal {
    /// The turns of runs that each follow the one before.
    pub fn turns_of(chain: &[Self]) -> Vec<Turn> {
        let Some(Self { run: first, .. }) = chain.first() else { return Vec::new() };
        let spawner = first.parent().zip(first.place()).map(|(run, (turn, ..))| Turn::id_of(&run, turn));
        let (mut turns, mut entity) = (Vec::<Turn>::new(), first);
        for journal in chain {
            if journal.records.iter().any(|stamped| matches!(stamped.record, Record::Forked { .. })) {
                entity = &journal.run;
            }
            let above = turns.last().map(|turn| turn.id.clone()).or_else(|| spawner.clone());
            turns.extend(journal.turns(entity, above));
        }
        turns
    }

    /// What its client sent to come before the intent.
    pub fn history(&self) -> Option<&Arc<History>> {
        match &self.records.first()?.record {
            Record::Seeded(history) => Some(history),
            _ => None,
        }
    }

    /// How many turns the run has had.
    pub fn turn_count(&self) -> u32 {
        self.records.iter().fold(0, |count, stamped| counted(count, &stamped.record))
    }

    /// The records that a fork after `turn` takes over: what was said and seen, without what was
    /// spent, changed or rewarded.
    pub fn through(self, turn: u32) -> Vec<Stamped> {
        let mut count = 0;
        let mut kept = self.records;
        let next = kept.iter().position(|stamped| {
            count = counted(count, &stamped.record);
            count > turn
        });
        kept.truncate(next.unwrap_or(kept.len()));
        kept.retain(|Stamped { record, .. }| {
            use Record::{Changed, Reserved, Rewarded, Settled};
            !matches!(record, Reserved { .. } | Settled { .. } | Changed(_) | Rewarded { .. })
        });
        // The children stay with the source.
        kept.retain(|kept| {
            !matches!(kept.record, Record::Spawned { .. } | Record::Sent { .. } | Record::Reported { .. })
        });
        // These prepared the turn after.
        while kept
            .pop_if(|last| {
                matches!(last.record, Record::Folded { .. } | Record::Forked { .. } | Record::Received { .. })
            })
            .is_some()
        {}
        kept
    }

    fn turns(&self, entity: &RunId, above: Option<String>) -> Vec<Turn> {
        let intent = Some(Arc::clone(&self.intent));
        let mut reader = Reader {
            run: &self.run,
            entity,
            above,
            intent,
            turns: Vec::new(),
            calling: None,
            decided_by: None,
            folds: Vec::new(),
            messages: Vec::new(),
            inner: Vec::new(),
        };
        self.records.iter().for_each(|stamped| reader.read(stamped));
        for turn in &mut reader.turns {
            let earlier = self.earlier_identities.iter().find(|(last, _)| turn.position <= *last);
            turn.identity = earlier.map(|(_, identity)| Arc::clone(identity));
        }
        reader.close_medium();
        if let Some(first) = reader.turns.first_mut() {
            first.history = self.history().cloned();
        }
        if let (Some(last), None) = (reader.turns.last_mut(), &reader.intent) {
            last.terminated |= self.status == Status::Terminated;
            last.truncated = self.status == Status::Truncated;
        }
        reader.turns
    }
}

fn counted(turns: u32, record: &Record) -> u32 {
    match record {
        Record::Replied(_) => turns.saturating_add(1),
        Record::Retracted => turns.saturating_sub(1),
        _ => turns,
    }
}

struct Reader<'a> {
    run: &'a RunId,
    entity: &'a RunId,
    above: Option<String>,
    /// One that has had no reply yet.
    intent: Option<Arc<str>>,
    turns: Vec<Turn>,
    /// Those since the last reply.
    folds: Vec<Summary>,
    messages: Vec<InboxMessage>,
    /// What a medium is waiting on, and what it has had, within the current call.
    calling: Option<ToolCall>,
    inner: Vec<Observation>,
    decided_by: Option<String>,
}

impl Reader<'_> {
    fn read(&mut self, stamped: &Stamped) {
        match (&stamped.record, self.turns.last_mut()) {
            (Record::Replied(utterance), _) => self.begin(stamped, utterance),
            (Record::Retracted, _) => {
                (self.intent, self.messages) =
                    self.turns.pop().map(|turn| (turn.intent, turn.messages)).unwrap_or_default()
            }
            (Record::Reopened { call }, Some(turn)) => turn.observation.truncate(*call),
            (Record::Reminded { text, .. }, Some(turn)) => turn.reminder = Some(text.clone()),
            (Record::Observed { text, is_error, .. }, _) => self.observe(text.as_str().into(), *is_error),
            (Record::Done { call, read_as }, Some(turn)) => {
                turn.terminated = true;
                let given = || machine::answer_of(turn.reply.calls.get(*call)?).ok();
                let answer = read_as.clone().or_else(given).unwrap_or_default();
                self.answer_medium(answer.clone(), false);
                self.observe(answer, false);
            }
            (Record::Folded { summary, usage, .. }, _) => {
                self.folds.push(Summary { text: summary.clone(), usage: *usage })
            }
            (Record::Received { message, .. }, _) => self.messages.push(message.clone()),
            (Record::Decided { by }, _) => self.decided_by = Some(by.clone()),
            (Record::Stepped { call, .. }, _) => self.calling.clone_from(call),
            (Record::Answered { result, .. }, _) => match &**result {
                Ok(value) => self.answer_medium(value.clone(), false),
                Err(error) => self.answer_medium(error.as_str().into(), true),
            },
            (Record::Forked { from, intent, .. }, _) => {
                for turn in &mut self.turns {
                    (turn.copied_from, turn.usage) =
                        (Some(Turn::id_of(from, turn.sequence)), Usage::default());
                    turn.folds.iter_mut().for_each(|fold| fold.usage = Usage::default());
                }
                self.intent.clone_from(intent);
            }
            (Record::Rewarded { turn, value }, _) => {
                if let Some(turn) = self.turns.iter_mut().find(|one| one.sequence == *turn) {
                    turn.reward = Some(*value);
                }
            }
            _ => {}
        }
    }

    fn begin(&mut self, stamped: &Stamped, utterance: &Utterance) {
        self.close_medium();
        let before = self.turns.last();
        let sequence = before.map_or(1, |turn| turn.sequence.saturating_add(1));
        self.turns.push(Turn {
            id: Turn::id_of(self.run, sequence),
            parent_id: before.map(|turn| turn.id.clone()).or_else(|| self.above.clone()),
            run: self.run.clone(),
            entity: self.entity.clone(),
            sequence,
            history: None,
            intent: self.intent.take(),
            folds: std::mem::take(&mut self.folds),
            messages: std::mem::take(&mut self.messages),
            reply: Arc::clone(&utterance.reply),
            observation: Vec::new(),
            reminder: None,
            model: utterance.model.clone(),
            is_fallback: utterance.is_fallback,
            usage: utterance.usage,
            duration_ms: utterance.duration_ms,
            timestamp: stamped.at,
            terminated: false,
            truncated: false,
            reward: None,
            copied_from: None,
            identity: None,
            position: stamped.position,
        });
    }

    fn answer_medium(&mut self, result: Value, is_error: bool) {
        if let Some(call) = self.calling.take() {
            self.inner.push(Observation {
                call,
                result,
                is_error,
                decided_by: self.decided_by.take(),
                inner: Vec::new(),
            });
        }
    }

    fn observe(&mut self, result: Value, is_error: bool) {
        let inner = std::mem::take(&mut self.inner);
        self.calling = None;
        if let Some(turn) = self.turns.last_mut()
            && let Some(call) = turn.reply.calls.get(turn.observation.len()).cloned()
        {
            turn.observation.push(Observation {
                call,
                result,
                is_error,
                decided_by: self.decided_by.take(),
                inner,
            });
        }
    }

    /// Keeps what a medium did in a call that has no result.
    fn close_medium(&mut self) {
        if !self.inner.is_empty() {
            self.observe(Value::Null, false);
        }
    }
}
