//! The apostrophe that keeps a spreadsheet from running a cell of a CSV file as a formula.

use std::borrow::Cow;

/// The cell as a table holds it. One that looks guarded already gets another, so that [`remove`] is exact.
pub(crate) fn add(cell: &str) -> Cow<'_, str> {
    // A phone number or a negative number can call nothing.
    let is_harmless = cell.chars().all(|c| c.is_ascii_digit() || " +-().".contains(c))
        || (cell.starts_with('-') && cell.parse().is_ok_and(f64::is_finite));
    if opens_formula(cell) && !is_harmless { format!("'{cell}").into() } else { cell.into() }
}

/// For a cell of a table that convoke wrote.
pub(crate) fn remove(cell: &mut String) {
    if cell.starts_with('\'') && opens_formula(cell) {
        cell.remove(0);
    }
}

fn opens_formula(cell: &str) -> bool {
    let start =
        cell.trim_start_matches('\'').trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
