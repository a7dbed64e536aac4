//! Getting a batch's results for a step: from the work, or from the loom alone when nothing may be called.

use std::time::Duration;

use convoke_domain::{Outcome, RunResult, Status};
use convoke_supervisor::{BatchGroup, BatchReport, BatchStop};
use tokio::{
    sync::mpsc::{self, Receiver, Sender},
    time::MissedTickBehavior,
};

use super::{Flow, ROWS_IN_CHANNEL, send};
use crate::{Error, StepPlan, StepProgress, batch::StepRun};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Where a step's results come from.
pub(crate) enum Results<'a> {
    /// No row is asked, or an error keeps all from it.
    None,
    Planned(Box<StepPlan>),
    Running(StepRun),
    /// What the loom has for a plan that is started later.
    Known(&'a mut StepPlan),
}

impl From<Option<StepPlan>> for Results<'_> {
    fn from(plan: Option<StepPlan>) -> Self {
        plan.map_or(Self::None, |plan| Self::Planned(plan.into()))
    }
}

/// A step's results, in order. Those that an error has kept back are pending.
pub(super) struct Answers<'a> {
    flow: &'a Flow,
    results: Receiver<RunResult>,
}

impl Answers<'_> {
    pub(super) async fn next(&mut self) -> RunResult {
        let pending = || RunResult::new((&self.flow.id).into(), Outcome::open(Status::Pending));
        self.results.recv().await.unwrap_or_else(pending)
    }
}

impl Flow {
    /// The results of step `at`, and the future that sends them and then returns its batch's report.
    pub(super) fn answers<'a>(
        &'a self,
        at: usize,
        results: Results<'a>,
    ) -> (Answers<'a>, impl Future<Output = Option<BatchReport>>) {
        let (out, receiver) = mpsc::channel(ROWS_IN_CHANNEL);
        let sending = async move {
            let report = match results {
                Results::None => Ok(None),
                Results::Planned(plan) if plan.is_cascaded() && !self.is_preview() => {
                    self.send_cascaded(at, &plan, &out).await
                }
                Results::Planned(plan)
                    if self.is_preview() || self.batches.group().is_some_and(BatchGroup::is_cancelled) =>
                {
                    self.send_known(at, *plan, &out).await.map(|()| None)
                }
                Results::Planned(plan) => {
                    // The first step's is known from the plan.
                    let declined = plan.cascade().filter(|_| self.pipeline.first_agent_step() != Some(at));
                    self.state.lock().cascades.extend(declined.map(|report| (at, report)));
                    async { self.send_results(at, plan.start().await?, &out).await }.await
                }
                Results::Known(plan) => self.send_known_of(at, plan, &out).await.map(|()| None),
                Results::Running(run) => self.send_results(at, run, &out).await,
            };
            report.unwrap_or_else(|error| {
                self.fail(error);
                None
            })
        };
        (Answers { flow: self, results: receiver }, sending)
    }

    /// Notes what a batch of step `at` says of itself.
    pub(super) fn note_report(&self, at: usize, report: BatchReport) {
        let Some(step) = self.pipeline.step_name(at) else {
            self.note_stop(report.stopped.clone());
            self.state.lock().only_report = Some(report);
            return;
        };
        self.state
            .lock()
            .warnings
            .extend(report.warnings.iter().map(|warning| format!("in `{step}`, {warning}")));
        self.note_stop(report.stopped);
    }

    async fn send_known(&self, at: usize, mut plan: StepPlan, out: &Sender<RunResult>) -> Result<(), Error> {
        self.send_known_of(at, &mut plan, out).await?;
        match self.is_preview() {
            true => self.state.lock().plans.push(plan),
            false => self.note_stop(plan.has_work().then_some(BatchStop::Cancelled)),
        }
        Ok(())
    }

    async fn send_known_of(
        &self,
        at: usize,
        plan: &mut StepPlan,
        out: &Sender<RunResult>,
    ) -> Result<(), Error> {
        if plan.is_cascaded() {
            return self.send_cascaded(at, plan, out).await.map(drop);
        }
        let mut sent = 0;
        while sent < plan.batch().rows() {
            for result in plan.results_from(sent).await? {
                send(out, result).await;
                sent += 1;
            }
        }
        Ok(())
    }

    pub(super) async fn send_results(
        &self,
        at: usize,
        mut run: StepRun,
        out: &Sender<RunResult>,
    ) -> Result<Option<BatchReport>, Error> {
        let round = {
            let rounds = &mut self.state.lock().progress[at];
            rounds.push(StepProgress::default());
            rounds.len() - 1
        };
        let publish = |run: &StepRun| self.state.lock().progress[at][round] = run.progress();
        let mut ticks = tokio::time::interval(PROGRESS_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => publish(&run),
                next = async { Some((out.reserve().await.ok()?, run.next().await?)) } => match next {
                    Some((permit, Ok(result))) => permit.send(result),
                    Some((_, Err(error))) => {
                        run.canceller().cancel();
                        self.fail(error);
                        break;
                    }
                    None => break,
                },
            }
        }
        publish(&run);
        let report = run.finish().await?;
        if matches!(report.stopped, Some(BatchStop::Budget(_))) {
            self.state.lock().refused = report.refused;
        }
        Ok(Some(report))
    }
}
