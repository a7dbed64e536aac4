//! What the results are written as.

use std::{
    io::{self, IsTerminal},
    path::Path,
    str::FromStr,
};

use crate::{FileName, InvalidOption, OutputError, Shape};

/// Endings that promise a format which convoke does not write.
const OTHER_FORMATS: [&str; 18] = [
    "xlsm", "xlsb", "xls", "ods", "numbers", "arrow", "feather", "avro", "orc", "pkl", "db", "sqlite",
    "docx", "pdf", "zip", "zst", "bz2", "xz",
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
    /// Whether each row has `correct`.
    pub is_scored: bool,
    /// For a pipeline: the rows that come out of its last step, whose answers are among their columns.
    pub(crate) steps: Option<Shape>,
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
    /// An Excel workbook.
    Xlsx,
    /// Apache Parquet.
    Parquet,
}

impl OutputFormat {
    /// Whether its cells have types, and it is not text.
    pub(super) fn is_typed(self) -> bool {
        matches!(self, Self::Xlsx | Self::Parquet)
    }
}

impl FromStr for OutputFormat {
    type Err = InvalidOption;

    fn from_str(name: &str) -> Result<Self, InvalidOption> {
        match name.to_ascii_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "json" => Ok(Self::Json),
            "csv" => Ok(Self::Csv),
            "tsv" => Ok(Self::Tsv),
            "xlsx" => Ok(Self::Xlsx),
            "parquet" | "pq" => Ok(Self::Parquet),
            _ => Err(InvalidOption("jsonl, json, csv, tsv, xlsx or parquet")),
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
        let named = extension.parse::<OutputFormat>().ok();
        let format = self.format.or(named).unwrap_or(OutputFormat::JsonLines);
        match path.zip(named) {
            Some((path, named)) if named != format && (named.is_typed() || format.is_typed()) => {
                Err(OutputError::WrongName(path.display().to_string()))
            }
            None if path.is_none() && format.is_typed() && io::stdout().is_terminal() => {
                Err(OutputError::NotForTerminal)
            }
            _ => Ok((format, is_compressed)),
        }
    }
}
