//! Turns an operator's operands into values on which the engine's own operator is right, or refuses them.
//!
//! Any string counts as a cell, so that `price | trim > 3` works too, unless it is marked as the template's
//! own text. Nothing is escaped here, which leaves the engine's mark for safe strings free for that.

use std::sync::Arc;

use minijinja::{
    Environment, Error, ErrorKind, State, Value,
    value::{Rest, ValueKind},
};

use super::{
    scope::{self, Lookups},
    spelling,
};
use crate::{
    MAX_DEPTH,
    error::shown,
    row::{Notation, is_empty_cell},
};

// The steps are filters, under names that no template can write after a `|`.
pub(super) const ADD: &str = "$add";
pub(super) const CONTAINS: &str = "$contains";
pub(super) const EQUAL: &str = "$equal";
pub(super) const IS_GIVEN: &str = "$given";
pub(super) const IS_NOT_NULL: &str = "$not_null";
pub(super) const ITEM: &str = "$item";
pub(super) const ITEM_OR_NULL: &str = "$item_or_null";
pub(super) const MULTIPLY: &str = "$multiply";
pub(super) const NUMBERS: &str = "$numbers";
pub(super) const ORDER: &str = "$order";
pub(super) const RESULT: &str = "$result";
pub(super) const SLICE: &str = "$slice";
pub(super) const STORE: &str = "$store";
pub(super) const TEXTS: &str = "$texts";
pub(super) const TRUTH: &str = "$truth";

/// How many values are looked at to see how deep one nests.
const MAX_VALUES_VISITED: usize = 1000;

pub(super) type Step = fn(&Cells, &mut [Value]) -> Result<(), Error>;

pub(super) fn add_to(environment: &mut Environment<'static>) {
    let steps: [(&str, Step); 11] = [
        (ADD, add),
        (CONTAINS, contains),
        (EQUAL, equal),
        (ITEM, item),
        (ITEM_OR_NULL, item_or_null),
        (MULTIPLY, multiply),
        (NUMBERS, numbers),
        (ORDER, order),
        (SLICE, slice),
        (STORE, store),
        (TEXTS, texts),
    ];
    for (name, step) in steps {
        environment.add_filter(name, move |state: &State, Rest(mut operands): Rest<Value>| {
            // The operator itself says what is undefined.
            if !operands.iter().any(Value::is_undefined) {
                step(&Cells::of(state), &mut operands)?;
            }
            // Unpacking puts the first item on top of the stack.
            operands.reverse();
            Ok::<_, Error>(Value::from(operands))
        });
    }
    environment.add_filter(TRUTH, |state: &State, value: &Value| Cells::of(state).truth(value));
    environment.add_filter(IS_GIVEN, |state: &State, value: &Value| Cells::of(state).is_given(value));
    environment.add_filter(IS_NOT_NULL, |value: &Value| !value.is_none());
    environment.add_filter(RESULT, |value: &Value| result(value));
}

pub(super) fn literal(text: &str) -> Value {
    Value::from_safe_string(text.to_owned())
}

fn cell(value: &Value) -> Option<&str> {
    value.as_str().filter(|_| !value.is_safe())
}

fn refuse(why: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, why)
}

pub(super) fn not_a_number(value: &Value) -> Error {
    refuse(match value.as_str().filter(|text| !is_empty_cell(text)) {
        Some(text) if spelling::resembles_number(text) => {
            format!("`{}` is used as a number, and is not plainly one; {}", shown(text), advice(text))
        }
        Some(text) => {
            format!("the text `{}` is used as a number; `is number` tells which cells are", shown(text))
        }
        None => "an empty cell is compared or used as a number; ask first, as in `n is number and n > 3`"
            .to_owned(),
    })
}

/// How to make a plain number of what resembles one.
fn advice(text: &str) -> String {
    let is_unit = |c: char| !c.is_ascii_digit() && !"-−+(".contains(c);
    let unit = [text.rsplit(|c: char| c.is_ascii_digit()).next(), text.split(|c| !is_unit(c)).next()];
    let without = |mark: &str| format!("`n | replace({:?}, \"\")`", shown(mark));
    match (
        unit.into_iter().flatten().find(|unit| unit.contains(|c: char| c == '%' || c.is_alphabetic())),
        text.matches([',', '.']).next(),
    ) {
        (Some(unit), _) => format!("take its unit off, as in {}", without(unit.trim())),
        (None, Some(mark)) => format!("if `{mark}` marks thousands in this column, write {}", without(mark)),
        (None, None) => "correct the cell, or make it plain with `replace`".to_owned(),
    }
}

pub(super) fn not_in_order(date: &str) -> Error {
    refuse(format!("`{}` can't be put in order; write dates as 2024-02-29", shown(date)))
}

/// Reads values as the cells of the row at hand.
pub(super) struct Cells(Option<Arc<Lookups>>);

