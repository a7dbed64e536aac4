//! What can be wrong with an input or an output.

use std::{fmt, io};

use convoke_domain::text::one_line;

use crate::{JinjaError, MAX_COLUMNS, MAX_DEPTH, MAX_ROW_BYTES};

/// Where in an input a row is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Line(u64),
    /// Of a sheet.
    Row(u64),
    /// The row is a whole file.
    File,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Row(number) => write!(f, "row {number}"),
            Self::File => f.write_str("a file"),
        }
    }
}

/// An input that can't be used. Its message names the file, the line, the cause and the fix.
#[derive(Debug)]
pub struct InputError {
    origin: Option<String>,
    sheet: Option<Box<str>>,
    line: Option<u64>,
    /// Whether the file has rows and no lines.
    counts_rows: bool,
    problem: Problem,
}

impl InputError {
    /// The line, or the row of a sheet, at fault, counted from 1, when one is.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    pub(crate) fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The first origin stays, so that a file is named and not its folder.
    pub(crate) fn within(self, origin: String) -> Self {
        Self { origin: self.origin.or(Some(origin)), ..self }
    }

    pub(crate) fn on_sheet(self, name: &str) -> Self {
        Self { sheet: Some(shown(name).into()), ..self.in_rows() }
    }

    pub(crate) fn in_rows(self) -> Self {
        Self { counts_rows: true, ..self }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(origin) = &self.origin else { return self.problem.fmt(f) };
        f.write_str(origin)?;
        if let Some(sheet) = &self.sheet {
            write!(f, ", sheet `{sheet}`")?;
        }
        if let Some(number) = self.line {
            write!(f, ", {}", if self.counts_rows { Place::Row(number) } else { Place::Line(number) })?;
        }
        write!(f, ": {}", self.problem)
    }
}

impl std::error::Error for InputError {}

impl From<Problem> for InputError {
    fn from(problem: Problem) -> Self {
        Self { origin: None, sheet: None, line: None, counts_rows: false, problem }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("can't be read: {0}")]
    Unreadable(io::Error),
    #[error("can't keep the rows in a temporary file: {0}; set TMPDIR to a folder with room")]
    Spool(io::Error),
    #[error(
        "this is {0}; give an xlsx workbook, Parquet, or a CSV, TSV, JSON or text file, best saved as UTF-8"
    )]
    NotText(&'static str),
    #[error("this is {0}; save it as .xlsx or .csv")]
    OtherSpreadsheet(&'static str),
    #[error("the workbook is damaged ({0}); open it in a spreadsheet and save it again")]
    Damaged(String),
    #[error("this is not a whole, readable Parquet file ({0}); copy or write it again")]
    DamagedParquet(String),
    #[error(
        "the column `{0}` has Parquet's INTERVAL type, which convoke can't read; write it as text or a number"
    )]
    Interval(String),
    #[error("the workbook unpacks to more than the limit of {} MiB; save the sheet as CSV", .0 >> 20)]
    WorkbookTooLarge(u64),
    #[error("from a pipe or gzip, a workbook or a Parquet file has a limit of {} MiB; give the file itself", .0 >> 20)]
    PipeTooLarge(u64),
    #[error("there is no sheet `{}`; --sheet takes the name or the number of {sheets}", shown(.name))]
    UnknownSheet { name: String, sheets: String },
    #[error(
        "the sheets {0} could each be meant; choose one with --sheet, and run a batch for each that you need"
    )]
    SeveralSheets(String),
    #[error("{0} is for {1}, which this is not")]
    NotFor(&'static str, &'static str),
    #[error(
        "the formula in {0} has no saved value; open the workbook in a spreadsheet and save it, which \
         calculates it"
    )]
    NoValue(String),
    #[error("there is no such file, and it is not a valid glob: {0}")]
    BadGlob(String),
    #[error("no text file has this name, lies in it or matches it{0}")]
    NoFiles(String),
    #[error(
        "this is not valid {0}; save the file as UTF-8, or name its encoding, as in --encoding windows-1252 \
         for a file from Excel in Western Europe or the Americas"
    )]
    Malformed(&'static str),
    #[error(
        "this is binary data; give a workbook, or a CSV, TSV, JSON or text file. For UTF-16 with no \
         byte-order mark, pass --encoding utf-16le or utf-16be"
    )]
    Binary,
    #[error("there are no rows in it")]
    NoRows,
    #[error("there are no rows below the header; if that line is itself a row, pass --no-header")]
    OnlyHeader,
    #[error("the row is longer than the limit of {} MiB", MAX_ROW_BYTES >> 20)]
    RowTooLong,
    #[error("the row nests deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the row has more than the limit of {MAX_COLUMNS} columns")]
    TooManyColumns,
    #[error(
        "a quote opens here and is not closed at the end of its cell; if this file's quotes are just text, \
         pass --quote none, or else write a quote inside a cell as \"\""
    )]
    UnclosedQuote,
    #[error("a quote opens here and is still open at a row's limit of {} MiB; if it is just text, pass --quote none", MAX_ROW_BYTES >> 20)]
    QuoteTooLong,
    #[error(
        "a quote opens here and takes in lines that look like rows; pass --quote none if this file's quotes \
         are just text, or --quote double if those lines are one cell"
    )]
    SwallowedRows,
    #[error(
        "nothing shows that `{}` is a header and not the first row; pass --no-header if it is a row (the \
         columns are then column_1, column_2, …), or --header-line {line} if it is the header",
        shown(.cells)
    )]
    NoHeader { cells: String, line: u64 },
    #[error("two columns are named `{}`; rename one", shown(.0))]
    RepeatedColumn(String),
    #[error("the header is repeated here; delete this row")]
    RepeatedHeader,
    #[error(
        "the row has {found} cells and the header has {expected}; put quotes around a cell that holds \
         {delimiter:?}, name every column, or correct the guess with --delimiter or --header-line"
    )]
    TooManyCells { found: usize, expected: usize, delimiter: char },
    #[error("this is not valid JSON: {0}")]
    Json(String),
    #[error("a row must be a JSON object or a string, and this is `{}`", shown(.0))]
    NotARow(String),
    #[error("there are several lists of objects, {0}; name the one with the rows, as in --rows KEY")]
    SeveralLists(String),
    #[error("there is no list under `{key}`; the other keys are {keys}")]
    UnknownKey { key: String, keys: String },
    #[error("--rows names a key of a JSON object, and this is not one")]
    NoKeys,
    #[error("the template is not valid: {0}")]
    TemplateSyntax(String),
    #[error("the template fails on this row: {0}")]
    Render(String),
    #[error(
        "`{column}` is used as a condition, and it holds both `{no}` and `{other}`, so `{no}` may be \
         false or just text; compare it, as in `{column} != \"\"` for any text, or `{column} not in [\"{no}\", \"\"]`"
    )]
    DoubtfulNo { column: Box<str>, no: Box<str>, other: Box<str> },
    #[error("the template has `{{{0}}}`, which is plain text; write `{{{{ {0} }}}}` to put the column there")]
    SingleBraces(String),
    #[error("the template names `{}`, which this row lacks; {advice}", shown(.name))]
    UnknownColumn { name: String, advice: String },
    #[error("there is no `intent` column among {columns}; say what to ask, as in --template '{example}'")]
    NoIntent { columns: String, example: String },
    #[error(
        "`{}` holds a list or an object, not an intent; give a --template or, if it holds the rows, \
         name their key with --rows",
        shown(.0)
    )]
    NestedIntent(String),
    #[error("there is no column `{name}` to attach among {columns}")]
    NoFileColumn { name: String, columns: String },
    #[error("say what to ask about each file, as in --template 'Describe this.'")]
    NothingAskedOfFiles,
    #[error("{0}")]
    Condition(JinjaError),
    #[error("the condition is true of none of its {0} rows")]
    NoneChosen(u64),
    #[error("it has no `result` column, so it is not a batch's output, or was written without that column")]
    NotResults,
    #[error("no row has anything to ask: in each, {0} is empty")]
    AllSkipped(String),
}

