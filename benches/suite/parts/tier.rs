//! The batch tier: a million rows through it, and what a job is billed beside Curator's batch mode.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
};

use convoke_testkit::{MockBatches, Project, Request, Response, agent, say};
use serde_json::Value;

use crate::{
    Size,
    batch::Batch,
    peers,
    process::{self, Cost, MockProcess},
    report::{ROOT, Section, count, number},
    role::Role,
    workload::Workload,
};

const FEW: usize = 10_000;
const MANY: usize = 1_000_000;
/// At this price a call of the mock's, of 25 tokens, costs a dollar.
const PRICE: &str = "price = { input = 40000, output = 40000 }";
const CURATOR: &str = include_str!("../../curator/requirements.txt");

/// Answers in one turn, unless `echo` is offered.
pub fn model() -> MockBatches {
    MockBatches::start(|request: &Request| -> Response {
        match request.tools().contains("echo") {
            true => Workload::flat(0).reply(request),
            false => say(format!("done {}", request.intent())),
        }
    })
}

fn batch(base_url: &str, rows: usize, settings: &str) -> Batch {
    let project = Project::at(base_url, &agent("worker", settings, ""), "batch_poll = '1s'", PRICE);
    Batch::in_project(project, Workload::flat(rows))
}

fn run(batch: &Batch, tier: &str) -> Cost {
    let cost = process::measure(batch.command().args(["--tier", tier]));
    batch.check(|_| true);
    cost
}

pub fn million(size: Size) -> Section {
    let mut section = Section::new(&["Rows", "Seconds", "CPU a row, µs", "Peak MiB"]);
    let mut peak = 0.0;
    for rows in [FEW, MANY].map(|rows| size.of(rows)) {
        let model = MockProcess::start(&Role::BatchModel);
        let cost = run(&batch(&model.base_url, rows, ""), "batch");
        section.row(&count(rows), &[cost.wall_seconds, cost.micros_each(rows), cost.peak_mib].map(number));
        peak = cost.peak_mib.max(peak);
    }
    section.target("under 150 MiB", peak < 150.0);
    section
}

pub fn half_price(size: Size) -> Section {
    let rows = size.of(FEW);
    let mut section =
        Section::new(&["Job", "Provider's jobs", "Calls", "Share of list price", "CPU a row, µs"]);
    // The share is by the provider's own count, of the calls that the job needs.
    let mut row = |label: &str, turns: usize, mock: &MockBatches, cost: Cost| {
        let account = mock.account();
        let billed = account.direct as f64 + account.batched as f64 / 2.0;
        let share = format!("{}%", number(100.0 * billed / (rows * turns) as f64));
        let calls = count(account.direct + account.batched);
        section.row(label, &[count(account.jobs.len()), calls, share, number(cost.micros_each(rows))]);
        billed
    };
    let mut with_convoke = |label, turns, settings, tier| {
        let mock = model();
        let batch = batch(&mock.base_url(), rows, settings);
        let billed = row(label, turns, &mock, run(&batch, tier));
        assert_eq!(reported_dollars(&batch), billed, "convoke and the provider disagree on the bill");
        billed
    };
    let list = with_convoke("With a tool, standard tier", 2, "enable_tools = ['echo']", "standard");
    let billed = with_convoke("With a tool, batch tier", 2, "enable_tools = ['echo']", "batch");
    with_convoke("One turn, batch tier", 1, "", "batch");
    let (mock, version) = (model(), peers::pinned_version(CURATOR, "bespokelabs-curator"));
    row(&format!("One turn, Curator {version}"), 1, &mock, curator(&mock, rows));
    section.target("a job with a tool is billed at 50% of the list price", billed == list / 2.0);
    section
}

fn reported_dollars(batch: &Batch) -> f64 {
    let output = BufReader::new(File::open(batch.project.path().join("out.jsonl")).expect("the output"));
    let rows =
        output.lines().map(|line| serde_json::from_str::<Value>(&line.expect("a line")).expect("JSON"));
    rows.map(|row| row["usage"]["cost_usd"].as_f64().expect("a cost")).sum()
}

/// As for convoke, the whole process is counted.
fn curator(mock: &MockBatches, rows: usize) -> Cost {
    let folder = Project::empty();
    let mut command = folder.command(peers::python_with("curator"));
    command.arg("-B").arg(Path::new(ROOT).join("benches/curator/one_turn.py"));
    process::measure(command.args([mock.base_url(), rows.to_string()]).stdout(Stdio::null()))
}
