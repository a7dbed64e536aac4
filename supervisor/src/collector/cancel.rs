//! Cancelling jobs at their providers, from a process that need not be the one that created them.

use std::{collections::BTreeSet, time::Duration};

use convoke_domain::RunId;
use convoke_loom::{JobStage, Loom, LoomError, ProviderJob};
use convoke_providers::batch::BatchQueue;
use tokio::time::{Instant, sleep, timeout};

use super::{Failure, lane::Lane};

/// How long the caller waits for jobs to end.
const MOMENT: Duration = Duration::from_secs(5);
/// How long they are followed after that, if the process lives. OpenAI takes up to ten minutes.
const PATIENCE: Duration = Duration::from_mins(20);
const INTERVAL: Duration = Duration::from_millis(100);

/// Cancels the jobs of `work` that the loom has as cancelled, keeps what they had finished, and deletes their files.
/// `find` gives a queue by its name. What is not done here is done when the work is next started.
pub(crate) async fn cancel_jobs(
    loom: &Loom,
    work: &RunId,
    find: impl Fn(&str) -> Result<BatchQueue, String>,
) -> Result<(), LoomError> {
    let jobs = loom.provider_jobs(work.clone()).await?;
    let mut followers = Vec::new();
    for name in BTreeSet::from_iter(jobs.iter().filter(|job| is_wanted(job)).map(|job| &job.queue)) {
        match find(name) {
            Ok(queue) => {
                let mut lane = Lane::open(loom, work, queue, false).await?;
                lane.has_claim = false;
                // The first pass asks for the cancellations, and is always waited for.
                if pass(&mut lane).await? {
                    followers.push(tokio::spawn(follow(lane)));
                }
            }
            Err(why) => tracing::warn!("the jobs of {name} can't be cancelled from here: {why}"),
        }
    }
    let _ = timeout(MOMENT, futures::future::join_all(followers)).await;
    for job in loom.provider_jobs(work.clone()).await?.iter().filter(|job| is_wanted(job)) {
        if matches!(job.stage, JobStage::Creating { .. }) {
            tracing::warn!(
                "a job of {} was being created when its process stopped, and can't be identified until it ends, so it \
                 may still run and be billed; resuming the work collects it",
                job.queue
            );
        }
    }
    Ok(())
}

/// A job that is being prepared is left to the process that has it, which has not asked for it yet.
fn is_wanted(job: &ProviderJob) -> bool {
    job.is_cancelled && job.stage != JobStage::Preparing
}

/// Returns whether there is more to do.
async fn pass(lane: &mut Lane) -> Result<bool, LoomError> {
    match lane.collect(is_wanted).await {
        Ok(()) => Ok(lane.jobs.iter().any(is_wanted)),
        Err(Failure::Loom(error)) => Err(error),
        Err(Failure::Provider(error)) => {
            tracing::warn!("a job of {} may still be running: {error}", lane.queue.name());
            Ok(false)
        }
    }
}

async fn follow(mut lane: Lane) {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let due = lane.watches.values().map(|watch| watch.due).min().unwrap_or(deadline);
        sleep(due.saturating_duration_since(Instant::now()).max(INTERVAL)).await;
        if !matches!(pass(&mut lane).await, Ok(true)) {
            return;
        }
    }
}
