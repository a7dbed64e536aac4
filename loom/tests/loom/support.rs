use std::{path::PathBuf, sync::Arc};

use convoke_domain::{
    BatchId, Budget, Fingerprint, Identity, Outcome, Reason, Record, Reply, RunId, RunResult, Spend, Usage,
    Utterance,
};
use convoke_loom::{BatchSpec, Forecast, Loom, RunStart, Submission};
use rusqlite::Connection;
use serde_json::{Value, json};

pub use crate::store::*;

/// A place for a loom on SQLite, in a folder that does not exist yet.
pub struct Disk(tempfile::TempDir);

impl Disk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("state/loom.db")
    }

    pub fn open(&self) -> Loom {
        Loom::open(&self.path()).unwrap()
    }

    pub fn execute(&self, sql: &str) {
        Connection::open(self.path()).unwrap().execute_batch(sql).unwrap();
    }

    pub fn number(&self, sql: &str) -> i64 {
        Connection::open(self.path()).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
    }
}

pub fn identity(agent: &str) -> (Fingerprint, Arc<Identity>) {
    let identity = Identity {
        commands: Vec::new(),
        agent: agent.to_owned(),
        context: None,
        system_message: None,
        model: json!({ "model": "m" }),
        tools: Arc::new([]),
        delegates: Vec::new(),
        backends: None,
        recipe: None,
    };
    (Fingerprint::of(&identity), Arc::new(identity))
}

pub fn start(id: &RunId) -> RunStart {
    RunStart {
        id: id.clone(),
        agent: "a".into(),
        identity: identity("a"),
        follows: None,
        intent: "go".into(),
    }
}

/// A reply that used 20 tokens in and 5 out, of `reserved`.
pub fn reply(text: &str, reserved: u64) -> Record {
    Record::Replied(Utterance {
        reply: Arc::new(Reply::say(text)),
        model: "m".to_owned(),
        is_fallback: false,
        tier: Default::default(),
        usage: Usage::new(20, 5),
        reserved: tokens(reserved),
        max_tokens: None,
        duration_ms: 1,
    })
}

pub fn tokens(tokens: u64) -> Spend {
    Spend { tokens, ..Spend::default() }
}

pub fn answer() -> Outcome {
    Outcome::terminated("answer".into())
}

pub fn stopped(reason: Reason) -> Outcome {
    Outcome::truncated(reason, Value::Null)
}

/// Begins a run that the loom has, and ends it after one reply.
pub async fn work(loom: &Loom, run: &RunId, outcome: Outcome) {
    loom.begin(run.clone(), None, None).await.unwrap();
    let result = Arc::new(RunResult::new(run.clone(), outcome));
    loom.end(vec![reply("answer", 0)], result, Default::default()).await.unwrap();
}

pub async fn claimed(loom: &Loom) -> RunId {
    let run = RunId::generate();
    loom.claim_run(start(&run), Budget::default()).await.unwrap();
    run
}

pub async fn ended(loom: &Loom, follows: Option<&RunId>, outcome: Outcome) -> RunId {
    let run = RunId::generate();
    loom.claim_run(RunStart { follows: follows.cloned(), ..start(&run) }, Budget::default()).await.unwrap();
    work(loom, &run, outcome).await;
    loom.release_run(run.clone()).await.unwrap();
    run
}

pub fn submission() -> Submission {
    Submission::new(RunId::generate(), false, "{}".to_owned())
}

pub fn spec(name: &str) -> BatchSpec {
    BatchSpec {
        name: Some(name.to_owned()),
        member: None,
        fresh: false,
        keep: false,
        group: None,
        has_moved: |_, _| false,
        dedupe: false,
        scope: None,
        is_pure: false,
        takes_pdfs: false,
        side_effect_tools: Vec::new(),
        template: None,
        definition_in_format_1: Value::Null,
        label: name.to_owned(),
        agent: "a".into(),
        identity: identity("a"),
        definition: json!("first"),
        budget: Budget::default(),
        origin: None,
    }
}

pub async fn plan(loom: &Loom, spec: BatchSpec, intents: &[impl ToString]) -> (BatchId, Forecast) {
    let mut draft = loom.draft_batch(spec).await.unwrap();
    draft.push(intents.iter().map(|intent| Some(intent.to_string().into())).collect()).await.unwrap();
    let planned = (draft.id().clone(), draft.forecast().await.unwrap());
    draft.commit().await.unwrap();
    planned
}

/// Ends each due row with `outcome` and releases the batch. Returns those rows' positions.
pub async fn work_off(loom: &Loom, batch: &BatchId, outcome: Outcome) -> Vec<u64> {
    let mut positions = Vec::new();
    loop {
        let page =
            loom.due_rows(batch.clone(), positions.last().map_or(0, |last| last + 1), true).await.unwrap();
        if page.is_empty() {
            loom.release_batch(batch.clone()).await.unwrap();
            return positions;
        }
        for row in page {
            work(loom, &row.run, outcome.clone()).await;
            positions.push(row.position);
        }
    }
}
