//! A sheet's rows, with each cell as the sheet shows it.

use super::{
    damaged,
    format::{Epoch, NumberFormat},
    package::{Contents, Package, Sheet},
    strings::{SharedStrings, rich_text, unescaped},
    styles::Styles,
    xml::{Element, Xml},
};
use crate::{
    InputError, MAX_COLUMNS, MAX_ROW_BYTES, MAX_WORKBOOK_BYTES,
    error::Problem,
    read::{
        header::{Stored, StoredValue},
        record::Record,
    },
    typed::Typed,
};

/// What the cells of every sheet refer to.
pub(super) struct Lookup {
    strings: SharedStrings,
    styles: Styles,
    epoch: Epoch,
    awaits_calculation: bool,
}

impl Lookup {
    pub(super) fn read(package: &mut Package, contents: &Contents) -> Result<Self, Problem> {
        Ok(Self {
            styles: Styles::read(package, contents.styles.as_deref())?,
            strings: SharedStrings::read(package, contents.strings.as_deref())?,
            epoch: contents.epoch,
            awaits_calculation: contents.awaits_calculation,
        })
    }
}

/// Why a cell may not hold what was meant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    /// A formula with no saved value.
    NoValue,
    /// A formula with the 0 that a program saves in place of a value.
    StandIn,
    /// `#N/A` and the like.
    Error,
    /// Its row is hidden, as by a filter.
    Hidden,
}

pub(super) struct SheetRow {
    pub(super) record: Record,
    pub(super) stored: Stored,
    /// Each with its column, from 0.
    pub(super) doubts: Vec<(usize, Doubt)>,
}

#[derive(Default)]
struct SheetCell {
    text: String,
    stored: Option<StoredValue>,
    doubt: Option<Doubt>,
}

pub(super) struct Cells<'a> {
    xml: Xml<'a>,
    /// The element that holds the rows, until they end.
    data: Option<Element>,
    lookup: &'a mut Lookup,
    line: u64,
    /// The text so far. One shared string may fill any number of cells.
    bytes: u64,
}

impl<'a> Cells<'a> {
    pub(super) fn open(
        package: &'a mut Package,
        sheet: &Sheet,
        lookup: &'a mut Lookup,
    ) -> Result<Self, Problem> {
        let (mut xml, root) = package.part(&sheet.part, MAX_WORKBOOK_BYTES)?;
        let data = xml.child_named(&root, "sheetData")?;
        Ok(Self { xml, data, lookup, line: 0, bytes: 0 })
    }

