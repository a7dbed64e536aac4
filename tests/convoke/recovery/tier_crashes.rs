//! Trees in the batch tier, crashed after every number of writes in turn: of records, tickets and providers' jobs.

use convoke::{Budget, Convoke, Entry, Error, RunResult};
use convoke_testkit::{MockBatches, Project, Request, Response, agent, call, say};
use rusqlite::Connection;
use serde_json::json;

use super::support::{open, texts};

const TABLES: [&str; 4] = ["records", "states", "tickets", "provider_jobs"];
const WRITES: [&str; 3] = ["INSERT", "UPDATE", "DELETE"];

/// Through Chat Completions the top of a tree has a child. In the other wire formats it answers at once.
fn answer(request: &Request) -> Response {
    if request.header("anthropic-version").is_some() {
        let usage = json!({ "input_tokens": 20, "output_tokens": 5 });
        Response::json(json!({ "content": [{ "type": "text", "text": "done" }], "usage": usage }))
    } else if request.header("x-goog-api-key").is_some() {
        let usage = json!({ "promptTokenCount": 20, "candidatesTokenCount": 5 });
        let candidate = json!({ "content": { "parts": [{ "text": "done" }] }, "finishReason": "STOP" });
        Response::json(json!({ "candidates": [candidate], "usageMetadata": usage }))
    } else if request.intent() == "part" || !request.results().is_empty() {
        say("done")
    } else {
        call("call_agent", json!({ "intent": "part" }))
    }
}

/// Starts the work, or goes on with it.
async fn run(convoke: &Convoke, is_batch: bool) -> Result<Vec<RunResult>, Error> {
    let (agent, budget) = (convoke.agent("lead").await?, Budget::default().tokens(1_000_000));
    if is_batch {
        let (mut batch, mut rows) =
            (convoke.batch(&agent).name("b").budget(budget).run(["a", "b"]).await?, Vec::new());
        while let Some(row) = batch.next().await {
            rows.push(row?.run);
        }
        return batch.finish().await.map(|_| rows);
    }
    let cast = match convoke.recent(1).await?.first() {
        Some(Entry::Run(run)) => convoke.resume(&run.result.run_id),
        _ => convoke.cast(&agent, "a"),
    };
    Ok(vec![cast.budget(budget).await?])
}

/// Does the work with a loom that takes only so many `writes`, and then again with a whole one. Returns how many
/// writes the first loom took.
async fn crash_after(writes: i64, kind: &str, is_batch: bool, calls: usize) -> i64 {
    let case = format!("{kind}, crashed after {writes} writes");
    let mock = MockBatches::start(answer);
    let lead = agent("lead", "enable_tools = ['call_agent']", "");
    let project =
        Project::with_settings(&mock, &lead, "batch_poll = '1ms'\napi_key_env = 'KEY'", "tier = 'batch'");
    project.write("convoke.toml", project.read("convoke.toml").replace("\"openai\"", &format!("'{kind}'")));
    project.write(".env", "KEY=the-key\n");
    let convoke = open(project.path()).await;
    let loom = Connection::open(project.path().join("loom.db")).unwrap();
    let number = |sql: &str| loom.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    let for_each_write = |sql: &dyn Fn(&str, &str) -> String| {
        let all = TABLES.iter().flat_map(|table| WRITES.map(|write| sql(table, write)));
        loom.execute_batch(&format!("BEGIN; {} COMMIT", all.collect::<String>())).unwrap();
    };
    loom.execute_batch("PRAGMA synchronous = OFF; CREATE TABLE taken (writes); INSERT INTO taken VALUES (0)")
        .unwrap();
    for_each_write(&|table, write| {
        format!(
            "CREATE TRIGGER {write}_{table} BEFORE {write} ON {table} BEGIN
                 SELECT raise(ABORT, 'dead') FROM taken WHERE writes >= {writes}; UPDATE taken SET writes = writes + 1;
             END;"
        )
    });
    if let Err(error) = run(&convoke, is_batch).await {
        assert!(error.to_string().contains("dead"), "{case}: {error}");
    }
    convoke.flush().await.unwrap();
    drop(convoke);
    // The old runtime's locks go once its actors have.
    while project.path().join("loom.db.locks").read_dir().is_ok_and(|mut locks| locks.next().is_some()) {
        tokio::task::yield_now().await;
    }
    for_each_write(&|table, write| format!("DROP TRIGGER {write}_{table};"));

    let results = run(&open(project.path()).await, is_batch).await.unwrap();
    assert!(texts(&results).iter().all(|text| text == "done"), "{case}: {results:?}");
    let account = mock.account();
    let bought: usize = account.jobs.iter().map(|job| job.size).sum();
    assert_eq!((bought, account.direct), (calls, 0), "{case}: a call was bought twice");
    let charged = number("SELECT sum(input_tokens + output_tokens + held_tokens) FROM records");
    assert_eq!(charged, 25 * calls as i64, "{case}: the budget is not charged what was billed");
    assert_eq!(number("SELECT (SELECT count(*) FROM tickets) + count(*) FROM provider_jobs"), 0, "{case}");
    assert!(account.files.is_empty(), "{case}: files are left at the provider");
    number("SELECT writes FROM taken")
}

async fn crash_everywhere(kind: &str, is_batch: bool, calls: usize) {
    let writes = crash_after(i64::MAX, kind, is_batch, calls).await;
    assert!(writes as usize > 8 * calls, "only {writes} points would be tried");
    for writes in 0..writes {
        crash_after(writes, kind, is_batch, calls).await;
    }
}

#[tokio::test]
async fn a_tree_in_the_batch_tier_survives_a_crash_between_any_two_writes() {
    crash_everywhere("openai", false, 3).await;
}

#[tokio::test]
async fn a_batch_of_trees_in_the_batch_tier_survives_a_crash_between_any_two_writes() {
    crash_everywhere("openai", true, 6).await;
}

#[tokio::test]
async fn jobs_at_anthropic_and_gemini_survive_a_crash_between_any_two_writes() {
    for kind in ["anthropic", "gemini"] {
        crash_everywhere(kind, true, 2).await;
    }
}
