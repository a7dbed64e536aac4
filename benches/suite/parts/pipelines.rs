//! A pipeline of three agent steps and a filter: on a million rows, after one row has changed, and beside DocETL.
//!
//! Each ticket is tagged, the severe ones get a cause, and each team's causes are summed. A cause is its ticket's number.

use std::{
    env,
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

use convoke_testkit::{MockProvider, Project, Response, agent, call, say};
use serde_json::{Value, json};

use crate::{
    Size, peers,
    process::{self, CONTROL_PATH, Cost, MockProcess},
    report::{ROOT, Section, count, number},
    role::Role,
};

const MANY: usize = 1_000_000;
const FEW: usize = 2_000;
const TEAM_SIZE: usize = 500;
const AT_ONCE: &str = "64";
/// So that calls are in flight at the kill.
const LATENCY_AT_KILL: Duration = Duration::from_millis(20);
const DOCETL: &str = include_str!("../../docetl/requirements.txt");

const SCHEMA: &str = "output_schema = { type = 'object', properties = { team = { type = 'string' }, severity = { type = 'integer' } } }";
const PIPELINE: &str = r#"
[[pipelines.report.steps]]
id = "tag"
agent = "tagger"
template = "Tag: {{ text }}"

[[pipelines.report.steps]]
where = "tag.severity >= 3"

[[pipelines.report.steps]]
id = "cause"
agent = "writer"
template = "Cause: {{ text }}"

[[pipelines.report.steps]]
id = "summary"
group_by = { team = "tag.team" }
agent = "writer"
template = "Sum:{% for row in rows %} {{ row.cause }}{% endfor %}"
"#;

#[derive(Clone, Copy, PartialEq)]
enum Runtime {
    Convoke,
    DocEtl,
}

/// A scratch project whose tickets have these numbers.
struct Tickets<'a> {
    model: &'a MockProcess,
    project: Project,
    rows: usize,
    /// The number of the first ticket. Every other has that of its row.
    first: usize,
}

pub fn run(size: Size) -> Section {
    let model = MockProcess::start(&Role::TicketModel { latency: Duration::ZERO });
    let mut section = Section::new(&[
        "Pipeline",
        "Rows",
        "Calls",
        "Seconds",
        "CPU a row, µs",
        "Peak MiB",
        "Calls repeated after a kill",
    ]);
    let mut row = |label: &str, rows: usize, (cost, calls): (Cost, usize), repeated: Option<usize>| {
        let figures = [cost.wall_seconds, cost.micros_each(rows), cost.peak_mib].map(number);
        let repeated = repeated.map(count).unwrap_or_default();
        section.row(label, &[&[count(rows), count(calls)], &figures[..], &[repeated]].concat());
    };

    let mut many = Tickets::new(&model, size.of(MANY));
    let whole = many.run(Runtime::Convoke);
    many.renumber_first(3);
    let changed = many.run(Runtime::Convoke);
    row("convoke", many.rows, whole, None);
    row("The same with one row changed", many.rows, changed, None);

    let (few, slow) = (size.of(FEW), MockProcess::start(&Role::TicketModel { latency: LATENCY_AT_KILL }));
    let docetl = format!("DocETL {}", peers::pinned_version(DOCETL, "docetl"));
    let [ours, theirs] =
        [("convoke", Runtime::Convoke), (&docetl, Runtime::DocEtl)].map(|(label, runtime)| {
            let measured = Tickets::new(&model, few).run(runtime);
            row(label, few, measured, Some(Tickets::new(&slow, few).calls_repeated_after_a_kill(runtime)));
            measured.0
        });
    let ratio = |figure: fn(&Cost) -> f64| format!("{}×", number(figure(&theirs) / figure(&ours)));
    let [cpu, memory] = [ratio(|cost| cost.cpu_seconds), ratio(|cost| cost.peak_mib)];
    section.row("DocETL over convoke", &["", "", "", &cpu, &memory, ""].map(String::from));

    section.target("under 150 MiB", whole.0.peak_mib.max(changed.0.peak_mib) < 150.0);
    section.target("no call but those that the rows need", whole.1 == calls_for(many.rows));
    section
        .target("the changed row pays for its tag, its cause and its team's summary alone", changed.1 == 3);
    section
}

fn is_severe(ticket: usize) -> bool {
    ticket % 5 >= 3
}

fn calls_for(rows: usize) -> usize {
    rows + (0..rows).filter(|ticket| is_severe(*ticket)).count() + rows.div_ceil(TEAM_SIZE)
}

impl<'a> Tickets<'a> {
    fn new(model: &'a MockProcess, rows: usize) -> Self {
        let agents = agent("tagger", SCHEMA, "") + &agent("writer", "", "") + PIPELINE;
        let mut tickets =
            Self { model, project: Project::at(&model.base_url, &agents, "", ""), rows, first: 0 };
        tickets.renumber_first(0);
        tickets
    }

