//! Jinja over rows that have been read: templates that make intents, and expressions that give values.

use std::{fmt, sync::Arc};

use minijinja::Value;
use serde_json::value::RawValue;

use crate::{
    RowInput, Shape,
    answers::Answers,
    error::{Place, Problem, shown},
    intent::{Intents, cause, render_problem, with_plain_line_ends},
    jinja::{self, Lookups, Program, Segment},
    record::unusable,
    row::{Row, alike},
    typed::NATIVES_MARK,
};

/// A template or an expression is not valid, or does not fit a row.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct JinjaError(pub(crate) String);

impl From<Problem> for JinjaError {
    fn from(problem: Problem) -> Self {
        Self(problem.to_string())
    }
}

/// Makes rows' intents, as a batch's template does.
pub struct Template<'s>(Intents<'s>);

impl<'s> Template<'s> {
    /// With no `source`, a row's intent is its `intent` column, or its only one.
    pub fn new(source: Option<&'s str>) -> Result<Self, JinjaError> {
        Ok(Self(Intents::new(source)?))
    }

    /// Has each intent name the files whose paths are in `columns`.
    #[must_use]
    pub fn attaching(self, columns: &[String]) -> Self {
        Self(self.0.attaching(columns))
    }

    /// As [`Expression::judge_rows_alone`].
    pub fn judge_rows_alone(&mut self) {
        self.0.judge_rows_alone();
    }

    /// The columns that it names.
    pub fn columns(&self) -> &[String] {
        self.0.columns()
    }

    /// Whether `column` may reach an intent, by its name or with the whole row.
    pub fn shows(&self, column: &str) -> bool {
        self.0.program().is_some_and(|program| program.uses_whole_row)
            || self.columns().iter().any(|name| alike(name, column))
    }

    /// Fails if it names a filter that does not exist, or something that rows of this shape lack.
    pub fn check(&self, rows: &Shape) -> Result<(), JinjaError> {
        self.0.program().map_or(Ok(()), |program| check(program, rows))
    }

    /// The row's intent, or `None` if it has nothing to ask.
    pub fn render(&mut self, row: &RowInput) -> Result<Option<String>, JinjaError> {
        Ok(self.0.make(row.line().map_or(Place::File, Place::Line), &Arc::new(row.to_row()?))?)
    }

    /// `scope` with `members` as the column `list`, and what it prints for that, even if all the cells that it uses
    /// are empty. A member is any JSON, or a row from [`RowInput::to_member`].
    pub fn text_with_list(
        &self,
        scope: &RowInput,
        list: &str,
        members: &[String],
    ) -> Result<(RowInput, String), JinjaError> {
        let json = Vec::from_iter(members.iter().map(|member| RowInput::json_of_member(member)));
        let items = RawValue::from_string(format!("[{}]", json.join(","))).map_err(unusable)?;
        let input = scope.with([(list, &*items)])?;
        let Some(program) = self.0.program() else { return Ok((input, String::new())) };
        let mut row = input.to_row()?;
        if members.iter().any(|member| member.contains(NATIVES_MARK)) {
            let rows = members.iter().map(|member| scope.member(member).to_row().map(Arc::new));
            row.members = Some((list.into(), rows.collect::<Result<_, _>>()?));
        }
        let row = Arc::new(row);
        let (text, lookups) = jinja::render(program, &row);
        let text = text.map_err(|error| render_problem(&error, lookups.last_miss()))?;
        Ok((input, with_plain_line_ends(text, row.kind)))
    }

    /// The fields that it needs of the items of `list`, as `text` in `{% for row in rows %}{{ row.text }}`.
    pub fn fields_of_items(&self, list: &str) -> Vec<String> {
        let references = self.0.program().into_iter().flat_map(|program| &program.references);
        let field = |reference: &Vec<Segment>| match &reference[..] {
            [Segment::Field(name), Segment::Item, Segment::Field(field), ..] if name == list => {
                Some(field.clone())
            }
            _ => None,
        };
        references.filter_map(field).collect()
    }

    /// `row` with only the columns that it looks up inside some value.
    pub fn mentioned_in(&self, row: &RowInput) -> Result<RowInput, JinjaError> {
        let mut cells = row.to_row()?;
        cells.cells.retain(|(name, _)| self.0.keys().iter().any(|key| alike(name, key)));
        row.with_cells(&cells).map_err(|error| JinjaError(error.to_string()))
    }
}

