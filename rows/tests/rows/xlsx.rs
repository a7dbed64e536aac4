//! Builds workbooks, part by part.

use std::io::{Cursor, Write};

use quick_xml::escape::escape;
use zip::{
    CompressionMethod::{Deflated, Stored},
    ZipWriter,
    write::SimpleFileOptions,
};

const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

#[derive(Default)]
pub struct Book {
    /// The attributes of each sheet's tab, and the XML of its rows.
    pub sheets: Vec<(String, String)>,
    /// The XML inside each shared string.
    pub strings: Vec<String>,
    /// The format of each style after the first: a code, or `id N` for a built-in one.
    pub formats: Vec<String>,
    /// The XML inside each sheet's list of merged cells.
    pub merges: &'static str,
    /// More XML for the workbook's own part.
    pub settings: &'static str,
}

impl Book {
    pub fn of(rows: impl Into<String>) -> Self {
        Self::default().with_sheet("name='Data'", rows)
    }

    pub fn with_sheet(mut self, tab: &str, rows: impl Into<String>) -> Self {
        self.sheets.push((tab.to_owned(), rows.into()));
        self
    }

    pub fn parts(&self) -> Vec<(String, String)> {
        let link = |id: &str, kind: &str, target: &str| {
            format!("<Relationship Id='{id}' Type='{KINDS}/{kind}' Target='{target}'/>")
        };
        let mut links = link("t", "sharedStrings", "strings.xml") + &link("s", "styles", "/xl/styles.xml");
        let (mut tabs, mut parts) = (String::new(), Vec::new());
        for (n, (tab, rows)) in self.sheets.iter().enumerate() {
            tabs += &format!("<sheet {tab} r:id='r{n}'/>");
            links += &link(&format!("r{n}"), "worksheet", &format!("{n}.xml"));
            parts.push((
                format!("xl/{n}.xml"),
                format!(
                    "<worksheet><sheetData>{rows}</sheetData><mergeCells>{}</mergeCells></worksheet>",
                    self.merges
                ),
            ));
        }
        let (mut codes, mut styles) = (String::new(), "<xf/>".to_owned());
        for (id, format) in (164..).zip(&self.formats) {
            codes += &format!("<numFmt numFmtId='{id}' formatCode='{}'/>", escape(format));
            styles += &format!("<xf numFmtId='{}'/>", format.strip_prefix("id ").unwrap_or(&id.to_string()));
        }
        let strings: String = self.strings.iter().map(|string| format!("<si>{string}</si>")).collect();
        let others = [
            (
                "_rels/.rels",
                format!("<Relationships>{}</Relationships>", link("w", "officeDocument", "xl/book.xml")),
            ),
            ("xl/_rels/book.xml.rels", format!("<Relationships>{links}</Relationships>")),
            (
                "xl/book.xml",
                format!("<workbook xmlns:r='{KINDS}'>{}<sheets>{tabs}</sheets></workbook>", self.settings),
            ),
            ("xl/strings.xml", format!("<sst>{strings}</sst>")),
            (
                "xl/styles.xml",
                format!("<styleSheet><numFmts>{codes}</numFmts><cellXfs>{styles}</cellXfs></styleSheet>"),
            ),
        ];
        parts.extend(others.map(|(name, xml)| (name.to_owned(), xml)));
        parts
    }

    pub fn bytes(&self) -> Vec<u8> {
        zipped(self.parts())
    }
}

pub fn zipped(parts: impl IntoIterator<Item = (String, String)>) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        // Packing is slow in a debug build, so only a small first sheet gets it.
        let method = if name == "xl/0.xml" && xml.len() < 500 { Deflated } else { Stored };
        archive.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn text(text: &str) -> String {
    format!("<c t='inlineStr'><is><t>{}</t></is></c>", escape(text))
}

/// Rows of text, from lines with `|` between their cells.
pub fn table(lines: &str) -> String {
    lines
        .lines()
        .map(|line| format!("<row>{}</row>", line.split('|').map(text).collect::<String>()))
        .collect()
}