impl Cells {
    pub(super) fn of(state: &State) -> Self {
        Self(scope::lookups(state))
    }

    pub(super) fn with(lookups: &Arc<Lookups>) -> Self {
        Self(Some(Arc::clone(lookups)))
    }

    fn stored(&self, value: &Value) -> Option<&str> {
        self.0.as_ref()?.stored(value.as_str()?)
    }

    /// A workbook's date in ISO 8601, however it is shown, and any other value itself.
    fn dated(&self, value: &Value) -> Value {
        self.stored(value)
            .filter(|stored| spelling::is_iso(stored))
            .map_or_else(|| value.clone(), Value::from)
    }

    pub(super) fn truth(&self, value: &Value) -> Value {
        let Some(text) = cell(value) else { return value.clone() };
        let is_true = spelling::is_true(self.stored(value).unwrap_or(text));
        if !is_true && let Some(lookups) = &self.0 {
            lookups.took_as_false(text);
        }
        is_true.into()
    }

    /// Its truth where a fallback would replace it, as in `reply or "none"`. There, `No` is an answer.
    pub(super) fn is_given(&self, value: &Value) -> Value {
        if cell(value).and_then(spelling::answer).is_some() { true.into() } else { self.truth(value) }
    }

    /// As [`Self::typed`], where a boolean is expected, so that `yes` is one too.
    pub(super) fn flag(&self, value: &Value) -> Value {
        cell(value).and_then(spelling::answer).map_or_else(|| self.typed(value), Value::from)
    }

    /// Whether it resembles a number and spells none. To say that it is no number would be wrong.
    pub(super) fn is_doubtful(&self, value: &Value) -> bool {
        cell(value).is_some_and(spelling::resembles_number) && self.spelled(value).is_none()
    }

    pub(super) fn spelled(&self, value: &Value) -> Option<Value> {
        let notation = self.0.as_ref().map_or(Notation::default(), |lookups| lookups.notation);
        match value.as_str() {
            Some(text) => (self.stored(value).and_then(|stored| spelling::number(stored, Notation::Point)))
                .or_else(|| spelling::number(text, notation)),
            None => value.is_number().then(|| value.clone()),
        }
    }

    /// The number or the boolean that a cell spells, or else the value itself.
    pub(super) fn typed(&self, value: &Value) -> Value {
        let typed =
            cell(value).and_then(|text| spelling::boolean(text).map(Value::from).or(self.spelled(value)));
        typed.unwrap_or_else(|| self.dated(value))
    }

    /// Refuses text that spells no number, and null. Other values are for the engine to judge.
    pub(super) fn number(&self, value: &Value) -> Result<Value, Error> {
        match value.kind() {
            ValueKind::String | ValueKind::None => {
                let boolean = || cell(value).and_then(spelling::boolean).map(Value::from);
                self.spelled(value).or_else(boolean).ok_or_else(|| not_a_number(value))
            }
            _ => Ok(value.clone()),
        }
    }

    /// Null, a boolean or a number as it prints, and any other value itself.
    pub(super) fn text(&self, value: &Value) -> Value {
        scope::as_written(value, self.0.as_deref()).map_or_else(|| value.clone(), Value::from)
    }
}

/// What an operator made: joined text is no cell, and 0.1 + 0.2 is 0.3, as in a spreadsheet.
pub(super) fn result(value: &Value) -> Value {
    if let Some(text) = cell(value) {
        return literal(text);
    }
    let fraction = f64::try_from(value.clone()).ok().filter(|_| value.is_number() && !value.is_integer());
    let rounded = |number: f64, decimals: usize| format!("{number:.decimals$e}").parse::<f64>().ok();
    let tidy =
        fraction.and_then(|number| rounded(number, 14).filter(|&tidy| Some(tidy) == rounded(number, 11)));
    tidy.map_or_else(|| value.clone(), Value::from)
}

pub(super) fn numbers(cells: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    operands.iter_mut().try_for_each(|operand| cells.number(operand).map(|number| *operand = number))
}

pub(super) fn texts(cells: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    operands.iter_mut().for_each(|operand| *operand = cells.text(operand));
    Ok(())
}

fn add(cells: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    let is_amount =
        |value: &Value| cell(value).is_some_and(spelling::is_amount) || cells.spelled(value).is_some();
    if operands.iter().any(Value::is_safe) && !operands.iter().any(Value::is_number) {
        texts(cells, operands)
    } else if operands.iter().any(is_amount) {
        numbers(cells, operands).map_err(|error| {
            refuse(format!("{} (`+` adds, and `~` joins text)", error.detail().unwrap_or_default()))
        })
    } else {
        Ok(())
    }
}

/// The template's own text is repeated, as in `"*" * stars`.
fn multiply(cells: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    operands.chunks_mut(1).filter(|one| !one[0].is_safe()).try_for_each(|one| numbers(cells, one))
}

