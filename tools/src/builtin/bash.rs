//! `bash`: a shell command.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    FnTool, Launcher, ToolError,
    process::{DEFAULT_TIMEOUT, Ending},
};

pub(super) const NAME: &str = "bash";
const DESCRIPTION: &str = "Runs a command with bash in the project's directory, and returns its exit \
    status and output. Each call is a new shell with no input. Background processes are killed when it ends.";

const MAX_SECONDS: f64 = 3600.0;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    command: String,
    /// Seconds; default 120, at most 3600
    timeout: Option<f64>,
}

pub(crate) fn tool(launcher: &Launcher) -> FnTool {
    let own = launcher.clone();
    FnTool::new(NAME, DESCRIPTION, move |arguments| run(own.clone(), arguments)).running(launcher, NAME)
}

async fn run(launcher: Launcher, arguments: Arguments) -> Result<String, ToolError> {
    let limit = match arguments.timeout {
        None => DEFAULT_TIMEOUT,
        Some(seconds) if seconds > 0.0 && seconds <= MAX_SECONDS => Duration::from_secs_f64(seconds),
        Some(_) => return Err(format!("`timeout` is in seconds: more than 0, at most {MAX_SECONDS}").into()),
    };
    let mut command = launcher.command("bash");
    command.args(["-c", "--", &arguments.command]);
    let finished = launcher.run(command, None, limit).await.map_err(|e| format!("can't run bash: {e}"))?;
    match finished.ending {
        // Other statuses are the command's own answer, such as a failing test. With these it never ran.
        Ending::Exited(status) if matches!(status.code(), Some(126 | 127)) => Err(ToolError::new(finished)),
        Ending::Exited(_) => Ok(finished.to_string()),
        Ending::TimedOut(_) => Err(ToolError::new(finished)),
    }
}
