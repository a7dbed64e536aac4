//! Finding top runs and batches. Each query walks one index from the newest id down, so a page costs the same in any loom.

use std::collections::BTreeMap;

use convoke_domain::{RunId, Status};
use rusqlite::types::ValueRef;

use crate::{connection::Connection, error::Fault, params::Param, sql};

/// How far each index is counted, to choose the one to walk.
const MOST_COUNTED: u32 = 2000;

/// Which runs and batches to list. Start from the default, which is all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    /// Of a run. No batch has one.
    pub status: Option<Status>,
    /// The agent's id.
    pub agent: Option<String>,
    /// Text in a run's intent or a batch's label. The case of ASCII letters does not matter.
    pub text: Option<String>,
    /// The client of a service that it belongs to.
    pub client: Option<String>,
    /// Every pair that it must have been submitted with.
    pub metadata: BTreeMap<String, String>,
}

impl Filter {
    /// Whether the filter lets through a run that stands so.
    pub fn admits(&self, status: Status, agent: &str, intent: &str) -> bool {
        self.status.is_none_or(|wanted| wanted == status)
            && self.agent.as_ref().is_none_or(|wanted| wanted == agent)
            && self.text.as_ref().is_none_or(|text| intent.to_lowercase().contains(&text.to_lowercase()))
    }
}

/// What is searched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Among {
    Runs,
    /// Runs that a service has promised, or whose submissions say more than their records. Only their labels are checked.
    Submissions,
    Batches,
}

/// One table of a query, which has `id` for the work's id and must meet `condition`.
struct Term {
    table: &'static str,
    id: &'static str,
    condition: String,
}

#[derive(Default)]
struct Query {
    terms: Vec<Term>,
    values: Vec<String>,
}

impl Query {
    fn bind(&mut self, value: impl Into<String>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }

    fn values(&self) -> Vec<ValueRef<'_>> {
        self.values.iter().map(Param::value).collect()
    }

    fn require(&mut self, table: &'static str, id: &'static str, condition: impl Into<String>) {
        self.terms.push(Term { table, id, condition: condition.into() });
    }
}

/// The latest `limit` ids below `before` that `filter` finds, newest first.
pub(crate) fn ids(
    connection: &Connection,
    among: Among,
    filter: &Filter,
    before: &str,
    limit: u32,
) -> Result<Vec<RunId>, Fault> {
    let mut query = Query::default();
    let before = query.bind(before);
    let table = if among == Among::Runs { "runs" } else { "batches" };
    let agent = filter.agent.as_ref().filter(|_| among != Among::Submissions);
    let own = agent.map(|agent| format!(" AND agent = {}", query.bind(agent))).unwrap_or_default();
    // The first term is the one that is walked, unless another has fewer entries.
    match among {
        Among::Submissions => query.require(
            "submissions", "id",
            "(is_open OR is_cancelled OR note IS NOT NULL) AND NOT is_batch
             AND NOT (is_open AND EXISTS (SELECT 1 FROM states WHERE run = submissions.id AND status = 'running'))",
        ),
        Among::Batches => query.require("batches", "id", format!("{}{}", sql::IS_LISTED, own)),
        Among::Runs => {}
    }
    for (key, value) in &filter.metadata {
        let condition = format!("key = {} AND value = {}", query.bind(key), query.bind(value));
        query.require("metadata", "id", condition);
    }
    let status = filter.status.filter(|_| among == Among::Runs);
    let of_status = |query: &mut Query, status: Status| {
        query.require("states", "run", format!("budget IS NOT NULL AND status = '{}'", status.as_str()));
    };
    status.filter(|status| *status != Status::Terminated).inspect(|status| of_status(&mut query, *status));
    if let Some(client) = &filter.client {
        let condition = format!("client = {}", query.bind(client));
        query.require("client_work", "id", condition);
    }
    if among == Among::Runs {
        query.require("runs", "id", format!("is_top{own}"));
    }
    status.filter(|status| *status == Status::Terminated).inspect(|status| of_status(&mut query, *status));

    if among == Among::Runs && query.terms.len() > 1 + usize::from(agent.is_none()) {
        let mut counts = Vec::new();
        for Term { table, id, condition } in &query.terms {
            // Every parameter must appear in a query.
            let all = String::from_iter(
                (1..=query.values.len()).map(|number| format!(" AND CAST(${number} AS TEXT) IS NOT NULL")),
            );
            let count = format!(
                "SELECT count(*) FROM (SELECT 1 FROM {table} WHERE {condition} AND {id} < {before}{all} LIMIT {MOST_COUNTED}) counted"
            );
            counts.push(connection.value::<i64>(&count, &query.values())?);
        }
        let rarest = (0..counts.len()).min_by_key(|term| counts[*term]).unwrap_or(0);
        query.terms[..=rarest].rotate_right(1);
    }
    if let Some(text) = filter.text.as_ref().filter(|_| among != Among::Submissions) {
        let pattern =
            query.bind(format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_")));
        let column = if among == Among::Runs { "intent" } else { "label" };
        query.require(table, "id", format!("lower({column}) LIKE lower({pattern}) ESCAPE '!'"));
    }
    let Some((Term { table, id, condition }, others)) = query.terms.split_first() else {
        return Ok(Vec::new());
    };
    let others = others.iter().map(|other| {
        format!(
            " AND EXISTS (SELECT 1 FROM {} WHERE {} = walked.id AND {})",
            other.table, other.id, other.condition
        )
    });
    let sql = format!(
        "SELECT id FROM (SELECT {id} AS id FROM {table} WHERE {condition}) walked WHERE id < {before}{} ORDER BY id DESC LIMIT {limit}",
        others.collect::<String>()
    );
    connection.all(&sql, &query.values(), |row| sql::run_id(row, 0))
}
