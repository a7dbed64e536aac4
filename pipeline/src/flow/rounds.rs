//! Answering groups, in rounds that are each a batch.
//!
//! A group that fits the model's window takes one round. A larger one is asked about in parts, whose answers are its
//! members in the next round, until one answer is left. Members stay in a temporary file, and memory holds a few
//! numbers for each.

use std::{collections::HashMap, io};

use convoke_domain::{Content, Fingerprint, Outcome, RunResult, Status};
use convoke_rows::{InputWriter, RowInput, SpoolReader, SpoolWriter};
use convoke_supervisor::BatchStop;
use tokio::{sync::mpsc::Sender, task::coop::consume_budget};

use super::{Flow, answers::Answers};
use crate::{
    Error, Grouping, Row,
    group_intents::{Fault, GroupIntents, Level},
    redo::Renumbering,
    tokens::weight,
    window,
};

/// How often parts are made smaller because the model refused one as too long.
const MAX_SHRINKINGS: u32 = 7;

/// Where a record is in the temporary file.
type Place = u64;
/// A group's number, and one of its rows or answers.
type Member = (u32, Place);

#[derive(Clone, Copy)]
struct Group {
    keys: Place,
    level: Level,
    /// Its last run, once it has an answer or has failed to get one.
    result: Option<Place>,
}

/// A group in one round.
struct Asked<'m> {
    members: &'m [Member],
    /// For each part, the weight of its intent if it could be divided further.
    parts: Vec<Option<usize>>,
}

/// The groups of one round that smaller parts could answer.
#[derive(Default)]
struct Refused<'m> {
    too_long: Vec<&'m [Member]>,
    /// The weight of the shortest intent that was too long.
    shortest: Option<usize>,
    /// Those that the batch did not reach.
    pending: Vec<&'m [Member]>,
}

/// The groups of one step, in order of first appearance.
pub(super) struct Groups<'a> {
    flow: &'a Flow,
    at: usize,
    grouping: &'a Grouping,
    intents: GroupIntents<'a>,
    spool: SpoolWriter,
    records: SpoolReader,
    /// By its keys as they are shown: a group's number, and its first row's keys as they are stored.
    numbers: HashMap<Fingerprint, (u32, Fingerprint)>,
    groups: Vec<Group>,
    /// Of the groups that the next round asks about.
    members: Vec<Member>,
}

impl<'a> Groups<'a> {
    pub(super) fn new(flow: &'a Flow, at: usize, grouping: &'a Grouping) -> Result<Self, Error> {
        let (intents, spool) = (GroupIntents::new(grouping)?, SpoolWriter::new()?);
        let (records, numbers) = (spool.reader(), HashMap::new());
        Ok(Self {
            flow,
            at,
            grouping,
            intents,
            spool,
            records,
            numbers,
            groups: Vec::new(),
            members: Vec::new(),
        })
    }

    pub(super) fn add(&mut self, keys: &RowInput, row: &RowInput) -> io::Result<()> {
        let next = u32::try_from(self.groups.len()).map_err(io::Error::other)?;
        let stored = Fingerprint::of_text(&keys.to_member());
        let (number, first) =
            *self.numbers.entry(Fingerprint::of_text(keys.as_json())).or_insert((next, stored));
        // Days that all show as `Mar 2024` have no one date to stand for them.
        if stored != first {
            self.spool.flush()?;
            let known = RowInput::from_spool(self.records.read_at(self.groups[number as usize].keys)?);
            let agreed = known.agreeing_with(keys).map_err(io::Error::other)?;
            if agreed != known {
                self.groups[number as usize].keys = self.keep(&agreed.to_spool())?;
            }
        }
        if number == next {
            let keys = self.keep(&keys.to_spool())?;
            self.groups.push(Group { keys, level: Level::Rows, result: None });
        }
        let trimmed = self.intents.trimmed(keys, row);
        let place = self.keep(&trimmed.as_ref().unwrap_or(row).to_member())?;
        self.members.push((number, place));
        Ok(())
    }

