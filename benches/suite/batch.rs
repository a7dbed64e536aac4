//! Running `convoke batch`, and checking what it wrote.

use std::{
    env,
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Write},
    path::PathBuf,
    process::Command,
};

use convoke_testkit::{Project, agent};
use serde_json::{Value, json};

use crate::{
    process::{self, Cost, MockProcess},
    workload::Workload,
};

/// The binary that is measured.
pub fn binary() -> PathBuf {
    let binary = env::var_os("CONVOKE").unwrap_or_else(|| env!("CARGO_BIN_EXE_convoke").into());
    fs::canonicalize(binary).expect("the binary")
}

/// A scratch project with a workload's intents as its input.
pub struct Batch {
    pub project: Project,
    workload: Workload,
}

impl Batch {
    /// With an agent that has `echo`.
    pub fn new(model: &MockProcess, workload: Workload) -> Self {
        Self::of_agent(model, workload, &agent("worker", r#"enable_tools = ["echo"]"#, ""))
    }

    pub fn of_agent(model: &MockProcess, workload: Workload, agent: &str) -> Self {
        // By default a provider gets 256 calls at most, and fewer for the first round trips.
        let limit = Some(workload.at_once).filter(|calls| *calls > 256 || !workload.latency.is_zero());
        let provider = limit.map(|calls| format!("max_concurrency = {calls}")).unwrap_or_default();
        Self::in_project(Project::at(&model.base_url, agent, &provider, ""), workload)
    }

    pub fn in_project(project: Project, workload: Workload) -> Self {
        let mut input = BufWriter::new(File::create(project.path().join("in.jsonl")).expect("the input"));
        for child in 0..workload.children {
            writeln!(input, "{}", json!({ "intent": workload.intent(child, 0) }))
                .expect("to write the input");
        }
        input.flush().expect("to write the input");
        Self { project, workload }
    }

    pub fn command(&self) -> Command {
        let mut command = self.project.command(binary());
        let at_once = self.workload.at_once.to_string();
        command.args(["batch", "in.jsonl", "--output", "out.jsonl", "--concurrency", &at_once]);
        command
    }

    /// Runs it to its end, and checks every row's answer.
    pub fn run(&self) -> Cost {
        let cost = process::measure(&mut self.command());
        self.check(|_| true);
        cost
    }

    /// Checks that the rows which `is_answered` picks have the right answer, and that the others failed.
    pub fn check(&self, is_answered: impl Fn(usize) -> bool) {
        let output = File::open(self.project.path().join("out.jsonl")).expect("the output");
        let mut rows = 0;
        for line in BufReader::new(output).lines() {
            let row: Value = serde_json::from_str(&line.expect("a line")).expect("a line of JSON");
            match is_answered(rows) {
                true => assert_eq!(row["result"], self.workload.answer(rows, 0), "{row}"),
                false => assert_eq!(row["status"], "failed", "{row}"),
            }
            rows += 1;
        }
        assert_eq!(rows, self.workload.children);
    }

    pub fn loom_bytes(&self) -> f64 {
        let folder = fs::read_dir(self.project.path().join(".convoke")).expect("the loom's folder");
        folder.map(|file| file.and_then(|file| file.metadata()).expect("a file").len() as f64).sum()
    }

    /// The loom's bytes for each intent, beyond the text itself.
    pub fn loom_overhead(&self) -> f64 {
        (self.loom_bytes() - self.workload.text_bytes() as f64)
            / (self.workload.children * self.workload.intents) as f64
    }
}
