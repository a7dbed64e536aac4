//! The text of a Word file, as Markdown, with tracked changes accepted.

use undoc::{Error, FormatType, render::RenderOptions};

use crate::Problem;

pub(crate) fn text(file: &[u8]) -> Result<String, Problem> {
    let options = RenderOptions {
        include_images: false,
        include_headers_footers: true,
        preserve_line_breaks: true,
        escape_special_chars: false,
        ..RenderOptions::default()
    };
    let problem = |error| match error {
        Error::Encrypted => Problem::Encrypted,
        Error::UnsupportedFormat(_) => Problem::Unknown,
        _ => Problem::Damaged,
    };
    if !matches!(undoc::detect_format_from_bytes(file).map_err(problem)?, FormatType::Docx | FormatType::Doc)
    {
        return Err(Problem::Unknown);
    }
    undoc::parse_bytes(file)
        .and_then(|document| undoc::render::to_markdown(&document, &options))
        .map_err(problem)
}
