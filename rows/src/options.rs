//! Where an input is, and how to read it.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use crate::{InvalidOption, read::is_document};

/// Where rows come from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A file, a named pipe, a folder or a glob.
    Path(PathBuf),
    /// Standard input.
    Stdin,
    /// A file's content, such as JSON Lines that a program has made.
    Bytes(Arc<[u8]>),
}

impl Source {
    /// What a command line means by `argument`: `-` is stdin.
    pub fn from_argument(argument: impl Into<PathBuf>) -> Self {
        let path = argument.into();
        if path == Path::new("-") { Self::Stdin } else { Self::Path(path) }
    }

    /// Where the relative paths in its rows start: beside a table, and otherwise at the working directory.
    pub fn folder(&self) -> &Path {
        let table = match self {
            Self::Path(path) if path.is_file() && !path.starts_with("/dev") && !is_document(path) => {
                Some(path)
            }
            _ => None,
        };
        table.and_then(|path| path.parent()).unwrap_or(Path::new(""))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Stdin => f.write_str("stdin"),
            Self::Bytes(_) => f.write_str("the input"),
        }
    }
}

/// How to read an input. Start from the default, which works out whatever is left unset.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// Makes a row's intent, in Jinja syntax. Without it, the `intent` column or the only column does.
    pub template: Option<String>,
    /// The file that the template came from, which is no row of a folder that holds it.
    pub template_file: Option<PathBuf>,
    /// Leaves out the rows of which this Jinja expression is not true.
    pub condition: Option<String>,
    /// Stops after this many rows, not counting those that `condition` leaves out.
    pub limit: Option<usize>,
    /// Takes only this many of those rows, at random, from the ones that have something to ask. They keep their order.
    pub sample: Option<usize>,
    /// Decides which rows the sample has.
    pub seed: u64,
    /// `--format`.
    pub format: Option<Format>,
    /// `--delimiter`.
    pub delimiter: Option<Delimiter>,
    /// `--encoding`. A byte-order mark overrules it.
    pub encoding: Option<Encoding>,
    /// `--header-line`: the line of a table that names its columns, from 1. Lines above it are skipped.
    pub header_line: Option<u64>,
    /// `--no-header`: a table's first line is a row, and its columns are `column_1`, `column_2`, and so on.
    pub no_header: bool,
    /// `--quote`. Without it, a quoted cell whose lines look like rows is refused.
    pub quote: Option<Quote>,
    /// `--rows`: the key under which a JSON object has the rows. Dots lead into the objects within it.
    pub rows: Option<String>,
    /// `--sheet`: the name of a workbook's sheet, or its number among the visible ones, from 1.
    pub sheet: Option<String>,
    /// The columns that hold the paths of files to go with each row. A pipeline sets this from its steps.
    pub attach: Vec<String>,
    /// Attached files are checked, and not kept in the loom, so the rows can be planned but not run.
    pub dry_run: bool,
    /// The loom, whose files are no rows of a folder that holds them.
    pub loom: Option<PathBuf>,
}

/// The shape of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A table with a header, and commas or another delimiter.
    Csv,
    /// A table with a header and tabs.
    Tsv,
    /// JSON Lines or a JSON array, of objects or strings.
    Json,
    /// One intent a line.
    Text,
    /// An Excel workbook.
    Xlsx,
    /// Apache Parquet.
    Parquet,
}

impl FromStr for Format {
    type Err = InvalidOption;

    fn from_str(name: &str) -> Result<Self, InvalidOption> {
        match name.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "tsv" => Ok(Self::Tsv),
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "text" => Ok(Self::Text),
            "xlsx" => Ok(Self::Xlsx),
            "parquet" | "pq" => Ok(Self::Parquet),
            _ => Err(InvalidOption("csv, tsv, json, jsonl, xlsx, parquet or text")),
        }
    }
}

/// What separates the cells of a table. Parses from one character, or `tab`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delimiter(pub(crate) char);

impl FromStr for Delimiter {
    type Err = InvalidOption;

    fn from_str(text: &str) -> Result<Self, InvalidOption> {
        match text.parse() {
            Ok(character) if !matches!(character, '"' | '\r' | '\n') => Ok(Self(character)),
            _ if text == "\\t" || text.eq_ignore_ascii_case("tab") => Ok(Self('\t')),
            _ => Err(InvalidOption("one character, such as ';', or `tab`")),
        }
    }
}

/// What a quote at the start of a table's cell means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quote {
    /// The cell goes on to the closing quote, across delimiters and lines.
    Double,
    /// It is text.
    None,
}

impl FromStr for Quote {
    type Err = InvalidOption;

    fn from_str(name: &str) -> Result<Self, InvalidOption> {
        match name.to_ascii_lowercase().as_str() {
            "double" | "\"" => Ok(Self::Double),
            "none" => Ok(Self::None),
            _ => Err(InvalidOption("none or double")),
        }
    }
}

/// What a file's name says of its format.
#[derive(Debug, Default)]
pub(crate) struct FileName {
    /// In lower case, and from before any `.gz`.
    pub(crate) extension: String,
    pub(crate) is_compressed: bool,
}

impl FileName {
    pub(crate) fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let inner = name.strip_suffix(".gz");
        let extension = inner.unwrap_or(&name).rsplit_once('.').map_or("", |(_, extension)| extension);
        Self { extension: extension.to_owned(), is_compressed: inner.is_some() }
    }
}

/// A text encoding. Parses from any label of the WHATWG Encoding Standard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = InvalidOption;

    fn from_str(label: &str) -> Result<Self, InvalidOption> {
        // Python's and iconv's spellings, such as latin-1 and utf_8, differ only in punctuation.
        [label.to_owned(), label.replace('_', "-"), label.replace(['-', '_'], "")]
            .iter()
            .find_map(|label| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()))
            .map(Self)
            .ok_or(InvalidOption("an encoding, such as utf-8, utf-16le, windows-1252 or shift_jis"))
    }
}
