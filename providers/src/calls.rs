//! Tool calls as every adapter reads them, and as every server accepts them back.

use std::{borrow::Cow, collections::HashSet};

use convoke_domain::ToolCall;
use serde_json::{Map, Value, json};

const LONGEST_NAME: usize = 64;

/// Arguments as text, whether they came as text or already parsed.
pub(crate) fn as_text(arguments: Value) -> String {
    match arguments {
        Value::String(text) => text,
        Value::Null => String::new(),
        parsed => parsed.to_string(),
    }
}

/// Gives the calls that follow `position` messages distinct ids, and `{}` where they have no arguments.
pub(crate) fn mend(calls: &mut [ToolCall], position: usize) {
    let several = calls.len() > 1;
    let mut taken = HashSet::new();
    for (index, call) in calls.iter_mut().enumerate() {
        if call.id.trim().is_empty() || (several && !taken.insert(call.id.clone())) {
            // Nine letters and digits: the one form that every server accepts.
            call.id = format!("c{position:05}{index:03}");
        }
        if call.arguments.trim().is_empty() {
            "{}".clone_into(&mut call.arguments);
        }
        // Some gateways encode arguments that are already text.
        if call.arguments.starts_with('"')
            && let Some(inner) =
                serde_json::from_str::<String>(&call.arguments).ok().filter(|inner| is_object(inner))
        {
            call.arguments = inner;
        }
    }
}

/// The arguments to send back, as text. Servers that parse the history refuse all of it over any that are
/// no object.
pub(crate) fn arguments_text(call: &ToolCall) -> Cow<'_, str> {
    if is_object(&call.arguments) { Cow::Borrowed(&call.arguments) } else { wrapped(call).to_string().into() }
}

/// The arguments to send back, as the object that they must be.
pub(crate) fn arguments_object(call: &ToolCall) -> Value {
    serde_json::from_str::<Map<_, _>>(&call.arguments).map_or_else(|_| wrapped(call), Value::from)
}

fn wrapped(call: &ToolCall) -> Value {
    json!({ "invalid_json": call.arguments })
}

pub(crate) fn is_object(text: &str) -> bool {
    text.trim_start().starts_with('{') && convoke_domain::json::is_valid(text)
}

/// `name` in the form that every provider accepts. A model may have called a tool that can't exist.
pub(crate) fn name(name: &str) -> Cow<'_, str> {
    let opening = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
    if opening.is_none() && name.len() <= LONGEST_NAME && name.chars().all(is_plain) {
        return name.into();
    }
    let rest = name.chars().map(|c| if is_plain(c) { c } else { '_' });
    opening.into_iter().chain(rest).take(LONGEST_NAME).collect()
}

/// Whether `c` may stand in a name or an id.
pub(crate) fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
