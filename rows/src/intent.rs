//! Makes a row's intent.

use std::sync::Arc;

use convoke_domain::{Attachment, Content, saved::plain_line_ends, text::nearest};
use minijinja::ErrorKind;

use crate::{
    MAX_ROW_BYTES,
    answers::Answers,
    attach::FileColumns,
    error::{Place, Problem, listed, shown},
    jinja::{self, FUEL, Miss, Program},
    row::{Cell, INTENT, Kind, Row, is_blank},
    totals::Totals,
};

/// Makes intents with the user's template, or from a column when there is none.
pub(crate) struct Intents<'s> {
    template: Option<Template<'s>>,
    columns: Vec<String>,
    makes_any: bool,
    files: FileColumns,
}

struct Template<'s> {
    source: &'s str,
    program: Program<'s>,
    totals: Totals,
    /// One for each of the program's columns, unless rows are judged alone.
    answers: Vec<Answers>,
    /// The first row that is asked although a cell that the template used was empty, and how many there are.
    partly_empty: Option<(Place, usize)>,
}

impl<'s> Intents<'s> {
    pub(crate) fn new(source: Option<&'s str>) -> Result<Self, Problem> {
        let Some(source) = source else {
            return Ok(Self {
                template: None,
                columns: vec![INTENT.to_owned()],
                makes_any: true,
                files: FileColumns::default(),
            });
        };
        let program = Program::of_template(source).map_err(|error| syntax_problem(source, &error))?;
        Ok(Self {
            columns: program.columns.clone(),
            makes_any: true,
            files: FileColumns::default(),
            template: Some(Template {
                source,
                answers: vec![Answers::default(); program.columns.len()],
                program,
                totals: Totals::default(),
                partly_empty: None,
            }),
        })
    }

    /// For rows whose intents are made later, from these `columns` among others.
    pub(crate) fn none(columns: Vec<String>) -> Self {
        Self { template: None, columns, makes_any: false, files: FileColumns::default() }
    }

    /// Has the files whose paths are in `columns` go with each intent.
    pub(crate) fn attaching(mut self, columns: &[String]) -> Self {
        self.columns
            .extend(Vec::from_iter(columns.iter().filter(|name| !self.columns.contains(name)).cloned()));
        Self { files: FileColumns::new(columns), ..self }
    }

    pub(crate) fn judge_rows_alone(&mut self) {
        self.template.iter_mut().for_each(|template| template.answers.clear());
    }

    /// Once every row has been seen: fails if a column of files was in none.
    pub(crate) fn check(&self) -> Result<(), Problem> {
        self.files.check()
    }

    pub(crate) fn makes_any(&self) -> bool {
        self.makes_any
    }

    /// The columns that intents are made from, as far as that shows without a row.
    pub(crate) fn columns(&self) -> &[String] {
        &self.columns
    }

    pub(crate) fn program(&self) -> Option<&Program<'s>> {
        self.template.as_ref().map(|template| &template.program)
    }

    /// The names that the template looks up inside a value.
    pub(crate) fn keys(&self) -> &[String] {
        self.template.as_ref().map_or(&[], |template| &template.program.keys)
    }

    /// Whether any column of a table this wide may reach an intent, named or not.
    pub(crate) fn uses_all_of(&self, columns: usize) -> bool {
        self.template.as_ref().map_or(columns == 1, |template| template.program.uses_whole_row)
    }

    /// `None` for a row with nothing to ask.
    pub(crate) fn make(&mut self, place: Place, row: &Arc<Row>) -> Result<Option<String>, Problem> {
        if let Some(file) = &row.unreadable {
            return Ok(Some(Content::new("", [Attachment::clone(file)]).into()));
        }
        let (attaches, files) = (!self.files.names.is_empty(), self.files.files(row));
        let intent = match &mut self.template {
            Some(template) if attaches && files.is_empty() && template.is_constant() => None,
            Some(template) => template.render(place, row, !files.is_empty())?,
            None if attaches && (row.kind == Kind::Bare || row.get(INTENT).is_none()) => {
                return Err(Problem::NothingAskedOfFiles);
            }
            None if self.makes_any => from_column(row)?,
            None => None,
        };
        let intent =
            intent.filter(|intent| !is_blank(intent)).map(|intent| with_plain_line_ends(intent, row.kind));
        Ok(match intent {
            Some(intent) if files.is_empty() => {
                self.files.count_row_without_file(place);
                Some(Content::escape(intent))
            }
            intent => intent.map(|intent| Content::new(intent, files).into()),
        })
    }

    /// For a row that is left out. A later line of totals still includes it.
    pub(crate) fn pass(&mut self, row: &Row) {
        if let Some(template) = &mut self.template {
            template.totals.is_total(row);
        }
    }

    /// What is allowed but may be a waste of money.
    pub(crate) fn note(&self) -> Option<String> {
        self.files.note().or_else(|| self.note_on_template())
    }

    fn note_on_template(&self) -> Option<String> {
        let template = self.template.as_ref()?;
        if template.is_constant() && self.files.names.is_empty() {
            return Some("the template names no column, so every row has the same intent".to_owned());
        }
        template.partly_empty.map(|(place, rows)| match rows {
            1 => format!("on {place}, one of the cells that the template uses is empty"),
            _ => format!(
                "in {rows} rows, the first on {place}, one of the cells that the template uses is empty"
            ),
        })
    }
}

