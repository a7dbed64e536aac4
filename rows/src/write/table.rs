//! Results as CSV or TSV for a spreadsheet.

use std::io::{self, Write};

use csv::{QuoteStyle, Terminator, WriterBuilder};

use super::columns::Columns;
use crate::guard;

/// How every table begins, whatever its columns. Few other programs write both the mark and the quote.
pub(crate) const TABLE_OPENING: &str = "\u{feff}\"";

/// `rows` are each row's JSON.
pub(super) fn write(
    out: &mut dyn Write,
    delimiter: u8,
    columns: &Columns,
    rows: impl Iterator<Item = io::Result<String>>,
) -> io::Result<()> {
    // Without the mark, Excel reads UTF-8 as its local code page.
    out.write_all("\u{feff}".as_bytes())?;
    // All text is quoted, or a spreadsheet that also splits at `;` could find a formula after one.
    let mut csv = WriterBuilder::new()
        .delimiter(delimiter)
        .quote_style(QuoteStyle::NonNumeric)
        .terminator(Terminator::CRLF)
        .from_writer(out);
    let mut write = |cells: &mut dyn Iterator<Item = &str>| {
        csv.write_record(cells.map(|cell| guard::add(cell).into_owned())).map_err(|error| {
            match error.kind() {
                csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
                _ => error.into(),
            }
        })
    };
    write(&mut columns.names())?;
    for json in rows {
        write(&mut columns.of(&json?)?.cells.iter().map(|(_, cell)| cell.text()))?;
    }
    csv.flush()
}
