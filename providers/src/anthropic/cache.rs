//! Where the cache markers go. A write costs a quarter more than plain input, and a read a tenth of it.

use serde_json::{Value, json};

use super::history::USER;
use crate::{Request, turns::Turn};

pub(super) fn mark(request: &Request, tools: &mut [Value], system: &mut [Value], turns: &mut [Turn]) {
    // Every run of an agent opens alike, tools first.
    let opening = system.last_mut().or(tools.last_mut());
    // The end of the request before is marked too, since the provider looks back only twenty blocks for it.
    let ends =
        turns.iter_mut().rev().filter(|turn| turn.role == USER).filter_map(|turn| turn.parts.last_mut());
    for block in opening.into_iter().chain(ends.take(if request.caches_history() { 2 } else { 0 })) {
        block["cache_control"] = json!({ "type": "ephemeral" });
    }
}
