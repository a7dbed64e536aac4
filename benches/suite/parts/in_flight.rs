//! Memory and delay with 10,000 children waiting on the model at once.

use std::time::Duration;

use crate::{
    Size,
    batch::Batch,
    raw,
    report::{Section, count, number},
    workload::Workload,
};

const CHILDREN: usize = 10_000;
const LATENCY: Duration = Duration::from_secs(3);

pub fn run(size: Size) -> Section {
    let children = size.of(CHILDREN);
    let workload = Workload { at_once: children, latency: LATENCY, ..Workload::flat(children) };
    // A mock each, so that neither finds its ports taken by the other's closed connections.
    let raw = raw::measure(&workload.start_model(), workload);
    let ours = Batch::new(&workload.start_model(), workload).run();

    let heading = format!("{} at once", count(children));
    let mut section =
        Section::new(&[&heading, "Time taken, against the model's own", "CPU a child, µs", "Peak MiB"]);
    for (label, cost) in [("Raw loop on reqwest", raw), ("convoke", ours)] {
        let figures =
            [cost.wall_seconds / workload.model_seconds(), cost.micros_each(children), cost.peak_mib];
        section.row(label, &figures.map(number));
    }
    section
        .target("within 1.2 times the model's own time", ours.wall_seconds <= 1.2 * workload.model_seconds());
    section.target("at most 400 MiB", ours.peak_mib <= 400.0);
    section
}
