//! A row as a template sees it.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use minijinja::{
    Error, ErrorKind, Output, State, Value,
    value::{Enumerator, Object, ObjectRepr, ValueKind},
};
use serde_json::value::RawValue;

use super::spelling;
use crate::{
    MAX_DEPTH, MAX_ROW_BYTES,
    row::{Cell, Kind, Notation, Row},
};

/// What a template calls the whole row.
pub(super) const ROW: &str = "row";
/// Where filters find the row's [`Lookups`]: a name that no template can shadow.
const LOOKUPS: &str = "\0lookups";

/// What a template asked of one row. The engine's own errors don't say which name was missing.
#[derive(Debug, Default)]
pub(crate) struct Lookups {
    pub(super) notation: Notation,
    /// That of the row, which the rows in a group's list share.
    kind: Kind,
    miss: Mutex<Option<Miss>>,
    found_empty: AtomicBool,
    found_value: AtomicBool,
    /// How the file spelled each fraction, such as `1.10`, where it was last looked up. The key is its bits.
    spellings: Mutex<HashMap<u64, String>>,
    /// The stored values of a workbook's cells.
    stored: ByIdentity<String>,
    /// The column of each cell such as `no` that was looked up.
    noes: Mutex<ByIdentity<String>>,
    /// The columns whose `no` a condition took as false.
    false_noes: Mutex<BTreeSet<String>>,
}

/// Facts about particular cells. The engine's strings carry nothing but text, and two cells may have the same
/// text. But it copies a string by sharing it, so the address tells the cell.
#[derive(Debug, Default)]
struct ByIdentity<T>(HashMap<usize, (Arc<str>, T)>);

impl<T> ByIdentity<T> {
    /// Keeps `text`, so that no other string gets its address.
    fn insert(&mut self, text: &Arc<str>, fact: T) {
        self.0.insert(text.as_ptr().addr(), (Arc::clone(text), fact));
    }

    fn get(&self, text: &str) -> Option<&T> {
        self.0.get(&text.as_ptr().addr()).map(|(_, fact)| fact)
    }
}

#[derive(Debug)]
pub(crate) struct Miss {
    pub(crate) name: String,
    /// The row, or the object within it, that lacked the name.
    pub(crate) row: Arc<Row>,
}

impl Lookups {
    pub(super) fn new(row: &Row) -> Self {
        let mut lookups = Self { notation: row.notation, kind: row.kind, ..Self::default() };
        let members = row.members.iter().flat_map(|(_, members)| members.iter());
        for (_, cell) in row.cells.iter().chain(members.flat_map(|member| &member.cells)) {
            if let Cell::Formatted { shown, stored } = cell {
                lookups.stored.insert(shown, stored.clone());
            }
        }
        lookups
    }

    pub(super) fn stored(&self, shown: &str) -> Option<&str> {
        self.stored.get(shown).map(String::as_str)
    }

    pub(super) fn took_as_false(&self, text: &str) {
        let column = self.noes.lock().unwrap_or_else(PoisonError::into_inner).get(text).cloned();
        self.false_noes.lock().unwrap_or_else(PoisonError::into_inner).extend(column);
    }

    /// Whether a condition took a word such as `no` in this column as false.
    pub(crate) fn has_false_no(&self, column: &str) -> bool {
        self.false_noes.lock().unwrap_or_else(PoisonError::into_inner).contains(column)
    }

    pub(crate) fn last_miss(&self) -> Option<Miss> {
        self.miss.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Whether a cell that was used was empty.
    pub(crate) fn found_empty(&self) -> bool {
        self.found_empty.load(Relaxed)
    }

    /// Whether a cell that was used held something.
    pub(crate) fn found_value(&self) -> bool {
        self.found_value.load(Relaxed)
    }

    fn use_all<'a>(&self, mut cells: impl Iterator<Item = &'a Cell>) {
        if !self.found_value() && cells.any(|cell| !cell.is_empty()) {
            self.found_value.store(true, Relaxed);
        }
    }

