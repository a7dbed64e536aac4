//! The command line: commands decide what to do, and views decide how it looks.

mod approval;
mod cluster;
mod commands;
mod context;
mod exit;
mod interrupt;
mod logs;
mod options;
mod view;

use std::{ffi::OsString, time::Duration};

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::{
    commands::Command,
    context::{Context, Places},
    exit::{Exit, Failure, Outcome},
    interrupt::Interrupt,
    logs::{LogFormat, Logs},
};

const EXAMPLES: &str = "\
Examples:
  convoke demo
  convoke run \"Name three rivers\" --model openai/gpt-6-luna
  convoke batch tickets.csv --template 'Classify: {{ text }}' --output results.csv
  convoke resume

Exit status:
  0 all work finished, 1 some failed or is left to do, 2 bad usage, config or input, 130 interrupted";

/// How long a tool that is stuck in a system call may hold up the exit.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(1);
/// Every call in flight holds a socket. macOS refuses an unlimited number.
const OPEN_FILES_WANTED: [u64; 2] = [65_536, 10_240];

#[derive(Debug, Parser)]
#[command(name = "convoke", version, about, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(flatten)]
    places: Places,
    /// How to write messages to stderr
    #[arg(long, global = true, env = "CONVOKE_LOG_FORMAT", hide_env_values = true)]
    #[arg(value_name = "FORMAT", default_value = "text", help_heading = "Logs", display_order = 200)]
    log_format: LogFormat,
    /// How long to wait for model calls in flight after a signal [default: 60s on Ctrl-C, 8s on SIGTERM and SIGHUP]
    #[arg(long, global = true, alias = "drain", env = "CONVOKE_GRACE", hide_env_values = true)]
    #[arg(value_name = "DURATION", value_parser = options::grace, help_heading = "Stopping", display_order = 150)]
    grace: Option<Duration>,
    #[command(subcommand)]
    command: Command,
}

/// Runs the command, and returns its exit status. `arguments` begin with the program's name. It takes over the process's
/// signals and logs, so call it once.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let cli = Cli::parse_from(&arguments);
    raise_open_file_limit();
    // Dropped last: a span is exported only once the task that holds it is gone.
    let logs = Logs::new(cli.log_format);
    execute(cli, &arguments, &logs).unwrap_or_else(Failure::report) as u8
}

fn execute(Cli { places, grace, command, .. }: Cli, arguments: &[OsString], logs: &Logs) -> Outcome {
    let cannot_start = |error| Failure::new(format!("convoke can't start: {error}"));
    let runtime = tokio::runtime::Runtime::new().map_err(cannot_start)?;
    let outcome = runtime.block_on(async {
        let interrupt = Interrupt::listen(grace).map_err(cannot_start)?;
        let context =
            Context { arguments, places, logs, interrupt: interrupt.clone(), opened: Default::default() };
        let outcome = command.execute(&context).await;
        context.close().await;
        let exit = outcome?;
        Ok(if exit == Exit::WorkLeft && interrupt.was_heard() { Exit::Interrupted } else { exit })
    });
    runtime.shutdown_timeout(SHUTDOWN_PATIENCE);
    outcome
}

fn raise_open_file_limit() {
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else { return };
    for wanted in OPEN_FILES_WANTED.map(|wanted| wanted.min(maximum.unwrap_or(u64::MAX))) {
        if wanted <= current || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok()
        {
            return;
        }
    }
}

/// Runs work that may block for ever, such as reading stdin, off the runtime's threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::new)
}
