//! A million rows, of which the model refuses one in a hundred, and then the rerun that finishes those.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use convoke_testkit::{MockProvider, Response, refuse};

use crate::{
    Size,
    batch::Batch,
    process::{self, CONTROL_PATH, Cost, MockProcess},
    report::{Section, count, number},
    role::Role,
    workload::Workload,
};

const FEW: usize = 10_000;
const MANY: usize = 1_000_000;
/// The exit status of a batch that has rows left to do.
const WORK_LEFT: i32 = 1;

pub fn run(size: Size) -> Section {
    let (few, many) = (size.of(FEW), size.of(MANY));
    let model = MockProcess::start(&Role::RefusingModel);
    let first_pass = |rows| {
        let batch = Batch::new(&model, Workload::flat(rows));
        let cost = process::measure_exit(&mut batch.command(), WORK_LEFT);
        batch.check(|row| !is_refused(row));
        (cost, batch)
    };
    let (small, _) = first_pass(few);
    let (large, batch) = first_pass(many);
    let calls_before = model.control().as_u64().expect("a count");
    let resumed = batch.run();
    let calls_again = model.control().as_u64().expect("a count") - calls_before;
    let finished = batch.run();

    let mut section = Section::new(&["Rows", "Seconds", "CPU a row, µs", "Peak MiB"]);
    let mut row = |label: &str, cost: Cost, rows| {
        section.row(label, &[cost.wall_seconds, cost.micros_each(rows), cost.peak_mib].map(number));
    };
    row(&count(few), small, few);
    row(&count(many), large, many);
    row("The same again, 99% done", resumed, many);
    row("The same again, all done", finished, many);
    let share = 100.0 * finished.micros_each(many) / large.micros_each(many);
    let growth = large.micros_each(many) / small.micros_each(few);
    section.target("at most 100 MiB", large.peak_mib.max(resumed.peak_mib) <= 100.0);
    section
        .target(&format!("a row costs at most 1.5 times one of the few ({})", number(growth)), growth <= 1.5);
    section.target(
        &format!(
            "a rerun of the finished batch takes at most 6% of the first run's CPU ({}%)",
            number(share)
        ),
        share <= 6.0,
    );
    section.target(
        &format!("the rerun makes only the refused calls ({})", count(calls_again as usize)),
        calls_again as usize == (0..many).filter(|row| is_refused(*row)).count(),
    );
    section
}

fn is_refused(row: usize) -> bool {
    row % 100 == 99
}

/// Refuses the second call of some rows, until it is first asked how many calls it has had.
pub fn model() -> MockProvider {
    let (is_mended, calls) = (AtomicBool::new(false), AtomicUsize::new(0));
    MockProvider::start(move |request| {
        if request.path() == CONTROL_PATH {
            is_mended.store(true, Relaxed);
            return Response::json(calls.load(Relaxed).into());
        }
        calls.fetch_add(1, Relaxed);
        let row = request.intent().trim_start_matches("task-").parse().expect("a row's number");
        if is_refused(row) && !request.results().is_empty() && !is_mended.load(Relaxed) {
            return refuse(400, "not this one");
        }
        Workload::flat(MANY).reply(request)
    })
}