impl Problem {
    pub(crate) fn no_header(first: &[String], line: u64) -> InputError {
        let cells: Vec<&str> = first.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty()).collect();
        Self::NoHeader { cells: cells.join(", "), line }.at(line)
    }

    pub(crate) fn at(self, line: u64) -> InputError {
        InputError { line: Some(line), ..self.into() }
    }
}

/// Text from a file, made fit for a message.
pub(crate) fn shown(text: &str) -> String {
    one_line(text, 60)
}

/// The first few of `names`, for a message.
pub(crate) fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let first: Vec<String> = names.by_ref().take(12).map(|name| format!("`{}`", shown(name))).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// Text that names no format, delimiter or encoding.
#[derive(Clone, Debug, thiserror::Error)]
#[error("expected {0}")]
pub struct InvalidOption(pub(crate) &'static str);

/// Results that can't be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutputError {
    /// The reader of a pipe has gone, as `head` does. It calls for no message.
    #[error("the output was closed")]
    Closed,
    /// Writing there would destroy the input.
    #[error("{0} is the batch's input, or part of it; write the results to another file")]
    IsInput(String),
    /// The next run would read it as one of the rows.
    #[error(
        "{0} would be one of the files that the batch reads; with --columns, write the results elsewhere"
    )]
    AmongInputs(String),
    /// The name promises a format that convoke does not write, so nothing would then open it.
    #[error(
        "convoke can't write a .{extension} file such as {target}; end the name in .csv, .tsv, .xlsx, .parquet, .json or .jsonl, with .gz to compress it"
    )]
    OtherFormat {
        /// The path as it was given.
        target: String,
        /// Its ending.
        extension: String,
    },
    /// No program would open it.
    #[error("{0} would not be what its name says; give it the ending of its format, such as .csv or .xlsx")]
    WrongName(String),
    /// Only a program can read the format.
    #[error("a workbook or a Parquet file can't be shown on a terminal; write it to a file")]
    NotForTerminal,
    /// The rows don't fit a sheet.
    #[error("a sheet holds {most} rows, and the input has {rows}; write Parquet or CSV")]
    TooManyRows {
        /// How many there are.
        rows: usize,
        /// How many fit.
        most: usize,
    },
    /// `--columns` names one that the results can't have.
    #[error("--columns names `{name}`, which is no column of the input or the results; {advice}")]
    UnknownColumn {
        /// As it was given.
        name: String,
        /// The nearest name, or all of them.
        advice: String,
    },
    /// The rows have too many different fields to make a table.
    #[error("the input has more than {MAX_COLUMNS} different columns; write JSON Lines instead of a table")]
    TooManyColumns,
    /// The system refused.
    #[error("can't write {target}: {error}")]
    Unwritable {
        /// The path as it was given, or `stdout`.
        target: String,
        /// What the system said.
        error: io::Error,
    },
}

impl OutputError {
    pub(crate) fn writing(target: &str, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Closed,
            _ => Self::Unwritable { target: target.to_owned(), error },
        }
    }
}
