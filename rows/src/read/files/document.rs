//! A folder's images and documents.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

use convoke_documents::{Document, DocumentError, Format, Problem, read_bytes};

use crate::{ReadOptions, row::alike};

/// Whether each file goes whole with its row.
pub(super) fn is_attached(options: &ReadOptions) -> bool {
    options.attach.iter().any(|column| alike(column, "path"))
}

/// `None` for a file that is to be read as plain text.
pub(super) fn format(file: &mut File, name: &str, options: &ReadOptions) -> io::Result<Option<Format>> {
    let mut start = Vec::new();
    file.take(Format::PROBE_BYTES as u64).read_to_end(&mut start)?;
    file.rewind()?;
    // An archive or a page with no ending may be anything.
    let is_guess =
        |format| matches!(format, Format::Word | Format::Html) && Path::new(name).extension().is_none();
    let keeps_source = |format| format == Format::Html && options.format == Some(crate::Format::Text);
    Ok(Format::of(name, &start).filter(|format| !is_guess(*format) && !keeps_source(*format)))
}

/// A file that goes whole needs no text, and is judged when it is attached.
pub(super) fn text(
    file: &mut File,
    name: &str,
    format: Format,
    options: &ReadOptions,
) -> Result<String, DocumentError> {
    if format == Format::Image {
        return Ok(String::new());
    }
    let size = file.metadata().map_err(|error| Problem::Unreadable(error).of(name))?.len();
    let text = read_bytes(name, file, size).and_then(|mut content| {
        if let Some(encoding) =
            options.encoding.filter(|_| format == Format::Html && str::from_utf8(&content).is_err())
        {
            content = encoding.0.decode(&content).0.into_owned().into_bytes();
        }
        Document::read(name, content)?.into_text()
    });
    if is_attached(options) { Ok(text.unwrap_or_default()) } else { text }
}
