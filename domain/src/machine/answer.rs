//! Holding an answer to its schema.

use serde_json::Value;

use crate::{Schema, labels};

/// The answer that a model meant by `given`, or what is wrong with it.
///
/// Text counts as the JSON that it spells, bare or in a code fence. A label counts however it is wrapped.
pub(super) fn conform(schema: Option<&Schema>, given: Value) -> Result<Value, String> {
    let Some(schema) = schema else { return Ok(given) };
    let text = given.as_str().map(str::trim);
    let spelt = text.and_then(|text| serde_json::from_str(text).ok().or_else(|| last_fenced(text)));
    // What is wrong with the JSON says more than that text is no object.
    let mut readings = spelt.into_iter().chain(text.map(Value::from)).chain([given.clone()]);
    let first = readings.next().unwrap_or_default();
    match schema.check(&first) {
        Ok(()) => Ok(first),
        Err(problems) => {
            let label = || labels::meant(schema.as_json(), &first).cloned();
            let mut readings = readings.chain(std::iter::once_with(label).flatten());
            readings.find(|reading| schema.check(reading).is_ok()).ok_or(problems)
        }
    }
}

fn last_fenced(text: &str) -> Option<Value> {
    let openings = text.match_indices("```").map(|(at, fence)| &text[at + fence.len()..]);
    let blocks = openings.filter_map(|rest| {
        let rest = rest.strip_prefix("json").or(rest.strip_prefix("JSON")).unwrap_or(rest);
        // Parsed before the closing fence is looked for, since a string in it may hold a fence.
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let value = values.next()?.ok()?;
        rest[values.byte_offset()..].trim_start().starts_with("```").then_some(value)
    });
    blocks.last()
}
