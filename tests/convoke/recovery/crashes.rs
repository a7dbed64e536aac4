//! Random trees, under faults and a budget, crashed after every number of records in turn.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
};

use convoke::{
    Agent, Budget, Convoke, Entry, Error, Reason, Reply, RunResult,
    model::{ErrorKind, Message, ModelError, Prompt},
};
use rusqlite::Connection;
use serde_json::{Value, json};

use super::support::*;

const AMPLE: u64 = 10_000_000;
/// In place of a seed: the model is [`team_reply`].
const TEAM: u64 = u64::MAX;

/// Something that is paid for: a node's reply in one turn, or one of its tool calls.
type Deed = (String, String);

/// The model and the tools, which outlive a crash.
struct World {
    seed: u64,
    has_faults: bool,
    is_team: bool,
    deeds: Mutex<HashMap<Deed, u32>>,
}

impl World {
    fn roll(&self, sides: u64, about: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, about).hash(&mut hasher);
        hasher.finish() % sides
    }

    /// Counts a deed. The first time, it may be given the number of a fault.
    fn attempt(&self, node: &str, deed: &str) -> Option<u64> {
        let mut deeds = self.deeds.lock().unwrap();
        let times = deeds.entry((node.to_owned(), deed.to_owned())).or_default();
        *times += 1;
        (self.has_faults && *times == 1).then(|| self.roll(7, (node, deed)))
    }

    fn reply(&self, prompt: &Prompt) -> Result<Reply, ModelError> {
        let node = prompt.intent();
        let turn = prompt.messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count();
        match self.attempt(node, &format!("turn {turn}")) {
            Some(0) => return Err(ModelError::from_status(429, "slow down").with_retry_after(SECOND)),
            Some(1) => return Err(ModelError::from_status(500, "oops")),
            Some(2) => return Err(ModelError::new(ErrorKind::Interrupted, "cut")),
            // With one for each tool, that is as many as an entity survives.
            Some(3) if turn == 0 => blow_up(),
            _ => {}
        }
        if self.is_team {
            return Ok(team_reply(prompt, turn));
        }
        if turn > 0 {
            // Whether an interrupted `act` had its effect is unknown, so no answer can rest on it.
            let told =
                prompt.results().filter(|result| result.name != "act").map(|result| result.text.as_str());
            return Ok(Reply::done(format!("{node}({})", told.collect::<String>().replace(['"', '\\'], ""))));
        }
        let children = match node.matches('.').count() {
            0 => 2,
            1 => self.roll(3, node),
            _ => 0,
        };
        let children = (0..children).map(|child| format!("{node}.{child}"));
        let mut reply = Reply::default();
        for tool in [&["look"][..], &["act"], &["act", "look"]][self.roll(3, ("tools", node)) as usize] {
            reply = reply.and_call(*tool, json!({ "node": node }));
        }
        Ok(match self.roll(2, ("style", node)) {
            0 => {
                children.fold(reply, |reply, child| reply.and_call("call_agent", json!({ "intent": child })))
            }
            _ => reply.and_call("call_agent_batch", json!({ "tasks": Value::from_iter(children) })),
        })
    }
}

/// Each child greets the lead, and answers with all that it has been told. Once they have ended, the lead sends one
/// of them two messages. Its own answer has every message and result, so none may be lost or doubled.
fn team_reply(prompt: &Prompt, turn: usize) -> Reply {
    let said = prompt.messages.iter().filter(|message| matches!(message, Message::User(_)));
    let mut told = Vec::from_iter(said.filter_map(|message| message.text().lines().last()));
    let send = |reply: Reply, target, message| {
        reply.and_call("send_message", json!({ "target": target, "message": message }))
    };
    let listed = prompt
        .results()
        .last()
        .and_then(|last| serde_json::from_str::<Vec<Value>>(&last.text).ok())
        .unwrap_or_default();
    let have_ended = listed.iter().all(|child| child["status"] == "terminated");
    let reply = match (prompt.intent(), turn) {
        ("r", 0) => ["a", "b"].into_iter().fold(Reply::default(), |reply, name| {
            reply.and_call("spawn_agent", json!({ "intent": name, "name": name }))
        }),
        ("r", _) if !have_ended => Reply::default(),
        ("r", _) if prompt.results().all(|result| result.name != "send_message") => {
            send(send(Reply::default(), "a", "x"), "a", "y")
        }
        ("r", _) => {
            told.sort_unstable();
            return Reply::done(format!("{told:?} {} {}", listed[0]["result"], listed[1]["result"]));
        }
        (child, 0) => return send(Reply::default(), "parent", child),
        _ => return Reply::done(told.join("+")),
    };
    reply.and_call("wait_agent", json!({ "all": true })).and_call("list_agents", json!({}))
}

