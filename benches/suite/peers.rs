//! Other runtimes, by way of benches/peers/.

use std::{
    fs::File,
    path::Path,
    process::{Command, Stdio},
    sync::LazyLock,
};

use convoke_testkit::{MockProvider, Project, call, say};
use serde_json::{Value, json};

use crate::{
    process::{self, Cost, MockProcess},
    report::ROOT,
    role::Role,
    workload::Workload,
};

const REQUIREMENTS: &str = include_str!("../peers/requirements.txt");

static PYTHON: LazyLock<String> = LazyLock::new(|| python_with("peers"));

/// A Python that has the packages pinned in this folder of benches/. They are installed on first use.
pub fn python_with(folder: &str) -> String {
    let mut installer = Command::new("python3");
    installer.args(["-B", "-m", "support.environment", &format!("../benches/{folder}/requirements.txt")]);
    process::output_of(installer.current_dir(Path::new(ROOT).join("interop")))
}

pub fn pinned_version<'a>(requirements: &'a str, package: &str) -> &'a str {
    let pin = format!("{package}==");
    requirements.lines().find_map(|line| line.strip_prefix(&pin)).expect("a pinned version")
}

/// `whole`, with the times that a peer wrote to cost.json, which leave out its start-up.
pub fn own_count(folder: &Project, whole: Cost) -> Cost {
    let counted: Value = serde_json::from_str(&folder.read("cost.json")).expect("the peer's figures");
    let seconds = |name| counted[name].as_f64().expect("seconds");
    Cost { cpu_seconds: seconds("cpu_seconds"), wall_seconds: seconds("wall_seconds"), ..whole }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peer {
    name: &'static str,
    /// Its name in runtimes.py.
    runtime: &'static str,
    package: &'static str,
    pub is_tuned: bool,
    /// Whether it records every turn.
    pub records: bool,
}

impl Peer {
    pub const LANGGRAPH: Self = Self { records: true, ..Self::new("LangGraph", "langgraph", "langgraph") };
    pub const AGENTS_SDK: Self = Self::new("OpenAI Agents SDK", "openai_agents", "openai-agents");
    pub const AUTOGEN: Self = Self::new("AutoGen", "autogen", "autogen-agentchat");
    pub const AIOHTTP: Self = Self::new("Bare loop on aiohttp", "aiohttp_loop", "aiohttp");

    const fn new(name: &'static str, runtime: &'static str, package: &'static str) -> Self {
        Self { name, runtime, package, is_tuned: false, records: false }
    }

    pub const fn tuned(self) -> Self {
        Self { is_tuned: true, ..self }
    }

    pub fn label(self) -> String {
        let version = pinned_version(REQUIREMENTS, self.package);
        format!("{} {version}{}", self.name, if self.is_tuned { ", tuned" } else { "" })
    }

    pub fn measure(self, model: &MockProcess, workload: Workload) -> Cost {
        self.measure_with(model, workload, "echo")
    }

    /// With an agent that has `echo` and `tool`.
    pub fn measure_with(self, model: &MockProcess, workload: Workload, tool: &str) -> Cost {
        let folder = Project::empty();
        let children = 0..workload.children;
        let answers = children.map(|child| (workload.intent(child, 0), workload.answer(child, 0)));
        folder.write("work.json", json!(Vec::from_iter(answers)).to_string());
        let mut command = folder.command(&*PYTHON);
        command.arg("-B").arg(Path::new(ROOT).join("benches/peers/run.py"));
        command.args([self.runtime, &model.base_url, &workload.at_once.to_string(), tool]);
        command.args(self.is_tuned.then_some("--tuned")).args(workload.is_streamed.then_some("--stream"));
        command.stdout(File::create(folder.path().join("cost.json")).expect("a file"));
        own_count(&folder, process::measure(&mut command))
    }
}

/// A library that puts a model on each row of a table. It has no loop with tools, so two of its rows stand for a child.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowPeer {
    Curator,
    DocEtl,
}

impl RowPeer {
    pub fn label(self) -> String {
        let (name, requirements, package) = match self {
            Self::Curator => ("Curator", include_str!("../curator/requirements.txt"), "bespokelabs-curator"),
            Self::DocEtl => ("DocETL", include_str!("../docetl/requirements.txt"), "docetl"),
        };
        format!("{name} {}, no tool", pinned_version(requirements, package))
    }

    pub fn measure(self, children: usize) -> Cost {
        let name = if self == Self::Curator { "curator" } else { "docetl" };
        let (folder, model) = (Project::empty(), MockProcess::start(&Role::RoutingModel));
        let rows = (0..2 * children).map(|row| format!("{row},Order {row} was charged twice\n"));
        folder.write("in.csv", format!("id,text\n{}", rows.collect::<String>()));
        let mut command = folder.command(python_with(name));
        command.arg("-B").arg(Path::new(ROOT).join("benches/python/contestants.py"));
        own_count(&folder, process::measure(command.args([name, &model.base_url]).stdout(Stdio::null())))
    }
}

/// Gives every row to one team. DocETL asks for its answer as a call.
pub fn routing_model() -> MockProvider {
    MockProvider::start(|request| match request.body()["tools"][0]["function"]["name"].as_str() {
        Some(tool) => call(tool, json!({ "team": "billing" })),
        None => say("billing"),
    })
}
