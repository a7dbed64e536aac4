//! Values with the types that a workbook and a Parquet file have, and that JSON lacks.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize, Serializer, ser::Error};
use serde_json::value::RawValue;

use crate::row::{Cell, Row};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Typed {
    Null,
    Bool(bool),
    /// As JSON spells it, or `inf`, `-inf` or `NaN`.
    Number(String),
    /// Exact, with no exponent.
    Decimal(String),
    /// In ISO 8601, as are the next three.
    Date(String),
    Time(String),
    DateTime(String),
    /// A moment in UTC.
    Instant(String),
    /// In Base64.
    Bytes(String),
    Text(String),
    List(Vec<Typed>),
    Object(Vec<(Arc<str>, Typed)>),
}

/// A cell as its file holds it, where the row's JSON says less.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Native {
    pub(crate) value: Typed,
    /// A workbook's number and its format code. A date counts days from 1900.
    pub(crate) formatted: Option<(f64, Arc<str>)>,
}

/// By column. Sorted, so that equal rows have equal JSON.
pub(crate) type Natives = BTreeMap<Arc<str>, Native>;

/// What parts a row's JSON from that of its [`Natives`] in a spool. JSON never holds it.
pub(crate) const NATIVES_MARK: char = '\0';

/// None if there is no `json`, or it nests too deep to be parsed. A cell is then typed by the row's own JSON.
pub(crate) fn natives_of(json: &str) -> Natives {
    serde_json::from_str(json.trim_start_matches(NATIVES_MARK)).unwrap_or_default()
}

impl From<Typed> for Native {
    fn from(value: Typed) -> Self {
        Self { value, formatted: None }
    }
}

impl Typed {
    pub(crate) fn of_cell(cell: Cell) -> serde_json::Result<Self> {
        let raw = match cell {
            Cell::Text(text) => return Ok(Self::Text(text)),
            Cell::Formatted { shown, .. } => return Ok(Self::Text(shown.to_string())),
            Cell::Json(raw) => raw,
        };
        Ok(match raw.get().as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Bool(raw.get() == "true"),
            Some(b'[') => {
                let items = serde_json::from_str::<Vec<&RawValue>>(raw.get())?.into_iter();
                Self::List(items.map(|item| Self::of_cell(Cell::from_json(item)?)).collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                let fields = serde_json::from_str::<Row>(raw.get())?.cells.into_iter();
                let fields = fields.map(|(name, cell)| Ok((name, Self::of_cell(cell)?)));
                Self::Object(fields.collect::<serde_json::Result<_>>()?)
            }
            _ => Self::Number(raw.get().to_owned()),
        })
    }

    pub(crate) fn to_cell(&self) -> serde_json::Result<Cell> {
        Cell::from_json(&serde_json::value::to_raw_value(&Plain(self))?)
    }

    /// Whether its plain JSON says all of it.
    pub(crate) fn is_plain(&self) -> bool {
        match self {
            Self::Null | Self::Bool(_) | Self::Text(_) => true,
            Self::Number(number) => number.ends_with(|c: char| c.is_ascii_digit()),
            Self::List(items) => items.iter().all(Self::is_plain),
            Self::Object(fields) => fields.iter().all(|(_, value)| value.is_plain()),
            _ => false,
        }
    }

    /// What a cell of text holds for it.
    pub(crate) fn text(&self) -> serde_json::Result<Cow<'_, str>> {
        match self.spelling() {
            Some(text) => Ok(text.into()),
            None => serde_json::to_string(&Plain(self)).map(Cow::from),
        }
    }

    fn spelling(&self) -> Option<&str> {
        match self {
            Self::Number(text)
            | Self::Decimal(text)
            | Self::Date(text)
            | Self::Time(text)
            | Self::DateTime(text)
            | Self::Instant(text)
            | Self::Bytes(text)
            | Self::Text(text) => Some(text),
            Self::Null | Self::Bool(_) | Self::List(_) | Self::Object(_) => None,
        }
    }
}

/// A value as a row's JSON has it: numbers as they are spelled, and dates as text.
struct Plain<'a>(&'a Typed);

impl Serialize for Plain<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Typed::Null => serializer.serialize_none(),
            Typed::Bool(value) => serializer.serialize_bool(*value),
            Typed::Number(number) if number == "NaN" => serializer.serialize_none(),
            Typed::Number(number) | Typed::Decimal(number) if !number.ends_with("inf") => {
                serde_json::from_str::<&RawValue>(number).map_err(S::Error::custom)?.serialize(serializer)
            }
            Typed::List(items) => serializer.collect_seq(items.iter().map(Plain)),
            Typed::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(name, value)| (name, Plain(value))))
            }
            other => serializer.serialize_str(other.spelling().unwrap_or_default()),
        }
    }
}

/// How many digits a number has before its point, without leading zeros, and after it. `None` if it has an
/// exponent, or is no finite number.
pub(crate) fn digits(number: &str) -> Option<(usize, usize)> {
    let number = number.trim_start_matches('-');
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    (whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()))
        .then(|| (whole.trim_start_matches('0').len(), fraction.len()))
}

/// How many digits it takes to tell a number from its neighbours.
pub(crate) fn significant_digits(number: &str) -> usize {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
}
