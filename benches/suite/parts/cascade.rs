//! How many rows a cascade leaves to the cheap model, beside BARGAIN with the same models and the same promise.

use std::{collections::BTreeSet, env, path::Path, process::Command, sync::Arc};

use convoke_testkit::{MockProvider, Project, agent, say};
use serde::Deserialize;
use serde_json::json;

use crate::{
    Size, batch, peers, process,
    report::{ROOT, Section, Spread},
};

const AGREEMENT: f64 = 0.95;
const SEEDS: usize = 40;

/// What benches/bargain/route.py prints.
#[derive(Deserialize)]
struct Peer {
    rows: Arc<[Answers]>,
    routings: Vec<Routing>,
}

#[derive(Deserialize)]
struct Answers {
    dear: String,
    cheap: String,
    confidence: f64,
}

/// Two shares of all rows.
#[derive(Deserialize)]
struct Routing {
    agreement: f64,
    kept: f64,
}

pub fn run(size: Size) -> Section {
    let data = env::var_os("BANKING77")
        .expect("BANKING77 to be the path of banking77.csv; see docs/contributing/testing.md");
    let mut script = Command::new(peers::python_with("bargain"));
    script.arg("-B").arg(Path::new(ROOT).join("benches/bargain/route.py")).arg(data);
    let printed = process::output_of(script.args([AGREEMENT.to_string(), size.of(SEEDS).to_string()]));
    let Peer { rows, routings: theirs } = serde_json::from_str(&printed).expect("the peer's figures");

    let mock = models(Arc::clone(&rows));
    let ours = Vec::from_iter((0..theirs.len()).map(|seed| route(&mock, &rows, seed)));
    let alone = rows.iter().filter(|row| row.cheap == row.dear).count() as f64 / rows.len() as f64;

    let mut section =
        Section::new(&["", "Rows kept cheap, mean %", "Median and range", "Agreement, %", "Runs below 95%"]);
    let kept = |runs: &[Routing]| runs.iter().map(|run| run.kept).sum::<f64>() / runs.len() as f64;
    for (name, runs) in [("convoke", &ours), ("BARGAIN 0.1.3", &theirs)] {
        let misses = runs.iter().filter(|run| run.agreement < AGREEMENT).count();
        let cells = [
            format!("{:.1}", 100.0 * kept(runs)),
            Spread::of(runs, |run| 100.0 * run.kept).show(),
            Spread::of(runs, |run| 100.0 * run.agreement).show(),
            format!("{misses} of {}", runs.len()),
        ];
        section.row(name, &cells);
    }
    section.row(
        "The cheap model alone",
        &["100".to_owned(), String::new(), format!("{:.1}", 100.0 * alone), String::new()],
    );
    section.target("more rows kept cheap than by BARGAIN", kept(&ours) > kept(&theirs));
    section.target("at least 60% of rows kept cheap", kept(&ours) >= 0.6);
    section
}

/// An intent is a row's number. `m` is the dear model.
fn models(rows: Arc<[Answers]>) -> MockProvider {
    let mock = MockProvider::start(move |request| {
        let row = &rows[request.intent().parse::<usize>().expect("a row's number")];
        if request.body()["model"] == "m" {
            return say(&row.dear);
        }
        let logprobs = json!({ "content": [{ "token": row.cheap, "logprob": row.confidence.ln() }] });
        let choice =
            json!({ "message": { "content": row.cheap }, "logprobs": logprobs, "finish_reason": "stop" });
        say("").with("choices", json!([choice]))
    });
    mock.forgetful()
}

fn route(mock: &MockProvider, rows: &[Answers], seed: usize) -> Routing {
    let project = Project::new(mock, &agent("worker", "", ""));
    project.write("in.txt", (0..rows.len()).map(|row| format!("{row}\n")).collect::<String>());
    project.write("labels.json", json!(BTreeSet::from_iter(rows.iter().map(|row| &row.dear))).to_string());
    let mut command = project.command(batch::binary());
    command.args("batch in.txt --labels labels.json --cascade p/cheap --output out.jsonl".split(' '));
    process::measure(command.args(["--agreement", &AGREEMENT.to_string(), "--seed", &seed.to_string()]));
    let written = project.rows();
    assert_eq!(written.len(), rows.len());
    let agreeing = written.iter().zip(rows).filter(|(row, answers)| row["result"] == answers.dear).count();
    let kept = written.iter().filter(|row| row["model"] == "cheap").count();
    Routing { agreement: agreeing as f64 / rows.len() as f64, kept: kept as f64 / rows.len() as f64 }
}
