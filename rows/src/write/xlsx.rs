//! Results as a workbook of one sheet.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read, Write},
    panic::AssertUnwindSafe,
};

use jiff::civil::{DateTime, Time, date};
use rust_xlsxwriter::{DocProperties, Format, Workbook, Worksheet, XlsxError};

use super::typed_rows::TypedRows;
use crate::typed::{Native, Typed, digits, significant_digits};

/// Below the header.
pub(super) const MAX_ROWS: usize = (1 << 20) - 1;
const MAX_COLUMNS: usize = 1 << 14;
/// In UTF-16 code units.
const MAX_CELL_LENGTH: usize = 32_767;
/// A spreadsheet keeps no more digits of a number.
const MAX_DIGITS: usize = 15;
/// The most that is needed to spell a double, which is what a cell holds.
const MAX_FLOAT_SPELLING: usize = 17;
/// In characters.
const WIDTHS: (usize, usize) = (8, 60);
const COMMENT: &str = "The results of a convoke batch";
/// What ends the name of a column that continues the one before it, where text is too long for one cell.
pub(crate) const CONTINUED: &str = " [continued]";

/// What a cell of the sheet holds.
enum SheetCell<'a> {
    Empty,
    Bool(bool),
    /// With its format code, and about how wide it is shown.
    Number(f64, Cow<'a, str>, usize),
    Text(Cow<'a, str>),
}

#[derive(Clone, Copy)]
struct Extent {
    width: usize,
    /// How many columns of the sheet it takes.
    parts: usize,
}

/// Goes through the rows twice: for the columns' extents, and for their values.
pub(super) fn write(out: &mut (dyn Write + Send), rows: &TypedRows<'_>) -> io::Result<()> {
    let extents = extents(rows)?;
    if rows.iter().len() > MAX_ROWS || extents.iter().map(|extent| extent.parts).sum::<usize>() > MAX_COLUMNS
    {
        let limits = format!("a sheet holds {MAX_ROWS} rows of {MAX_COLUMNS} cells; write Parquet or CSV");
        return Err(io::Error::other(limits));
    }
    // The library panics when it can't write its temporary file.
    let written = std::panic::catch_unwind(AssertUnwindSafe(|| write_book(out, rows, &extents)));
    match written.map_err(|_| io::Error::other("the sheet's temporary file has no room under TMPDIR"))? {
        Err(XlsxError::IoError(error)) => Err(error),
        other => other.map_err(io::Error::other),
    }
}

fn extents(rows: &TypedRows<'_>) -> io::Result<Vec<Extent>> {
    // The header is bold, and has a filter's button.
    let mut extents: Vec<Extent> =
        rows.names().map(|name| Extent { width: width(name) + 3, parts: 1 }).collect();
    for row in rows.iter() {
        for (extent, cell) in extents.iter_mut().zip(&row?.cells) {
            match SheetCell::of(cell)? {
                SheetCell::Text(text) => {
                    extent.width = extent.width.max(width(&text));
                    extent.parts = extent.parts.max(parts(&text).count());
                }
                SheetCell::Number(.., width) => extent.width = extent.width.max(width),
                SheetCell::Empty | SheetCell::Bool(_) => {}
            }
        }
    }
    Ok(extents)
}

fn write_book(
    out: &mut (dyn Write + Send),
    rows: &TypedRows<'_>,
    extents: &[Extent],
) -> Result<(), XlsxError> {
    let mut book = Workbook::new();
    // A sheet of a million rows can pass the 4 GiB of a plain zip archive.
    book.use_zip_large_file(rows.rows.bytes()? > 1 << 29);
    book.set_properties(&DocProperties::new().set_comment(COMMENT));
    let sheet = book.add_worksheet_with_constant_memory()?.set_name("Results")?.set_freeze_panes(1, 0)?;
    let (bold, mut column) = (Format::new().set_bold(), 0);
    for (name, extent) in rows.names().zip(extents) {
        for part in 0..extent.parts {
            let name = if part == 0 { name.to_owned() } else { format!("{name} {}{CONTINUED}", part + 1) };
            sheet.write_string_with_format(0, column, name, &bold)?;
            sheet.set_column_width(column, (extent.width + 1).clamp(WIDTHS.0, WIDTHS.1) as f64)?;
            column += 1;
        }
    }
    sheet.autofilter(0, 0, rows.iter().len() as u32, column.saturating_sub(1))?;
    for (line, row) in (1..).zip(rows.iter()) {
        let mut column = 0;
        for (extent, cell) in extents.iter().zip(&row?.cells) {
            SheetCell::of(cell)?.write(sheet, line, column)?;
            column += extent.parts as u16;
        }
    }
    book.save_to_writer(out)
}

impl<'a> SheetCell<'a> {
    /// What a sheet would change, such as a number of 16 digits or a date before 1900, is text.
    fn of(cell: &'a Native) -> io::Result<Self> {
        let dated = |iso: &str, code: &'static str| {
            let since =
                iso.trim_end_matches('Z').parse::<DateTime>().ok()?.duration_since(date(1899, 12, 30).into());
            // Before March 1900, a sheet's calendar is wrong by a day.
            let is_held = since.as_hours() >= 61 * 24 && since.subsec_nanos() % 1000 == 0;
            is_held.then(|| Self::Number(since.as_secs_f64() / 86_400.0, code.into(), code.len()))
        };
        let typed = match (&cell.formatted, &cell.value) {
            (Some((number, code)), value) => Some(Self::Number(
                *number,
                (&**code).into(),
                value.text()?.len().min(MAX_DIGITS) + code.len().min(12),
            )),
            (_, Typed::Null) => Some(Self::Empty),
            (_, Typed::Number(number)) if number == "NaN" => Some(Self::Empty),
            (_, Typed::Bool(value)) => Some(Self::Bool(*value)),
            (_, Typed::Number(number)) => Self::number(number, false),
            (_, Typed::Decimal(number)) => Self::number(number, true),
            (_, Typed::Date(iso)) => dated(iso, "yyyy-mm-dd"),
            (_, Typed::DateTime(iso)) => dated(iso, "yyyy-mm-dd hh:mm:ss"),
            (_, Typed::Instant(iso)) => dated(iso, "yyyy-mm-dd hh:mm:ss \"UTC\""),
            (_, Typed::Time(iso)) => (iso.parse::<Time>().ok()).map(|time| {
                Self::Number(time.duration_since(Time::MIN).as_secs_f64() / 86_400.0, "hh:mm:ss".into(), 8)
            }),
            _ => None,
        };
        typed.map_or_else(|| Ok(Self::Text(cell.value.text()?)), Ok)
    }

    fn number(spelled: &str, is_decimal: bool) -> Option<Self> {
        let number = spelled.parse::<f64>().ok().filter(|number| number.is_finite())?;
        let significant = significant_digits(spelled);
        let (code, is_held) = match digits(spelled) {
            // `General` would show a long integer with an exponent.
            Some((whole, 0)) => (if whole > 11 { "0" } else { "" }.into(), whole <= MAX_DIGITS),
            Some((_, scale)) if is_decimal => {
                (format!("0.{:0<scale$}", "").into(), significant <= MAX_DIGITS && scale <= 30)
            }
            _ => ("".into(), significant <= MAX_FLOAT_SPELLING && (number != 0.0 || significant == 0)),
        };
        is_held.then(|| Self::Number(number, code, spelled.len().min(MAX_FLOAT_SPELLING)))
    }

    fn write(self, sheet: &mut Worksheet, line: u32, column: u16) -> Result<(), XlsxError> {
        match self {
            Self::Empty => Ok(()),
            Self::Bool(value) => sheet.write_boolean(line, column, value).map(drop),
            Self::Number(number, code, _) if code.is_empty() => {
                sheet.write_number(line, column, number).map(drop)
            }
            Self::Number(number, code, _) => sheet
                .write_number_with_format(line, column, number, &Format::new().set_num_format(code))
                .map(drop),
            Self::Text(text) => (parts(&text).zip(column..))
                .try_for_each(|(part, column)| write_text(sheet, line, column, part)),
        }
    }
}

