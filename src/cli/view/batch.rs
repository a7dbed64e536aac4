//! A batch's progress, and its summary.

use std::{
    collections::VecDeque,
    io::{self, IsTerminal},
    path::Path,
    time::{Duration, Instant},
};

use convoke::{
    BatchProgress, BatchReport, BatchStop, ProviderJobs, Tally,
    model::Wait,
    pipeline::{StepProgress, Written},
};
use rustix::fs::{FileType, fstat};

use super::{
    bill,
    causes::Causes,
    screen::{self, Live},
    text,
    waits::{self, Cadence},
};

/// The rate is that of the latest stretch of this length, so reused rows and a slow start soon stop counting.
const RATE_WINDOW: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Progress {
    live: Option<Live>,
    shares_terminal: bool,
    cadence: Cadence,
    started: Instant,
    /// When, and how many rows had been worked off by then.
    samples: VecDeque<(Instant, u64)>,
}

impl Progress {
    pub fn new(rows_go_to_stdout: bool) -> Self {
        // What reads a pipe may print to this terminal at any moment, and would tear a bar.
        let is_piped =
            fstat(io::stdout()).is_ok_and(|about| FileType::from_raw_mode(about.st_mode).is_fifo());
        Self {
            live: Live::new().filter(|_| !(rows_go_to_stdout && is_piped)),
            shares_terminal: rows_go_to_stdout && io::stdout().is_terminal(),
            cadence: Cadence::new(),
            started: Instant::now(),
            samples: VecDeque::from([(Instant::now(), 0)]),
        }
    }

    /// Takes the bar away, and says when it began.
    pub fn end(self) -> Instant {
        self.started
    }

    /// Runs `write`, which puts rows out, with the bar out of their way.
    pub fn making_way<T>(&self, write: impl FnOnce() -> T) -> T {
        if self.shares_terminal { screen::making_way(write) } else { write() }
    }

    pub fn show(
        &mut self,
        steps: &[StepProgress],
        waits: &[Wait],
        jobs: &[ProviderJobs],
        notices: &[String],
    ) {
        let mut progress = BatchProgress::default();
        steps.iter().for_each(|step| progress += step.batch);
        let rows = progress.rows - steps.iter().map(|step| step.skipped).sum::<u64>();
        let ended = progress.terminated + progress.truncated + progress.failed;
        let rate = self.rate(ended.saturating_sub(progress.reused));
        if self.live.is_none() && !self.cadence.is_due() {
            return;
        }
        let left = Duration::try_from_secs_f64(rows.saturating_sub(ended) as f64 / rate).ok();
        // A pipeline's later steps have rows still to come, so its time left is not known.
        let (counts, left, steps) =
            (counts(&progress, rows), left.filter(|_| steps.len() == 1), step_lines(steps));
        let pace = text::list([
            format!("{} at work", text::count(progress.running)),
            if rate < 1.0 { format!("{:.1} rows/min", rate * 60.0) } else { format!("{rate:.1} rows/s") },
            text::usage(&progress.usage),
            left.map(|left| format!("{} left", text::time(left))).unwrap_or_default(),
        ]);
        let held = waits::lines(waits)
            .chain(waits::jobs(jobs))
            .chain(notices.iter().map(|notice| text::wary(text::line(notice, 200))));
        match &self.live {
            Some(live) => {
                let head = format!("{} {counts}", bar(ended, rows));
                live.draw([head, text::faint(pace)].into_iter().chain(steps).chain(held).collect());
            }
            None => {
                let all = text::list([counts, pace].into_iter().chain(held));
                screen::note(Vec::from_iter([all].into_iter().chain(steps)).join("\n"));
            }
        }
    }

