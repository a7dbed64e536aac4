//! The text of a web page, without its scripts and styles.

mod elements;

use convoke_domain::saved;
use encoding_rs::Encoding;
use memchr::memmem;

use crate::{MAX_TEXT_BYTES, Problem};

/// Wide enough that few paragraphs or cells wrap.
const WIDTH: usize = 2_000;
/// How far into a page its encoding is looked for.
const HEAD_BYTES: usize = 4_096;
const CELL_BORDER: char = '│';

pub(crate) fn text(page: &[u8]) -> Result<String, Problem> {
    if page.len() > MAX_TEXT_BYTES {
        return Err(Problem::TooMuchText);
    }
    let page = saved::decoded(page).or_else(|error| {
        declared_encoding(page)
            .map(|encoding| encoding.decode(page).0.into_owned())
            .ok_or(Problem::NotUtf8(error))
    })?;
    let layout = html2text::config::plain_no_decorate().allow_width_overflow().link_footnotes(false);
    let dom = layout.parse_html(page.as_bytes()).map_err(|_| Problem::Damaged)?;
    elements::simplify(&dom.document)?;
    let text = layout
        .dom_to_render_tree(&dom)
        .and_then(|tree| layout.render_to_string(tree, WIDTH))
        .map_err(|_| Problem::Damaged)?;
    Ok(text.lines().filter_map(without_padding).collect::<Vec<_>>().join("\n").trim().to_owned())
}

fn declared_encoding(page: &[u8]) -> Option<&'static Encoding> {
    let head = page[..page.len().min(HEAD_BYTES)].to_ascii_lowercase();
    let rest = &head[memmem::find(&head, b"charset=")? + "charset=".len()..];
    Encoding::for_label(rest.split(|byte| b"\"'; />".contains(byte)).find(|label| !label.is_empty())?)
}

/// A table's rules and padding would be paid for as tokens.
fn without_padding(line: &str) -> Option<String> {
    let is_rule = !line.is_empty() && line.chars().all(|c| " ─┬┴┼│".contains(c));
    let cells = || line.split(CELL_BORDER).map(str::trim).collect::<Vec<_>>().join(" | ");
    (!is_rule).then(|| if line.contains(CELL_BORDER) { cells() } else { line.trim_end().to_owned() })
}