/// A control character is written as `_x000D_`, whose first `_` would complete text such as `img_x1080` to an escape.
/// The library misses that, so such text is written as several runs.
fn write_text(sheet: &mut Worksheet, line: u32, column: u16, text: &str) -> Result<(), XlsxError> {
    let is_escaped = |c: char| (c < ' ' && !matches!(c, '\t' | '\n')) || matches!(c, '\u{fffe}' | '\u{ffff}');
    let breaks = text.match_indices(is_escaped).map(|(at, _)| at);
    let breaks: Vec<usize> =
        breaks.filter(|&at| at >= 6 && text.as_bytes()[at - 6..].starts_with(b"_x")).collect();
    if breaks.is_empty() {
        return sheet.write_string(line, column, text).map(drop);
    }
    let (plain, bounds) = (Format::new(), [&[0], &breaks[..], &[text.len()]].concat());
    let runs = Vec::from_iter(bounds.windows(2).map(|run| (&plain, &text[run[0]..run[1]])));
    sheet.write_rich_string(line, column, &runs).map(drop)
}

/// `text` in pieces that each fit a cell.
fn parts(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut length = 0;
        let is_past = |c: char| {
            length += c.len_utf16();
            length > MAX_CELL_LENGTH
        };
        let end = if text.len() > MAX_CELL_LENGTH { text.find(is_past) } else { None };
        let part;
        (part, text) = text.split_at(end.unwrap_or(text.len()));
        (!part.is_empty()).then_some(part)
    })
}

/// East Asian characters take about two places.
fn width(text: &str) -> usize {
    text.chars().take(WIDTHS.1).map(|c| if c >= '\u{2e80}' { 2 } else { 1 }).sum()
}

/// Whether it was written here, even if a spreadsheet has saved it again since.
pub(super) fn is_own(file: &File) -> bool {
    let properties = || {
        let (mut archive, mut xml) = (zip::ZipArchive::new(file).ok()?, String::new());
        archive.by_name("docProps/core.xml").ok()?.take(64 << 10).read_to_string(&mut xml).ok()?;
        Some(xml)
    };
    properties().is_some_and(|xml| xml.contains(COMMENT))
}