    /// The next row that has a value or a formula.
    pub(super) fn next(&mut self) -> Result<Option<SheetRow>, InputError> {
        while let Some(data) = &self.data {
            let Some(row) = self.xml.child_named(data, "row")? else {
                self.data = None;
                self.xml.finish()?;
                break;
            };
            self.line = row.number::<u32>("r").map_or(self.line + 1, u64::from);
            let row = self.row(&row).map_err(|problem| problem.at(self.line))?;
            if row.record.width() > 0 || !row.doubts.is_empty() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn row(&mut self, row: &Element) -> Result<SheetRow, Problem> {
        let (mut cells, mut values, mut doubts) = (Vec::new(), Stored::new(), Vec::new());
        let (mut next, start) = (0, self.bytes);
        while let Some(cell) = self.xml.child_named(row, "c")? {
            let column = cell.get("r").and_then(|name| column_of(&name)).unwrap_or(next);
            next = column + 1;
            let SheetCell { text, stored, doubt } = self.cell(&cell)?;
            if text.is_empty() && doubt.is_none() {
                continue;
            }
            self.bytes += text.len() as u64;
            if column >= MAX_COLUMNS || doubts.len() >= MAX_COLUMNS {
                return Err(Problem::TooManyColumns);
            } else if self.bytes - start > MAX_ROW_BYTES as u64 {
                return Err(Problem::RowTooLong);
            } else if self.bytes > MAX_WORKBOOK_BYTES {
                return Err(Problem::WorkbookTooLarge(MAX_WORKBOOK_BYTES));
            }
            cells.resize(cells.len().max(next), String::new());
            values.extend(stored.map(|stored| (column, stored)));
            cells[column] = text;
            doubts.extend(doubt.map(|doubt| (column, doubt)));
        }
        doubts.extend((row.flag("hidden") && !cells.is_empty()).then_some((0, Doubt::Hidden)));
        Ok(SheetRow { record: Record { line: self.line, cells }, stored: values, doubts })
    }

    fn cell(&mut self, cell: &Element) -> Result<SheetCell, Problem> {
        let (mut value, mut inline, mut is_formula) = (String::new(), None, false);
        while let Some(child) = self.xml.child(cell)? {
            match child.name() {
                "v" => self.xml.text(&child, &mut value)?,
                "is" => inline = Some(rich_text(&mut self.xml, &child)?),
                "f" => is_formula = true,
                _ => {}
            }
        }
        let Lookup { strings, styles, epoch, awaits_calculation } = &mut *self.lookup;
        let format = styles.format(cell.number("s").unwrap_or(0));
        let is_stand_in = is_formula && *awaits_calculation && value == "0";
        let mut stored = None;
        let text = match (cell.get("t").as_deref(), inline) {
            (_, Some(text)) => format.text(text),
            (Some("str"), _) if value.is_empty() => value,
            _ if value.is_empty() => {
                return Ok(SheetCell { doubt: is_formula.then_some(Doubt::NoValue), ..SheetCell::default() });
            }
            (Some("s"), _) => format.text(strings.get(&value)?),
            (Some("str" | "inlineStr"), _) => format.text(unescaped(value)),
            (Some("e"), _) => return Ok(SheetCell { text: value, stored, doubt: Some(Doubt::Error) }),
            (Some("b"), _) => {
                let is_true = !matches!(value.trim(), "0" | "false");
                stored = Some(StoredValue { plain: None, native: Typed::Bool(is_true).into() });
                if is_true { "TRUE" } else { "FALSE" }.to_owned()
            }
            (Some("d"), _) => match epoch.days(&value).filter(|_| !format.is_general()) {
                Some(days) => {
                    stored = Some(format.stored(days, *epoch));
                    format.number(days, *epoch)
                }
                None => value,
            },
            (None | Some("n"), _) => {
                (value, stored) = number(value, format, *epoch);
                value
            }
            (Some(_), _) => return Err(damaged("a cell is of no known type")),
        };
        Ok(SheetCell { text, stored, doubt: is_stand_in.then_some(Doubt::StandIn) })
    }
}

/// A number as it is shown, and as it is stored.
fn number(written: String, format: &NumberFormat, epoch: Epoch) -> (String, Option<StoredValue>) {
    // A program may write an id with more digits than a spreadsheet would keep.
    let is_long_id =
        written.len() > 15 && written.trim_start_matches('-').bytes().all(|c| c.is_ascii_digit());
    match written.trim().parse::<f64>() {
        Ok(value) if value.is_finite() => {
            let shown = format.number(value, epoch);
            let is_bare = shown.len() == written.len() && shown.parse::<f64>().is_ok();
            if is_long_id && (format.is_general() || is_bare) {
                (written, None)
            } else {
                (shown, Some(format.stored(value, epoch)))
            }
        }
        _ => (written, None),
    }
}

/// The column of a cell such as `AB7`, from 0.
pub(super) fn column_of(cell: &str) -> Option<usize> {
    let letters = cell.bytes().take_while(u8::is_ascii_alphabetic).take(4);
    letters
        .fold(0, |sum, letter| 26 * sum + usize::from(letter.to_ascii_uppercase() - b'A') + 1)
        .checked_sub(1)
}

/// What a sheet calls a cell, such as `AB7`.
pub(super) fn cell_name(column: usize, line: u64) -> String {
    let mut name = line.to_string();
    for rest in std::iter::successors(Some(column), |rest| (rest / 26).checked_sub(1)) {
        name.insert(0, char::from(b'A' + (rest % 26) as u8));
    }
    name
}
