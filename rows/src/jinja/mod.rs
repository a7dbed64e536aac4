//! Jinja over a row, in which a cell prints as it was written and computes as what it spells.
//!
//! To minijinja a cell is a string: `"9" > 50` is true, and so is `"FALSE"`. Its operators can't be
//! overloaded, so `program` puts a step from `operands` before each, and `filters` wraps the built-in
//! filters and tests in the same way.

mod filters;
mod operands;
mod program;
mod references;
mod scope;
mod spelling;

use std::sync::{Arc, LazyLock};

use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

pub(crate) use self::{
    program::Program,
    references::Segment,
    scope::{Lookups, Miss, to_json},
    spelling::{is_yes_or_no, likely_number},
};
use crate::row::Row;

/// About one unit for each step that a template takes on a row.
pub(crate) const FUEL: u64 = 2_000_000;
/// A macro's call counts as about five. The engine's own limit is too high for a thread's 2 MiB of stack.
const MAX_RECURSION: usize = 150;

/// The engine as it comes, whose filters and tests those of [`WITH_CELLS`] call.
static PLAIN: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(MAX_RECURSION);
    environment.set_debug(false);
    environment
});

static WITH_CELLS: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = PLAIN.clone();
    environment.set_formatter(scope::format);
    operands::add_to(&mut environment);
    filters::add_to(&mut environment);
    environment
});

/// Runs `program` on `row`. Returns what it printed, and what it asked of the row.
pub(crate) fn render(program: &Program<'_>, row: &Arc<Row>) -> (Result<String, Error>, Arc<Lookups>) {
    let (ran, lookups) = run(program, row);
    (ran.map(|(text, _)| text), lookups)
}

/// The same for an expression, and its value.
pub(crate) fn evaluate(program: &Program<'_>, row: &Arc<Row>) -> (Result<Value, Error>, Arc<Lookups>) {
    let (ran, lookups) = run(program, row);
    let defined = |(_, value): (_, Option<Value>)| {
        value.filter(|value| !scope::is_missing(value)).ok_or(ErrorKind::UndefinedError.into())
    };
    (ran.and_then(defined), lookups)
}

/// Whether a condition takes `value` as true.
pub(crate) fn is_true(value: &Value, lookups: &Arc<Lookups>) -> bool {
    operands::Cells::with(lookups).truth(value).is_true()
}

type Rendered = Result<(String, Option<Value>), Error>;

fn run(program: &Program<'_>, row: &Arc<Row>) -> (Rendered, Arc<Lookups>) {
    let lookups = Arc::new(Lookups::new(row));
    let scope = scope::Scope::new(row, program.indexes_row, &lookups);
    (program.run(Value::from_object(scope)), lookups)
}
