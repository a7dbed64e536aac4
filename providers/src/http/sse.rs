//! Server-sent events, from their lines.
//!
//! Written by hand because gateways break the format in ways that a conforming parser reads as lost events: they
//! leave out the blank line between events, or the `data:` before one.

use convoke_domain::json;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

/// What Chat Completions sends last, and gateways send in every format.
pub(super) const DONE: &str = "[DONE]";

#[derive(Default, Deserialize)]
#[serde(from = "Framed")]
pub(crate) struct SseEvent {
    /// Empty unless the server named it.
    pub(crate) name: String,
    pub(crate) data: String,
}

/// An event as JSON on one line: its name, and its data as an object or else as text. Escaping every event, and
/// reading that back, would take a third of a stream's CPU.
type Framed = (String, Option<Box<RawValue>>, String);

impl Serialize for SseEvent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let object = Some(&self.data).filter(|data| data.starts_with('{') && !data.contains('\n'));
        let object = object.and_then(|data| serde_json::from_str::<&RawValue>(data).ok());
        (&self.name, object, if object.is_some() { "" } else { &self.data }).serialize(serializer)
    }
}

impl From<Framed> for SseEvent {
    fn from((name, object, text): Framed) -> Self {
        Self { name, data: object.map_or(text, |object| Box::<str>::from(object).into()) }
    }
}

#[derive(Default)]
pub(super) struct Parser {
    event: SseEvent,
    data_lines: usize,
}

impl Parser {
    /// Takes a line without its ending, and gives the event that the line closes.
    pub(super) fn line(&mut self, line: &str) -> Option<SseEvent> {
        let line = line.trim_start_matches('\u{feff}');
        if line.trim_ascii().is_empty() {
            return self.flush();
        }
        let (field, value) = match line.split_once(':') {
            _ if line.starts_with('{') && json::is_valid(line) => ("data", line),
            Some((field, value)) => (field, value.strip_prefix(' ').unwrap_or(value)),
            None => (line, ""),
        };
        let begins_another = match field {
            "data" | "error" => self.is_complete(),
            "event" => !self.event.name.is_empty() && self.is_complete(),
            _ => return None,
        };
        let closed = if begins_another { self.flush() } else { None };
        match field {
            "event" => value.trim().clone_into(&mut self.event.name),
            // llama-server has reported errors in a field of this name.
            "error" => {
                field.clone_into(&mut self.event.name);
                self.add_data(value);
            }
            _ => self.add_data(value),
        }
        closed
    }

    /// Closes the event so far, and gives it if it has data.
    pub(super) fn flush(&mut self) -> Option<SseEvent> {
        Some(std::mem::take(self).event).filter(|event| !event.data.trim().is_empty())
    }

    fn add_data(&mut self, line: &str) {
        if self.data_lines > 0 {
            self.event.data.push('\n');
        }
        self.event.data.push_str(line);
        self.data_lines += 1;
    }

    /// Only a first line is tested, so that an event of many lines is not parsed again for each.
    fn is_complete(&self) -> bool {
        self.data_lines == 1 && (self.event.data.trim() == DONE || json::is_valid(&self.event.data))
    }
}
