//! Pipelines as jobs. They are built on this crate, so a service is given the function that starts one.

use std::sync::Arc;

use convoke_domain::{BatchId, Budget, RunId};
use convoke_loom::{Loom, Submission, Submitted};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{
    BatchOrder, Client, Service, ServiceError, Terms,
    order::{Order, Work},
};
use crate::{BatchReport, Canceller, Convoke, Error};

/// A configured pipeline over a table. The loom keeps it as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PipelineOrder {
    /// Its name in the config.
    pub pipeline: String,
    /// What its work is continued by.
    pub name: String,
    /// How many rows are worked on at once.
    pub concurrency: Option<usize>,
    /// Only batches of the same scope share answers.
    pub scope: Option<String>,
    /// Takes no answer from another batch.
    pub fresh: bool,
}

/// The file that a batch was submitted with.
#[derive(Clone, Debug)]
pub enum Table {
    /// With the template that made its intents.
    OfBatch(Arc<[u8]>, Option<String>),
    /// With what is done with its rows.
    OfPipeline(Arc<[u8]>, PipelineOrder),
}

/// Starts a pipeline that has been entered, or goes on with it.
pub type PipelineStarter =
    fn(Convoke, PipelineOrder, Arc<[u8]>, Budget) -> BoxFuture<'static, Result<StartedPipeline, Error>>;
/// What stops it, and its end.
pub type StartedPipeline = (Canceller, BoxFuture<'static, Result<BatchReport, Error>>);

impl Service {
    /// The configured pipelines whose every agent the caller may use. Those that attach files are left out, since a row
    /// could name any file.
    pub fn pipelines(&self) -> Vec<&str> {
        let usable =
            self.convoke().config().pipelines().iter().filter(|pipeline| {
                pipeline.asks().all(|ask| ask.attach.is_empty() && self.may_use(&ask.agent))
            });
        usable.map(|pipeline| pipeline.name.as_str()).collect()
    }

    /// Accepts `pipeline` over the table of `order`. `enter` checks it and enters it in the loom.
    pub async fn submit_pipeline(
        &self,
        pipeline: String,
        order: BatchOrder,
        terms: Terms,
        enter: impl AsyncFnOnce(PipelineOrder, Budget) -> Result<BatchId, ServiceError>,
    ) -> Result<RunId, ServiceError> {
        self.check_concurrency(order.concurrency)?;
        let replay = self.replay(&terms, &(&pipeline, order.fingerprint()))?;
        if let Some(replay) = replay
            && let Some(earlier) = self.shared.loom.repeated(replay).await?
        {
            return if let Submitted::Repeated(id) = earlier { Ok(id) } else { Err(ServiceError::KeyTaken) };
        }
        self.require_pipeline(&pipeline).await?;
        let room = match self.room(true, 0, replay).await? {
            Ok(room) => room,
            Err(repeated) => return Ok(repeated),
        };
        let BatchOrder { concurrency, fresh, table, .. } = order;
        let name = format!("{pipeline} {}", RunId::generate());
        let order = PipelineOrder { pipeline, name, concurrency, scope: self.reuse_scope(), fresh };
        let id = enter(order.clone(), terms.budget).await?;
        let submission = Submission {
            table,
            ..self.submission(&self.order(terms, Work::Pipeline(order)), (&id).into(), replay)
        };
        let (loom, entered) = (self.shared.loom.clone(), submission.clone());
        self.keep(submission, Client::default(), room, async move { Ok(loom.submit(entered).await?) }).await
    }

    pub(super) async fn require_pipeline(&self, name: &str) -> Result<(), ServiceError> {
        let Some(pipeline) =
            self.convoke().config().pipeline(name).ok().filter(|_| self.pipelines().contains(&name))
        else {
            let hint = convoke_domain::text::suggest(name, self.pipelines());
            return Err(ServiceError::invalid(
                "pipeline",
                format!("the service runs no such pipeline; {hint}"),
            ));
        };
        for ask in pipeline.asks() {
            self.require_allowance(&self.convoke().agent(&ask.agent).await?, "").await?;
        }
        Ok(())
    }

    /// The table that `batch` was made from.
    pub async fn table(&self, batch: &RunId) -> Result<Option<Table>, ServiceError> {
        let loom = self.loom_for("batch", batch).await?;
        let Some(file) = loom.table(batch.clone()).await? else { return Ok(None) };
        let order = loom.submission(batch.clone()).await?.as_ref().map(Order::of).transpose()?;
        Ok(match order.map(|order| order.work) {
            Some(Work::Batch { template, .. }) => Some(Table::OfBatch(file, template)),
            Some(Work::Pipeline(order)) => Some(Table::OfPipeline(file, order)),
            _ => None,
        })
    }

    /// A page of what [`Convoke::keep_results`] has kept for `batch`.
    pub async fn kept_results(&self, batch: &RunId, from: u64) -> Result<Vec<Vec<u8>>, ServiceError> {
        Ok(Loom::results(self.loom_for("batch", batch).await?, batch.clone(), from).await?)
    }
}

impl Convoke {
    /// Makes `rows` the results of a service's pipeline, from the index `from` on.
    #[doc(hidden)]
    pub async fn keep_results(&self, batch: &BatchId, from: u64, rows: Vec<Vec<u8>>) -> Result<(), Error> {
        Ok(self.loom().put_results(batch.into(), from, rows).await?)
    }
}
