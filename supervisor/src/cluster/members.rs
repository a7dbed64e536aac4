//! Who is in the cluster. Each process writes a line in the loom, and reads the others'.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use convoke_loom::LoomError;
use convoke_providers::Providers;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::Instant};

use super::{Cluster, shares::RateShare};

const ROUND: Duration = Duration::from_millis(250);
/// Well within a loom's lease, so that a share has lapsed before anyone else is given it.
const SHARE_LIFE: Duration = Duration::from_secs(4);
/// How long a refusal is shown after it was last made.
const REFUSAL_LIFE: Duration = Duration::from_secs(10);
const MOST_LINES: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Member {
    /// How many rows it works on at once; 0 unless it is a worker.
    slots: usize,
    stakes: BTreeMap<String, RateShare>,
    waits: Vec<String>,
    refusal: Option<String>,
}

/// What this process says of itself, and has heard of the others.
#[derive(Debug, Default)]
pub(crate) struct Membership {
    own_slots: Mutex<usize>,
    refusal: Mutex<Option<(String, Instant)>>,
    others: Mutex<Vec<Member>>,
    /// Of every worker together.
    pub slots: watch::Sender<usize>,
}

impl Membership {
    pub(crate) fn offer(&self, slots: usize) {
        *self.own_slots.lock() = slots;
    }

    /// Tells submitters, and this worker's log, why it leaves some work alone.
    pub(crate) fn refuse(&self, why: String) {
        let earlier = self.refusal.lock().replace((why.clone(), Instant::now()));
        if earlier.is_none() {
            tracing::warn!("this worker leaves work to others: {why}");
        }
    }

    /// What the workers' limiters are holding back.
    pub(super) fn waits(&self) -> Vec<String> {
        let others = self.others.lock();
        let mut workers = BTreeMap::<&str, usize>::new();
        others.iter().flat_map(|other| &other.waits).for_each(|wait| *workers.entry(wait).or_default() += 1);
        let line = |(wait, workers)| match workers {
            1 => format!("on a worker: {wait}"),
            _ => format!("on each of {workers} workers: {wait}"),
        };
        workers.into_iter().take(MOST_LINES).map(line).collect()
    }
}

/// Registers this process, and renews its entry for as long as the cluster lives.
pub(super) async fn start(cluster: &Arc<Cluster>, providers: Providers) -> Result<(), LoomError> {
    let mut caller = Caller { providers, used: BTreeMap::new(), is_listed: false };
    caller.round(cluster).await?;
    tokio::spawn(caller.go_on(Arc::downgrade(cluster)));
    Ok(())
}

struct Caller {
    providers: Providers,
    used: BTreeMap<String, f64>,
    is_listed: bool,
}

impl Caller {
    async fn go_on(mut self, cluster: Weak<Cluster>) {
        tokio::time::sleep(ROUND).await;
        while let Some(cluster) = cluster.upgrade() {
            // If rounds fail, the shares lapse.
            let _ = self.round(&cluster).await;
            drop(cluster);
            tokio::time::sleep(ROUND).await;
        }
    }

    async fn round(&mut self, cluster: &Cluster) -> Result<(), LoomError> {
        let (Cluster { loom, membership, notices, outstanding, .. }, began) = (cluster, Instant::now());
        let own = self.presence(membership);
        let is_wanted = own.slots > 0 || !own.stakes.is_empty();
        if !is_wanted {
            self.providers.share(&BTreeMap::new(), began);
        }
        if is_wanted || self.is_listed {
            loom.put_member(is_wanted.then(|| serde_json::to_string(&own).unwrap_or_default())).await?;
            self.is_listed = is_wanted;
        }
        let lines = loom.members().await?;
        let others: Vec<Member> = lines.iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let usable = |(id, stake): (&String, &RateShare)| (id.clone(), stake.usable(&shares_in(&others, id)));
        self.used = own.stakes.iter().map(usable).collect();
        self.providers.share(&self.used, began + SHARE_LIFE);

        let slots = others.iter().chain([&own]).fold(0, |sum, one| usize::saturating_add(sum, one.slots));
        membership.slots.send_if_modified(|known| std::mem::replace(known, slots) != slots);
        let is_waiting = !outstanding.is_empty();
        let nobody =
            "no worker is running; the work waits for a `convoke worker` with the same --nats and --loom";
        notices.set("workers", (is_waiting && slots == 0).then(|| nobody.to_owned()));
        let refusal = others.iter().find_map(|other| other.refusal.as_ref()).filter(|_| is_waiting);
        notices.set("refusals", refusal.map(|why| format!("a worker leaves work to others: {why}")));
        let workers = |members: &[Member]| members.iter().filter(|other| other.slots > 0).count();
        let left = workers(&others);
        let earlier = std::mem::replace(&mut *membership.others.lock(), others);
        if is_waiting && (1..workers(&earlier)).contains(&left) {
            tracing::warn!("a worker has stopped or can't be reached; its work goes to the rest, now {left}");
        }
        Ok(())
    }

    fn presence(&self, membership: &Membership) -> Member {
        let (slots, others) = (*membership.own_slots.lock(), membership.others.lock());
        // An idle worker keeps a stake, so that its next call need not wait for one.
        let demands =
            self.providers.demands().into_iter().filter(|(_, demand)| slots > 0 || demand.is_active);
        let stakes = demands.map(|(id, demand)| {
            let used = self.used.get(&id).copied().unwrap_or_default();
            let stake = RateShare::next(demand, used, &shares_in(&others, &id));
            (id, stake)
        });
        let mut refusal = membership.refusal.lock();
        refusal.take_if(|(_, at)| at.elapsed() > REFUSAL_LIFE);
        Member {
            slots,
            stakes: stakes.collect(),
            waits: self.providers.waits().iter().take(MOST_LINES).map(ToString::to_string).collect(),
            refusal: refusal.as_ref().map(|(why, _)| why.clone()),
        }
    }
}

fn shares_in(members: &[Member], provider: &str) -> Vec<RateShare> {
    members.iter().filter_map(|presence| presence.stakes.get(provider).copied()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_that_wait_alike_share_a_line() {
        let member = |wait: &str| Member { waits: vec![wait.to_owned()], ..Member::default() };
        let membership =
            Membership { others: Mutex::new(["a", "b", "a"].map(member).into()), ..Membership::default() };
        assert_eq!(membership.waits(), ["on each of 2 workers: a", "on a worker: b"]);
    }
}