/// An expression such as `tag.severity >= 3`, in which a cell computes as what it spells.
pub struct Expression<'s> {
    source: &'s str,
    program: Program<'s>,
    /// One for each of the program's columns, unless rows are judged alone.
    answers: Vec<Answers>,
}

impl<'s> Expression<'s> {
    /// Compiles `source`, which has no braces around it.
    pub fn new(source: &'s str) -> Result<Self, JinjaError> {
        let program = Program::of_expression(source).map_err(|error| {
            let advice = match source {
                _ if source.contains("{{") => "; write it without {{ }}",
                _ if source.contains("&&") || source.contains("||") => "; write `and` and `or`",
                _ if source.contains(" = ") => "; compare with `==`",
                _ => "",
            };
            JinjaError(format!("`{}` is not a valid expression: {}{advice}", shown(source), cause(&error)))
        })?;
        Ok(Self { source, answers: vec![Answers::default(); program.columns.len()], program })
    }

    /// The columns that it names.
    pub fn columns(&self) -> &[String] {
        &self.program.columns
    }

    /// Takes `no` as false whatever other rows hold. Otherwise a column with both `no` and other text is an error,
    /// which is meant to refuse a whole input.
    pub fn judge_rows_alone(&mut self) {
        self.answers.clear();
    }

    /// The column that it is, if it is nothing more.
    pub fn as_column(&self) -> Option<&str> {
        if let [Segment::Field(name)] = self.program.whole.as_deref()? { Some(name) } else { None }
    }

    /// As [`Template::check`]. Returns what is known of its value.
    pub fn check(&self, rows: &Shape) -> Result<Shape, JinjaError> {
        check(&self.program, rows)?;
        let value = self.program.whole.as_ref().and_then(|reference| rows.at(reference).ok());
        Ok(value.cloned().unwrap_or(Shape::Unknown))
    }

    /// Whether it is true of `row`.
    pub fn is_true(&mut self, row: &RowInput) -> Result<bool, JinjaError> {
        self.holds(&Arc::new(row.to_row()?))
    }

    /// Its value for `row`, as JSON.
    pub fn value(&self, row: &RowInput) -> Result<Box<RawValue>, JinjaError> {
        self.value_for(&Arc::new(row.to_row()?))
    }

    pub(crate) fn value_for(&self, row: &Arc<Row>) -> Result<Box<RawValue>, JinjaError> {
        let (value, lookups) = self.evaluate(row)?;
        jinja::to_json(&value, &lookups).map_err(|why| self.failure(why))
    }

    pub(crate) fn holds(&mut self, row: &Arc<Row>) -> Result<bool, JinjaError> {
        let (value, lookups) = self.evaluate(row)?;
        let is_true = jinja::is_true(&value, &lookups);
        for (answers, column) in self.answers.iter_mut().zip(&self.program.columns) {
            answers.check(column, row, &lookups)?;
        }
        Ok(is_true)
    }

    fn evaluate(&self, row: &Arc<Row>) -> Result<(Value, Arc<Lookups>), JinjaError> {
        let (value, lookups) = jinja::evaluate(&self.program, row);
        let value = value.map_err(|error| match render_problem(&error, lookups.last_miss()) {
            Problem::UnknownColumn { name, advice } => {
                self.failure(format_args!("there is no `{}`; {advice}", shown(&name)))
            }
            Problem::Render(why) => self.failure(why),
            other => self.failure(other),
        })?;
        Ok((value, lookups))
    }

    fn failure(&self, why: impl fmt::Display) -> JinjaError {
        JinjaError(format!("`{}` fails on this row: {why}", shown(self.source)))
    }
}

fn check(program: &Program<'_>, rows: &Shape) -> Result<(), JinjaError> {
    // A column may itself be called `row`.
    let mut references = program.references.iter().filter(|reference| !reference.is_empty());
    references.try_for_each(|reference| rows.at(reference).map(drop)).map_err(JinjaError)?;
    program.unknown_function().map_or(Ok(()), |why| Err(JinjaError(why)))
}

impl fmt::Debug for Template<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Template").field("columns", &self.columns()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Expression<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.source).finish()
    }
}
