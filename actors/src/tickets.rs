//! An entity's side of the batch tier: its call parks on a ticket in the loom, and is made again when it is woken.

use std::time::{Duration, SystemTime};

use convoke_domain::{Fingerprint, Prompt, Spend, Waiting, WaitingOn};
use convoke_loom::{LoomError, NewTicket, Ticket};
use convoke_providers::{
    ModelClient,
    batch::{Deferred, Returned, Terms},
};
use serde::{Deserialize, Serialize};

use crate::Launch;

pub(crate) type SummaryKey = [u8; 16];

/// Where a call stands, by its ticket.
#[derive(Debug)]
pub(crate) enum Standing {
    /// It has none.
    New,
    /// It waited for room in a budget, which only tickets that changed after this time can still make.
    Held(SystemTime),
    Waiting(Waiting),
    Returned(Box<Arrival>),
    /// The ticket is for a summary, because this call was refused as too long. The journal does not keep that.
    Overflowed,
}

/// A deferred attempt that has come back.
#[derive(Debug)]
pub(crate) struct Arrival {
    pub returned: Returned,
    pub reserved: Spend,
    pub waited: Duration,
}

/// What a ticket keeps about its call.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Note {
    terms: Terms,
    /// Set when a summary was asked for: a fingerprint of what is to be summarised.
    #[serde(skip_serializing_if = "Option::is_none")]
    summary_of: Option<SummaryKey>,
}

/// What tells the summary that `prompt` asks for from any other.
pub(crate) fn summary_of(prompt: &Prompt) -> SummaryKey {
    *Fingerprint::of_text(prompt.intent()).as_bytes()
}

/// Where the call of `model` stands. A ticket for another call, as after a change of model, is given up.
pub(crate) async fn standing(
    launch: &Launch,
    model: &ModelClient,
    summary_of: Option<SummaryKey>,
) -> Result<Standing, LoomError> {
    let loom = &launch.scope.runtime.loom;
    let standing = match loom.ticket(launch.run.clone()).await? {
        None => return Ok(Standing::New),
        Some(Ticket::Held(since)) => Standing::Held(since),
        Some(Ticket::Deferred { queue, terms, reserved, since, outcome }) => {
            let note: Note = serde_json::from_str(&terms).unwrap_or_default();
            let is_models =
                model.chain().any(|model| model.batch_queue().is_some_and(|own| own.name() == queue));
            match outcome {
                _ if note.summary_of.is_some() && summary_of.is_none() => return Ok(Standing::Overflowed),
                _ if note.summary_of != summary_of || !is_models => Standing::New,
                None => return Ok(Standing::Waiting(waiting_for(&queue))),
                Some(outcome) => {
                    let returned = Returned { queue, terms: note.terms, outcome };
                    let waited = loom.now().duration_since(since).unwrap_or_default();
                    return Ok(Standing::Returned(Box::new(Arrival { returned, reserved, waited })));
                }
            }
        }
    };
    loom.drop_ticket(launch.run.clone()).await.map(|()| standing)
}

/// Queues `deferred` for the collector, and returns what the entity now waits for.
pub(crate) async fn put(
    launch: &Launch,
    Deferred { queue, body, terms }: Deferred,
    summary_of: Option<SummaryKey>,
    reserved: Spend,
) -> Result<Waiting, LoomError> {
    let (waiting, terms) = (waiting_for(&queue), serde_json::json!(Note { terms, summary_of }).to_string());
    let ticket = NewTicket { queue, body, terms, reserved };
    launch.scope.runtime.loom.put_ticket(launch.run.clone(), ticket).await.map(|()| waiting)
}

pub(crate) fn waiting_for_budget() -> Waiting {
    Waiting::new(WaitingOn::ProviderBatch, "calls in the provider's jobs have reserved the budget")
}

fn waiting_for(queue: &str) -> Waiting {
    Waiting::new(WaitingOn::ProviderBatch, format!("a call of {queue} is in the batch tier"))
}
