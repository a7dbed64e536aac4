//! A line of the JSON log.

use std::{fmt, time::SystemTime};

use convoke::{Redactor, text::inert_json};
use serde_json::{Map, Value};
use tracing::{
    Level,
    field::{Field, Visit},
};

#[derive(Debug)]
pub struct LogLine(Map<String, Value>);

impl LogLine {
    pub fn new(level: Level, message: &str) -> Self {
        let mut line = Self(Map::new());
        line.set("time", humantime::format_rfc3339_millis(SystemTime::now()).to_string());
        line.set("level", level.as_str().to_ascii_lowercase());
        line.set("message", message);
        line
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// Each value is redacted, and not the whole text, which that could leave as no JSON.
    pub fn render(self, redactor: &Redactor) -> String {
        let mut line = Value::Object(self.0);
        redactor.redact_json(&mut line);
        format!("{}\n", inert_json(&line.to_string()))
    }
}

impl Visit for LogLine {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value);
    }
}