pub(super) fn equal(cells: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    let [a, b] = operands else { return Ok(()) };
    // In quotes, `"007"` is just that text.
    if a.is_safe() || b.is_safe() {
        if cells.dated(a) == cells.dated(b) {
            *a = b.clone();
        }
        return texts(cells, operands);
    }
    let is_mixed = cell(a).is_some() != cell(b).is_some();
    let has_boolean = a.kind() == ValueKind::Bool || b.kind() == ValueKind::Bool;
    let read = if has_boolean { Cells::flag } else { Cells::typed };
    (*a, *b) = (read(cells, a), read(cells, b));
    let is_doubtful = |text: &Value, other: &Value| other.is_number() && cells.is_doubtful(text);
    match [(&*a, &*b), (&*b, &*a)].into_iter().find(|(text, other)| is_mixed && is_doubtful(text, other)) {
        Some((text, _)) => Err(not_a_number(text)),
        None => Ok(()),
    }
}

pub(super) fn order(cells: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    let [a, b] = operands else { return Ok(()) };
    if a.as_str().is_none() || b.as_str().is_none() {
        return numbers(cells, operands);
    }
    if let (Some(left), Some(right)) = (cells.spelled(a), cells.spelled(b)) {
        (*a, *b) = (left, right);
        return Ok(());
    }
    (*a, *b) = (cells.dated(a), cells.dated(b));
    let has_iso = [&*a, &*b].into_iter().any(|value| value.as_str().is_some_and(spelling::is_iso));
    let is_unlike_iso = |text: &str| has_iso && !spelling::is_iso(text) && !is_empty_cell(text);
    for value in [&*a, &*b] {
        let text = value.as_str().unwrap_or_default();
        if spelling::is_other_date(text) || cell(value).is_some_and(is_unlike_iso) {
            return Err(not_in_order(text));
        }
    }
    let is_plain =
        |value: &Value| cell(value).is_none_or(|text| !is_empty_cell(text) && !spelling::is_quantity(text));
    if !is_plain(a) || !is_plain(b) {
        return Err(not_a_number(if cells.spelled(a).is_none() { a } else { b }));
    }
    Ok(())
}

pub(super) fn contains(cells: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    let [needle, container] = operands else { return Ok(()) };
    match container.kind() {
        ValueKind::Map if scope::is_row(container) => Ok(()),
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
            if let Some(found) = find(cells, needle, container)? {
                *needle = found;
            }
            Ok(())
        }
        _ => texts(cells, operands),
    }
}

/// The item of a list, or the key of a map, that equals `needle`.
fn find(cells: &Cells, needle: &Value, container: &Value) -> Result<Option<Value>, Error> {
    for item in container.try_iter()? {
        let mut pair = [needle.clone(), item.clone()];
        equal(cells, &mut pair)?;
        if pair[0] == pair[1] {
            return Ok(Some(item));
        }
    }
    Ok(None)
}

fn item(cells: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    let [container, key] = operands else { return Ok(()) };
    if scope::is_row(container) {
        *key = cells.text(key);
    } else if container.kind() != ValueKind::Map {
        *key = cells.typed(key);
    } else if container.get_item(key)?.is_undefined()
        && let Some(found) = find(cells, key, container)?
    {
        *key = found;
    }
    Ok(())
}

/// Any item of null is null.
fn item_or_null(cells: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    if let [container, key] = operands
        && container.is_none()
    {
        (*container, *key) = (vec![Value::from(())].into(), 0.into());
    }
    item(cells, operands)
}

fn slice(cells: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    let (whole, bounds) = operands.split_at_mut(1);
    texts(cells, whole)?;
    bounds.chunks_mut(1).filter(|one| !one[0].is_none()).try_for_each(|one| numbers(cells, one))
}

/// A loop can nest a namespace's value without end, and printing or dropping that would overflow the stack.
fn store(_: &Cells, operands: &mut [Value]) -> Result<(), Error> {
    let [value, namespace] = operands else { return Ok(()) };
    let mut open = vec![(value.clone(), 0)];
    for _ in 0..MAX_VALUES_VISITED {
        let Some((value, depth)) = open.pop() else { break };
        if depth > MAX_DEPTH || minijinja::tests::is_sameas(&value, namespace) {
            return Err(refuse(format!("a value nests deeper than the limit of {MAX_DEPTH} levels")));
        }
        if value.as_object().is_some() && !scope::is_row(&value) {
            let is_map = value.kind() == ValueKind::Map;
            let items = value.try_iter().into_iter().flatten().take(MAX_VALUES_VISITED);
            let items =
                items.map(|item| if is_map { value.get_item(&item).unwrap_or_default() } else { item });
            open.extend(items.filter(|item| item.as_object().is_some()).map(|item| (item, depth + 1)));
        }
    }
    Ok(())
}
