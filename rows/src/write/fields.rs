//! Rows that stand beside fields of the caller's choosing, and not beside a result.

use std::{io, path::Path, sync::Arc};

use serde_json::{Map, Value};

use super::{Layout, Output, columns::Columns};
use crate::{OutputError, OutputOptions, Results, RowInput};

impl Output {
    /// Prepares to write rows of `results` to `path`, each with these `input_columns` and then these `fields`.
    pub fn of_fields(
        path: &Path,
        results: &[&Results],
        input_columns: &[String],
        fields: &[&str],
    ) -> Result<Self, OutputError> {
        let path = Some(path).filter(|&path| path != Path::new("-"));
        let (format, is_compressed) = OutputOptions::default().format_of(path)?;
        let inputs = Vec::from_iter(input_columns.iter().map(|name| Arc::from(&**name)));
        let layout = Layout {
            format,
            is_compressed,
            chosen: None,
            table: Some(Columns::beside(&inputs, fields)),
            input_columns: Vec::new(),
            answer_fields: Vec::new(),
            is_scored: false,
            step_columns: None,
        };
        let inputs = Vec::from_iter(results.iter().map(|results| results.as_input()));
        // A file with no rows is a finding too, and replaces an older one.
        Ok(Self { has_answer: true, ..Self::open(path, &inputs, layout)? })
    }

    /// Writes the next row of an output that [`of_fields`](Self::of_fields) made.
    pub fn write_fields(&mut self, input: &RowInput, fields: &Map<String, Value>) -> Result<(), OutputError> {
        let fields = serde_json::to_string(fields).map_err(io::Error::from);
        self.put(input, fields.map(|fields| format!(r#"{{"input":{},{}"#, input.as_json(), &fields[1..])))
    }
}
