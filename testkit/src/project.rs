//! A scratch folder to run the binary in.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::MockProvider;

/// A temporary folder, removed on drop.
#[derive(Debug)]
pub struct Project {
    folder: TempDir,
}

impl Project {
    /// A folder with nothing in it.
    pub fn empty() -> Self {
        Self { folder: TempDir::new().expect("a temporary folder") }
    }

    /// A folder whose convoke.toml has `agents`, and the default model `m` of the provider `p` at `mock`.
    pub fn new(mock: &MockProvider, agents: &str) -> Self {
        Self::with_settings(mock, agents, "", "")
    }

    /// Like [`new`](Self::new), with more lines for the provider's table and the model's.
    pub fn with_settings(mock: &MockProvider, agents: &str, provider: &str, model: &str) -> Self {
        Self::at(&mock.base_url(), agents, provider, model)
    }

    /// Like [`with_settings`](Self::with_settings), for a server that is known only by its base URL.
    pub fn at(url: &str, agents: &str, provider: &str, model: &str) -> Self {
        let project = Self::empty();
        let config = format!(
            "default_model = \"m\"\nallowed_directories = [\".\"]\n\
             [providers.p]\nkind = \"openai\"\nbase_url = \"{url}\"\n{provider}\n\
             [models.m]\nprovider = \"p\"\nname = \"m\"\n{model}\n{agents}"
        );
        project.write("convoke.toml", config);
        project
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.path())).expect("to make the file's folder");
        fs::write(&path, content).expect("to write the file");
        path
    }

    /// Reads a file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name))
            .unwrap_or_else(|error| panic!("can't read {name}: {error}"))
    }

    /// Writes `in.jsonl`, with the intents `task-0`, `task-1` and so on.
    pub fn intents(&self, count: usize) {
        let lines = (0..count).map(|n| format!("{}\n", json!({ "intent": format!("task-{n}") })));
        self.write("in.jsonl", lines.collect::<String>());
    }

    /// Reads `out.jsonl`.
    pub fn rows(&self) -> Vec<Value> {
        self.read("out.jsonl")
            .lines()
            .map(|line| serde_json::from_str(line).expect("a line of JSON"))
            .collect()
    }

    /// A command for `binary` in this folder, with no input and nothing of the environment but `PATH`.
    /// Its `bash` is confined only if the config asks, so that tests pass on a system that can't confine.
    pub fn command(&self, binary: impl AsRef<Path>) -> Command {
        let mut command = Command::new(binary.as_ref());
        command.current_dir(self.path()).stdin(Stdio::null()).env_clear();
        command
            .env("HOME", self.path())
            .env("NO_COLOR", "1")
            .env("CONVOKE_CONTAINED", "1")
            .envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }
}

/// The tables of an agent whose system message is `SYSTEM-<name>`.
pub fn agent(name: &str, settings: &str, wards: &str) -> String {
    format!(
        "[agents.{name}]\ndescription = \"The {name} agent.\"\nsystem_message = \"SYSTEM-{name}\"\n{settings}\n\
         [agents.{name}.wards]\n{wards}\n"
    )
}

/// Blocks until another thread or process makes `condition` true, and fails after a minute.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "waited a minute for {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Whether the process with the id `pid` is gone, or only waits to be reaped.
pub fn has_ended(pid: &str) -> bool {
    let pid: u32 = pid.trim().parse().expect("a process id");
    if cfg!(target_os = "linux") {
        return fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "));
    }
    let listed =
        Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().expect("to run ps");
    listed.stdout.trim_ascii().first().is_none_or(|state| *state == b'Z')
}
