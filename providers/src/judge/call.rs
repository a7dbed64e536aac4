//! What one call brings to its judgement: its settings, its size, and its earlier attempts.

use std::time::Duration;

use convoke_domain::{Message, Prompt, ProviderSettings};
use tokio::time::Instant;

use super::{Role, Verdict};
use crate::{Blame, ModelError, error::Guess};

/// A history shorter than this, in bytes, is not what overflows a model's window.
const SHORT_HISTORY: usize = 2_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(super) max_retries: u32,
    pub(super) patience: Duration,
    pub(super) has_fallback: bool,
    pub(crate) bytes: u64,
    /// Whether it has earlier turns that a summary could replace.
    pub(super) has_history: bool,
    /// The serials of its first attempt, its last but one, and its last.
    pub(crate) first: Option<u64>,
    pub(super) previous: Option<u64>,
    pub(super) latest: Option<u64>,
    pub(super) attempts: u32,
    /// Its failures before the latest that no trouble of the provider explains: other errors, and rate limits.
    pub(crate) failures: [u32; 2],
    /// Whether it has failed before and after another call's answer.
    pub(super) is_singled_out: bool,
    /// Whether a probe has been answered right after it failed.
    pub(super) is_suspect: bool,
    pub(super) first_sent: Option<Instant>,
}

impl Call {
    pub(crate) fn new(provider: &ProviderSettings, prompt: &Prompt, bytes: u64, has_fallback: bool) -> Self {
        let mut turns =
            prompt.messages.iter().skip_while(|message| !matches!(message, Message::Assistant(_)));
        let mut size = 0;
        Self {
            max_retries: provider.max_retries,
            patience: provider.outage_patience,
            has_fallback,
            bytes,
            has_history: turns.any(|message| {
                size += message.size();
                size >= SHORT_HISTORY
            }),
            first: None,
            previous: None,
            latest: None,
            attempts: 0,
            failures: [0; 2],
            is_singled_out: false,
            is_suspect: false,
            first_sent: None,
        }
    }

    pub(crate) fn sent(&mut self, serial: u64, role: Role, now: Instant) {
        self.is_suspect = role == Role::Suspect;
        self.first.get_or_insert(serial);
        self.first_sent.get_or_insert(now);
        self.previous = self.latest.replace(serial);
        self.attempts = self.attempts.saturating_add(1);
    }

    /// A short `outage_patience` is not meant to give up on a rate limit.
    pub(super) fn rate_limit_patience(&self) -> Duration {
        self.patience.max(ProviderSettings::DEFAULT_OUTAGE_PATIENCE)
    }

    /// For a request that is larger than a limit on tokens, which a summary of its history may mend.
    pub(crate) fn blame_for_size(&self) -> Blame {
        if self.has_history { Blame::Length } else { Blame::Request }
    }

    /// `error`, as what the call ends with.
    pub(crate) fn final_error(&self, error: ModelError, blame: Blame) -> ModelError {
        let error = match (blame, self.attempts) {
            (Blame::Outlasted, _) if error.guess() == Guess::RateLimit => {
                let minutes = self.rate_limit_patience().as_secs() / 60;
                error.noting(format_args!("no call gets through within {minutes} minutes; try again later"))
            }
            (Blame::Outlasted, _) => error
                .noting(format_args!("no call gets through within `outage_patience`, {:?}", self.patience)),
            (_, 0 | 1) => error,
            (_, attempts) => error.noting(format_args!("tried {attempts} times")),
        };
        error.blaming(blame)
    }

    /// Takes in the verdict on its latest attempt, before the next.
    pub(crate) fn retry(&mut self, verdict: &Verdict) {
        (self.failures, self.is_singled_out) = (verdict.failures, verdict.is_singled_out);
    }
}
