//! Holding a batch's input, and the sources that have changed, until they are matched.
//!
//! `chunks_N` has the input as it came, many rows to a value, which is all that an unchanged rerun needs.
//! `staged_N` has a line for each row, without its intent. `changed_N` has the sources that differ from what rows saw.

use std::ops::Range;

use convoke_domain::{Content, Fingerprint};

use super::{Draft, Tables};
use crate::{
    LoomError, Reading,
    connection::{Connection, params, row},
    error::Fault,
    sources, sql,
};

const READINGS_AT_ONCE: usize = 1024;

/// One row of a batch's input.
#[derive(Clone, Debug, PartialEq)]
pub struct StagedRow {
    /// What its agent is asked.
    pub intent: String,
    /// A fingerprint of what a template made the intent from, by which the row is known under another template, and
    /// told from others with its intent. Its first half stands for the row of the input that it came from.
    pub cells: Option<Fingerprint>,
}

impl<T: Into<String>> From<T> for StagedRow {
    fn from(intent: T) -> Self {
        Self { intent: intent.into(), cells: None }
    }
}

/// Each row's intent and cells.
type Chunk = Vec<Option<(String, Option<u128>)>>;
/// A chunk keeps its intents joined, as they are. This is its index: each row's length and cells.
type Index = Vec<Option<(usize, Option<u128>)>>;

pub(super) fn create_tables(connection: &Connection, serial: u64) -> Result<(), Fault> {
    let blob = connection.dialect().blob;
    let tables = [
        format!("chunks_{serial} (position INTEGER PRIMARY KEY, index_json TEXT, intents {blob})"),
        format!("staged_{serial} (position INTEGER PRIMARY KEY, hash {blob}, cells {blob}, bytes INTEGER)"),
        format!("seen_{serial} (hash {blob} PRIMARY KEY, highest BIGINT)"),
        format!(
            "numbers_{serial} (hash {blob}, repeat BIGINT, cells {blob}, run TEXT, is_own BOOLEAN, PRIMARY KEY (hash, repeat))"
        ),
        format!("numbered_{serial} (position INTEGER PRIMARY KEY, hash {blob}, cells {blob}, repeat BIGINT)"),
        format!("reserved_{serial} (cells {blob})"),
        format!("contested_{serial} (hash {blob} PRIMARY KEY)"),
        format!("changed_{serial} AS SELECT run, key, body, version FROM sources LIMIT 0"),
    ];
    tables.iter().try_for_each(|table| connection.send(&format!("CREATE TEMP TABLE {table}"), params![]))
}

impl Draft {
    /// Stages the next rows, which are entered together: a few thousand at most. `None` is a skipped row, which keeps
    /// its place and gets no run.
    pub async fn push(&mut self, rows: Vec<Option<StagedRow>>) -> Result<(), LoomError> {
        if rows.is_empty() {
            return Ok(());
        }
        let first = self.size();
        self.chunks.push(first..first + rows.len() as u64);
        let number = |cells: Fingerprint| u128::from_be_bytes(*cells.as_bytes());
        let digest = self.query(move |Tables { connection, serial, .. }| {
            let entry = |row: &StagedRow| (row.intent.len(), row.cells.map(number));
            let index =
                serde_json::to_string(&Index::from_iter(rows.iter().map(|row| row.as_ref().map(entry))))?;
            let intents = Vec::from_iter(rows.iter().flatten().map(|row| row.intent.as_str())).concat();
            connection.send(
                &format!("INSERT INTO chunks_{serial} VALUES ($1, $2, $3)"),
                params![sql::signed(first), index, intents.as_bytes()],
            )?;
            Ok([&index, &intents].map(|text| *Fingerprint::of_text(text).as_bytes()))
        });
        let digest = digest.await?;
        self.digest = Fingerprint::of(&(self.digest.as_bytes(), digest));
        Ok(())
    }

    /// Fills `staged_N` from the chunks.
    pub(super) async fn unpack(&self) -> Result<(), LoomError> {
        for positions in &self.chunks {
            let positions = positions.clone();
            self.query(move |tables| tables.unpack(&positions)).await?;
        }
        Ok(())
    }

    /// The next page of what the batch's rows have read, after `last`. It is empty when there is no more.
    pub async fn readings(&self, last: Option<&Reading>) -> Result<Vec<Reading>, LoomError> {
        let (start, end) = sql::within(&self.id);
        let (run, key) = last.map_or((start, Fingerprint::from_bytes([0; 16])), |last| {
            (last.run.to_string(), Fingerprint::of(&last.source))
        });
        let page = format!(
            "SELECT run, body, version FROM sources WHERE (run, key) > ($1, $2) AND run < $3 AND NOT is_own
             ORDER BY run, key LIMIT {READINGS_AT_ONCE}"
        );
        self.query(move |tables| {
            tables.connection.all(&page, params![run, key.as_bytes(), end], sources::reading)
        })
        .await
    }

    /// Notes that these sources are no longer as their rows saw them, with the versions that they have now.
    pub async fn outdate(&self, changed: Vec<Reading>) -> Result<(), LoomError> {
        let insert = format!("INSERT INTO changed_{} VALUES ($1, $2, $3, $4)", self.serial);
        self.query(move |Tables { connection, .. }| {
            changed.iter().try_for_each(|Reading { run, source, version }| {
                let (key, body) = (Fingerprint::of(source), serde_json::to_string(source)?);
                connection.send(&insert, params![run.as_str(), key.as_bytes(), body, version.as_bytes()])
            })
        })
        .await
    }
}

impl Tables<'_> {
    /// What an estimate takes an intent's size to be.
    pub(super) fn size_of(&self, intent: &str) -> u64 {
        let content = Content::parse(intent);
        let pages =
            content.attachments.iter().filter(|_| self.spec.takes_pdfs).map(|file| file.size_of_pages());
        (content.size() + pages.sum::<usize>()) as u64
    }

    /// The chunk that begins at `position`.
    pub(super) fn chunk(&self, position: u64) -> Result<Chunk, Fault> {
        let body = format!("SELECT index_json, intents FROM chunks_{} WHERE position = $1", self.serial);
        let chunk = self.connection.one(&body, params![sql::signed(position)], |row| {
            let index: Index = sql::json(row, 0)?.ok_or(Fault::DraftLost)?;
            let intents = row.value(1)?.as_bytes().ok().and_then(|bytes| str::from_utf8(bytes).ok());
            let mut rest = intents.ok_or(Fault::DraftLost)?;
            let mut next = |(length, cells): (usize, Option<u128>)| {
                let intent;
                (intent, rest) = rest.split_at_checked(length).ok_or(Fault::DraftLost)?;
                Ok::<_, Fault>((intent.to_owned(), cells))
            };
            index.into_iter().map(|row| row.map(&mut next).transpose()).collect()
        })?;
        chunk.ok_or(Fault::DraftLost)
    }

    fn unpack(&self, positions: &Range<u64>) -> Result<(), Fault> {
        let rows = positions.clone().zip(self.chunk(positions.start)?).filter_map(|(position, row)| {
            let (intent, cells) = row?;
            let hash = *Content::fingerprint(&intent).as_bytes();
            Some((
                sql::signed(position),
                hash,
                cells.map(u128::to_be_bytes),
                sql::signed(self.size_of(&intent)),
            ))
        });
        let rows = Vec::from_iter(rows);
        let rows = rows.iter().map(|(position, hash, cells, bytes)| row![*position, *hash, *cells, *bytes]);
        self.connection.insert_all(&format!("staged_{}", self.serial), rows, "")
    }
}
