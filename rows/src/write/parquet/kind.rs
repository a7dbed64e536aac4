//! The type of a Parquet column: the narrowest that holds each of its values exactly.

use std::sync::Arc;

use jiff::civil::{Date, DateTime};
use parquet::{
    basic::{LogicalType, Repetition, TimeUnit, Type as Physical},
    errors::Result,
    schema::types::{Type, TypePtr},
};

use crate::typed::{Typed, digits, significant_digits};

/// An object with more keys is a lookup table rather than a record, and is written as JSON.
const MAX_FIELDS: usize = 256;
/// What 16 bytes hold, and the most that Spark and DuckDB read.
const MAX_DECIMAL_DIGITS: usize = 38;
/// What a double holds of any integer.
const MAX_FLOAT_DIGITS: usize = 15;
/// The most that is needed to spell a double.
const MAX_FLOAT_SPELLING: usize = 17;
pub(super) const DECIMAL_BYTES: i32 = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Kind {
    /// Nothing but null so far.
    #[default]
    Null,
    Bool,
    Integer {
        digits: usize,
    },
    Float,
    Decimal {
        whole: usize,
        scale: usize,
    },
    Date,
    Time {
        has_nanos: bool,
    },
    Timestamp {
        is_utc: bool,
        has_nanos: bool,
    },
    Bytes,
    /// Also for values of several kinds.
    Text,
    List(Box<Kind>),
    Object(Vec<(Arc<str>, Kind)>),
}

impl Kind {
    /// Widens it to hold `value`.
    pub(super) fn admit(&mut self, value: &Typed) {
        match (&mut *self, value) {
            (Self::Null, Typed::List(_)) => *self = Self::List(Box::default()),
            (Self::Null, Typed::Object(_)) => *self = Self::Object(Vec::new()),
            _ => {}
        }
        match (&mut *self, value) {
            (_, Typed::Null) => {}
            (Self::List(kind), Typed::List(items)) => items.iter().for_each(|item| kind.admit(item)),
            (Self::Object(kinds), Typed::Object(fields)) => {
                for (name, value) in fields {
                    let at = kinds.iter().position(|(known, _)| known == name).unwrap_or(kinds.len());
                    if at == MAX_FIELDS {
                        *self = Self::Text;
                        return;
                    } else if at == kinds.len() {
                        kinds.push((Arc::clone(name), Self::Null));
                    }
                    kinds[at].1.admit(value);
                }
            }
            _ => *self = std::mem::take(self).joined(Self::of_scalar(value)),
        }
    }

    /// Call it after the last value. Parquet has no object without fields.
    pub(super) fn settle(&mut self) {
        match self {
            Self::Object(kinds) if kinds.is_empty() => *self = Self::Text,
            Self::Object(kinds) => kinds.iter_mut().for_each(|(_, kind)| kind.settle()),
            Self::List(kind) => kind.settle(),
            _ => {}
        }
    }

    fn of_scalar(value: &Typed) -> Self {
        let has_nanos =
            |iso: &str| iso.trim_end_matches('Z').split_once('.').is_some_and(|(_, part)| part.len() > 6);
        match value {
            Typed::Bool(_) => Self::Bool,
            Typed::Number(number) => match digits(number) {
                Some((digits, 0)) if number.parse::<i64>().is_ok() => Self::Integer { digits },
                Some((whole, 0)) => Self::decimal(whole, 0),
                _ if significant_digits(number) <= MAX_FLOAT_SPELLING && is_in_range(number) => Self::Float,
                Some((whole, scale)) => Self::decimal(whole, scale),
                None => Self::Text,
            },
            Typed::Decimal(number) => {
                digits(number).map_or(Self::Text, |(whole, scale)| Self::decimal(whole, scale))
            }
            Typed::Date(iso) if iso.parse::<Date>().is_ok() => Self::Date,
            Typed::Time(iso) => Self::Time { has_nanos: has_nanos(iso) },
            Typed::DateTime(iso) if iso.parse::<DateTime>().is_ok() => {
                Self::Timestamp { is_utc: false, has_nanos: has_nanos(iso) }
            }
            Typed::Instant(iso) => Self::Timestamp { is_utc: true, has_nanos: has_nanos(iso) },
            Typed::Bytes(_) => Self::Bytes,
            _ => Self::Text,
        }
    }

