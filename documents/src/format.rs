//! Telling what a file is.

use std::path::Path;

use crate::image;

const IMAGES: [&str; 11] =
    ["png", "jpg", "jpeg", "gif", "webp", "tif", "tiff", "bmp", "heic", "heif", "avif"];
/// The container of Word 97 files, and of encrypted newer ones.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
const ZIP: &[u8] = b"PK\x03\x04";

/// A kind of file that is not plain text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// In any format, whether or not models take it.
    Image,
    /// A PDF.
    Pdf,
    /// `.docx` or `.doc`.
    Word,
    /// A web page.
    Html,
}

impl Format {
    /// How much of a file [`of`](Self::of) needs.
    pub const PROBE_BYTES: usize = 16;

    /// By how the file begins, or else by its name, so that a damaged file is still taken for what it was.
    pub fn of(name: &str, start: &[u8]) -> Option<Self> {
        let ending = Path::new(name).extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let begins = |tag: &[u8]| start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
        match ending.as_str() {
            _ if image::media_type(start).is_some() => Some(Self::Image),
            _ if start.starts_with(b"%PDF-") => Some(Self::Pdf),
            "pdf" => Some(Self::Pdf),
            "docx" | "docm" | "dotx" => Some(Self::Word),
            // Plain text and RTF are called .doc too.
            "doc" | "" if start.starts_with(COMPOUND_FILE) || start.starts_with(ZIP) => Some(Self::Word),
            "html" | "htm" | "xhtml" => Some(Self::Html),
            "" if begins(b"<!doctype html") || begins(b"<html") => Some(Self::Html),
            ending => IMAGES.contains(&ending).then_some(Self::Image),
        }
    }
}
