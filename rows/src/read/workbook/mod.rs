//! A sheet of an xlsx workbook, read as a stream.
//!
//! Written by hand because `calamine` holds every shared string in memory, has no limit on what it unpacks,
//! and gives a number without its format, so that `00501` and `14.5%` would be lost.

mod cells;
mod format;
mod merges;
mod package;
mod strings;
mod styles;
mod xml;

use std::{collections::BTreeMap, fmt::Display, fs::File};

use convoke_domain::text::one_line;

use self::{
    cells::{Cells, Doubt, Lookup, SheetRow, cell_name},
    merges::Merges,
    package::{Package, Sheet},
};
use super::{
    evidence::is_header,
    header::Header,
    record::Record,
    sample::{SAMPLE_RECORDS, Sample},
};
use crate::{
    Format, InputError, ReadOptions,
    collect::{Collector, Guess},
    error::{Place, Problem, listed, shown},
    row::{Cell, Notation, Row, alike},
    typed::Typed,
    write::CONTINUED,
};

/// How many sheets are looked into when none is named.
const MAX_SHEETS_SAMPLED: usize = 256;

struct Workbook<'a> {
    package: Package,
    lookup: Lookup,
    options: &'a ReadOptions,
    wanted: Vec<String>,
}

pub(super) fn read(file: File, options: &ReadOptions, rows: &mut Collector<'_>) -> Result<(), InputError> {
    if options.rows.is_some() {
        return Err(Problem::NotFor("--rows", "JSON").into());
    }
    let mut package = Package::open(file)?;
    let contents = package.contents()?;
    let lookup = Lookup::read(&mut package, &contents)?;
    let mut workbook = Workbook { package, lookup, options, wanted: rows.wanted().to_vec() };
    let sheet = match &options.sheet {
        Some(name) => named(&contents.sheets, name)?,
        None => workbook.likeliest(&contents.sheets)?,
    };
    if options.sheet.is_none() && contents.sheets.len() > 1 {
        let others = contents.sheets.iter().map(|other| &*other.name).filter(|&other| other != sheet.name);
        let how = format!("sheet `{}` and not {}", shown(&sheet.name), listed(others));
        rows.guessed([Guess::new(how, "--sheet")]);
    }
    workbook.read_sheet(sheet, rows).map_err(|error| error.on_sheet(&sheet.name))
}

fn named<'a>(sheets: &'a [Sheet], name: &str) -> Result<&'a Sheet, Problem> {
    let visible = |number: usize| sheets.iter().filter(|sheet| !sheet.is_hidden).nth(number.checked_sub(1)?);
    (sheets.iter().find(|sheet| sheet.name == name))
        .or_else(|| sheets.iter().find(|sheet| alike(&sheet.name, name)))
        .or_else(|| visible(name.parse().ok()?))
        .ok_or_else(|| Problem::UnknownSheet {
            name: name.to_owned(),
            sheets: listed(sheets.iter().map(|sheet| &*sheet.name)),
        })
}

