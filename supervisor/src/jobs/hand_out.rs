//! Having a worker do a run.

use convoke_actors::{Agent, spans};
use convoke_domain::RunId;
use serde::{Deserialize, Serialize};

use super::{
    Service,
    execute::{Job, JobEnd},
    order::{RunOrder, Work},
};
use crate::{
    AgentChoice, Error,
    cluster::{Cluster, POLL, QueueMessage, live},
    runs::JobManifest,
    telemetry,
};

/// What a worker reports of a run. The rest is in the run's own record.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RunEnd {
    pub note: Option<String>,
    #[serde(default)]
    pub is_parked: bool,
}

impl Service {
    /// A service that stops leaves the run with its worker, for the next to wait on.
    pub(super) async fn hand_out(&self, cluster: &Cluster, job: Job) -> JobEnd {
        match self.shared.draining.run_until_cancelled(self.report_of(cluster, &job)).await {
            None => JobEnd::Unfinished,
            Some(Err(error)) => JobEnd::of_error(&job.id, error),
            Some(Ok(Some(RunEnd { is_parked: true, .. }))) => JobEnd::Parked,
            Some(Ok(Some(RunEnd { note, .. }))) => JobEnd::Ended(note),
            // No worker has it, so all that is left is to record the cancellation.
            Some(Ok(None)) if job.cancelled.is_cancelled() => self.generation.executor.execute(job).await,
            Some(Ok(None)) => JobEnd::Unfinished,
        }
    }

    async fn report_of(&self, cluster: &Cluster, job: &Job) -> Result<Option<RunEnd>, Error> {
        let Job { id, order, cancelled, client, .. } = job;
        let events = client.events.as_ref().filter(|_| order.streams);
        let agent = self.agent_of(job).await?;
        let begun_in = cluster.loom.run(id.clone()).await?.and_then(|run| run.result.trace_id);
        let span = spans::hand_out(&agent, id, begun_in.as_deref());
        telemetry::continue_trace(&span, order.traceparent.as_deref());
        let traceparent = telemetry::traceparent(&span).or_else(|| order.traceparent.clone());
        let manifest = JobManifest::write(&self.convoke().0, &agent, order.budget, traceparent).await?;
        let pieces = match events {
            Some(_) => cluster.queue.listen(id).await.ok(),
            None => None,
        };
        let relaying = async {
            if let Some((pieces, events)) = pieces.zip(events) {
                live::receive(pieces, id, events).await;
            }
        };
        // A worker that has the run hears of a cancellation from the loom.
        let withdrawing = async {
            cancelled.cancelled().await;
            loop {
                let _ = cluster.loom.withdraw_assignment(id.clone()).await;
                tokio::time::sleep(POLL).await;
            }
        };
        let message = QueueMessage { run: id.clone(), ticket: RunId::generate().to_string() };
        tokio::select! {
            biased;
            (_, never) = futures::future::join(relaying, withdrawing) => never,
            report = cluster.hand_out(&message, Some(manifest)) => Ok(report?),
        }
    }

    async fn agent_of(&self, job: &Job) -> Result<Agent, Error> {
        let convoke = self.convoke();
        match &job.order.work {
            Work::Run(RunOrder { agent, .. }) => {
                convoke.agent(AgentChoice { id: agent.clone(), ..AgentChoice::default() }).await
            }
            Work::Tasks(order) => order.lead(convoke).await,
            Work::Fork { from, .. } => convoke.0.declared_agent(from).await,
            Work::Resume | Work::Batch { .. } | Work::Pipeline(_) => convoke.0.declared_agent(&job.id).await,
        }
    }
}
