//! Which columns hold durations. Parquet has no such type, so pandas and polars write integers, and put their unit
//! in the Arrow schema that they store in the file.

use std::{collections::HashMap, ptr};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::SignedDuration;
use parquet::{file::metadata::FileMetaData, schema::types::Type};
use polars_arrow_format::ipc::{
    FieldRef, MessageHeaderRef, MessageRef, TimeUnit, TypeRef, planus::ReadAsRoot,
};

use crate::MAX_DEPTH;

/// The marker and the length that stand before an Arrow message.
const PREFIX_BYTES: usize = 8;

/// By the address of a column's type, since nested columns can share a name.
pub(super) struct Durations(HashMap<*const Type, TimeUnit>);

impl Durations {
    pub(super) fn of(file: &FileMetaData) -> Self {
        let columns = file.schema_descr().columns().iter().zip(units(file).unwrap_or_default());
        Self(columns.filter_map(|(column, unit)| Some((ptr::from_ref(column.self_type()), unit?))).collect())
    }

    pub(super) fn get(&self, kind: &Type, count: i64) -> Option<SignedDuration> {
        Some(match self.0.get(&ptr::from_ref(kind))? {
            TimeUnit::Second => SignedDuration::from_secs(count),
            TimeUnit::Millisecond => SignedDuration::from_millis(count),
            TimeUnit::Microsecond => SignedDuration::from_micros(count),
            TimeUnit::Nanosecond => SignedDuration::from_nanos(count),
        })
    }
}

/// One for each column. `None` if the file has no Arrow schema that fits its own.
fn units(file: &FileMetaData) -> Option<Vec<Option<TimeUnit>>> {
    let stored = file.key_value_metadata()?.iter().find(|entry| entry.key == "ARROW:schema")?;
    let bytes = BASE64_STANDARD.decode(stored.value.as_ref()?).ok()?;
    let message = MessageRef::read_as_root(bytes.get(PREFIX_BYTES..)?).ok()?;
    let MessageHeaderRef::Schema(schema) = message.header().ok()?? else { return None };
    let (mut units, columns) = (Vec::new(), file.schema_descr().num_columns());
    for field in schema.fields().ok()?? {
        add_leaves(field.ok()?, 0, columns, &mut units)?;
    }
    (units.len() == columns).then_some(units)
}

fn add_leaves(
    field: FieldRef<'_>,
    depth: usize,
    columns: usize,
    units: &mut Vec<Option<TimeUnit>>,
) -> Option<()> {
    if depth > MAX_DEPTH || units.len() == columns {
        return None;
    }
    match (field.children().ok()?, field.type_().ok()?) {
        (Some(children), _) if !children.is_empty() => {
            for child in children {
                add_leaves(child.ok()?, depth + 1, columns, units)?;
            }
        }
        (_, Some(TypeRef::Duration(duration))) => units.push(Some(duration.unit().ok()?)),
        _ => units.push(None),
    }
    Some(())
}
