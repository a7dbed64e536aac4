//! What a client can tell work that has been accepted. It goes through the loom, so any process may be told.

use convoke_domain::{Decision, RunId, WaitSet, WaitingOn, text};
use convoke_loom::ApprovalRequest;

use super::{Service, ServiceError};

impl Service {
    /// Stops a batch, or a run at any depth, for good unless it is resumed. Once this returns, no restart brings it back.
    pub async fn cancel(&self, id: RunId) -> Result<(), ServiceError> {
        self.loom_for("run", &id).await?.cancel(id.clone()).await?;
        self.tracked(&id).inspect(|tracked| tracked.cancelled.cancel());
        self.convoke().0.cancel_provider_jobs(&id).await?;
        Ok(self.shared.loom.sync().await?)
    }

    /// Waits until `request` has been answered or withdrawn.
    pub async fn settled(&self, request: &ApprovalRequest) -> Result<(), ServiceError> {
        let run = &request.run_id;
        let (news, _subscription) = self.convoke().0.feed.notify(Some(run.root()), |_| true);
        while self
            .requests(WaitSet::PERSON, Some(run.clone()))
            .await?
            .iter()
            .any(|open| open.id == request.id)
        {
            news.notified().await;
        }
        Ok(())
    }

    /// Gives each of `calls` that still waits the same answer, and counts those that have it.
    pub async fn decide_each(
        &self,
        calls: impl Iterator<Item = (RunId, String)>,
        decision: Decision,
        by: &str,
    ) -> Result<u64, ServiceError> {
        let (loom, mut decided) = (&self.shared.loom, Vec::new());
        for (run, call) in calls {
            match self.loom_for("run", &run).await {
                Err(ServiceError::NotFound { .. }) => {}
                own => decided.push(own?.decide(run, call, decision.clone(), by.to_owned())),
            }
        }
        let stand = futures::future::try_join_all(decided).await?;
        loom.sync().await?;
        Ok(stand.iter().flatten().filter(|stands| **stands == decision).count() as u64)
    }

    /// Gives the same answer to every call that waits for approval now, in the tree or the batch `within`.
    pub async fn decide_all(
        &self,
        within: &RunId,
        decision: Decision,
        by: &str,
    ) -> Result<u64, ServiceError> {
        self.loom_for("run", within).await?;
        Ok(self.convoke().decide_all(WaitingOn::Approval, within, decision, by).await?)
    }

    /// Sends a message to a run, a child or a row, in the name of `by`.
    pub async fn send(&self, run: &RunId, text: &str, by: &str) -> Result<(), ServiceError> {
        self.loom_for("run", run).await?;
        Ok(self.convoke().send(run, text, by).await?)
    }

    /// Answers the waiting call `call` of `run`, in the name of `by`.
    pub async fn decide(
        &self,
        run: RunId,
        call: String,
        decision: Decision,
        by: &str,
    ) -> Result<(), ServiceError> {
        let stands = self
            .loom_for("run", &run)
            .await?
            .decide(run.clone(), call.clone(), decision.clone(), by.to_owned())
            .await?;
        self.shared.loom.sync().await?;
        match (stands, decision) {
            (Some(Decision::Deny(_)), Decision::Deny(_)) => Ok(()),
            (Some(stands), decision) if stands == decision => Ok(()),
            (Some(_), _) => {
                Err(ServiceError::Conflict("that call has been given another answer already".to_owned()))
            }
            (None, _) => {
                let id = format!("`{}` waiting in run {run}", text::one_line(&call, 40));
                Err(ServiceError::NotFound { kind: "call", id })
            }
        }
    }
}