    /// Runs rounds until every group has a result, or the work stops.
    pub(super) async fn answer(&mut self) -> Result<(), Error> {
        let (flow, at) = (self.flow, self.at);
        let (mut room, mut shrinkings) = (window::room(&self.grouping.step.agent), 0);
        self.numbers = HashMap::new();
        for round in 1.. {
            self.spool.flush()?;
            let mut members = std::mem::take(&mut self.members);
            members.sort_unstable();
            let (mut input, mut asked) = (InputWriter::new()?, Vec::new());
            let mut redo = if round == 1 { flow.redo_at(at) } else { Renumbering::new(None) };
            for members in members.chunk_by(|one, next| one.0 == next.0) {
                let first = input.rows();
                asked.extend(self.ask_about(members, room, &mut input).await?);
                redo.add(first..input.rows());
            }
            let key = format!("{}\n{round}", flow.column(at));
            let Some(plan) = flow.plan(at, &key, &self.grouping.step, input.finish()?, redo).await else {
                break;
            };
            let (answers, sending) = flow.answers(at, Some(plan).into());
            let (refused, mut report) = tokio::join!(self.collect(asked, answers), sending);
            let Refused { too_long, shortest, mut pending } = refused?;
            if let Some(shortest) = shortest.filter(|_| shrinkings < MAX_SHRINKINGS) {
                (room, shrinkings) = (room.min(shortest) / 2, shrinkings + 1);
                let is_early_stop = |stop: &mut BatchStop| matches!(stop, BatchStop::NoAnswers(_));
                if report.as_mut().and_then(|report| report.stopped.take_if(is_early_stop)).is_none() {
                    pending.clear();
                }
                for &(group, place) in too_long.into_iter().chain(pending).flatten() {
                    self.groups[group as usize].result = None;
                    self.members.push((group, place));
                }
            }
            let has_stopped = report.as_ref().is_some_and(|report| report.stopped.is_some());
            report.into_iter().for_each(|report| flow.note_report(at, report));
            if has_stopped {
                break;
            }
        }
        Ok(())
    }

    /// Adds the intents for one group to `input`. `None` if it has none.
    async fn ask_about<'m>(
        &mut self,
        members: &'m [Member],
        room: usize,
        input: &mut InputWriter,
    ) -> Result<Option<Asked<'m>>, Error> {
        let (number, records) = (members[0].0, &self.records);
        let Group { keys, level, .. } = self.groups[number as usize];
        let keys = RowInput::from_spool(records.read_at(keys)?);
        let group = self.intents.of(&keys, level, members.len(), |at: usize| records.read_at(members[at].1));
        let mut parts = Vec::new();
        let made = async {
            for part in group.divide(room).await? {
                let is_divisible = part.len() > level.least_in_part();
                let (cells, intent) = group.intent(part)?;
                if !intent.trim().is_empty() {
                    parts.push(is_divisible.then(|| weight(&intent)));
                    input.push(&cells, &Content::escape(intent))?;
                }
                consume_budget().await;
            }
            Ok::<_, Fault>(())
        };
        let made = made.await;
        let unasked = match made {
            Err(Fault::Unreadable(error)) => return Err(error.into()),
            // The parts that have been added can't be taken back. But `divide` has tried each.
            Err(Fault::Template(why)) if !parts.is_empty() => return Err(why.into()),
            Err(Fault::Template(why)) => self.flow.reject(self.at, keys, why)?,
            Ok(()) if parts.is_empty() => self.flow.row(keys, None, Outcome::open(Status::Skipped)),
            Ok(()) => return Ok(Some(Asked { members, parts })),
        };
        self.conclude(number, &unasked.run)?;
        Ok(None)
    }

    /// Takes in one round's answers.
    async fn collect<'m>(
        &mut self,
        asked: Vec<Asked<'m>>,
        mut answers: Answers<'_>,
    ) -> io::Result<Refused<'m>> {
        let mut refused = Refused::default();
        for Asked { members, parts } in asked {
            let (group, earlier) = (members[0].0, self.members.len());
            let (mut unanswered, mut is_too_long) = (None::<RunResult>, false);
            for weight in &parts {
                let run = answers.next().await;
                if let Some(weight) = weight.filter(|_| window::was_too_long(&run)) {
                    refused.shortest = Some(refused.shortest.map_or(weight, |shortest| shortest.min(weight)));
                    is_too_long = true;
                }
                if !run.is_terminated() {
                    unanswered = unanswered.filter(|first| first.status != Status::Pending).or(Some(run));
                } else if parts.len() == 1 {
                    self.conclude(group, &run)?;
                } else {
                    let place = self.keep(&run.result.to_string())?;
                    self.members.push((group, place));
                }
            }
            let Some(run) = unanswered else {
                self.groups[group as usize].level = Level::Answers;
                continue;
            };
            self.members.truncate(earlier);
            self.conclude(group, &run)?;
            if is_too_long {
                refused.too_long.push(members);
            } else if run.status == Status::Pending {
                refused.pending.push(members);
            }
        }
        Ok(refused)
    }

    /// Sends a row for each group.
    pub(super) async fn send(mut self, out: &Sender<Row>) -> io::Result<()> {
        self.spool.flush()?;
        for Group { keys, result, .. } in self.groups {
            let run = match result {
                Some(place) => serde_json::from_str(&self.records.read_at(place)?)?,
                None => RunResult::new((&self.flow.id).into(), Outcome::open(Status::Pending)),
            };
            self.flow
                .send_answered(self.at, RowInput::from_spool(self.records.read_at(keys)?), run, out)
                .await?;
        }
        Ok(())
    }

    fn conclude(&mut self, group: u32, run: &RunResult) -> io::Result<()> {
        self.groups[group as usize].result = Some(self.keep(&serde_json::to_string(run)?)?);
        Ok(())
    }

    fn keep(&mut self, record: &str) -> io::Result<Place> {
        let place = self.spool.end();
        self.spool.push(record.as_bytes()).map(|()| place)
    }
}