impl Template<'_> {
    fn is_constant(&self) -> bool {
        self.program.columns.is_empty() && !self.program.uses_whole_row
    }

    fn render(&mut self, place: Place, row: &Arc<Row>, has_files: bool) -> Result<Option<String>, Problem> {
        if self.is_constant()
            && let Some(name) = row.names().find(|name| self.source.contains(&format!("{{{name}}}")))
        {
            return Err(Problem::SingleBraces(shown(name)));
        }
        let (intent, lookups) = jinja::render(&self.program, row);
        let is_total = (self.totals.is_total(row) || row.is_total) && !has_files;
        for (answers, column) in self.answers.iter_mut().zip(&self.program.columns).filter(|_| !is_total) {
            answers.check(column, row, &lookups)?;
        }
        let named = || self.program.columns.iter().map(|name| row.get(name));
        // A branch that was not taken may name a column that is filled. Of an object, only what was used counts.
        let is_empty = !self.is_constant()
            && !has_files
            && !lookups.found_value()
            && named().flatten().all(|cell| cell.is_nested() || cell.is_empty());
        match intent {
            Ok(_) if is_empty => Ok(None),
            _ if is_total && (self.program.uses_whole_row || named().flatten().any(Cell::is_empty)) => {
                Ok(None)
            }
            Err(_)
                if is_empty
                    && !self.program.uses_whole_row
                    && named().all(|cell| cell.is_some_and(Cell::is_empty)) =>
            {
                Ok(None)
            }
            Err(error) => Err(render_problem(&error, lookups.last_miss())),
            Ok(intent) if intent.len() > MAX_ROW_BYTES => Err(Problem::Render(format!(
                "the intent is longer than the limit of {} MiB",
                MAX_ROW_BYTES >> 20
            ))),
            Ok(intent) => {
                if lookups.found_empty() {
                    self.partly_empty.get_or_insert((place, 0)).1 += 1;
                }
                Ok(Some(intent))
            }
        }
    }
}

/// So a table that is saved again on another system is not paid for again.
pub(crate) fn with_plain_line_ends(intent: String, kind: Kind) -> String {
    if kind == Kind::Table && intent.contains('\r') { plain_line_ends(&intent) } else { intent }
}

fn from_column(row: &Row) -> Result<Option<String>, Problem> {
    let (name, cell) = match (row.get(INTENT), &row.cells[..]) {
        (Some(cell), _) => (INTENT, cell),
        (None, [(name, cell)]) => (&**name, cell),
        (None, []) => return Ok(None),
        (None, cells) => {
            let wordiest = cells.iter().max_by_key(|(_, cell)| cell.text().split_whitespace().count());
            let name = nearest(INTENT, row.names()).or(wordiest.map(|(name, _)| &**name)).unwrap_or(INTENT);
            let example = format!("Answer: {{{{ {} }}}}", expression(name));
            return Err(Problem::NoIntent { columns: listed(row.names()), example });
        }
    };
    if cell.is_nested() {
        return Err(Problem::NestedIntent(name.to_owned()));
    }
    Ok((!cell.is_empty()).then(|| cell.text().to_owned()))
}

/// How a template names the column.
fn expression(column: &str) -> String {
    let is_identifier = !column.starts_with(char::is_numeric)
        && column.chars().all(|c| c.is_alphabetic() || c.is_ascii_digit() || c == '_');
    if is_identifier { shown(column) } else { format!("row[{:?}]", shown(column)) }
}

pub(crate) fn cause(error: &minijinja::Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
}

fn syntax_problem(source: &str, error: &minijinja::Error) -> Problem {
    if error.kind() != ErrorKind::SyntaxError {
        return Problem::TemplateSyntax(cause(error));
    }
    let place = match error.line().filter(|_| source.contains('\n')) {
        Some(line) => format!(" on its line {line}"),
        None => String::new(),
    };
    Problem::TemplateSyntax(format!(
        "{}{place}; write a column as {{{{ name }}}} or {{{{ row[\"any name\"] }}}}",
        cause(error)
    ))
}

pub(crate) fn render_problem(error: &minijinja::Error, miss: Option<Miss>) -> Problem {
    match (error.kind(), miss) {
        (ErrorKind::OutOfFuel, _) => Problem::Render(format!("it takes more than {FUEL} steps")),
        (ErrorKind::UndefinedError | ErrorKind::InvalidOperation, Some(Miss { name, row }))
            if error.kind() == ErrorKind::UndefinedError || cause(error).contains("undefined") =>
        {
            let advice = match nearest(&name, row.names()) {
                Some(right) => format!("did you mean `{}`?", expression(right)),
                None if row.cells.is_empty() => "it is empty".to_owned(),
                None => format!("it has {} (`| default(\"\")` allows a missing one)", listed(row.names())),
            };
            Problem::UnknownColumn { name, advice }
        }
        _ => Problem::Render(cause(error)),
    }
}
