//! Putting the calls that wait in the loom to a respondent, wherever their entities are.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use convoke_actors::Residency;
use convoke_domain::{RunId, WaitSet};
use convoke_loom::{ApprovalRequest, Loom, SignalKind};
use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::{Feed, Respondent};

const AT_ONCE: u32 = 256;
/// After the loom has failed.
const RETRY: Duration = Duration::from_secs(1);

/// Asks `respondent` about the calls of the run or batch `within`, until the handle is dropped. `residency` keeps the
/// work in memory for as long as the respondent is there.
pub(crate) fn ask_respondent(
    loom: &Loom,
    feed: &Arc<Feed>,
    within: RunId,
    respondent: Arc<dyn Respondent>,
    residency: &Residency,
) -> AbortOnDropHandle<()> {
    residency.stay_for(WaitSet::PERSON);
    let (loom, residency) = (loom.clone(), residency.clone());
    let (news, subscription) = feed.notify(Some(within.clone()), |signal| signal.kind != SignalKind::Joined);
    AbortOnDropHandle::new(tokio::spawn(async move {
        let (_subscription, mut asked) = (subscription, HashMap::new());
        while residency.kinds().meets(WaitSet::PERSON) {
            let Ok(requests) = loom.requests(Some(within.clone()), residency.kinds(), AT_ONCE).await else {
                tokio::time::sleep(RETRY).await;
                continue;
            };
            asked.retain(|id, _| requests.iter().any(|request| request.id == *id));
            for request in requests {
                asked.entry(request.id.clone()).or_insert_with(|| {
                    let (loom, respondent, residency, news) =
                        (loom.clone(), Arc::clone(&respondent), residency.clone(), Arc::clone(&news));
                    AbortOnDropHandle::new(tokio::spawn(async move {
                        if !ask(&loom, &*respondent, &request).await {
                            residency.leave(request.on.into());
                            news.notify_one();
                        }
                    }))
                });
            }
            news.notified().await;
        }
    }))
}

/// Returns whether the respondent gave a decision that suits the request.
async fn ask(loom: &Loom, respondent: &dyn Respondent, request: &ApprovalRequest) -> bool {
    let decision = AssertUnwindSafe(respondent.respond(request)).catch_unwind().await.ok().flatten();
    let Some(decision) = decision.filter(|decision| decision.settles().meets(request.on.into())) else {
        return false;
    };
    while loom
        .decide(request.run_id.clone(), request.id.clone(), decision.clone(), respondent.name())
        .await
        .is_err()
    {
        tokio::time::sleep(RETRY).await;
    }
    true
}
