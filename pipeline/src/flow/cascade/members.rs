//! The batches of a cascade. Each has all the step's rows in their places, and asks only about those that are chosen.

use std::collections::VecDeque;

use convoke_domain::{RunResult, Status};
use convoke_supervisor::{BatchGroup, BatchPlan, BatchReport, BatchStop};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::ballots::is_open;
use crate::{
    AgentStep, Cascade, Error, RunOptions, StepPlan,
    batch::{StepRun, cheap_key, staged_rows},
    flow::{Flow, ROWS_IN_CHANNEL},
};

/// Says, by its place, whether a row is chosen.
type Rows<'a> = &'a (dyn Fn(usize) -> bool + Sync);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Member {
    Dear,
    /// The cheap model's answer with this number, from 0.
    Cheap(usize),
}

pub(super) struct Members<'a> {
    flow: &'a Flow,
    at: usize,
    plan: &'a StepPlan,
    pub(super) cascade: &'a Cascade,
    /// Nothing more is asked once there is one.
    stops: Mutex<Vec<(Member, BatchStop)>>,
}

/// The results that a batch's rows have, in order. A row that was not chosen is `skipped`.
pub(super) struct Cursor {
    plan: BatchPlan,
    next: u64,
    page: VecDeque<RunResult>,
}

impl Cursor {
    pub(super) async fn next(&mut self) -> Result<RunResult, Error> {
        if self.page.is_empty() {
            self.page = self.plan.results_from(self.next).await?.into();
        }
        self.next += 1;
        self.page.pop_front().ok_or(Error::LostRows)
    }
}

impl<'a> Members<'a> {
    pub(super) fn new(flow: &'a Flow, at: usize, plan: &'a StepPlan) -> Option<Self> {
        Some(Self { flow, at, plan, cascade: plan.step.cascade.as_ref()?, stops: Mutex::default() })
    }

    pub(super) async fn results(&self, member: Member, rows: Rows<'_>) -> Result<Cursor, Error> {
        Ok(Cursor { plan: self.plan(member, rows).await?, next: 0, page: VecDeque::new() })
    }

    /// How many of `rows` would be paid for.
    pub(super) async fn due(&self, member: Member, rows: Rows<'_>) -> Result<u64, Error> {
        Ok(self.plan(member, rows).await?.due())
    }

    /// Has each of `members` answer `rows`, at the same time where they can.
    pub(super) async fn ask(
        &self,
        members: impl IntoIterator<Item = Member>,
        rows: Rows<'_>,
    ) -> Result<(), Error> {
        let members = Vec::from_iter(members);
        let at_once =
            if self.flow.batches.group().is_some_and(BatchGroup::can_overlap) { members.len() } else { 1 };
        for members in members.chunks(at_once.max(1)) {
            let asked = Vec::from_iter(members.iter().map(|&member| self.ask_one(member, rows)));
            join_all(asked).await.into_iter().collect::<Result<(), _>>()?;
        }
        Ok(())
    }

    /// Why the cheap model stopped for want of any answer, if nothing else has stopped. The work may then go on.
    pub(super) fn forgive_cheap_stop(&self) -> Option<String> {
        let mut stops = self.stops.lock();
        let [(Member::Cheap(_), BatchStop::NoAnswers(why))] = &stops[..] else { return None };
        let why = why.clone();
        stops.clear();
        Some(why)
    }

    pub(super) fn into_report(self) -> BatchReport {
        let mut report = BatchReport::default();
        report.stopped = self.stops.into_inner().into_iter().next().map(|(_, stop)| stop);
        report
    }

    async fn ask_one(&self, member: Member, rows: Rows<'_>) -> Result<(), Error> {
        if self.flow.is_preview()
            || !self.stops.lock().is_empty()
            || self.flow.batches.group().is_some_and(BatchGroup::is_cancelled)
        {
            return Ok(());
        }
        let mut known = self.results(member, rows).await?;
        if known.plan.due() == 0 {
            return Ok(());
        }
        // The dear model takes a row that the cheap one has failed at, so no rerun pays for that again.
        let (mut is_asked, mut has_failed) = (Vec::new(), false);
        for _ in 0..known.plan.rows() {
            let result = known.next().await?;
            let is_given_up = member != Member::Dear
                && result.status != Status::Skipped
                && !result.is_terminated()
                && !is_open(&result);
            has_failed |= is_given_up;
            is_asked.push(result.status != Status::Skipped && !is_given_up);
        }
        let plan = if has_failed { self.plan(member, &|row| is_asked[row]).await? } else { known.plan };
        let run = StepRun {
            batch: plan.start().await?,
            skipped: is_asked.iter().filter(|is_asked| !**is_asked).count() as u64,
        };
        let (out, mut results) = mpsc::channel(ROWS_IN_CHANNEL);
        let running = async move { self.flow.send_results(self.at, run, &out).await };
        let (report, ()) = tokio::join!(running, async { while results.recv().await.is_some() {} });
        self.stops.lock().extend(report?.and_then(|report| report.stopped).map(|stop| (member, stop)));
        Ok(())
    }

    async fn plan(&self, member: Member, rows: Rows<'_>) -> Result<BatchPlan, Error> {
        let (StepPlan { step, input, .. }, key) = (self.plan, self.flow.column(self.at));
        // Equal intents share an answer, so that no choice of rows changes which answer a row has.
        let mut options = RunOptions { dedupe: true, ..self.flow.options.clone() };
        let (agent, key) = match member {
            Member::Dear => (&step.agent, key.to_owned()),
            Member::Cheap(0) => (&self.cascade.cheap, cheap_key(key)),
            Member::Cheap(vote) => {
                // Otherwise each vote would be a copy of the one before.
                options.reuse_scope =
                    Some(format!("{}\nvote {vote}", options.reuse_scope.unwrap_or_default()));
                (&self.cascade.voter, format!("{key}\nvote {vote}"))
            }
        };
        let batch =
            self.flow.batches.describe(&key, &AgentStep { agent: agent.clone(), ..step.clone() }, &options);
        let chosen = staged_rows(input).enumerate().map(|(at, row)| row.map(|row| row.filter(|_| rows(at))));
        Ok(batch.plan_rows(futures::stream::iter(chosen)).await?)
    }
}
