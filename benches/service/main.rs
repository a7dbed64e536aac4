//! `convoke serve` under load. docs/performance.md has the method.

#![allow(clippy::expect_used)]

mod load;
mod processes;

use std::{env, process::ExitCode, time::Duration};

use serde_json::json;

use self::{
    load::{Outcome, Target},
    processes::{Mock, Service},
};

const CLIENTS: usize = 500;
const LATENCY: Duration = Duration::from_millis(200);
const ROUNDS: usize = 3;
/// What the service may add to a raw call, in raw calls.
const MAX_ADDED_LATENCY: f64 = 3.0;
const MAX_SLOWING: f64 = 1.5;
const MAX_MEMORY_RATIO: f64 = 1.5;

/// What every count is divided by.
#[derive(Clone, Copy)]
struct Scale(usize);

impl Scale {
    fn of(self, full: usize) -> usize {
        full.div_ceil(self.0)
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let scale = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["mock", millis] => {
            Mock::serve(Duration::from_millis(millis.parse().expect("a latency")));
            return ExitCode::SUCCESS;
        }
        ["--bench"] => Scale(1),
        ["--quick", "--bench"] => Scale(50),
        _ => {
            eprintln!("The service is measured by `cargo bench --bench service [-- --quick]`.");
            return ExitCode::SUCCESS;
        }
    };
    processes::raise_file_limit();
    // A quick run shows that the benchmark works. Its speeds mean nothing, but an error or a loss still does.
    let verdicts = measure(scale);
    let judged = verdicts.iter().filter(|verdict| scale.0 == 1 || !verdict.needs_full_scale);
    let mut code = ExitCode::SUCCESS;
    for Verdict { target, is_met, .. } in judged {
        println!("{}: {target}", if *is_met { "met" } else { "MISSED" });
        if !is_met {
            code = ExitCode::FAILURE;
        }
    }
    code
}

struct Verdict {
    target: String,
    is_met: bool,
    needs_full_scale: bool,
}

impl Verdict {
    fn on_ratio(what: &str, ratio: f64, most: f64) -> Self {
        Self {
            target: format!("{what}: at most {most} times"),
            is_met: ratio <= most,
            needs_full_scale: true,
        }
    }

    fn on_count(target: &str, faults: usize) -> Self {
        Self { target: target.to_owned(), is_met: faults == 0, needs_full_scale: false }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn measure(scale: Scale) -> Vec<Verdict> {
    println!("| Mock's latency | Clients | Raw call, ms | Run, ms | Added, in raw calls | Runs a second |");
    println!("|---|---|---|---|---|---|");
    let mut verdicts = Vec::new();
    for (latency, clients, calls) in [
        (Duration::ZERO, 1, 1000),
        (Duration::ZERO, CLIENTS, 5000),
        (LATENCY, 1, 8),
        (LATENCY, CLIENTS, 4000),
    ] {
        verdicts.push(added_latency(latency, scale.of(clients), scale.of(calls)).await);
    }
    println!("\n| Provider's limit | A run alone, ms | Beside the batch, ms | Ratio | Calls waiting |");
    println!("|---|---|---|---|---|");
    for limit in ["max_concurrency = 16", "requests_per_minute = 3000"] {
        verdicts.push(beside_a_batch(limit, scale).await);
    }
    verdicts.extend(endurance(scale).await);
    verdicts
}

/// A provider that lets every client's call through at once.
fn unlimited(mock: &Mock) -> Service {
    Service::start(mock, &format!("max_concurrency = {CLIENTS}"))
}

async fn added_latency(latency: Duration, clients: usize, calls: usize) -> Verdict {
    let mock = Mock::start(latency);
    let service = unlimited(&mock);
    let (provider, runs) = (Target::provider(&mock), Target::runs(&service));
    // Opens the connections, and lets the limiter find that there is no limit.
    for target in [&provider, &runs] {
        target.load(clients, calls).await.faultless();
    }
    let (mut raw, mut served) = (Outcome::default(), Outcome::default());
    for _ in 0..ROUNDS {
        raw.add(provider.load(clients, calls).await.faultless());
        served.add(runs.load(clients, calls).await.faultless());
    }
    let added = served.median_ms() / raw.median_ms() - 1.0;
    let latency = format!("{} ms", latency.as_millis());
    println!("| {latency} | {clients} | {raw} | {served} | {added:.2} | {:.0} |", served.per_second());
    let what = format!("what a run adds to a raw call of {latency}, {clients} at once");
    Verdict::on_ratio(&what, added, MAX_ADDED_LATENCY)
}

async fn beside_a_batch(limit: &str, scale: Scale) -> Verdict {
    const ROWS: usize = 20_000;
    let mock = Mock::start(LATENCY);
    let service = Service::start(&mock, limit);
    let (runs, other) = (Target::runs(&service), Target::others_runs(&service));
    let alone = other.load(1, scale.of(10)).await.faultless();

    let intents: Vec<String> = (0..ROWS).map(|row| format!("row-{row}")).collect();
    let batch = runs.ask("/v1/batches", Some(json!({ "intents": intents, "concurrency": 1000 }))).await;
    let waiting = runs.until_calls_wait(500).await;
    let beside = other.load(1, scale.of(20)).await.faultless();

    let batch = runs.ask(&format!("/v1/batches/{}", batch["batch_id"].as_str().expect("an id")), None).await;
    assert_eq!((&batch["status"], &batch["failed"]), (&json!("running"), &json!(0)), "{batch}");
    let ratio = beside.median_ms() / alone.median_ms();
    println!("| `{limit}` | {alone} | {beside} | {ratio:.2} | {waiting} |");
    Verdict::on_ratio(&format!("a run beside another client's batch, with {limit}"), ratio, MAX_SLOWING)
}

async fn endurance(scale: Scale) -> [Verdict; 3] {
    let (clients, early, total) = (scale.of(CLIENTS), scale.of(10_000), scale.of(100_000));
    let mock = Mock::start(Duration::ZERO);
    let mut service = unlimited(&mock);
    let runs = Target::runs(&service);
    let mut outcome = runs.load(clients, early).await;
    let early_mib = service.resident_mib();
    outcome.add(runs.load(clients, total - early).await);
    let late_mib = service.resident_mib();

    service.kill_and_restart();
    let recorded = Target::runs(&service).answered_runs().await;
    let lost = outcome.run_ids.iter().filter(|id| !recorded.contains(*id)).count();
    let (errors, ratio) = (outcome.errors.len(), late_mib / early_mib);
    println!(
        "\n{clients} clients made {total} runs, {:.0} a second: {errors} errors, {lost} lost. Resident memory was \
         {early_mib:.0} MiB after {early} and {late_mib:.0} MiB after {total}, {ratio:.2} times as much.\n",
        outcome.per_second(),
    );
    outcome.errors.iter().take(3).for_each(|error| println!("error: {error}"));
    [
        Verdict::on_count("no client gets an error", errors),
        Verdict::on_count("no run is lost", lost),
        Verdict::on_ratio("memory after ten times the runs", ratio, MAX_MEMORY_RATIO),
    ]
}
