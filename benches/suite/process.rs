//! Running a mock in another process, and measuring a process.

use std::{
    fs,
    io::{self, BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::Instant,
};

use convoke_testkit::MockProvider;
use serde_json::Value;
use tempfile::NamedTempFile;
use wait4::Wait4;

use crate::{role::Role, tls};

/// Where a mock that keeps counts tells them, or takes an order.
pub const CONTROL_PATH: &str = "/v1/control";

/// A mock in another process, which ends with this one.
pub struct MockProcess {
    child: Child,
    pub base_url: String,
}

impl MockProcess {
    pub fn start(role: &Role) -> Self {
        let mut child =
            role.command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("to start the mock");
        let stdout = BufReader::new(child.stdout.take().expect("the mock's stdout"));
        let base_url = stdout.lines().next().expect("the mock's URL").expect("to read the mock's URL");
        Self { child, base_url }
    }

    /// Keeps `mock` up until the process that started this one has done with it.
    pub fn serve(mock: MockProvider) {
        Self::serve_by(mock, MockProvider::base_url);
    }

    /// The same over TLS and HTTP/2.
    pub fn serve_over_tls(mock: MockProvider) {
        Self::serve_by(mock, tls::serve);
    }

    fn serve_by(mock: MockProvider, base_url: fn(&MockProvider) -> String) {
        let mock = mock.forgetful();
        println!("{}", base_url(&mock));
        io::stdin().lines().for_each(drop);
    }

    /// What it answers at [`CONTROL_PATH`].
    #[tokio::main(flavor = "current_thread")]
    pub async fn control(&self) -> Value {
        let client = reqwest::Client::builder().no_proxy().build().expect("a client");
        let response = client.get(self.base_url.replace("/v1", CONTROL_PATH)).send().await;
        response.expect("the mock's answer").json().await.expect("JSON")
    }
}

impl Drop for MockProcess {
    fn drop(&mut self) {
        // This closes its stdin first.
        let _ = self.child.wait();
    }
}

/// What some work took.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_mib: f64,
}

impl Cost {
    /// Microseconds of CPU for each of `count`.
    pub fn micros_each(&self, count: usize) -> f64 {
        self.cpu_seconds * 1e6 / count as f64
    }
}

/// Runs `command`, which must succeed.
pub fn measure(command: &mut Command) -> Cost {
    measure_exit(command, 0)
}

/// Runs `command`, which must exit with `code`. Its peak memory starts from that of this process,
/// which therefore holds no large file.
pub fn measure_exit(command: &mut Command, code: i32) -> Cost {
    let log = NamedTempFile::new().expect("a log");
    tls::trust(command).stderr(log.reopen().expect("the log"));
    let began = Instant::now();
    let ended = command.spawn().and_then(Wait4::wait4).expect("to run the command");
    let wall_seconds = began.elapsed().as_secs_f64();
    let said = || fs::read_to_string(&log).unwrap_or_default();
    assert_eq!(ended.status.code(), Some(code), "{command:?}:\n{}", said());
    Cost {
        cpu_seconds: (ended.rusage.utime + ended.rusage.stime).as_secs_f64(),
        wall_seconds,
        peak_mib: ended.rusage.maxrss as f64 / f64::from(1 << 20),
    }
}

/// What `command` prints. It must succeed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.unwrap_or_else(|error| panic!("can't run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}
