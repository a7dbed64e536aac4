//! What the results are written as.

use std::{path::Path, str::FromStr};

use crate::{FileName, InvalidOption, OutputError};

/// Endings that promise a format which convoke does not write.
const OTHER_FORMATS: [&str; 21] = [
    "xlsx", "xlsm", "xlsb", "xls", "ods", "numbers", "parquet", "pq", "arrow", "feather", "avro", "orc",
    "pkl", "db", "sqlite", "docx", "pdf", "zip", "zst", "bz2", "xz",
];

/// How to write results. Start from the default, which goes by the file's name and writes every column.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OutputOptions {
    /// `--output-format`.
    pub format: Option<OutputFormat>,
    /// `--columns`: only these, by the names that a table gives them.
    pub columns: Option<Vec<String>>,
    /// The fields that an answer can have, if they are known. A mistyped column is then refused at once.
    pub answer_fields: Option<Vec<String>>,
}

/// The shape of an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// An object a line.
    JsonLines,
    /// One array of objects.
    Json,
    /// A table with commas.
    Csv,
    /// A table with tabs.
    Tsv,
}

impl FromStr for OutputFormat {
    type Err = InvalidOption;

    fn from_str(name: &str) -> Result<Self, InvalidOption> {
        match name.to_ascii_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "json" => Ok(Self::Json),
            "csv" => Ok(Self::Csv),
            "tsv" => Ok(Self::Tsv),
            "xlsx" | "parquet" => {
                Err(InvalidOption("jsonl, json, csv or tsv; convoke can't write xlsx or Parquet yet"))
            }
            _ => Err(InvalidOption("jsonl, json, csv or tsv")),
        }
    }
}

impl OutputOptions {
    /// The format for `path`, and whether it is compressed.
    pub(super) fn format_of(&self, path: Option<&Path>) -> Result<(OutputFormat, bool), OutputError> {
        let FileName { extension, is_compressed } = path.map(FileName::of).unwrap_or_default();
        if let Some(path) = path.filter(|_| OTHER_FORMATS.contains(&&*extension)) {
            return Err(OutputError::OtherFormat { target: path.display().to_string(), extension });
        }
        Ok((self.format.or(extension.parse().ok()).unwrap_or(OutputFormat::JsonLines), is_compressed))
    }
}