impl Workbook<'_> {
    /// The one visible sheet that has rows with the wanted columns, or else the first with anything in it.
    fn likeliest<'s>(&mut self, sheets: &'s [Sheet]) -> Result<&'s Sheet, InputError> {
        let several =
            |sheets: &[&Sheet]| Problem::SeveralSheets(listed(sheets.iter().map(|sheet| &*sheet.name)));
        let visible: Vec<&Sheet> = sheets.iter().filter(|sheet| !sheet.is_hidden).collect();
        if visible.len() > MAX_SHEETS_SAMPLED {
            return Err(several(&visible).into());
        }
        let mut merits = Vec::new();
        for &sheet in &visible {
            let sample = self.sample(sheet).map_err(|error| error.on_sheet(&sheet.name))?;
            let has_rows = sample.table().len() > usize::from(!self.options.no_header);
            merits.push((has_rows, sample.matches, sample.header().is_some()));
        }
        let best = merits.iter().max().copied().unwrap_or_default();
        let rivals: Vec<&Sheet> = visible
            .into_iter()
            .zip(merits)
            .filter(|(_, merit)| *merit == best)
            .map(|(sheet, _)| sheet)
            .collect();
        if best.0 && rivals.len() > 1 {
            return Err(several(&rivals).into());
        }
        Ok(rivals.first().copied().or(sheets.first()).ok_or(Problem::NoRows)?)
    }

    fn sample(&mut self, sheet: &Sheet) -> Result<Sample, InputError> {
        let mut cells = Cells::open(&mut self.package, sheet, &mut self.lookup)?;
        let mut records = Vec::new();
        while records.len() < SAMPLE_RECORDS
            && let Some(SheetRow { mut record, .. }) = cells.next()?
        {
            if record.width() > 0 && self.options.header_line.is_none_or(|first| record.line >= first) {
                // No name is longer, and so the sample stays small.
                record.cells.iter_mut().for_each(|cell| *cell = cell.trim().chars().take(256).collect());
                records.push(record);
            }
        }
        // As the sheet would be saved as CSV.
        let width = records.iter().map(Record::width).max().unwrap_or(0);
        records.iter_mut().for_each(|record| record.cells.resize(width, String::new()));
        Ok(Sample::new(records, self.options.header_line.is_none() && !self.options.no_header, &self.wanted))
    }

    fn read_sheet(&mut self, sheet: &Sheet, rows: &mut Collector<'_>) -> Result<(), InputError> {
        let (mut header_line, mut header) = (0, None::<Header>);
        if self.options.format != Some(Format::Text) {
            let sample = self.sample(sheet)?;
            let first = sample.header().ok_or(Problem::NoRows)?;
            if self.options.no_header {
                header = Some(Header::numbered(first.line, first.cells.len(), Notation::Point));
            } else if self.options.header_line.is_some() {
                header_line = first.line;
            } else if sample.table().len() < 2 || is_header(sample.table(), &self.wanted) {
                header_line = first.line;
                rows.guessed(sample.guess(Place::Row));
            } else {
                return Err(Problem::no_header(&first.cells, first.line));
            }
        }
        let mut merges = Merges::read(&mut self.package, sheet, header_line)?;
        let mut cells = Cells::open(&mut self.package, sheet, &mut self.lookup)?;
        let mut doubted = BTreeMap::new();
        while rows.wants_more()
            && let Some(SheetRow { mut record, mut stored, doubts }) = cells.next()?
        {
            let line = record.line;
            if line <= header_line && header.is_none() {
                header = (line == header_line).then(|| Header::new(record, Notation::Point)).transpose()?;
                continue;
            }
            for (column, doubt) in doubts {
                let name = header.as_ref().and_then(|header| header.name(column));
                let is_wanted = name.is_some_and(|name| self.wanted.iter().any(|wanted| alike(name, wanted)));
                let is_used =
                    is_wanted || header.as_ref().is_none_or(|header| rows.uses_all_of(header.width()));
                if matches!(doubt, Doubt::NoValue | Doubt::StandIn) && is_used {
                    return Err(Problem::NoValue(cell_name(column, line)).at(line));
                }
                doubted.entry(doubt).or_insert((column, line, 0)).2 += 1;
            }
            merges.fill(&mut record, &mut stored).map_err(|problem| problem.at(line))?;
            match &header {
                _ if record.width() == 0 => {}
                Some(header) => {
                    rows.add(Place::Row(line), with_nulls(rejoined(header.row(record, stored)?)))?
                }
                None => rows.add(Place::Row(line), Row::bare(record.cells.join("\t").trim().to_owned()))?,
            }
        }
        rows.note(doubted.into_iter().map(|(doubt, first)| doubt_note(doubt, first)));
        rows.expect_rows(|| {
            header.map_or(Problem::NoRows.into(), |header| Problem::OnlyHeader.at(header.line()))
        })
    }
}

/// An empty cell has no type. As text, it would make text of a whole Parquet column.
fn with_nulls(mut row: Row) -> Row {
    let empty = row.cells.iter().filter(|(_, cell)| cell.text().is_empty());
    row.natives.extend(empty.map(|(name, _)| (name.clone(), Typed::Null.into())));
    row
}

/// Makes one cell again of text that convoke spread over several, because it was too long for one.
fn rejoined(mut row: Row) -> Row {
    row.cells.dedup_by(|(name, part), (first, whole)| {
        let continues = name.ends_with(CONTINUED) && name.starts_with(&**first);
        if let (true, Cell::Text(whole)) = (continues, whole) {
            whole.push_str(part.text());
        }
        continues
    });
    row
}

fn doubt_note(doubt: Doubt, (column, line, count): (usize, u64, usize)) -> String {
    let (what, first) = match doubt {
        Doubt::NoValue => ("a formula with no saved value is read as empty", cell_name(column, line)),
        Doubt::StandIn => (
            "a formula is read as 0, and may never have been calculated (saving from a spreadsheet does that)",
            cell_name(column, line),
        ),
        Doubt::Error => ("a cell holds an error such as #N/A", cell_name(column, line)),
        Doubt::Hidden => ("a hidden row is read like any other", format!("row {line}")),
    };
    match count {
        1 => format!("{what}: {first}"),
        _ => format!("{what}: {first} and {} more", count - 1),
    }
}

fn damaged(cause: impl Display) -> Problem {
    Problem::Damaged(one_line(&cause.to_string(), 120))
}
