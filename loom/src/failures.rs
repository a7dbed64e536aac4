//! Failures below an answer: those of a run's descendants, and of a batch's rows and tools.

use convoke_domain::{BatchId, Descendants, RunId, RunResult, Status, ToolUse, text};

use crate::{
    Loom, Pending,
    connection::{Connection, params},
    error::Fault,
    sql,
};

const MAX_CAUSE_WIDTH: usize = 300;
/// The prefix of the warning on a row that called a broken tool.
const MARK: &str = "the tool";

/// How everything below a run went.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Below {
    /// How they ended.
    pub descendants: Descendants,
    /// Of all that have ended.
    pub tool_use: ToolUse,
    /// Set when no child gave an answer, or when one that did has a warning of its own.
    pub warning: Option<String>,
}

impl Loom {
    /// How everything below `run` went.
    pub fn below(&self, run: RunId) -> Pending<Below> {
        self.read(move |connection| below(connection, &run))
    }
}

pub(crate) fn below(connection: &Connection, run: &RunId) -> Result<Below, Fault> {
    let (after, before) = sql::below(run);
    let (mut below, mut children, mut first_unanswered) = (Below::default(), Descendants::default(), None);
    let states = "SELECT run, status, tool_use, warning FROM states WHERE run > $1 AND run < $2 ORDER BY run";
    connection.scan(states, params![after, before], |row| {
        let (id, status) = (sql::run_id(row, 0)?, serde_json::from_value(sql::text(row, 1)?.into())?);
        below.descendants.count(status);
        if id.parent().as_ref() == Some(run) {
            children.count(status);
            below.tool_use.merge(sql::json(row, 2)?.unwrap_or_default());
            if let (None, Some(warning)) = (&below.warning, sql::text(row, 3)?) {
                below.warning =
                    Some(format!("in its child {id}, {}", text::one_line(warning, MAX_CAUSE_WIDTH)));
            }
            if first_unanswered.is_none() && matches!(status, Status::Failed | Status::Truncated) {
                first_unanswered = Some(id);
            }
        }
        Ok(true)
    })?;
    if let (0, Some(first)) = (children.terminated, first_unanswered) {
        let result = "SELECT result FROM states WHERE run = $1";
        let first = connection.one(result, params![first.as_str()], |row| sql::json::<RunResult>(row, 0))?;
        let cause = first.flatten().and_then(|first| first.error.or(first.reason.map(|why| why.to_string())));
        let cause = text::one_line(&cause.unwrap_or_default(), MAX_CAUSE_WIDTH);
        let how = if children.truncated == 0 { "failed" } else { "failed to finish" };
        below.warning = Some(match children.failed + children.truncated {
            1 => format!("its only child {how}: {cause}"),
            count => format!("all {count} of its children {how}; the first: {cause}"),
        });
    }
    Ok(below)
}

/// What is wrong with the answers of a batch's latest input, a sentence each. Rows that called a broken tool are
/// marked, so that they stay doubtful once it works for others.
pub(crate) fn judge_batch(connection: &Connection, batch: &BatchId) -> Result<Vec<String>, Fault> {
    let rows = "SELECT position, tool_use, warning FROM batch_order o CROSS JOIN states
                WHERE states.run = o.run AND o.batch = $1 AND (tool_use IS NOT NULL OR warning IS NOT NULL) ORDER BY position";
    let mut tool_use = ToolUse::default();
    // For rows with warnings of their own, and for marked ones: how many there are, and the first.
    let mut warned = [(0_u64, None), (0, None)];
    connection.scan(rows, params![batch.as_str()], |row| {
        tool_use.merge(sql::json(row, 1)?.unwrap_or_default());
        if let Some(warning) = sql::text(row, 2)? {
            let (count, first) = &mut warned[usize::from(warning.starts_with(MARK))];
            *count += 1;
            first.get_or_insert((sql::unsigned(row, 0)?, warning.to_owned()));
        }
        Ok(true)
    })?;
    let mut warnings = Vec::new();
    for (tool, why) in tool_use.broken_tools() {
        connection.send(
            "UPDATE states SET warning = $2 WHERE run IN (SELECT run FROM batch_order WHERE batch = $1)
             AND status = 'terminated' AND warning IS NULL AND tool_use LIKE $3",
            params![batch.as_str(), format!("{MARK} `{tool}` had not yet worked"), format!("%\"{tool}\":[%")],
        )?;
        warnings.push(why);
    }
    let kinds = if warnings.is_empty() { &warned[..] } else { &warned[..1] };
    warnings.extend(kinds.iter().filter_map(|(count, first)| {
        let (index, warning) = first.as_ref()?;
        Some(match count {
            1 => format!("the answer at index {index} rests on work that failed: {warning}"),
            _ => format!("{count} answers rest on work that failed. At index {index}, {warning}"),
        })
    }));
    Ok(warnings)
}
