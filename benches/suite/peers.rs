//! Other runtimes, by way of benches/peers/.

use std::{fs::File, path::Path, process::Command, sync::LazyLock};

use convoke_testkit::Project;
use serde_json::Value;

use crate::{
    process::{self, Cost, MockProcess},
    report::ROOT,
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
        let folder = Project::empty();
        let mut command = folder.command(&*PYTHON);
        command.arg("-B").arg(Path::new(ROOT).join("benches/peers/run.py"));
        command.args([self.runtime, &model.base_url]);
        command.args([workload.children, workload.at_once].map(|count| count.to_string()));
        command.args(self.is_tuned.then_some("--tuned"));
        command.stdout(File::create(folder.path().join("cost.json")).expect("a file"));
        own_count(&folder, process::measure(&mut command))
    }
}
