//! Filtered lists and a report of usage, as the loom grows tenfold.

use std::time::Instant;

use convoke::{Convoke, Filter, Status, UsageGroup};
use convoke_testkit::Project;

use crate::{
    Size,
    report::{Section, count, number},
};

const RUNS: usize = 1_000_000;
const ROUNDS: usize = 21;
const QUERIES: [&str; 6] = [
    "By status",
    "By agent",
    "By metadata",
    "Usage by day",
    "A large client's, by agent",
    "A small client's, by status and metadata",
];
/// Runs `?1` to `?2`, of which the oldest hundred are the ones sought. The usage of a year is spread over them.
const GROW: [&str; 5] = [
    "INSERT INTO runs (id, is_top, agent, identity, intent) SELECT id, TRUE, iif(n < 100, 'rare', 'usual'), x'00', 'A task' FROM ids",
    "INSERT INTO states (run, status, started_us, ended_us, budget) SELECT id, iif(n < 100, 'failed', 'terminated'), n, n, '{}' FROM ids",
    "INSERT INTO metadata SELECT id, 'team', iif(n < 100, 'rare', 'usual') FROM ids",
    "INSERT INTO client_work SELECT id, iif(n BETWEEN 100 AND 199, 'small', 'large') FROM ids",
    "INSERT INTO usage SELECT '', n % 365, 'usual', 'm', '', 1, 20, 5, 0, 0, 0, 0 FROM ids WHERE TRUE
     ON CONFLICT DO UPDATE SET runs = runs + 1, input_tokens = input_tokens + 20, output_tokens = output_tokens + 5",
];

pub fn run(size: Size) -> Section {
    let (project, runs) = (Project::empty(), size.of(RUNS));
    let (runtime, path) =
        (tokio::runtime::Runtime::new().expect("a runtime"), project.path().join("loom.db"));
    let convoke = runtime.block_on(Convoke::builder().without_config().loom(&path).build()).expect("a loom");
    let loom = rusqlite::Connection::open(&path).expect("the loom's file");
    let [small, large] = [(0, runs / 10), (runs / 10, runs)].map(|(from, to)| {
        let ids =
            "WITH RECURSIVE numbers(n) AS (SELECT ?1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?2),
                   ids AS (SELECT n, printf('%026d', n) AS id FROM numbers)";
        for insert in GROW {
            loom.execute(&format!("{ids} {insert}"), [from as i64, to as i64]).expect("to add runs");
        }
        [0, 1, 2, 3, 4, 5].map(|query| runtime.block_on(median_ms(&convoke, query)))
    });
    let mut section = Section::new(&[
        "",
        &format!("{} runs, ms", count(runs / 10)),
        &format!("{} runs, ms", count(runs)),
        "Ratio",
    ]);
    for ((name, small), large) in QUERIES.iter().zip(small).zip(large) {
        section.row(name, &[small, large, large / small].map(number));
    }
    section
        .target("each at most 3 times", small.iter().zip(large).all(|(small, large)| large <= 3.0 * small));
    section
}

async fn median_ms(convoke: &Convoke, query: usize) -> f64 {
    let mut filter = Filter::default();
    match query {
        0 => filter.status = Some(Status::Failed),
        1 => filter.agent = Some("rare".to_owned()),
        4 => (filter.client, filter.agent) = (Some("large".to_owned()), Some("rare".to_owned())),
        5 => {
            (filter.client, filter.status) = (Some("small".to_owned()), Some(Status::Terminated));
            filter.metadata = [("team".to_owned(), "usual".to_owned())].into();
        }
        _ => filter.metadata = [("team".to_owned(), "rare".to_owned())].into(),
    }
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let found = match query {
            3 => convoke.usage(UsageGroup::Day, None).await.expect("a report").len(),
            _ => convoke.search(filter.clone(), 50).await.expect("a page").len(),
        };
        times.push(began.elapsed().as_secs_f64() * 1000.0);
        assert!(found >= 50, "{} found {found}", QUERIES[query]);
    }
    times.sort_by(f64::total_cmp);
    times[ROUNDS / 2]
}
