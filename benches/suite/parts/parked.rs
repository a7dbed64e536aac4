//! What a service holds, and does, while every row of a batch waits for approval.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
    thread,
    time::Duration,
};

use convoke_testkit::{MockProvider, Project, agent};
use serde_json::{Value, json};

use crate::{
    Size,
    report::{Section, count, number},
    workload::Workload,
};

const ROWS: usize = 100_000;
const IDLE: Duration = Duration::from_secs(10);
/// Linux counts a process's CPU time in hundredths of a second.
const TICKS_A_SECOND: f64 = 100.0;

pub fn run(size: Size) -> Section {
    let (rows, workload) = (size.of(ROWS), Workload::flat(ROWS));
    let model = MockProvider::start(move |request| workload.reply(request)).forgetful();
    let project =
        Project::new(&model, &agent("worker", "enable_tools = ['echo']\nrequire_approval = ['echo']", ""));
    let mut serve = project.command(env!("CARGO_BIN_EXE_convoke"));
    let mut service =
        serve.args(["serve", "--listen", "0"]).stderr(Stdio::piped()).spawn().expect("to start the service");
    let mut log = BufReader::new(service.stderr.take().expect("its log")).lines().map_while(Result::ok);
    let url = log
        .find_map(|line| line.split(' ').find(|word| word.starts_with("http://")).map(str::to_owned))
        .expect("its address");
    thread::spawn(move || log.for_each(drop));
    let client = reqwest::blocking::Client::builder().no_proxy().timeout(None).build().expect("a client");
    let post = |path: &str, body: Value| -> Value {
        client
            .post(format!("{url}{path}"))
            .json(&body)
            .send()
            .and_then(|answer| answer.json())
            .expect("an answer")
    };

    let intents = Vec::from_iter((0..rows).map(|row| workload.intent(row, 0)));
    let batch = post("/v1/batches", json!({ "intents": intents }))["batch_id"].take();
    while model.count() < rows {
        thread::sleep(Duration::from_millis(100));
    }
    thread::sleep(Duration::from_secs(2));
    let before = cpu_seconds(service.id());
    thread::sleep(IDLE);
    let (busy, mib) =
        ((cpu_seconds(service.id()) - before) / IDLE.as_secs_f64() * 100.0, resident_mib(service.id()));
    let answered = post("/v1/approvals", json!({ "within": batch, "approved": true }));
    assert_eq!(answered["answered"], rows, "not every row was waiting");
    service.kill().and_then(|()| service.wait()).expect("to stop the service");

    let mut section = Section::new(&["Rows that wait", "Resident MiB", "CPU while idle, % of a core"]);
    section.row(&count(rows), &[mib, busy].map(number));
    section.target("under 100 MiB", mib < 100.0);
    section.target("no CPU while idle, taken as under 0.5% of a core", busy < 0.5);
    section
}

fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("the service's counters");
    let ticks = stat.rsplit_once(") ").expect("its name's end").1.split(' ').skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().expect("a count")).sum::<f64>() / TICKS_A_SECOND
}

fn resident_mib(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the service's status");
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB")?.trim().parse::<f64>().ok());
    kib.expect("its resident memory") / 1024.0
}