    fn decimal(whole: usize, scale: usize) -> Self {
        if whole + scale <= MAX_DECIMAL_DIGITS { Self::Decimal { whole, scale } } else { Self::Text }
    }

    fn joined(self, other: Self) -> Self {
        use Kind::{Date, Decimal, Float, Integer, Null, Text, Time, Timestamp};
        match (self, other) {
            (Null, kind) => kind,
            (a, b) if a == b => a,
            (Integer { digits: a }, Integer { digits: b }) => Integer { digits: a.max(b) },
            (Integer { digits }, Float) | (Float, Integer { digits }) if digits <= MAX_FLOAT_DIGITS => Float,
            (Integer { digits }, Decimal { whole, scale })
            | (Decimal { whole, scale }, Integer { digits }) => Self::decimal(whole.max(digits), scale),
            (Decimal { whole, scale }, Decimal { whole: other_whole, scale: other_scale }) => {
                Self::decimal(whole.max(other_whole), scale.max(other_scale))
            }
            (Time { .. }, Time { .. }) => Time { has_nanos: true },
            (Date, kind @ Timestamp { is_utc: false, .. })
            | (kind @ Timestamp { is_utc: false, .. }, Date) => kind,
            (Timestamp { is_utc, .. }, Timestamp { is_utc: other, .. }) if is_utc == other => {
                Timestamp { is_utc, has_nanos: true }
            }
            _ => Text,
        }
    }

    /// Everything may be null.
    pub(super) fn schema(&self, name: &str) -> Result<TypePtr> {
        let unit = |has_nanos: &bool| if *has_nanos { TimeUnit::NANOS } else { TimeUnit::MICROS };
        let leaf = |physical, logical| {
            Type::primitive_type_builder(name, physical)
                .with_repetition(Repetition::OPTIONAL)
                .with_logical_type(logical)
        };
        let group = Type::group_type_builder(name).with_repetition(Repetition::OPTIONAL);
        let schema = match self {
            Self::Null => leaf(Physical::INT32, Some(LogicalType::Unknown)).build(),
            Self::Bool => leaf(Physical::BOOLEAN, None).build(),
            Self::Integer { .. } => leaf(Physical::INT64, None).build(),
            Self::Float => leaf(Physical::DOUBLE, None).build(),
            Self::Decimal { scale, .. } => {
                let (scale, precision) = (*scale as i32, MAX_DECIMAL_DIGITS as i32);
                (leaf(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale, precision))))
                    .with_length(DECIMAL_BYTES)
                    .with_precision(precision)
                    .with_scale(scale)
                    .build()
            }
            Self::Date => leaf(Physical::INT32, Some(LogicalType::Date)).build(),
            Self::Time { has_nanos } => {
                leaf(Physical::INT64, Some(LogicalType::time(false, unit(has_nanos)))).build()
            }
            Self::Timestamp { is_utc, has_nanos } => {
                leaf(Physical::INT64, Some(LogicalType::timestamp(*is_utc, unit(has_nanos)))).build()
            }
            Self::Bytes => leaf(Physical::BYTE_ARRAY, None).build(),
            Self::Text => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)).build(),
            Self::List(kind) => {
                let items = Type::group_type_builder("list").with_repetition(Repetition::REPEATED);
                let items = items.with_fields(vec![kind.schema("element")?]).build()?;
                group.with_logical_type(Some(LogicalType::List)).with_fields(vec![items.into()]).build()
            }
            Self::Object(kinds) => {
                let fields = kinds.iter().map(|(name, kind)| kind.schema(name));
                group.with_fields(fields.collect::<Result<_>>()?).build()
            }
        };
        schema.map(Arc::new)
    }
}

/// Whether a double holds a number this large or small.
fn is_in_range(number: &str) -> bool {
    significant_digits(number) == 0
        || number.parse().is_ok_and(|number: f64| number.is_finite() && number != 0.0)
}
