//! One row, whatever format it came from.

use std::{fmt, sync::Arc};

use convoke_domain::{Attachment, text::of_value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, value::RawValue};

use crate::typed::Natives;

/// The column that is a row's intent when there is no template.
pub(crate) const INTENT: &str = "intent";
/// What a template may call the value of a row that has no column names.
pub(crate) const BARE_NAMES: [&str; 3] = [INTENT, "text", "line"];
/// What a spreadsheet shows, and saves as CSV, for a formula that has failed.
const ERRORS: [&str; 9] =
    ["#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"];

#[derive(Debug)]
pub(crate) enum Cell {
    Text(String),
    /// A workbook's number or date. `stored` is its value, as a plain number or in ISO 8601.
    Formatted {
        shown: Arc<str>,
        stored: String,
    },
    /// Any JSON but a string, as it was spelled.
    Json(Box<RawValue>),
}

impl Cell {
    pub(crate) fn null() -> Self {
        Self::Json(RawValue::NULL.to_owned())
    }

    pub(crate) fn from_json(raw: &RawValue) -> serde_json::Result<Self> {
        if raw.get().starts_with('"') {
            serde_json::from_str(raw.get()).map(Self::Text)
        } else {
            Ok(Self::Json(raw.to_owned()))
        }
    }

    /// A string as it is, nothing for null, and any other value as JSON.
    pub(crate) fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Formatted { shown, .. } => shown,
            Self::Json(raw) if raw.get() == "null" => "",
            Self::Json(raw) => raw.get(),
        }
    }

    /// Whether it holds nothing to ask about, at any depth.
    pub(crate) fn is_empty(&self) -> bool {
        fn is_empty(value: &Value) -> bool {
            match value {
                Value::Array(items) => items.iter().all(is_empty),
                Value::Object(fields) => fields.values().all(is_empty),
                scalar => is_empty_cell(&of_value(scalar)),
            }
        }
        match self.is_nested() {
            true => serde_json::from_str(self.text()).is_ok_and(|value| is_empty(&value)),
            false => is_empty_cell(self.text()),
        }
    }

    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Json(raw) if raw.get().starts_with(['{', '[']))
    }
}

/// Named cells, in the file's order. Its JSON is an object.
#[derive(Debug, Default)]
pub(crate) struct Row {
    pub(crate) cells: Vec<(Arc<str>, Cell)>,
    pub(crate) kind: Kind,
    pub(crate) notation: Notation,
    /// For a folder's file whose text can't be had: what fails the row.
    pub(crate) unreadable: Option<Box<Attachment>>,
    pub(crate) natives: Natives,
    /// Whether a pipeline's input had it as a line of totals.
    pub(crate) is_total: bool,
    /// A column that lists rows, and those rows with the stored values that its JSON lacks.
    pub(crate) members: Option<(Arc<str>, Members)>,
}

type Members = Arc<[Arc<Row>]>;

/// What marks the fraction in a file's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Notation {
    /// A point, as in a workbook's cells.
    Point,
    /// A point, though `1,200` may have come from where it is a comma.
    #[default]
    LikelyPoint,
    /// A point or a comma, as in a table with semicolons between its cells.
    Either,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Fields,
    /// Its cells have whatever line ends the program that saved it chose.
    Table,
    /// A line of text or a JSON string, which had no name of its own.
    Bare,
}

impl Row {
    pub(crate) fn new(cells: Vec<(Arc<str>, Cell)>) -> Self {
        Self { cells, ..Self::default() }
    }

    pub(crate) fn of_table(cells: Vec<(Arc<str>, Cell)>, notation: Notation) -> Self {
        Self { cells, kind: Kind::Table, notation, ..Self::default() }
    }

    pub(crate) fn bare(text: String) -> Self {
        Self { cells: vec![(INTENT.into(), Cell::Text(text))], kind: Kind::Bare, ..Self::default() }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.cells.iter().map(|(name, _)| &**name)
    }

    /// The cell with exactly this name, or else the only one whose name is [`alike`].
    pub(crate) fn get(&self, wanted: &str) -> Option<&Cell> {
        let exact = |wanted: &str| self.cells.iter().find(|(name, _)| **name == *wanted);
        let is_alias = self.kind == Kind::Bare && BARE_NAMES.contains(&wanted);
        let found = exact(wanted).or_else(|| exact(INTENT).filter(|_| is_alias)).or_else(|| {
            let mut near = self.cells.iter().filter(|(name, _)| alike(name, wanted));
            near.next().filter(|_| near.next().is_none())
        });
        found.map(|(_, cell)| cell)
    }
}

/// Whether two names differ only in case, spaces, hyphens and underscores.
pub(crate) fn alike(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|&c| !is_padding(c) && c != '_' && c != '-').flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

/// The marks that stick to text when it is pasted, or when files are joined.
pub(crate) fn is_invisible(c: char) -> bool {
    matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')
}

pub(crate) fn is_padding(c: char) -> bool {
    c.is_whitespace() || is_invisible(c)
}

pub(crate) fn is_blank(text: &str) -> bool {
    text.chars().all(is_padding)
}

/// Whether a cell is blank, or holds a spreadsheet's error.
pub(crate) fn is_empty_cell(text: &str) -> bool {
    let text = text.trim_matches(is_padding);
    text.is_empty() || ERRORS.contains(&text)
}

/// Whether a cell says that a value is missing, as `N/A` does.
pub(crate) fn is_placeholder(text: &str) -> bool {
    const PLACEHOLDERS: &str = "- -- ? n/a na n.a. n/d k.a. nan nat null nil none undefined unknown missing \
        empty blank tbd tba tbc pending absent unbekannt inconnu desconocido";
    is_empty_cell(text) || is_among(PLACEHOLDERS, &text.trim_matches(is_padding).to_lowercase())
}

/// Whether `word` is one of `words`, which have spaces between them.
pub(crate) fn is_among(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|listed| listed == word)
}

/// A name that occurs twice.
pub(crate) fn repeated<'a>(names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut names: Vec<&str> = names.collect();
    names.sort_unstable();
    names.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Json(raw) => raw.serialize(serializer),
            Self::Text(_) | Self::Formatted { .. } => serializer.serialize_str(self.text()),
        }
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.cells.iter().map(|(name, cell)| (name, cell)))
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;

        impl<'de> de::Visitor<'de> for Fields {
            type Value = Row;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Row, A::Error> {
                let mut cells = Vec::new();
                while let Some((name, raw)) = map.next_entry::<Arc<str>, &RawValue>()? {
                    let half_a_pair = |_| de::Error::custom("a \\u escape is half of a surrogate pair");
                    cells.push((name, Cell::from_json(raw).map_err(half_a_pair)?));
                }
                Ok(Row::new(cells))
            }
        }

        deserializer.deserialize_map(Fields)
    }
}