    fn fraction(&self, json: &str) -> Option<f64> {
        let number = json.parse::<f64>().ok().filter(|number| number.is_finite())?;
        self.spellings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(number.to_bits(), json.to_owned());
        Some(number)
    }

    fn spelling(&self, number: f64) -> Option<String> {
        self.spellings.lock().unwrap_or_else(PoisonError::into_inner).get(&number.to_bits()).cloned()
    }
}

impl Object for Lookups {}

pub(super) fn lookups(state: &State) -> Option<Arc<Lookups>> {
    state.lookup(LOOKUPS)?.downcast_object()
}

/// Whether `value` is the row, or an object within it.
pub(super) fn is_row(value: &Value) -> bool {
    value.downcast_object_ref::<Fields>().is_some()
}

/// A template's variables: each column, and `row`.
#[derive(Debug)]
pub(super) struct Scope {
    fields: Fields,
    indexes_row: bool,
}

impl Scope {
    pub(super) fn new(row: &Arc<Row>, indexes_row: bool, lookups: &Arc<Lookups>) -> Self {
        Self { fields: Fields { row: Arc::clone(row), lookups: Arc::clone(lookups) }, indexes_row }
    }
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if name == LOOKUPS {
            return Some(Value::from_dyn_object(Arc::clone(&self.fields.lookups)));
        }
        if name == ROW && (self.indexes_row || self.fields.row.get(ROW).is_none()) {
            return Some(Value::from_object(self.fields.clone()));
        }
        self.fields.get(name)
    }
}

/// A row, or an object within one. It prints as JSON.
#[derive(Clone, Debug)]
struct Fields {
    row: Arc<Row>,
    lookups: Arc<Lookups>,
}

impl Fields {
    fn get(&self, name: &str) -> Option<Value> {
        let Some(cell) = self.row.get(name) else {
            *self.lookups.miss.lock().unwrap_or_else(PoisonError::into_inner) =
                Some(Miss { name: name.to_owned(), row: Arc::clone(&self.row) });
            return None;
        };
        let members = self.row.members.as_ref().filter(|(list, _)| **list == *name);
        let value = value_of(cell, members.map(|(_, members)| members), &self.lookups);
        if !matches!(cell, Cell::Text(text) if spelling::answer(text) == Some(false)) {
            return Some(value);
        }
        let no: Arc<str> = cell.text().into();
        self.lookups.noes.lock().unwrap_or_else(PoisonError::into_inner).insert(&no, name.to_owned());
        Some(no.into())
    }
}

impl Object for Fields {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get(key.as_str()?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.lookups.use_all(self.row.cells.iter().map(|(_, cell)| cell));
        Enumerator::Values(self.row.names().map(Value::from).collect())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lookups.use_all(self.row.cells.iter().map(|(_, cell)| cell));
        f.write_str(&serde_json::to_string(&*self.row).map_err(|_| fmt::Error)?)
    }
}

/// An array within a row. It prints as JSON.
#[derive(Debug)]
struct Items {
    cells: Vec<Cell>,
    /// The same items, if they are rows that have stored values.
    members: Option<Arc<[Arc<Row>]>>,
    lookups: Arc<Lookups>,
}

