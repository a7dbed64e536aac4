//! A pipeline's results, whose answers are columns of the row.

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use convoke_domain::{Reason, RunId, RunResult, Status, Waiting, text::suggest};
use serde::Serialize;
use serde_json::value::RawValue;

use super::columns::{CORRECT, Column, Columns, Part, claim, own};
use crate::{
    MAX_COLUMNS, OutputError, RowInput, Shape,
    error::shown,
    row::{Row, alike},
};

/// How the first row's object begins.
pub(super) const OPENING: &str = r#"{"index":0,"status":""#;
/// The fields of a row's JSON that a table has after the row's columns.
const OWN: [&str; 3] = ["status", "step", "error"];
/// Those that it has only if they are chosen.
const OPTIONAL: [&str; 6] = ["index", "line", "reason", "warning", "waiting", "run_id"];

#[derive(Serialize)]
struct Line<'a> {
    index: usize,
    status: Status,
    row: &'a RawValue,
    step: Option<&'a str>,
    error: Option<Cow<'a, str>>,
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<&'a Waiting>,
    /// Of the last step that asked about it.
    run_id: Option<&'a RunId>,
}

pub(super) fn json(
    index: usize,
    row: &RowInput,
    run: &RunResult,
    step: Option<&str>,
) -> serde_json::Result<String> {
    let has_run = !matches!(run.status, Status::Pending | Status::Skipped) && run.run_id.batch().is_some();
    let truncated = run.reason.map(|reason| match &run.detail {
        Some(detail) => format!("truncated ({reason}): {detail}").into(),
        None => format!("truncated ({reason})").into(),
    });
    serde_json::to_string(&Line {
        index,
        status: run.status,
        row: serde_json::from_str(row.as_json())?,
        step,
        error: run.error.as_deref().map(Cow::from).or(truncated),
        line: row.line(),
        reason: run.reason,
        warning: run.warning.as_deref(),
        waiting: run.waiting.as_ref(),
        run_id: has_run.then_some(&run.run_id),
    })
}

/// The columns of a table of such rows.
#[derive(Debug)]
pub(super) struct StepColumns {
    /// Each column, with the fields that it is known to have.
    columns: Vec<(Arc<str>, Vec<String>)>,
    seen: HashSet<Arc<str>>,
    is_scored: bool,
}

impl StepColumns {
    /// `None` if the rows have too many columns to list.
    pub(super) fn of(rows: &Shape, is_scored: bool) -> Option<Self> {
        let Shape::Object(columns) = rows else { return None };
        let fields = |shape: &Shape| match shape {
            Shape::Object(fields) => fields.iter().map(|(name, _)| name.clone()).collect(),
            _ => Vec::new(),
        };
        let columns =
            Vec::from_iter(columns.iter().map(|(name, shape)| (Arc::from(name.as_str()), fields(shape))));
        Some(Self { seen: columns.iter().map(|(name, _)| Arc::clone(name)).collect(), columns, is_scored })
    }

    /// Adds those of a row that stopped early, which later steps would have dropped.
    pub(super) fn add(&mut self, row: &RowInput) -> serde_json::Result<()> {
        for (name, _) in serde_json::from_str::<Row>(row.as_json())?.cells {
            if self.columns.len() < MAX_COLUMNS && self.seen.insert(Arc::clone(&name)) {
                self.columns.push((name, Vec::new()));
            }
        }
        Ok(())
    }

    /// Each column is followed by its fields, as `tag` by `tag.team`.
    pub(super) fn all(&self) -> Columns {
        let own_names = || self.is_scored.then_some(CORRECT).into_iter().chain(OWN);
        let mut taken = own_names().map(String::from).collect();
        let names = Vec::from_iter(self.columns.iter().map(|(name, _)| Arc::clone(name)));
        let mut all = Vec::new();
        for (column, (name, fields)) in
            claim(&names, Part::Input, "row_", &mut taken).into_iter().zip(&self.columns)
        {
            let fields = Vec::from_iter(fields.iter().map(|field| field_key(name, field)));
            all.push(column);
            all.extend(claim(&fields, Part::Field, "row_", &mut taken));
        }
        Columns(all.into_iter().chain(own_names().map(own)).collect())
    }

    pub(super) fn chosen(&self, names: &[String]) -> Result<Columns, OutputError> {
        let Columns(mut known) = self.all();
        known.extend(OPTIONAL.map(own));
        let mut chosen: Vec<Column> = Vec::new();
        for name in names.iter().map(|name| name.trim()) {
            let found = known.iter().find(|column| column.name == name);
            let found =
                found.or_else(|| known.iter().find(|column| alike(&column.name, name))).ok_or_else(|| {
                    let advice = suggest(name, known.iter().map(|column| &*column.name));
                    OutputError::UnknownColumn { name: shown(name), advice }
                })?;
            chosen.extend(chosen.iter().all(|column| column.name != found.name).then(|| found.clone()));
        }
        Ok(Columns(chosen))
    }
}

/// Whether a table's first line was written here. Many tables have these columns, but few quote them.
pub(super) fn is_own_header(line: &str) -> bool {
    [",", "\t"].iter().any(|delimiter| line.ends_with(&OWN.map(|name| format!("\"{name}\"")).join(delimiter)))
}

pub(super) fn field_key(column: &str, field: &str) -> Arc<str> {
    format!("{column}.{field}").into()
}
