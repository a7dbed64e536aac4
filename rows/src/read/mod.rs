//! Turns bytes into rows: the one place that knows how people save files.

mod decode;
mod evidence;
mod files;
mod header;
mod json;
mod layout;
mod parquet;
mod quotes;
mod record;
mod sample;
mod shape;
mod table;
mod text;
mod workbook;

use std::{
    fs::File,
    io::{self, Read},
};

use flate2::read::MultiGzDecoder;

pub(crate) use self::files::{Selection, is_document, read as files};
use self::{decode::peek, json::JsonReader, layout::Layout, table::TableRows, text::Text};
use crate::{
    FileName, Format, InputError, MAX_WORKBOOK_BYTES, ReadOptions, Source,
    collect::{Collector, Guess},
    error::{Place, Problem},
    row::{Row, is_blank, is_invisible, is_padding},
    write::TABLE_OPENING,
};

pub(crate) const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
/// Text may begin with the letters, but the byte after them begins a page or the footer.
pub(crate) const PARQUET_SIGNATURE: &[u8] = b"PAR1\x15";
const GZIP_SIGNATURE: &[u8] = b"\x1f\x8b";

/// Reads a file or a pipe. `seekable` is the same bytes as a regular file, when they are one.
pub(crate) fn stream(
    bytes: &mut dyn Read,
    seekable: Option<&File>,
    source: &Source,
    options: &ReadOptions,
    rows: &mut Collector<'_>,
) -> Result<(), InputError> {
    let (bytes, is_compressed) = uncompressed(bytes)?;
    let (start, mut bytes) = peek(bytes)?;
    let extension = match source {
        Source::Path(path) => FileName::of(path).extension,
        Source::Stdin | Source::Bytes(_) => String::new(),
    };
    let is_parquet = start.starts_with(PARQUET_SIGNATURE)
        || options.format.or(extension.parse().ok()) == Some(Format::Parquet);
    if is_parquet || start.starts_with(ZIP_SIGNATURE) || options.format == Some(Format::Xlsx) {
        let file = match seekable.filter(|_| !is_compressed) {
            Some(file) => file.try_clone().map_err(Problem::Unreadable)?,
            None => saved(bytes)?,
        };
        return if is_parquet {
            parquet::read(file, options, rows)
        } else {
            workbook::read(file, options, rows)
        };
    }
    let text = &mut Text::decoding(&mut bytes, options.encoding)?;
    match choose(text, &extension, options, rows)? {
        Shape::Table(layout) => {
            let opens_as_own = start.starts_with(TABLE_OPENING.as_bytes());
            TableRows::open(text, layout, opens_as_own, options)?.read(text, rows)?;
        }
        Shape::Json => JsonReader { text, rows }
            .read(options.rows.as_deref(), matches!(&*extension, "jsonl" | "ndjson"))?,
        Shape::Lines => lines(text, rows)?,
    }
    rows.expect_rows(|| Problem::NoRows.into())
}

/// What is inside `bytes` if they are gzip, and whether they are.
pub(crate) fn uncompressed<'a>(bytes: impl Read + 'a) -> Result<(Box<dyn Read + 'a>, bool), Problem> {
    let (start, bytes) = peek(bytes)?;
    let is_compressed = start.starts_with(GZIP_SIGNATURE);
    Ok((if is_compressed { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) }, is_compressed))
}

/// A workbook or a Parquet file is read from its end, which a pipe does not allow.
fn saved(bytes: impl Read) -> Result<File, Problem> {
    let mut file = tempfile::tempfile().map_err(Problem::Spool)?;
    match io::copy(&mut bytes.take(MAX_WORKBOOK_BYTES + 1), &mut file).map_err(Problem::Spool)? {
        size if size > MAX_WORKBOOK_BYTES => Err(Problem::PipeTooLarge(MAX_WORKBOOK_BYTES)),
        _ => Ok(file),
    }
}

/// A format of text.
enum Shape {
    Table(Layout),
    Json,
    Lines,
}

fn choose(
    text: &mut Text<'_>,
    extension: &str,
    options: &ReadOptions,
    rows: &mut Collector<'_>,
) -> Result<Shape, InputError> {
    // A fault at the very start is a better thing to report than a guess made from no text.
    text.chunk()?;
    let head = text.head();
    // Many an "export to Excel" is a web page under a workbook's name.
    if matches!(extension, "xls" | "xlsx") && head.text.trim_start().starts_with('<') {
        return Err(Problem::OtherSpreadsheet("HTML or XML, despite its name").into());
    }
    if options.sheet.is_some() {
        return Err(Problem::NotFor("--sheet", "an xlsx workbook").into());
    }
    // `.txt` says nothing: spreadsheets save tables under it.
    let by_name = extension.parse().ok().filter(|&format| format != Format::Xlsx);
    let is_table = options.delimiter.is_some() || options.header_line.is_some() || options.no_header;
    let given = options.format.or(options.rows.is_some().then_some(Format::Json));
    let format = given
        .or(by_name.filter(|&format| !is_table || format == Format::Tsv))
        .or(is_table.then_some(Format::Csv));
    match format {
        Some(Format::Json) => return Ok(Shape::Json),
        _ if options.rows.is_some() => return Err(Problem::NotFor("--rows", "JSON").into()),
        Some(Format::Text) => return Ok(Shape::Lines),
        _ if given.is_none() && !is_table && looks_like_json(head.text) => {
            rows.guessed(format.map(|_| Guess::new("as JSON despite its name", "--format")));
            return Ok(Shape::Json);
        }
        _ => {}
    }
    let mut layout = Layout::of(&head, format, options, rows.wanted());
    if format.is_none() {
        if !layout.is_convincing {
            rows.guessed(layout.may_be_table.then(|| Guess::new("as one intent a line", "--format csv")));
            return Ok(Shape::Lines);
        }
        rows.guessed([Guess::new("as a table", "--format text")]);
    }
    rows.guessed(layout.guesses.drain(..));
    Ok(Shape::Table(layout))
}

fn lines(text: &mut Text<'_>, rows: &mut Collector<'_>) -> Result<(), InputError> {
    let mut line = String::new();
    while rows.wants_more()
        && let Some(number) = text.read_line(&mut line)?
    {
        if !is_blank(&line) && !is_fence(&line) {
            rows.add(
                Place::Line(number),
                Row::bare(line.trim_start_matches(is_invisible).trim_end().to_owned()),
            )?;
        }
    }
    Ok(())
}

/// A Markdown code fence, as comes along with what is copied from a chat.
fn is_fence(line: &str) -> bool {
    let language = line.trim_matches(is_padding).strip_prefix("```");
    language.is_some_and(|language| language.chars().all(|c| c.is_ascii_alphanumeric()))
}

/// A line that may stand between the rows of JSON, and means nothing.
fn is_json_aside(line: &str) -> bool {
    is_fence(line) || line.starts_with("//") || line.starts_with('#')
}

/// A line of text may begin with a bracket too, as in `[urgent] …` or `{{ name }}`.
fn looks_like_json(head: &str) -> bool {
    let lines = head.split(['\r', '\n']).filter(|line| !is_json_aside(line));
    let mut marks = lines.flat_map(str::chars).filter(|&c| !is_padding(c));
    matches!((marks.next(), marks.next()), (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | '"' | ']')))
}