struct Trial {
    world: Arc<World>,
    model: Billed,
    is_batch: bool,
}

impl Trial {
    fn new(seed: u64, is_batch: bool, has_faults: bool) -> Self {
        let world = Arc::new(World { seed, has_faults, is_team: seed == TEAM, deeds: Mutex::default() });
        let shared = Arc::clone(&world);
        Self { world, model: Billed::new(move |prompt| shared.reply(prompt)), is_batch }
    }

    fn agent(&self) -> Agent {
        let counted = |name: &'static str| {
            let world = Arc::clone(&self.world);
            tool(name, move |arguments| {
                let node = arguments["node"].as_str().unwrap().to_owned();
                if world.attempt(&node, name).is_some_and(|fault| fault < 2) {
                    blow_up();
                }
                async move { format!("saw {node}") }
            })
        };
        self.model
            .agent()
            .delegation()
            .teamwork()
            .max_depth(2)
            .tool(counted("look").repeatable())
            .tool(counted("act"))
            .build()
            .unwrap()
    }

    /// Starts the work, or goes on with it.
    async fn run(&self, convoke: &Convoke, agent: &Agent, tokens: u64) -> Result<Vec<RunResult>, Error> {
        let budget = Budget::default().tokens(tokens);
        if self.is_batch {
            let mut batch = convoke.batch(agent).name("b").budget(budget).run(["a.0", "b.0"]).await?;
            let mut rows = Vec::new();
            while let Some(row) = batch.next().await {
                rows.push(row?.run);
            }
            return Ok(rows);
        }
        let cast = match convoke.recent(1).await?.first() {
            Some(Entry::Run(run)) => convoke.resume_with(agent, &run.result.run_id),
            _ => convoke.cast(agent, "r"),
        };
        Ok(vec![cast.budget(budget).await?])
    }

    /// How often each deed that the loom has recorded was attempted.
    fn recorded(&self, loom: &Connection) -> Vec<(Deed, u32)> {
        let sql = "SELECT intent, body FROM records JOIN runs ON runs.id = records.run ORDER BY seq";
        let mut records = loom.prepare(sql).unwrap();
        let (mut replies, mut recorded) = (HashMap::<String, Vec<Value>>::new(), Vec::new());
        for record in records.query_map([], |row| <(String, String)>::try_from(row)).unwrap() {
            let (node, body) = record.unwrap();
            let (record, replies) =
                (serde_json::from_str::<Value>(&body).unwrap(), replies.entry(node.clone()).or_default());
            if record["type"] == "replied" {
                recorded.push((node, format!("turn {}", replies.len())));
                replies.push(record);
            } else if record["type"] == "observed" {
                let call =
                    &replies.last().unwrap()["reply"]["calls"][record["call"].as_u64().unwrap() as usize];
                recorded.push((node, call["name"].as_str().unwrap().to_owned()));
            }
        }
        recorded.into_iter().map(|deed| (deed.clone(), self.times(&deed))).collect()
    }

    fn times(&self, deed: &Deed) -> u32 {
        self.world.deeds.lock().unwrap().get(deed).copied().unwrap_or(0)
    }

    /// Runs into a tight budget and then on to the end, with one crash. Returns whether that came.
    async fn survives(&self, records: usize, tight: u64, expected: &[String]) -> bool {
        let case = format!("seed {}, crashed after {records} records", self.world.seed);
        let (folder, agent) = (tempfile::tempdir().unwrap(), self.agent());
        let mut convoke = open(folder.path()).await;
        let loom = Connection::open(folder.path().join("loom.db")).unwrap();
        let writes = ["INSERT ON records", "INSERT ON states", "UPDATE ON states", "UPDATE ON batches"];
        for (number, write) in writes.iter().enumerate() {
            loom.execute_batch(&format!(
                "PRAGMA synchronous = OFF; CREATE TRIGGER dead_{number} BEFORE {write}
                 WHEN (SELECT count(*) FROM records) >= {records} BEGIN SELECT raise(ABORT, 'dead'); END"
            ))
            .unwrap();
        }
        let (mut budget, mut at_crash) = (tight, None);
        let results = loop {
            let results = self.run(&convoke, &agent, budget).await;
            assert!(self.model.tokens.get() <= budget, "{case}: the budget was passed");
            match results {
                Ok(results) if budget == AMPLE => break results,
                Ok(results) => {
                    let reasons: Vec<_> = results.iter().filter_map(|result| result.reason).collect();
                    assert!(
                        reasons.iter().all(|reason| *reason == Reason::MaxTotalTokens),
                        "{case}: {results:?}"
                    );
                    assert!(!results.iter().all(RunResult::is_terminated), "{case}: the budget is not tight");
                    budget = AMPLE;
                }
                Err(Error::Loom(error)) if at_crash.is_none() && error.to_string().contains("dead") => {
                    convoke.flush().await.unwrap();
                    at_crash = Some(self.recorded(&loom));
                    (0..writes.len())
                        .for_each(|n| loom.execute_batch(&format!("DROP TRIGGER dead_{n}")).unwrap());
                    // The old runtime's locks go once its actors have.
                    drop(convoke);
                    let locks = folder.path().join("loom.db.locks");
                    while locks.read_dir().is_ok_and(|mut locks| locks.next().is_some()) {
                        tokio::task::yield_now().await;
                    }
                    convoke = open(folder.path()).await;
                }
                Err(error) => panic!("{case}: {error}"),
            }
        };
        assert_eq!(texts(&results), expected, "{case}: {results:?}");
        for (deed, times) in at_crash.iter().flatten() {
            assert_eq!(self.times(deed), *times, "{case}: {deed:?} was recorded, and then repeated");
        }
        let deeds = self.world.deeds.lock().unwrap();
        assert!(deeds.iter().all(|((_, deed), times)| deed != "act" || *times == 1), "{case}: {deeds:?}");
        let sql = "SELECT sum(input_tokens + output_tokens + held_tokens) FROM records";
        let charged: i64 = loom.query_row(sql, [], |row| row.get(0)).unwrap();
        assert!(charged as u64 >= self.model.tokens.get(), "{case}: more was billed than charged");
        at_crash.is_some()
    }
}