    fn number(&self, row: usize) -> usize {
        if row == 0 { self.first } else { row }
    }

    fn renumber_first(&mut self, first: usize) {
        self.first = first;
        let mut input = BufWriter::new(File::create(self.project.path().join("in.csv")).expect("the input"));
        writeln!(input, "id,text").expect("to write the input");
        for row in 0..self.rows {
            writeln!(
                input,
                "{row},Ticket {} says that parcel {row} has not left the depot",
                self.number(row)
            )
            .expect("to write the input");
        }
        input.flush().expect("to write the input");
    }

    fn command(&self, runtime: Runtime) -> Command {
        if runtime == Runtime::Convoke {
            let binary = env::var_os("CONVOKE").unwrap_or_else(|| env!("CARGO_BIN_EXE_convoke").into());
            let mut command = self.project.command(fs::canonicalize(binary).expect("the binary"));
            command.args([
                "batch",
                "in.csv",
                "--pipeline",
                "report",
                "-o",
                "out.json",
                "--concurrency",
                AT_ONCE,
            ]);
            return command;
        }
        let mut command = self.project.command(peers::python_with("docetl"));
        command
            .arg("-B")
            .arg(Path::new(ROOT).join("benches/docetl/tickets.py"))
            .args([&self.model.base_url, AT_ONCE]);
        command
            .env("OPENAI_API_KEY", "none")
            .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
            .stdout(Stdio::null());
        command
    }

    fn calls(&self) -> usize {
        self.model.control().as_u64().expect("a count") as usize
    }

    /// Runs it to its end and checks every team's sum. Returns what that took, and how many calls it made.
    fn run(&self, runtime: Runtime) -> (Cost, usize) {
        let before = self.calls();
        let mut cost = process::measure(&mut self.command(runtime));
        let results: Vec<Value> = serde_json::from_str(&self.project.read("out.json")).expect("the results");
        let mut sums = vec![0; self.rows.div_ceil(TEAM_SIZE)];
        for ticket in (0..self.rows).map(|row| self.number(row)).filter(|ticket| is_severe(*ticket)) {
            sums[ticket / TEAM_SIZE] += ticket;
        }
        assert_eq!(results.len(), sums.len());
        for result in results.iter().map(|result| result.get("row").unwrap_or(result)) {
            let team: usize = result["team"].as_str().and_then(|team| team.parse().ok()).expect("a team");
            assert_eq!(result["summary"], std::mem::take(&mut sums[team]).to_string(), "{result}");
        }
        if runtime == Runtime::DocEtl {
            cost = peers::own_count(&self.project, cost);
        }
        (cost, self.calls() - before)
    }

    /// Kills it halfway through its first step, and runs it again.
    fn calls_repeated_after_a_kill(&self, runtime: Runtime) -> usize {
        let before = self.calls();
        let mut child = self.command(runtime).stderr(Stdio::null()).spawn().expect("to start it");
        while self.calls() - before < self.rows / 2 && child.try_wait().expect("its status").is_none() {
            thread::sleep(Duration::from_millis(2));
        }
        child.kill().expect("to kill it");
        assert!(!child.wait().expect("its status").success(), "it ended before the kill");
        self.run(runtime);
        self.calls() - before - calls_for(self.rows)
    }
}

/// Answers in text or JSON, or through DocETL's tool if it is offered.
pub fn model(latency: Duration) -> MockProvider {
    let calls = AtomicUsize::new(0);
    MockProvider::start(move |request| {
        if request.path() == CONTROL_PATH {
            return Response::json(calls.load(Relaxed).into());
        }
        calls.fetch_add(1, Relaxed);
        let mut numbers = request.intent().split_whitespace().filter_map(|word| word.parse::<usize>().ok());
        let (field, answer) = match request.intent().split_once(':').map(|(step, _)| step) {
            Some("Tag") => {
                let ticket = numbers.next().expect("a ticket's number");
                (None, json!({ "team": (ticket / TEAM_SIZE).to_string(), "severity": ticket % 5 }))
            }
            Some("Cause") => (Some("cause"), numbers.next().expect("a ticket's number").to_string().into()),
            _ => (Some("summary"), numbers.sum::<usize>().to_string().into()),
        };
        let response = match (request.tools().contains("send_output"), field) {
            (true, Some(field)) => call("send_output", json!({ field: answer })),
            (true, None) => call("send_output", answer),
            (false, _) => say(answer.as_str().map_or_else(|| answer.to_string(), str::to_owned)),
        };
        response.after(latency)
    })
}
