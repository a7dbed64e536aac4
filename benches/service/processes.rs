//! The mock provider and the service, each in a process that ends with its handle.

use std::{
    env, fs,
    io::{self, BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use convoke_testkit::{MockProvider, Project, agent, say};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub const TOKEN: &str = "the-benchmark-on-loopback";
/// That of a second client.
pub const OTHER_TOKEN: &str = "another-client-on-loopback";
const CLIENTS: &str = "[clients.one]\ntoken_env = 'ONE'\n[clients.other]\ntoken_env = 'OTHER'\n";

/// Each client takes a socket in every process, and children inherit the limit.
pub fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum }) {
        eprintln!("The limit on open files could not be raised: {error}");
    }
}

/// Answers `done INTENT`.
pub struct Mock {
    process: Child,
    pub root: String,
}

impl Mock {
    pub fn start(latency: Duration) -> Self {
        let mut command = Command::new(env::current_exe().expect("this program's path"));
        command.args(["mock", &latency.as_millis().to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().expect("to start the mock");
        let mut lines = BufReader::new(process.stdout.take().expect("the mock's stdout")).lines();
        Self { root: lines.next().expect("the mock's URL").expect("to read it"), process }
    }

    /// What that process does, until its stdin closes.
    pub fn serve(latency: Duration) {
        let mock = MockProvider::start(move |request| {
            let reply = say(format!("done {}", request.intent()));
            if latency.is_zero() { reply } else { reply.after(latency) }
        });
        let mock = mock.forgetful();
        println!("{}", mock.root());
        io::stdin().lines().for_each(drop);
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        // This closes its stdin first.
        let _ = self.process.wait();
    }
}

/// `convoke serve` with one agent, and its loom on disk.
pub struct Service {
    process: Child,
    project: Project,
    pub root: String,
}

impl Service {
    /// `provider` is more lines for the provider's table.
    pub fn start(mock: &Mock, provider: &str) -> Self {
        let project =
            Project::at(&format!("{}/v1", mock.root), &(agent("worker", "", "") + CLIENTS), provider, "");
        let (process, root) = serve(&project);
        Self { process, project, root }
    }

    pub fn resident_mib(&self) -> f64 {
        let listed = Command::new("ps").args(["-o", "rss=", "-p", &self.process.id().to_string()]).output();
        let kib = String::from_utf8_lossy(&listed.expect("to run ps").stdout).trim().parse::<f64>();
        kib.expect("the service's resident memory") / 1024.0
    }

    /// Leaves it no time to write anything more.
    pub fn kill_and_restart(&mut self) {
        self.kill();
        (self.process, self.root) = serve(&self.project);
    }

    fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
    }
}

fn serve(project: &Project) -> (Child, String) {
    let binary = env::var_os("CONVOKE").unwrap_or_else(|| env!("CARGO_BIN_EXE_convoke").into());
    let mut command = project.command(fs::canonicalize(binary).expect("the binary"));
    command
        .args(["serve", "--listen", "0"])
        .envs([("ONE", TOKEN), ("OTHER", OTHER_TOKEN)])
        .stderr(Stdio::piped());
    let mut process = command.spawn().expect("to start the service");
    let mut lines = BufReader::new(process.stderr.take().expect("its stderr")).lines().map_while(Result::ok);
    let root = lines.find_map(|line| {
        let root = line.split(' ').find(|word| word.starts_with("http://")).map(str::to_owned);
        if root.is_none() {
            eprintln!("{line}");
        }
        root
    });
    thread::spawn(move || lines.for_each(|line| eprintln!("service: {line}")));
    (process, root.expect("the service's address"))
}
