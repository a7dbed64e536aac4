//! Files as editors and shells save them.

use std::io::Read;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The files in which a project describes itself to an agent.
pub const PROJECT_SUMMARIES: [&str; 3] =
    ["PROJECT_SUMMARY.md", ".convoke/code_index.txt", ".clojure-mcp/code_index.txt"];

/// Bytes that are neither UTF-8 nor UTF-16 with a byte-order mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is not UTF-8 text; save it as UTF-8")]
pub struct NotText {
    /// The first that is not, from 1.
    pub line: usize,
}

/// Whether a file that begins with `start` is marked as UTF-16.
pub fn is_utf_16(start: &[u8]) -> bool {
    Encoding::for_bom(start).is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8)
}

/// `bytes` as UTF-8, with no byte-order mark. A mark overrules `encoding`; with neither, they pass unchecked.
pub fn reader<R: Read>(bytes: R, encoding: Option<&'static Encoding>) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .strip_bom(true)
        // With both set, the library would decode a file that is marked as UTF-8 in `encoding`.
        .utf8_passthru(encoding.is_none())
        .build(bytes)
}

/// The text of `bytes`, with their line ends as they are.
pub fn decoded(bytes: &[u8]) -> Result<String, NotText> {
    let mut utf_8 = Vec::with_capacity(bytes.len());
    reader(bytes, None).read_to_end(&mut utf_8).map_err(|_| NotText { line: 1 })?;
    String::from_utf8(utf_8).map_err(|error| {
        let before = String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
        NotText { line: 1 + plain_line_ends(&before).matches('\n').count() }
    })
}

/// A whole file's text, with plain line ends.
pub fn text(bytes: &[u8]) -> Result<String, NotText> {
    decoded(bytes).map(|text| plain_line_ends(&text))
}

/// `text` with LF for each CR LF, CR CR LF or lone CR.
pub fn plain_line_ends(text: &str) -> String {
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
}
