//! The text of a web page, without its scripts and styles.

use convoke_domain::saved;
use encoding_rs::Encoding;
use html2text::{Element, Handle};
use memchr::memmem;

use crate::{MAX_TEXT_BYTES, Problem};

/// Wide enough that few paragraphs or cells wrap.
const WIDTH: usize = 2_000;
/// How far into a page its encoding is looked for.
const HEAD_BYTES: usize = 4_096;
const CELL_BORDER: char = '│';
/// HTML's own limit.
const MAX_COLSPAN: usize = 1_000;
/// How many empty cells a page's spans may add.
const MAX_FILLERS: usize = 1 << 20;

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
    simplify(&dom.document)?;
    let text = layout
        .dom_to_render_tree(&dom)
        .and_then(|tree| layout.render_to_string(tree, WIDTH))
        .map_err(|_| Problem::Damaged)?;
    Ok(text.lines().filter_map(without_padding).collect::<Vec<_>>().join("\n").trim().to_owned())
}

/// Rewrites the elements whose meaning `html2text` would lose.
fn simplify(document: &Handle) -> Result<(), Problem> {
    let (mut pending, mut fillers_left, filler) =
        (vec![document.clone()], MAX_FILLERS, new_node("<table><td>")?);
    while let Some(node) = pending.pop() {
        match tag(&node) {
            // It leaves out a `tfoot`, where totals are.
            "table" => {
                let mut sections = node.children.take();
                sections.sort_by_key(|section| tag(section) == "tfoot");
                for footer in sections.iter_mut().filter(|section| tag(section) == "tfoot") {
                    let body = new_node("<table><tbody>")?;
                    body.children.swap(&footer.children);
                    *footer = body;
                }
                node.children.replace(sections);
            }
            "thead" | "tbody" => fill_spans(&node, &filler, &mut fillers_left)?,
            "select" => keep_chosen(&node)?,
            _ => {}
        }
        pending.extend(node.children.borrow().iter().cloned());
    }
    Ok(())
}

/// Puts `filler` in the places that a merged cell covers, so that the cells after it stay in their columns.
fn fill_spans(section: &Handle, filler: &Handle, fillers_left: &mut usize) -> Result<(), Problem> {
    // For each column, the first row that no cell covers yet.
    let mut free_from = Vec::new();
    for (number, row) in section.children.borrow().iter().filter(|row| tag(row) == "tr").enumerate() {
        let mut cells = Vec::new();
        for cell in row.children.take().into_iter().filter(|cell| matches!(tag(cell), "td" | "th")) {
            while free_from.get(cells.len()).is_some_and(|free| *free > number) {
                *fillers_left = fillers_left.checked_sub(1).ok_or(Problem::TooMuchText)?;
                cells.push(filler.clone());
            }
            let span = |name| {
                take_attribute(&cell, name).and_then(|span| span.trim().parse().ok()).unwrap_or(1_usize)
            };
            let end = cells.len() + span("colspan").clamp(1, MAX_COLSPAN);
            free_from.resize(end.max(free_from.len()), 0);
            free_from[cells.len()..end].fill(match span("rowspan") {
                0 => usize::MAX,
                rows => number.saturating_add(rows),
            });
            cells.push(cell);
        }
        row.children.replace(cells);
    }
    Ok(())
}

/// Leaves only the options that a browser shows as chosen, in brackets.
fn keep_chosen(select: &Handle) -> Result<(), Problem> {
    let ungrouped =
        |child: Handle| if tag(&child) == "optgroup" { child.children.take() } else { vec![child] };
    let options =
        select.children.take().into_iter().flat_map(ungrouped).filter(|child| tag(child) == "option");
    let (mut chosen, others): (Vec<_>, Vec<_>) =
        options.partition(|option| take_attribute(option, "selected").is_some());
    if chosen.is_empty() && take_attribute(select, "multiple").is_none() {
        chosen.extend(others.into_iter().next());
    }
    let (open, close) = (new_node("[")?, new_node("]")?);
    select
        .children
        .replace(chosen.into_iter().flat_map(|option| [open.clone(), option, close.clone()]).collect());
    Ok(())
}

/// The last node of `html`. The library has no other way to make one.
fn new_node(html: &str) -> Result<Handle, Problem> {
    let dom = html2text::config::plain().parse_html(html.as_bytes()).map_err(|_| Problem::Damaged)?;
    let descent =
        std::iter::successors(Some(dom.document.clone()), |node| node.children.borrow().last().cloned());
    descent.last().ok_or(Problem::Damaged)
}

fn tag(node: &Handle) -> &str {
    if let Element { name, .. } = &node.data { &name.local } else { "" }
}

fn take_attribute(node: &Handle, name: &str) -> Option<String> {
    let Element { attrs, .. } = &node.data else { return None };
    let at = attrs.borrow().iter().position(|attribute| &*attribute.name.local == name)?;
    Some(attrs.borrow_mut().remove(at).value.to_string())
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