    /// Rows a second.
    fn rate(&mut self, worked: u64) -> f64 {
        let now = Instant::now();
        self.samples.pop_front_if(|(at, _)| now - *at > RATE_WINDOW);
        self.samples.push_back((now, worked));
        let (then, before) = self.samples.front().copied().unwrap_or((now, worked));
        worked.saturating_sub(before) as f64 / (now - then).as_secs_f64().max(0.001)
    }
}

fn counts(progress: &BatchProgress, rows: u64) -> String {
    text::list([
        format!("{} of {} done", text::count(progress.terminated), text::count(rows)),
        text::bad(text::if_any(progress.failed, "failed")),
        text::wary(text::if_any(progress.truncated, "truncated")),
        text::wary(text::if_any(progress.waiting, "waiting")),
    ])
}

/// One for each step of a pipeline. A plain batch has none.
fn step_lines(steps: &[StepProgress]) -> Vec<String> {
    let width =
        steps.iter().filter_map(|step| step.id.as_ref()).map(|id| id.chars().count()).max().unwrap_or(0);
    let line = |StepProgress { id, batch, skipped, .. }: &StepProgress| {
        let counts = match batch.rows {
            0 => "no rows".to_owned(),
            rows => text::list([counts(batch, rows - skipped), text::if_any(batch.reused, "reused")]),
        };
        Some(format!("  {:width$}  {counts}", id.as_ref()?))
    };
    steps.iter().filter_map(line).collect()
}

fn bar(ended: u64, rows: u64) -> String {
    let width = (screen::size().1 / 3).min(40);
    let percent = (ended * 100 / rows.max(1)).min(100);
    let filled = width * percent as usize / 100;
    format!("{}{} {percent:>3}%", text::busy("█".repeat(filled)), text::faint("░".repeat(width - filled)))
}

/// Such as `2,990 of 3,080 rows done, 2 failed, 88 pending`.
pub fn tally(tally: &Tally) -> String {
    tally_with(tally, 0)
}

fn tally_with(tally: &Tally, waiting: u64) -> String {
    text::list([
        format!("{} of {} done", text::count(tally.terminated), text::counted(tally.rows, "row")),
        text::if_any(tally.failed, "failed"),
        text::if_any(tally.truncated, "truncated"),
        text::if_any(tally.skipped, "skipped"),
        text::if_any(waiting, "waiting"),
        text::if_any(tally.pending().saturating_sub(waiting), "pending"),
    ])
}

pub fn summary(
    report: &BatchReport,
    steps: &[StepProgress],
    elapsed: Duration,
    causes: &Causes,
    output: Option<(&Path, Written)>,
    was_interrupted: bool,
) -> String {
    let is_done = report.tally.is_done();
    let is_empty = report.tally.rows == 0;
    let mark = if report.is_success() && !is_empty { text::good("✓") } else { text::wary("!") };
    let mut lines = vec![match is_empty {
        true => format!("{mark} No rows are left: the pipeline's `where` or `explode` removed them all"),
        false => format!("{mark} {} in {}", tally_with(&report.tally, report.waiting), text::time(elapsed)),
    }];
    lines.extend(step_lines(steps));
    lines.extend(bill::summary(&report.tally));
    lines.extend(output.map(|(path, written)| {
        let kept = match written {
            Written::Whole if is_empty => " now has no rows",
            Written::Whole => "",
            Written::NotAtAll => " is left as it was, since no row has an answer",
        };
        format!("  Results: {}{kept}", text::clean(&path.to_string_lossy()))
    }));
    let stop = report.stopped.as_ref().filter(|_| !is_done).map(|stop| match stop {
        BatchStop::Cancelled if was_interrupted => "it was interrupted".to_owned(),
        stop => stop.to_string(),
    });
    lines.extend(causes.lines("index", stop.as_deref()));
    lines.extend(causes.below_answers());
    lines.extend(report.warnings.iter().map(|warning| text::warning(warning)));
    lines.extend(stop.map(|why| format!("{} {}", text::bad("The batch stopped:"), text::line(&why, 1000))));
    lines.join("\n")
}