impl Object for Items {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let at = key.as_usize()?;
        Some(match &self.members {
            Some(rows) => Value::from_object(Fields {
                row: Arc::clone(rows.get(at)?),
                lookups: Arc::clone(&self.lookups),
            }),
            None => value_of(self.cells.get(at)?, None, &self.lookups),
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.lookups.use_all(self.cells.iter());
        Enumerator::Seq(self.cells.len())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lookups.use_all(self.cells.iter());
        f.write_str(&serde_json::to_string(&self.cells).map_err(|_| fmt::Error)?)
    }
}

fn is_integer(number: &str) -> bool {
    !number.contains(['.', 'e', 'E'])
}

fn value_of(cell: &Cell, members: Option<&Arc<[Arc<Row>]>>, lookups: &Arc<Lookups>) -> Value {
    if !cell.is_nested() {
        if cell.is_empty() { &lookups.found_empty } else { &lookups.found_value }.store(true, Relaxed);
    }
    let json = match cell {
        Cell::Text(text) => return Value::from(text.as_str()),
        Cell::Formatted { shown, .. } => return Value::from(shown),
        Cell::Json(raw) => raw.get(),
    };
    let value = match json.as_bytes().first() {
        Some(b'n') => Some(Value::from(())),
        Some(b't' | b'f') => Some(Value::from(json == "true")),
        Some(b'{') => serde_json::from_str(json).ok().map(|row| {
            Value::from_object(Fields {
                row: Arc::new(Row { kind: lookups.kind, ..row }),
                lookups: Arc::clone(lookups),
            })
        }),
        Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(json)
            .and_then(|items| items.into_iter().map(Cell::from_json).collect())
            .ok()
            .map(|cells| {
                Value::from_object(Items { cells, members: members.cloned(), lookups: Arc::clone(lookups) })
            }),
        _ if is_integer(json) => json.parse::<i64>().ok().map(Value::from),
        _ => lookups.fraction(json).map(Value::from),
    };
    // What the engine can't hold exactly, such as a very long integer, stays as it was written.
    value.unwrap_or_else(|| Value::from(json))
}

/// Null, a boolean or a number as the file had it, where the engine would print Python's `None` and `True`.
pub(super) fn as_written(value: &Value, lookups: Option<&Lookups>) -> Option<String> {
    match value.kind() {
        ValueKind::None => Some(String::new()),
        ValueKind::Bool => Some(value.is_true().to_string()),
        ValueKind::Number => {
            let fraction = f64::try_from(value.clone()).ok().filter(|_| !value.is_integer());
            fraction.and_then(|number| lookups?.spelling(number)).or_else(|| Some(value.to_string()))
        }
        _ => None,
    }
}

/// A missing column named like a built-in function, such as `range`, finds that function.
pub(super) fn is_missing(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Undefined | ValueKind::Plain)
}

/// `value` as JSON, with what came from the row as it was written.
pub(crate) fn to_json(value: &Value, lookups: &Lookups) -> Result<Box<RawValue>, String> {
    let mut json = String::new();
    write_json(value, lookups, 0, &mut json)?;
    RawValue::from_string(json).map_err(|_| "its value is not a finite number".to_owned())
}

fn write_json(value: &Value, lookups: &Lookups, depth: usize, json: &mut String) -> Result<(), String> {
    let quoted = |text: String| serde_json::Value::from(text).to_string();
    let is_map = value.kind() == ValueKind::Map;
    match value.kind() {
        _ if depth > MAX_DEPTH || json.len() > MAX_ROW_BYTES => {
            return Err("its value is too large".to_owned());
        }
        _ if is_missing(value) => return Err("part of its value is undefined".to_owned()),
        _ if is_row(value) || value.downcast_object_ref::<Items>().is_some() => *json += &value.to_string(),
        ValueKind::None => *json += "null",
        ValueKind::Bool | ValueKind::Number => *json += &as_written(value, Some(lookups)).unwrap_or_default(),
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
            json.push(if is_map { '{' } else { '[' });
            for (place, mut item) in value.try_iter().into_iter().flatten().enumerate() {
                json.extend((place > 0).then_some(','));
                if is_map {
                    *json += &(quoted(item.to_string()) + ":");
                    item = value.get_item(&item).unwrap_or_default();
                }
                write_json(&item, lookups, depth + 1, json)?;
            }
            json.push(if is_map { '}' } else { ']' });
        }
        _ => *json += &quoted(value.to_string()),
    }
    Ok(())
}

pub(super) fn format(out: &mut Output<'_>, state: &mut State<'_, '_>, value: &Value) -> Result<(), Error> {
    if !value.is_undefined() && is_missing(value) {
        return Err(ErrorKind::UndefinedError.into());
    }
    let lookups = value.is_number().then(|| lookups(state)).flatten();
    match as_written(value, lookups.as_deref()) {
        Some(text) => Ok(out.write_str(&text)?),
        None => minijinja::escape_formatter(out, state, value),
    }
}
