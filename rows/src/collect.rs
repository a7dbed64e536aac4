//! Takes rows from a reader, makes their intents, and keeps both in temporary files.

use std::{collections::HashSet, sync::Arc};

use crate::{
    InputError, MAX_COLUMNS, ReadOptions, RowInput,
    choice::Choice,
    error::{Place, Problem, listed},
    intent::Intents,
    row::{Kind, Row},
    spool::{Spool, SpoolWriter},
    totals::Totals,
};

pub(crate) struct Collector<'a> {
    maker: Intents<'a>,
    choice: Choice<'a>,
    totals: Totals,
    limit: Option<usize>,
    inputs: SpoolWriter,
    intents: SpoolWriter,
    /// If there is a condition or a sample.
    left_out: Option<SpoolWriter>,
    columns: Columns,
    skipped: usize,
    has_lines: bool,
    guesses: Vec<Guess>,
    notes: Vec<String>,
}

/// Something about an input that nothing stated.
pub(crate) struct Guess {
    /// What follows the word "read", such as "as JSON".
    pub(crate) how: String,
    /// What overrides it.
    pub(crate) flag: &'static str,
}

impl Guess {
    pub(crate) fn new(how: impl Into<String>, flag: &'static str) -> Self {
        Self { how: how.into(), flag }
    }
}

#[derive(Debug)]
pub(crate) struct Collected {
    /// As [`RowInput::to_spool`] has them.
    pub(crate) inputs: Spool,
    /// Empty for a row with nothing to ask.
    pub(crate) intents: Spool,
    /// The rows that were read, and are not among `inputs`.
    pub(crate) left_out: Option<Spool>,
    pub(crate) skipped: usize,
    /// In the order that they first appear, up to one more than a table may have.
    pub(crate) columns: Vec<Arc<str>>,
    /// Whether any row had no column names.
    pub(crate) has_lines: bool,
    pub(crate) notes: Vec<String>,
}

impl<'a> Collector<'a> {
    pub(crate) fn new(options: &'a ReadOptions, maker: Intents<'a>) -> Result<Self, Problem> {
        let spool = || SpoolWriter::new().map_err(Problem::Spool);
        Ok(Self {
            maker,
            choice: Choice::new(options)?,
            totals: Totals::default(),
            limit: options.limit,
            inputs: spool()?,
            intents: spool()?,
            left_out: (options.condition.is_some() || options.sample.is_some()).then(spool).transpose()?,
            columns: Columns::default(),
            skipped: 0,
            has_lines: false,
            guesses: Vec::new(),
            notes: Vec::new(),
        })
    }

    /// The columns that intents are made from, which help to find a header.
    pub(crate) fn wanted(&self) -> &[String] {
        self.maker.columns()
    }

    /// The names that the template looks up inside a value.
    pub(crate) fn wanted_keys(&self) -> &[String] {
        self.maker.keys()
    }

    /// Whether any column of a table this wide may reach an intent, though it is not among the wanted.
    pub(crate) fn uses_all_of(&self, columns: usize) -> bool {
        self.maker.uses_all_of(columns)
    }

    pub(crate) fn wants_more(&self) -> bool {
        self.limit.is_none_or(|limit| self.inputs.len() < limit)
    }

    pub(crate) fn add(&mut self, place: Place, row: Row) -> Result<(), InputError> {
        self.keep(place, row).map_err(|problem| match place {
            Place::Line(number) | Place::Row(number) => problem.at(number),
            Place::File => problem.into(),
        })
    }

    fn keep(&mut self, place: Place, mut row: Row) -> Result<(), Problem> {
        // A pipeline's steps can't tell, once earlier ones have dropped rows or added columns.
        row.is_total = !self.maker.makes_any() && self.totals.is_total(&row);
        let row = Arc::new(row);
        self.columns.add(&row);
        let line = if let Place::Line(number) | Place::Row(number) = place { Some(number) } else { None };
        let input = RowInput::of(line, &row).map_err(|error| Problem::Spool(error.into()))?;
        if let (false, Some(left_out)) = (self.choice.admits(&row)?, &mut self.left_out) {
            self.maker.pass(&row);
            return left_out.push(input.to_spool().as_bytes()).map_err(Problem::Spool);
        }
        self.has_lines |= row.kind == Kind::Bare;
        let intent = self.maker.make(place, &row)?.unwrap_or_default();
        match intent.is_empty() && self.maker.makes_any() {
            true => self.skipped += 1,
            false => self.choice.enter(self.inputs.len()),
        }
        self.inputs
            .push(input.to_spool().as_bytes())
            .and_then(|()| self.intents.push(intent.as_bytes()))
            .map_err(Problem::Spool)
    }

    pub(crate) fn guessed(&mut self, guesses: impl IntoIterator<Item = Guess>) {
        self.guesses.extend(guesses);
    }

    pub(crate) fn note(&mut self, notes: impl IntoIterator<Item = String>) {
        self.notes.extend(notes);
    }

    /// For a reader that has come to its end: fails if it gave no row.
    pub(crate) fn expect_rows(&self, why: impl FnOnce() -> InputError) -> Result<(), InputError> {
        match self.choice.seen() {
            _ if self.inputs.len() > 0 || !self.wants_more() => Ok(()),
            0 => Err(why()),
            seen => Err(Problem::NoneChosen(seen).into()),
        }
    }

    pub(crate) fn finish(mut self) -> Result<Collected, Problem> {
        self.maker.check()?;
        if self.skipped > 0 && self.skipped == self.inputs.len() {
            let used = match self.wanted() {
                [_, ..] if !self.maker.uses_all_of(self.columns.order.len()) => {
                    listed(self.wanted().iter().map(String::as_str))
                }
                _ => "all that is used".to_owned(),
            };
            return Err(Problem::AllSkipped(used));
        }
        let guesses: Vec<String> =
            self.guesses.iter().map(|Guess { how, flag }| format!("{how} ({flag} overrides)")).collect();
        let guesses = (!guesses.is_empty()).then(|| format!("read {}", guesses.join(", ")));
        let chosen = |rows: SpoolWriter, left_out| self.choice.drawn_from(rows.finish()?, left_out);
        Ok(Collected {
            inputs: chosen(self.inputs, self.left_out.as_mut()).map_err(Problem::Spool)?,
            intents: chosen(self.intents, None).map_err(Problem::Spool)?,
            left_out: self.left_out.map(SpoolWriter::finish).transpose().map_err(Problem::Spool)?,
            skipped: if self.choice.is_sample() { 0 } else { self.skipped },
            columns: self.columns.order,
            has_lines: self.has_lines,
            notes: guesses.into_iter().chain(self.notes).chain(self.maker.note()).collect(),
        })
    }
}

#[derive(Default)]
struct Columns {
    order: Vec<Arc<str>>,
    seen: HashSet<Arc<str>>,
}

impl Columns {
    fn add(&mut self, row: &Row) {
        for (place, (name, _)) in row.cells.iter().enumerate() {
            let usual = self.order.get(place) == Some(name);
            if !usual && self.order.len() <= MAX_COLUMNS && self.seen.insert(Arc::clone(name)) {
                self.order.push(Arc::clone(name));
            }
        }
    }
}
