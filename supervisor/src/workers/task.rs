//! One delivery, from taking its work to reporting on it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use convoke_actors::Agent;
use convoke_domain::{Outcome, RunId, RunResult, Status};
use convoke_loom::{Assignment, LoomError, Taking};
use serde_json::json;
use tokio::sync::broadcast;

use super::{WorkerState, batch::WorkerBatch};
use crate::{
    batches::RowEnd,
    cluster::{Delivery, Lane, QueueMessage, REDELIVERY, live},
    jobs::{
        STREAM_CAPACITY,
        execute::{Client, JobEnd},
        hand_out::RunEnd,
        order::Order,
    },
    runs::JobManifest,
};

/// Work that this many workers have died on is done one piece at a time, so that its neighbours are not blamed with it.
const SUSPECT_DEATHS: u32 = 2;
const MOST_DEATHS: u32 = 4;
/// Before work that could not be taken is offered again.
pub(super) const PAUSE: Duration = Duration::from_secs(2);

/// What the queue is told.
pub(super) enum Ack {
    Done,
    Again(Duration),
    /// It is for a worker with the submitter's definition.
    Refused,
}

enum Plan {
    Run(Box<JobManifest>),
    Row(Arc<WorkerBatch>),
}

impl From<LoomError> for Ack {
    fn from(_: LoomError) -> Self {
        Self::Again(PAUSE)
    }
}

impl WorkerState {
    pub(super) async fn track(&self, delivery: &dyn Delivery, has_refused: &AtomicBool) {
        let touching = async {
            loop {
                tokio::time::sleep(REDELIVERY / 4).await;
                delivery.touch().await;
            }
        };
        let carried_out = tokio::select! {
            carried_out = self.carry_out(delivery.message()) => carried_out,
            never = touching => never,
        };
        match carried_out {
            Ok(()) | Err(Ack::Done) => delivery.done().await,
            Err(Ack::Again(delay)) => delivery.again(delay).await,
            Err(Ack::Refused) => {
                has_refused.store(true, Relaxed);
                delivery.again(PAUSE).await;
            }
        }
    }

    async fn carry_out(&self, message: &QueueMessage) -> Result<(), Ack> {
        let (loom, QueueMessage { run, ticket }) = (&self.cluster.loom, message);
        let plan = match message.lane() {
            Lane::Runs => Plan::Run(Box::new(self.manifest(run.clone(), ticket).await?.0)),
            Lane::Rows => Plan::Row(self.batches.of(self, message).await?),
        };
        let mut quarantine = None;
        let Assignment { deaths, row } = loop {
            if self.draining.is_cancelled() {
                return Err(Ack::Again(Duration::ZERO));
            }
            let tolerated = if quarantine.is_some() { u32::MAX } else { SUSPECT_DEATHS - 1 };
            match loom.take_assignment(run.clone(), ticket.clone(), tolerated).await? {
                Taking::Taken(assignment) => break assignment,
                Taking::Gone => return Err(Ack::Done),
                Taking::Busy => return Err(Ack::Again(PAUSE)),
                Taking::Suspect => {
                    quarantine = self.draining.run_until_cancelled(self.quarantine.lock()).await
                }
            }
        };
        let report = match (plan, row) {
            (plan, _) if deaths >= MOST_DEATHS => self.fail_for_good(&plan, run, deaths).await.map(Some),
            (Plan::Run(manifest), _) => self.execute(run, *manifest).await,
            (Plan::Row(worker_batch), Some(row)) => {
                Ok(worker_batch.work_on(self, row).await.map(|end| json!(end).to_string()))
            }
            // Its batch has been pruned.
            (Plan::Row(_), None) => Ok(Some(json!(RowEnd::default()).to_string())),
        };
        let report = report.unwrap_or_default();
        let is_reported = report.is_some();
        loom.settle_assignment(run.clone(), report).await?;
        let delay = if self.draining.is_cancelled() { Duration::ZERO } else { PAUSE };
        if is_reported { Ok(()) } else { Err(Ack::Again(delay)) }
    }

    /// The manifest that came with `ticket`, and the agent for it.
    pub(super) async fn manifest(&self, id: RunId, ticket: &str) -> Result<(JobManifest, Agent), Ack> {
        let text = self.cluster.loom.brief(id, ticket.to_owned()).await?.ok_or(Ack::Done)?;
        JobManifest::read(&self.convoke.0, &text).await.map_err(|why| {
            self.cluster.membership.refuse(why);
            Ack::Refused
        })
    }

    /// The report, or `None` if the run is to go on elsewhere.
    async fn execute(&self, run: &RunId, manifest: JobManifest) -> Result<Option<String>, LoomError> {
        let report = |note| Ok(Some(json!(RunEnd { note, is_parked: false }).to_string()));
        let Some(submission) = self.cluster.loom.submission(run.clone()).await?.filter(|one| one.is_open)
        else {
            return report(None);
        };
        let order = match Order::of(&submission) {
            Ok(order) => Order { traceparent: manifest.traceparent, ..order },
            Err(error) => return report(Some(error.to_string())),
        };
        let (events, heard) = order.streams.then(|| broadcast::channel(STREAM_CAPACITY)).unzip();
        if let Some(heard) = heard {
            let (cluster, run) = (Arc::clone(&self.cluster), run.clone());
            self.spawn(async move { live::send(&*cluster.queue, &run, heard).await });
        }
        let job = self.executor.job(&submission, order, Client { events, ..Client::default() });
        match self.executor.execute(job).await {
            JobEnd::Ended(note) => report(note),
            JobEnd::Parked => Ok(Some(json!(RunEnd { note: None, is_parked: true }).to_string())),
            JobEnd::Unfinished => Ok(None),
        }
    }

    /// Records work as failed, and returns the report of that.
    async fn fail_for_good(&self, plan: &Plan, run: &RunId, deaths: u32) -> Result<String, LoomError> {
        let loom = &self.cluster.loom;
        let why = format!("{deaths} workers died while they had it, so it is not handed out again");
        tracing::warn!(run_id = run.as_str(), "{run} has failed: {why}");
        if let Plan::Run(_) = plan {
            loom.end_idle(run.clone(), Outcome::failed(&why)).await?;
            return Ok(json!(RunEnd { note: Some(why), is_parked: false }).to_string());
        }
        let mut result = RunResult::new(run.clone(), Outcome::failed(why));
        match loom.run(run.clone()).await?.map(|so_far| so_far.result) {
            Some(so_far) if so_far.status == Status::Terminated => {
                return Ok(json!(RowEnd::of(&so_far, None)).to_string());
            }
            Some(so_far) => {
                (result.turns, result.usage, result.trace_id) = (so_far.turns, so_far.usage, so_far.trace_id)
            }
            None => {}
        }
        let report = json!(RowEnd::of(&result, None)).to_string();
        loom.begin(run.clone(), None, None).await?;
        loom.end(Vec::new(), Arc::new(result), convoke_domain::ToolUse::default()).await?;
        Ok(report)
    }
}
