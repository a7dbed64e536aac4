//! Merged cells. A sheet keeps the value in the first row alone, and lists the ranges after all its rows.

use std::collections::BTreeMap;

use super::{
    cells::column_of,
    damaged,
    package::{Package, Sheet},
};
use crate::{
    MAX_COLUMNS, MAX_ROW_BYTES, MAX_WORKBOOK_BYTES,
    error::Problem,
    read::{
        header::{Stored, StoredValue},
        record::Record,
    },
};

const MAX_MERGES: usize = 4_000_000;

pub(super) struct Merges {
    /// Those not yet reached, as their first row, column and last row; the next one is last.
    ahead: Vec<(u32, u32, u32)>,
    /// By column, the last row, the text and the stored value of those that have been reached.
    open: BTreeMap<usize, (u64, String, Option<StoredValue>)>,
    filled_bytes: u64,
}

impl Merges {
    /// Those that begin below `header_line` and span rows. One that spans columns too fills only its first.
    pub(super) fn read(package: &mut Package, sheet: &Sheet, header_line: u64) -> Result<Self, Problem> {
        let (mut xml, root) = package.part(&sheet.part, MAX_WORKBOOK_BYTES)?;
        let mut ahead = Vec::new();
        if let Some(list) = xml.child_named(&root, "mergeCells")? {
            while let Some(merge) = xml.child_named(&list, "mergeCell")? {
                let range = merge.get("ref").and_then(|range| rows_of(&range));
                ahead
                    .extend(range.filter(|&(first, _, last)| u64::from(first) > header_line && last > first));
                if ahead.len() > MAX_MERGES {
                    return Err(damaged(format!("it has more than {MAX_MERGES} merged cells")));
                }
            }
        }
        ahead.sort_unstable_by(|a, b| b.cmp(a));
        Ok(Self { ahead, open: BTreeMap::new(), filled_bytes: 0 })
    }

    /// Call it for each row, in order.
    pub(super) fn fill(&mut self, record: &mut Record, stored: &mut Stored) -> Result<(), Problem> {
        let Record { line, cells } = record;
        self.open.retain(|_, (last, ..)| last >= line);
        let bytes: usize = self.open.values().map(|(_, value, _)| value.len()).sum();
        self.filled_bytes += bytes as u64;
        if bytes > MAX_ROW_BYTES {
            return Err(Problem::RowTooLong);
        } else if self.filled_bytes > MAX_WORKBOOK_BYTES {
            return Err(Problem::WorkbookTooLarge(MAX_WORKBOOK_BYTES));
        }
        for (&column, (_, value, number)) in &self.open {
            cells.resize(cells.len().max(column + 1), String::new());
            cells[column].clone_from(value);
            stored.remove(&column);
            stored.extend(number.clone().map(|number| (column, number)));
        }
        while let Some((first, column, last)) = self.ahead.pop_if(|(first, ..)| u64::from(*first) <= *line) {
            let column = column as usize;
            if let Some(value) = cells.get(column).filter(|_| u64::from(first) == *line) {
                self.open.insert(column, (last.into(), value.clone(), stored.get(&column).cloned()));
            }
        }
        Ok(())
    }
}

/// The first row, the first column and the last row of a range such as `A2:B3`.
fn rows_of(range: &str) -> Option<(u32, u32, u32)> {
    let (from, to) = range.split_once(':')?;
    let row = |cell: &str| cell.trim_start_matches(|c: char| c.is_ascii_alphabetic()).parse().ok();
    let column = column_of(from).filter(|&column| column < MAX_COLUMNS)?;
    Some((row(from)?, column as u32, row(to)?))
}
