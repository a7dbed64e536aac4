//! Rows taken apart into Parquet's leaf columns, where two levels beside each value say where it belongs.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::civil::{DateTime, Time, date};
use parquet::{
    column::writer::ColumnWriter,
    data_type::{ByteArray, FixedLenByteArray},
    errors::{ParquetError, Result},
};

use super::kind::Kind;
use crate::typed::Typed;

/// A row group's values of one leaf column. Only the list of the column's type is used.
#[derive(Default)]
pub(super) struct Leaf {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    bools: Vec<bool>,
    days: Vec<i32>,
    integers: Vec<i64>,
    floats: Vec<f64>,
    decimals: Vec<FixedLenByteArray>,
    bytes: Vec<ByteArray>,
}

/// Where a value stands in its row.
#[derive(Clone, Copy, Default)]
pub(super) struct Levels {
    /// How many of the fields above it are present.
    definition: i16,
    /// How deep the list is that it continues, or 0 if it begins a row.
    repetition: i16,
    /// How many lists are above it.
    lists: i16,
}

/// Adds `value` to the first of `leaves`, as many as `kind` has, and returns how many that is.
pub(super) fn add(leaves: &mut [Leaf], kind: &Kind, value: &Typed, mut at: Levels) -> Result<usize> {
    at.definition += i16::from(*value != Typed::Null);
    match (kind, value) {
        (Kind::List(kind), Typed::List(items)) if !items.is_empty() => {
            (at.definition, at.lists) = (at.definition + 1, at.lists + 1);
            items.iter().try_fold(0, |_, item| {
                let count = add(leaves, kind, item, at);
                at.repetition = at.lists;
                count
            })
        }
        (Kind::List(kind), _) => add(leaves, kind, &Typed::Null, at),
        (Kind::Object(kinds), _) => kinds.iter().try_fold(0, |count, (name, kind)| {
            let fields = if let Typed::Object(fields) = value { &fields[..] } else { &[] };
            let field = fields.iter().find(|(key, _)| key == name).map_or(&Typed::Null, |(_, value)| value);
            Ok(count + add(&mut leaves[count..], kind, field, at)?)
        }),
        _ => {
            let leaf = &mut leaves[0];
            leaf.definitions.push(at.definition);
            leaf.repetitions.push(at.repetition);
            if *value != Typed::Null {
                let text = value.text().map_err(|error| ParquetError::External(error.into()))?;
                let unfit = || ParquetError::General(format!("`{text}` does not fit its column's type"));
                leaf.push(kind, &text).ok_or_else(unfit)?;
            }
            Ok(1)
        }
    }
}

impl Leaf {
    fn push(&mut self, kind: &Kind, text: &str) -> Option<()> {
        let since_1970 = || {
            let moment = text.trim_end_matches('Z').parse::<DateTime>().ok()?;
            Some(moment.duration_since(date(1970, 1, 1).into()))
        };
        let ticks = |since: jiff::SignedDuration, has_nanos: bool| {
            i64::try_from(if has_nanos { since.as_nanos() } else { since.as_micros() }).ok()
        };
        match kind {
            Kind::Bool => self.bools.push(text == "true"),
            Kind::Integer { .. } => self.integers.push(text.parse().ok()?),
            Kind::Float => self.floats.push(text.parse().ok()?),
            Kind::Decimal { scale, .. } => {
                let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
                let scaled: i128 = format!("{whole}{fraction:0<scale$}").parse().ok()?;
                self.decimals.push(scaled.to_be_bytes().to_vec().into());
            }
            Kind::Date => self.days.push(i32::try_from(since_1970()?.as_hours() / 24).ok()?),
            Kind::Time { has_nanos } => {
                self.integers.push(ticks(text.parse::<Time>().ok()?.duration_since(Time::MIN), *has_nanos)?);
            }
            Kind::Timestamp { has_nanos, .. } => self.integers.push(ticks(since_1970()?, *has_nanos)?),
            Kind::Bytes => self.bytes.push(BASE64_STANDARD.decode(text).ok()?.into()),
            Kind::Text | Kind::Null | Kind::List(_) | Kind::Object(_) => self.bytes.push(text.into()),
        }
        Some(())
    }

    pub(super) fn write(self, column: &mut ColumnWriter<'_>) -> Result<usize> {
        let (definitions, repetitions) = (Some(&self.definitions[..]), Some(&self.repetitions[..]));
        match column {
            ColumnWriter::BoolColumnWriter(column) => {
                column.write_batch(&self.bools, definitions, repetitions)
            }
            ColumnWriter::Int32ColumnWriter(column) => {
                column.write_batch(&self.days, definitions, repetitions)
            }
            ColumnWriter::Int64ColumnWriter(column) => {
                column.write_batch(&self.integers, definitions, repetitions)
            }
            ColumnWriter::DoubleColumnWriter(column) => {
                column.write_batch(&self.floats, definitions, repetitions)
            }
            ColumnWriter::ByteArrayColumnWriter(column) => {
                column.write_batch(&self.bytes, definitions, repetitions)
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(column) => {
                column.write_batch(&self.decimals, definitions, repetitions)
            }
            _ => Err(ParquetError::General("no column has that type".to_owned())),
        }
    }
}
