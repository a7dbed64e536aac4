//! One row of an input, as text.

use convoke_domain::Fingerprint;

use crate::{
    row::{Kind, Notation, Row},
    typed::NATIVES_MARK,
};

/// A row as the file gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowInput {
    line: Option<u64>,
    json: String,
    /// The JSON of its [`Natives`](crate::typed::Natives), after their mark; or empty.
    natives: String,
    kind: Kind,
    notation: Notation,
    is_total: bool,
    /// The [`source`](Self::source) of the row that it was made from, if it was.
    source: Option<u64>,
}

impl RowInput {
    /// The row as a JSON object on one line, with its columns in the file's order.
    pub fn as_json(&self) -> &str {
        &self.json
    }

    /// The line, or the row of a sheet, where it began, from 1. A file of a folder has none.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// Whether a pipeline's input had it as a line of totals.
    pub fn is_total(&self) -> bool {
        self.is_total
    }

    /// Stands for the row of the input that it is, or that steps made it from.
    pub fn source(&self) -> [u8; 8] {
        let own = || (u128::from_be_bytes(*Fingerprint::of_text(&self.json).as_bytes()) >> 64) as u64;
        self.source.unwrap_or_else(own).to_be_bytes()
    }

    /// The same row, with the cells of `row`.
    pub(crate) fn with_cells(&self, row: &Row) -> serde_json::Result<Self> {
        Ok(Self { source: Some(u64::from_be_bytes(self.source())), ..Self::of(self.line, row)? })
    }

    pub(crate) fn of(line: Option<u64>, row: &Row) -> serde_json::Result<Self> {
        let natives = match row.natives.is_empty() {
            true => String::new(),
            false => format!("{NATIVES_MARK}{}", serde_json::to_string(&row.natives)?),
        };
        Ok(Self {
            line,
            json: serde_json::to_string(row)?,
            natives,
            kind: row.kind,
            notation: row.notation,
            is_total: row.is_total,
            source: None,
        })
    }

    /// A row with no cells, which is read as this one is.
    pub(crate) fn blank(&self) -> Row {
        Row { kind: self.kind, notation: self.notation, ..Row::default() }
    }

    pub(crate) fn natives(&self) -> &str {
        &self.natives
    }

    /// All of it as text: a digit each for its kind and its notation, `=` if it is a total, its line, its source after `@`, its
    /// JSON and its natives. A service keeps results in this form, so earlier ones have to stay readable.
    pub fn to_spool(&self) -> String {
        let line = self.line.map(|line| line.to_string()).unwrap_or_default();
        let total = if self.is_total { "=" } else { "" };
        let source = self.source.map(|source| format!("@{source}")).unwrap_or_default();
        format!(
            "{}{}{total}{line}{source}{}{}",
            self.kind as u8, self.notation as u8, self.json, self.natives
        )
    }

    /// Its JSON and its natives, as a member for [`Template::text_with_list`](crate::Template::text_with_list).
    pub fn to_member(&self) -> String {
        format!("{}{}", self.json, self.natives)
    }

    /// The JSON in what [`Self::to_member`] made.
    pub fn json_of_member(member: &str) -> &str {
        member.split_once(NATIVES_MARK).map_or(member, |(json, _)| json)
    }

    /// A row that is read as this one is, from what [`Self::to_member`] made.
    pub(crate) fn member(&self, member: &str) -> Self {
        let (json, natives) = member.split_at(Self::json_of_member(member).len());
        Self { line: None, json: json.to_owned(), natives: natives.to_owned(), ..*self }
    }

    /// The row that [`Self::to_spool`] made `kept` of.
    pub fn from_spool(mut kept: String) -> Self {
        let natives = kept.split_off(kept.find(NATIVES_MARK).unwrap_or(kept.len()));
        let json = kept.split_off(kept.find('{').unwrap_or(0));
        let source = kept
            .split_off(kept.find('@').unwrap_or(kept.len()))
            .get(1..)
            .and_then(|source| source.parse().ok());
        let is_at = |place: usize, digit: u8| kept.as_bytes().get(place) == Some(&(b'0' + digit));
        let kind = [Kind::Table, Kind::Bare].into_iter().find(|kind| is_at(0, *kind as u8));
        let notation =
            [Notation::Point, Notation::Either].into_iter().find(|notation| is_at(1, *notation as u8));
        let line = kept.get(2..).and_then(|line| line.trim_start_matches('=').parse().ok());
        Self {
            line,
            json,
            natives,
            kind: kind.unwrap_or_default(),
            notation: notation.unwrap_or_default(),
            is_total: kept.contains('='),
            source,
        }
    }
}
