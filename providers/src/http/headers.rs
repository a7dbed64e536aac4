//! Rate limits and waits, as response headers give them. What can't be read counts as not said.

use std::{ops::RangeInclusive, time::Duration};

use http::{HeaderMap, HeaderName, header::AsHeaderName};
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};

use crate::{Allowance, RateReport};

/// The headers of an allowance's limit, what remains of it, and when it is full again.
type Names = [HeaderName; 3];

static REQUESTS: Names =
    names(["x-ratelimit-limit-requests", "x-ratelimit-remaining-requests", "x-ratelimit-reset-requests"]);
static TOKENS: Names =
    names(["x-ratelimit-limit-tokens", "x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens"]);
static ANTHROPIC_REQUESTS: Names = names([
    "anthropic-ratelimit-requests-limit",
    "anthropic-ratelimit-requests-remaining",
    "anthropic-ratelimit-requests-reset",
]);
static ANTHROPIC_TOKENS: Names = names([
    "anthropic-ratelimit-tokens-limit",
    "anthropic-ratelimit-tokens-remaining",
    "anthropic-ratelimit-tokens-reset",
]);
static ANTHROPIC_INPUT: Names = names([
    "anthropic-ratelimit-input-tokens-limit",
    "anthropic-ratelimit-input-tokens-remaining",
    "anthropic-ratelimit-input-tokens-reset",
]);
static ANTHROPIC_OUTPUT: Names = names([
    "anthropic-ratelimit-output-tokens-limit",
    "anthropic-ratelimit-output-tokens-remaining",
    "anthropic-ratelimit-output-tokens-reset",
]);
/// In seconds, with room for the rounding of what remains.
const ABOUT_A_DAY: RangeInclusive<f64> = 82_000.0..=87_000.0;

const fn names([limit, remaining, reset]: [&'static str; 3]) -> Names {
    [HeaderName::from_static(limit), HeaderName::from_static(remaining), HeaderName::from_static(reset)]
}

pub(super) fn rates(headers: &HeaderMap) -> RateReport {
    RateReport {
        requests: allowance(headers, &REQUESTS)
            .filter(|requests| !is_daily(headers, requests))
            .or_else(|| allowance(headers, &ANTHROPIC_REQUESTS)),
        tokens: [&TOKENS, &ANTHROPIC_INPUT, &ANTHROPIC_TOKENS]
            .into_iter()
            .find_map(|names| allowance(headers, names)),
        output_tokens: allowance(headers, &ANTHROPIC_OUTPUT),
    }
}

/// Groq gives its requests for a day under the names that others use for a minute's. Where a gateway hides
/// that it is Groq, the limit shows itself by taking a day to refill.
fn is_daily(headers: &HeaderMap, requests: &Allowance) -> bool {
    let used = requests.remaining.map_or(0, |left| requests.per_minute.saturating_sub(left));
    let refill = requests.reset.unwrap_or_default().as_secs_f64() * requests.per_minute as f64 / used as f64;
    headers.contains_key("x-groq-region") || ABOUT_A_DAY.contains(&refill)
}

pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let millis =
        text(headers, "retry-after-ms").and_then(|millis| seconds(millis.parse::<f64>().ok()? / 1e3));
    millis.or_else(|| duration(text(headers, "retry-after")?))
}

pub(super) fn should_retry(headers: &HeaderMap) -> Option<bool> {
    text(headers, "x-should-retry")?.to_ascii_lowercase().parse().ok()
}

fn allowance(headers: &HeaderMap, [limit, remaining, reset]: &Names) -> Option<Allowance> {
    let count = |name| text(headers, name)?.parse::<f64>().ok().filter(|n| n.is_finite() && *n >= 0.0);
    let limit = count(limit).filter(|limit| *limit >= 1.0)?;
    let reset = text(headers, reset).and_then(duration);
    Some(Allowance::new(limit as u64, count(remaining).map(|left| left as u64), reset))
}

fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// Plain seconds, a span such as `6m0s`, or a date.
pub(super) fn duration(text: &str) -> Option<Duration> {
    if let Ok(plain) = text.parse() {
        return seconds(plain);
    }
    let span = text.parse::<SignedDuration>().ok().or_else(|| {
        let date = text.parse().or_else(|_| DateTimeParser::new().parse_timestamp(text)).ok()?;
        Some(Timestamp::now().duration_until(date))
    });
    span?.try_into().ok()
}

fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok()
}
