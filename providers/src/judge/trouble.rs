//! Whether a failure is one of many, and what they have in common.

use std::time::Duration;

use tokio::time::Instant;

use super::history::{Attempt, History, Outcome, Role};

/// How many of the latest attempts are compared.
const SAMPLE: usize = 128;
/// How many failures of one request count, so that a few bad requests don't pass for a limit.
const COUNTED_FAILURES: usize = 2;
/// The share of attempts that is assumed to fail by chance, and how many attempts that assumption is worth.
const PRIOR: (f64, f64) = (0.25, 6.0);

/// Something wrong with the provider, as against one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trouble {
    /// Attempts fail when this many are in flight, and not when there are fewer.
    Concurrency(u32),
    /// The same, but so far only one request has shown it, and that may be a bad one beside a slow call. It is
    /// tried again at no cost to its retries, and no other is held back.
    NoSlot,
    /// More fail than at a lower rate. It has how many were accepted since this was last so, and in what time.
    Rate(Option<(u64, Duration)>),
    /// The attempt was sent before the latest pause.
    Outdated,
    /// Every attempt has failed for this long.
    Outage(Duration),
}

/// The number in flight that the provider can't go beyond, if `failed` shows one.
pub(super) fn of_concurrency(history: &History, failed: &Attempt) -> Option<Trouble> {
    let recent = history.among(0..u64::MAX).take(SAMPLE);
    let as_loaded =
        recent.filter(|attempt| attempt.load >= failed.load.max(1) && attempt.role != Role::Suspect);
    let accepted = as_loaded.clone().filter(|attempt| attempt.outcome != Outcome::Failed).count();
    let refused = as_loaded.filter(|attempt| attempt.outcome == Outcome::Failed);
    let is_general = refused.clone().any(|attempt| attempt.request != failed.request);
    let mut loads: Vec<u32> = refused.map(|attempt| attempt.load).collect();
    loads.sort_unstable();
    (failed.load > 0 && loads.len() > (2 * accepted).max(1))
        .then(|| if is_general { Trouble::Concurrency(loads[loads.len() / 2]) } else { Trouble::NoSlot })
}

/// An outage or too high a rate, if `failed` shows one.
pub(super) fn of_rate(history: &History, failed: &Attempt, now: Instant) -> Option<Trouble> {
    let first_informed = history.first_informed;
    if failed.serial < first_informed {
        return Some(Trouble::Outdated);
    }
    let evidence = history
        .among(0..failed.serial + 1)
        .filter(|attempt| attempt.role != Role::Suspect && attempt.outcome != Outcome::Uninformative);
    let streak_start = evidence.clone().take_while(|attempt| attempt.outcome == Outcome::Failed).last();
    let has_probe_failed = history.probe_failure().is_some();
    if let Some(start) = streak_start.filter(|start| start.serial < first_informed || has_probe_failed) {
        return Some(Trouble::Outage(now - start.sent));
    }
    let informed = evidence.take_while(|attempt| attempt.serial >= first_informed).take(SAMPLE);
    (failed.role != Role::Suspect && exceed_chance(informed, chance(history))).then(|| {
        Trouble::Rate(history.slowdown.map(|earlier| {
            let accepted = (failed.serial - earlier.cause.serial).saturating_sub(earlier.failures);
            (accepted.max(1), failed.sent - earlier.cause.sent)
        }))
    })
}

/// The share of attempts that fail however slowly they are sent.
fn chance(history: &History) -> f64 {
    let all = history.among(0..u64::MAX).take(2 * SAMPLE);
    let (mut failures, mut attempts) = (PRIOR.0 * PRIOR.1, PRIOR.1);
    // Only the first failure of a streak counts, or an outage would pass for chance.
    for (attempt, before) in all.clone().zip(all.skip(1)) {
        if attempt.role == Role::Slowed && before.outcome != Outcome::Failed {
            attempts += 1.0;
            failures += f64::from(attempt.outcome == Outcome::Failed);
        }
    }
    failures / attempts
}

/// A cumulative sum test: whether some stretch of the latest attempts has clearly more failures than `chance`
/// accounts for. One in flight counts as accepted, since refusals come back quickly.
fn exceed_chance<'a>(newest_first: impl Iterator<Item = &'a Attempt>, chance: f64) -> bool {
    let (tolerated, threshold) = ((0.05 + 1.5 * chance).min(0.8), 1.5 + 12.0 * chance);
    let (mut excess, mut failed) = (0.0, Vec::new());
    for Attempt { request, outcome, .. } in newest_first {
        if *outcome == Outcome::Failed {
            if failed.iter().filter(|earlier| *earlier == request).count() == COUNTED_FAILURES {
                continue;
            }
            failed.push(*request);
        }
        excess += f64::from(*outcome == Outcome::Failed) - tolerated;
        if excess > threshold && failed.iter().any(|other| *other != failed[0]) {
            return true;
        }
    }
    false
}
