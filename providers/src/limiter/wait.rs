//! Why calls are being held back.

use std::{fmt, time::Duration};

use tokio::time::Instant;

/// Calls to one model that are waiting for the same reason.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// The provider's id.
    pub provider: String,
    /// The model's name.
    pub model: String,
    /// What they are waiting for.
    pub reason: WaitReason,
    /// How many there are.
    pub waiting: usize,
    /// When the first of them can go, if that is known.
    pub until: Option<Instant>,
    /// The provider's latest error, if that is what they are waiting on.
    pub error: Option<String>,
}

impl Wait {
    /// How long until the first of them can go, if that is known.
    pub fn remaining(&self) -> Option<Duration> {
        self.until.map(|until| until.saturating_duration_since(Instant::now()))
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} waiting for {}: {}", self.waiting, self.provider, self.reason)?;
        if let Some(left) = self.remaining().filter(|left| left.as_secs() > 0) {
            write!(f, " (next in {:.0} s)", left.as_secs_f64())?;
        }
        self.error.iter().try_for_each(|error| write!(f, "; {error}"))
    }
}

/// What a call is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitReason {
    /// This many calls are in flight, which is the provider's `max_concurrency`.
    Concurrency(u32),
    /// Nothing is known of the limits yet, and this many calls are in flight.
    SlowStart(u32),
    /// This limit on requests a minute.
    Requests(u64),
    /// This limit on tokens a minute.
    Tokens(u64),
    /// This limit on output tokens a minute.
    OutputTokens(u64),
    /// The provider has refused calls for their rate, and is being left alone.
    Paused,
    /// Every call has been failing, and they are sent one at a time until one is answered.
    Outage,
    /// The provider has refused calls beyond this many at once.
    Busy(u32),
    /// The provider has refused calls, and is sent this many a minute for now.
    Throttled(u64),
    /// An attempt failed, and the next is not due yet.
    Retrying,
    /// This process is one of a cluster, and has no share of the provider's limits for the moment.
    Share,
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Share => f.write_str("asking for a share of the cluster's limit"),
            Self::Concurrency(most) => write!(f, "at its limit of {most} calls at once"),
            Self::SlowStart(most) => write!(f, "starting with {most} calls at once"),
            Self::Requests(limit) => write!(f, "at its limit of {limit} requests a minute"),
            Self::OutputTokens(limit) => write!(f, "at its limit of {limit} output tokens a minute"),
            Self::Tokens(limit) => write!(f, "at its limit of {limit} tokens a minute"),
            Self::Paused => f.write_str("paused by its rate limit"),
            Self::Outage => f.write_str("paused until it answers again"),
            Self::Busy(most) => write!(f, "it takes only {most} calls at once"),
            Self::Throttled(pace) => write!(f, "slowed to {pace} requests a minute after refusals"),
            Self::Retrying => f.write_str("retrying after an error"),
        }
    }
}

/// One thing that stands in a call's way.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hold {
    pub(super) reason: WaitReason,
    /// `None` when it takes the end of another call.
    pub(super) until: Option<Instant>,
}

impl Hold {
    pub(super) fn timed(reason: WaitReason, until: Option<Instant>) -> Option<Self> {
        until.map(|until| Self { reason, until: Some(until) })
    }

    /// The one that lasts longest.
    pub(super) fn longest(holds: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        holds.into_iter().flatten().max_by_key(|hold| hold.until)
    }
}
