//! Rewrites the elements whose text or meaning `html2text` would lose.

use html2text::{Element, Handle};

use crate::Problem;

/// HTML's own limit.
const MAX_COLSPAN: usize = 1_000;
/// How many empty cells a page's spans may add.
const MAX_FILLERS: usize = 1 << 20;

pub(super) fn simplify(document: &Handle) -> Result<(), Problem> {
    let (mut pending, mut fillers_left, filler) =
        (vec![document.clone()], MAX_FILLERS, new_node("<table><td>")?);
    while let Some(parent) = pending.pop() {
        let mut children = Vec::new();
        for mut node in parent.children.take() {
            match tag(&node) {
                "table" => children.extend(arrange_sections(&node)?),
                "ol" => children.extend(gather_items(&node)?),
                // It runs these into the text around them, and leaves out a `div` in a `dl`.
                "address" | "article" | "aside" | "center" | "details" | "dl" | "fieldset" | "figcaption"
                | "figure" | "footer" | "form" | "header" | "legend" | "main" | "nav" | "section"
                | "summary" => node = renamed(&node, "<div>")?,
                "hr" => node = new_node("<br>")?,
                "select" => keep_chosen(&node)?,
                "input" => show_value(&node)?,
                _ => {}
            }
            children.push(node);
        }
        pending.extend(children.iter().cloned());
        parent.children.replace(children);
        if matches!(tag(&parent), "thead" | "tbody") {
            fill_spans(&parent, &filler, &mut fillers_left)?;
        }
    }
    Ok(())
}

/// Only a table's head and bodies are shown. So its footers become its last bodies, and its captions are returned.
fn arrange_sections(table: &Handle) -> Result<Vec<Handle>, Problem> {
    let (captions, mut sections): (Vec<_>, Vec<_>) =
        table.children.take().into_iter().partition(|section| tag(section) == "caption");
    sections.sort_by_key(|section| tag(section) == "tfoot");
    for footer in sections.iter_mut().filter(|section| tag(section) == "tfoot") {
        *footer = renamed(footer, "<table><tbody>")?;
    }
    table.children.replace(sections);
    captions.iter().map(|caption| renamed(caption, "<div>")).collect()
}

/// Only a numbered list's items are shown. So anything else, such as a nested list, joins the item before it.
/// What stands before the first item is returned as one block.
fn gather_items(list: &Handle) -> Result<Option<Handle>, Problem> {
    let (mut before, mut items) = (Vec::new(), Vec::<Handle>::new());
    for child in list.children.take() {
        match items.last() {
            _ if tag(&child) == "li" => items.push(child),
            Some(item) => item.children.borrow_mut().push(child),
            None => before.push(child),
        }
    }
    list.children.replace(items);
    if before.is_empty() {
        return Ok(None);
    }
    let block = new_node("<div>")?;
    block.children.replace(before);
    Ok(Some(block))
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

/// Shows what a field holds, in brackets. A browser does not show a hidden field or a password.
fn show_value(input: &Handle) -> Result<(), Problem> {
    let shown = match take_attribute(input, "type").unwrap_or_default().to_ascii_lowercase().as_str() {
        "hidden" | "password" | "file" | "image" | "submit" | "reset" | "button" => None,
        "checkbox" | "radio" => {
            Some(if take_attribute(input, "checked").is_some() { "x" } else { " " }.into())
        }
        _ => take_attribute(input, "value"),
    };
    if let Some(shown) = shown {
        input.children.replace(vec![new_node(&format!("<plaintext>[{shown}]"))?]);
    }
    Ok(())
}

/// A new element, which `html` ends with, that takes over the children of `node`.
fn renamed(node: &Handle, html: &str) -> Result<Handle, Problem> {
    let element = new_node(html)?;
    element.children.swap(&node.children);
    Ok(element)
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
