//! The text of a Word file, as Markdown, with tracked changes accepted.

use std::{
    collections::HashMap,
    io::{Cursor, Write},
    iter,
};

use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};
use undoc::{Block, Document, Error, FormatType, OoxmlContainer, Table, TextRun, render::RenderOptions};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::Problem;

const BODY: &str = "word/document.xml";
/// Styles may be based on each other in a circle.
const MAX_STYLE_DEPTH: usize = 32;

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
    let mut document =
        undoc::parse_bytes(with_style_numbering(file).as_deref().unwrap_or(file)).map_err(problem)?;
    number_headings(&mut document);
    for block in document.sections.iter_mut().flat_map(|section| &mut section.content) {
        if let Block::Table(table) = block {
            escape_pipes(table);
        }
    }
    undoc::render::to_markdown(&document, &options).map_err(problem)
}

/// `file` with each style's numbering copied into its paragraphs, the only place where `undoc` looks for it.
/// `None` if there is none to copy.
fn with_style_numbering(file: &[u8]) -> Option<Vec<u8>> {
    let package = OoxmlContainer::from_bytes(file.to_vec()).ok()?;
    let styles = styles(&package.read_xml("word/styles.xml").ok()?)?;
    let xml = package.read_xml(BODY).ok()?;
    let (mut reader, mut body, mut copied) = (Reader::from_str(&xml), String::new(), 0);
    loop {
        match reader.read_event().ok()? {
            // It holds the style from before a tracked change.
            Event::Start(tag) if tag.name().into_inner() == "w:pPrChange" => {
                reader.read_to_end(tag.name()).ok()?;
            }
            Event::Empty(tag) if tag.name().into_inner() == "w:pStyle" => {
                let own = attribute(&tag, "w:val").and_then(|id| styles.get(&id));
                let chain =
                    || iter::successors(own, |style| styles.get(style.base.as_ref()?)).take(MAX_STYLE_DEPTH);
                let Some(list) = chain().find_map(|style| style.list) else { continue };
                let level = chain().find_map(|style| style.level).unwrap_or(0);
                let end = reader.buffer_position() as usize;
                // The paragraph's own numbering comes later, and so overrides this.
                body += xml.get(copied..end)?;
                body += &format!(r#"<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list}"/></w:numPr>"#);
                copied = end;
            }
            Event::Eof if copied == 0 => return None,
            Event::Eof => return with_body(file, &(body + xml.get(copied..)?)),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Style {
    base: Option<String>,
    list: Option<u32>,
    level: Option<u8>,
}

/// By id.
fn styles(xml: &str) -> Option<HashMap<String, Style>> {
    let (mut reader, mut styles) = (Reader::from_str(xml), Vec::<(String, Style)>::new());
    loop {
        let tag = match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::Eof => return Some(styles.into_iter().collect()),
            _ => continue,
        };
        let value = || attribute(&tag, "w:val");
        match (tag.name().into_inner(), styles.last_mut()) {
            ("w:style", _) => {
                styles.push((attribute(&tag, "w:styleId").unwrap_or_default(), Style::default()))
            }
            ("w:basedOn", Some((_, style))) => style.base = value(),
            ("w:numId", Some((_, style))) => style.list = value().and_then(|list| list.parse().ok()),
            ("w:ilvl", Some((_, style))) => style.level = value().and_then(|level| level.parse().ok()),
            _ => {}
        }
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(tag.try_get_attribute(name).ok()??.value.into_owned())
}

fn with_body(file: &[u8], body: &str) -> Option<Vec<u8>> {
    let (mut old, mut new) =
        (ZipArchive::new(Cursor::new(file)).ok()?, ZipWriter::new(Cursor::new(Vec::new())));
    let replaced = old.index_for_name(BODY)?;
    for index in (0..old.len()).filter(|index| *index != replaced) {
        new.raw_copy_file(old.by_index_raw(index).ok()?).ok()?;
    }
    new.start_file(BODY, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).ok()?;
    new.write_all(body.as_bytes()).ok()?;
    Some(new.finish().ok()?.into_inner())
}

/// Puts a heading's number, such as `2.1`, in its text. `undoc` would make it a list item and no heading.
fn number_headings(document: &mut Document) {
    let mut numbers = Vec::new();
    for block in document.sections.iter_mut().flat_map(|section| &mut section.content) {
        if let Block::Paragraph(paragraph) = block
            && paragraph.heading.is_heading()
            && let Some(item) = paragraph.list_info.take()
            && let Some(number) = item.number
        {
            numbers.truncate(item.level.into());
            numbers.push(number.to_string());
            paragraph.runs.insert(0, TextRun::plain(numbers.join(".") + " "));
        }
    }
}

/// A bare `|` would end its cell. `undoc` escapes it only along with `*`, `_` and the rest.
fn escape_pipes(table: &mut Table) {
    for cell in table.rows.iter_mut().flat_map(|row| &mut row.cells) {
        // It does escape one in code.
        for run in
            cell.content.iter_mut().flat_map(|paragraph| &mut paragraph.runs).filter(|run| !run.style.code)
        {
            run.text = run.text.replace('|', r"\|");
        }
        cell.nested_tables.iter_mut().for_each(escape_pipes);
    }
}
