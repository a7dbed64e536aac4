//! The text of cells, which most workbooks keep apart from their sheets.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use super::{
    damaged,
    package::Package,
    xml::{Element, Xml},
};
use crate::{MAX_WORKBOOK_BYTES, error::Problem};

/// More than this goes to a temporary file.
const IN_MEMORY_BYTES: usize = 8 << 20;

pub(super) struct SharedStrings {
    text: SpooledTempFile,
    /// Where in `text` each string starts, and where the last ends, in eight bytes each.
    bounds: SpooledTempFile,
    len: u64,
}

impl SharedStrings {
    pub(super) fn read(package: &mut Package, part: Option<&str>) -> Result<Self, Problem> {
        let [mut text, mut bounds] = [(); 2].map(|()| BufWriter::new(SpooledTempFile::new(IN_MEMORY_BYTES)));
        let (mut len, mut end) = (0, 0_u64);
        bounds.write_all(&end.to_le_bytes()).map_err(Problem::Spool)?;
        if let Some(part) = part.filter(|part| package.has(part)) {
            let (mut xml, root) = package.part(part, MAX_WORKBOOK_BYTES)?;
            while let Some(item) = xml.child_named(&root, "si")? {
                let string = rich_text(&mut xml, &item)?;
                (len, end) = (len + 1, end + string.len() as u64);
                text.write_all(string.as_bytes()).map_err(Problem::Spool)?;
                bounds.write_all(&end.to_le_bytes()).map_err(Problem::Spool)?;
            }
            xml.finish()?;
        }
        let written = |file: BufWriter<_>| file.into_inner().map_err(|error| Problem::Spool(error.into()));
        Ok(Self { text: written(text)?, bounds: written(bounds)?, len })
    }

    /// `index` is as a cell has it.
    pub(super) fn get(&mut self, index: &str) -> Result<String, Problem> {
        let index = index.trim().parse().ok().filter(|&index| index < self.len);
        self.fetch(index.ok_or_else(|| damaged("a cell's text is missing"))?).map_err(Problem::Spool)
    }

    fn fetch(&mut self, index: u64) -> io::Result<String> {
        let mut bounds = [[0; 8]; 2];
        self.bounds.seek(SeekFrom::Start(8 * index))?;
        self.bounds.read_exact(bounds.as_flattened_mut())?;
        let [start, end] = bounds.map(u64::from_le_bytes);
        let mut text = vec![0; end.saturating_sub(start) as usize];
        self.text.seek(SeekFrom::Start(start))?;
        self.text.read_exact(&mut text)?;
        String::from_utf8(text).map_err(io::Error::other)
    }
}

/// The text of `item`, whole or in runs with fonts of their own, and without its phonetic guides.
pub(super) fn rich_text(xml: &mut Xml<'_>, item: &Element) -> Result<String, Problem> {
    let mut text = String::new();
    // An escape does not reach from one run into the next.
    let mut add = |xml: &mut Xml<'_>, run: &Element| {
        let start = text.len();
        xml.text(run, &mut text).map(|()| {
            let run = unescaped(text.split_off(start));
            text.push_str(&run);
        })
    };
    while let Some(child) = xml.child(item)? {
        match child.name() {
            "t" => add(xml, &child)?,
            "r" => {
                while let Some(run) = xml.child_named(&child, "t")? {
                    add(xml, &run)?;
                }
            }
            _ => {}
        }
    }
    Ok(text)
}

/// A character that XML can't hold is written as `_x000D_`, in UTF-16.
pub(super) fn unescaped(text: String) -> String {
    if !text.contains("_x") {
        return text;
    }
    let escape = |rest: &str| {
        let digits = rest.get(..7)?.strip_prefix("_x")?.strip_suffix('_')?;
        u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
    };
    let (mut units, mut rest) = (Vec::with_capacity(text.len()), text.as_str());
    while let Some(next) = rest.chars().next() {
        let unit = escape(rest);
        match unit {
            Some(unit) => units.push(unit),
            None => units.extend_from_slice(next.encode_utf16(&mut [0; 2])),
        }
        rest = &rest[if unit.is_some() { 7 } else { next.len_utf8() }..];
    }
    String::from_utf16_lossy(&units)
}