async fn crash_everywhere(seed: u64, is_batch: bool) {
    let calm = Trial::new(seed, is_batch, false);
    let results = calm.run(&in_memory().await, &calm.agent(), AMPLE).await.unwrap();
    assert!(results.iter().all(RunResult::is_terminated), "{results:?}");
    let (tight, mut records) = (calm.model.tokens.get(), 0);
    while Trial::new(seed, is_batch, true).survives(records, tight, &texts(&results)).await {
        records += 1;
    }
    assert!(records as u64 > 2 * calm.model.calls.get(), "only {records} points were tried");
}

/// `CONVOKE_TEST_SEEDS` asks for a longer search.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("CONVOKE_TEST_SEEDS").map_or(1, |count| count.parse().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_tree_survives_a_crash_between_any_two_records() {
    for seed in seeds() {
        crash_everywhere(seed, false).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_survives_a_crash_between_any_two_records() {
    for seed in seeds() {
        crash_everywhere(seed, true).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_team_survives_a_crash_between_any_two_records() {
    let calm = Trial::new(TEAM, false, false);
    let results = calm.run(&in_memory().await, &calm.agent(), AMPLE).await.unwrap();
    assert_eq!(results[0].text(), r#"["a", "b", "r"] "a+x+y" "b""#);
    crash_everywhere(TEAM, false).await;
}
