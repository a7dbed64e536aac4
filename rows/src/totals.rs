//! Finds a table's lines of totals, by adding up the rows above them.

use std::{collections::HashMap, sync::Arc};

use crate::{
    jinja::likely_number,
    row::{Kind, Row, is_among},
};

const LABELS: &str = "total totals subtotal sum summe gesamt gesamtsumme zwischensumme somme suma soma totale \
    totaal summa razem итого всего 合計 合计 总计 小計";
/// A saved table has its numbers rounded, so a true total may be off by this share.
const TOLERANCE: f64 = 0.001;

#[derive(Default)]
pub(crate) struct Totals {
    sums: HashMap<Arc<str>, Sums>,
}

#[derive(Default)]
struct Sums {
    terms: usize,
    whole: f64,
    /// Since the last line of totals.
    section: f64,
}

impl Totals {
    /// Whether `row` has a word such as `Total`, a gap, and otherwise only sums of the rows above it. Call it
    /// for each row, in order.
    pub(crate) fn is_total(&mut self, row: &Row) -> bool {
        if row.kind != Kind::Table {
            return false;
        }
        if self.adds_up(row) {
            self.sums.values_mut().for_each(|sums| sums.section = 0.0);
            return true;
        }
        for (name, cell) in &row.cells {
            if let Some(number) = likely_number(cell, row.notation) {
                let sums = self.sums.entry(Arc::clone(name)).or_default();
                sums.terms += 1;
                sums.whole += number;
                sums.section += number;
            }
        }
        false
    }

    fn adds_up(&self, row: &Row) -> bool {
        let mut filled = row.cells.iter().filter(|(_, cell)| !cell.is_empty());
        if !row.cells.iter().any(|(_, cell)| cell.is_empty())
            || !filled.next().is_some_and(|(_, cell)| is_label(cell.text()))
        {
            return false;
        }
        let mut has_evidence = false;
        let all_add_up = filled.all(|(name, cell)| {
            likely_number(cell, row.notation).zip(self.sums.get(name)).is_some_and(|(total, sums)| {
                // Zero, or a repeat of the only number above, is too likely to be chance.
                has_evidence |= total != 0.0 && sums.terms > 1;
                [sums.whole, sums.section].iter().any(|sum| (sum - total).abs() <= TOLERANCE * total.abs())
            })
        });
        all_add_up && has_evidence
    }
}

/// As `Grand Total:` and `Total for March` are.
fn is_label(text: &str) -> bool {
    let words = || text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words().nth(3).is_none() && words().any(|word| is_among(LABELS, &word.to_lowercase()))
}
