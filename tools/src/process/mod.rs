//! The one way that convoke starts a process.

mod capture;
mod group;
mod scripts;

use std::{
    ffi::OsStr,
    fmt, io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use convoke_domain::Permissions;
use tokio::{
    io::AsyncWriteExt,
    process::Command,
    sync::{OnceCell, Semaphore},
    task::spawn_blocking,
    time::timeout,
};

pub(crate) use self::{capture::Capture, group::Process};
use crate::{
    Workspace,
    confine::{Confinement, Run, View},
};

/// Bounds the processes, pipes and buffers that thousands of children can hold at once.
const MAX_COMMANDS_AT_ONCE: usize = 32;
/// A process that left its group can hold a pipe open for ever.
const DRAIN_TIME: Duration = Duration::from_secs(1);
/// For a command that names no time limit.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// Where processes start, the variables that they get, and what confines them. Cheap to clone.
#[derive(Clone)]
pub struct Launcher {
    directory: Arc<Path>,
    variables: Arc<[(String, String)]>,
    confinement: Option<Arc<Confinement>>,
    /// Set once its program has been found, and a confined one has been seen to start.
    is_ready: Arc<OnceCell<()>>,
    /// Shared with the launchers that are made from this one.
    slots: Arc<Semaphore>,
}

/// A command that is over.
pub(crate) struct Finished {
    pub(crate) ending: Ending,
    pub(crate) stdout: Capture,
    pub(crate) stderr: Capture,
    /// What its confinement refused.
    notes: Vec<String>,
}

pub(crate) enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
}

impl Launcher {
    /// Processes will start in `directory`, unconfined, with these `variables` and no others.
    pub fn new(directory: &Path, variables: Vec<(String, String)>) -> Self {
        Self {
            directory: directory.into(),
            variables: variables.into(),
            confinement: None,
            is_ready: Arc::default(),
            slots: Arc::new(Semaphore::new(MAX_COMMANDS_AT_ONCE)),
        }
    }

    /// The same, with these variables too.
    #[must_use]
    pub fn with_variables(&self, more: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { variables: self.variables.iter().cloned().chain(more).collect(), ..self.clone() }
    }

    /// The same, confined to `workspace` if `permissions` say so. Messages point to the config's `table`.
    #[must_use]
    pub fn confined(self, table: &str, permissions: &Permissions, workspace: &Workspace) -> Self {
        let confine = || Arc::new(Confinement::new(table, permissions, workspace, &self.variables));
        Self { confinement: permissions.is_confined.then(confine), is_ready: Arc::default(), ..self }
    }

    /// The same, but its programs can also read `folders`. `None` if they are not confined, and so can already.
    pub(crate) fn also_reading(&self, folders: Vec<PathBuf>) -> Option<Self> {
        let confinement = Arc::new(self.confinement.as_ref()?.also_reading(folders, &self.variables));
        Some(Self { confinement: Some(confinement), is_ready: Arc::default(), ..self.clone() })
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// Fails if there is no `program`, or if it is to be confined and can't be.
    pub(crate) async fn check(&self, program: &str) -> io::Result<()> {
        let try_it = || async {
            if !self.finds(program) {
                let fault =
                    if program.contains('/') { "is not an executable file" } else { "is not on PATH" };
                return Err(io::Error::other(format!(
                    "its program `{program}` {fault}; install it, or correct `command`"
                )));
            }
            if let Some(confinement) = &self.confinement {
                confinement.warn_of_unusable_paths();
                let mut command = self.command("/bin/sh");
                command.args(["-c", ":"]);
                self.spawn(command).await?.wait().await?;
            }
            Ok(())
        };
        self.is_ready.get_or_try_init(try_it).await.copied()
    }

    /// The `error` of a program that was [spawned](Self::spawn), with a note if its confinement seems to be the cause.
    pub(crate) async fn explained(&self, error: String) -> String {
        let Some(confinement) = self.confinement.clone() else { return error };
        let text = error.clone();
        let notes = spawn_blocking(move || confinement.explain(&text)).await.unwrap_or_default();
        notes.iter().fold(error, |error, note| format!("{error}\n[Note: {note}.]"))
    }

    /// Starts a command that [`command`](Self::command) made.
    pub(crate) async fn spawn(&self, command: Command) -> io::Result<Process> {
        Ok(self.start(command).await?.0)
    }

    async fn start(&self, command: Command) -> io::Result<(Process, Option<View>)> {
        let Some(confinement) = self.confinement.clone() else { return Ok((Process::spawn(command)?, None)) };
        let (process, view) = spawn_blocking(move || confinement.spawn(command)).await??;
        Ok((process, Some(view)))
    }

    /// A command with no input and with both outputs piped.
    /// A `program` with a `/` in it starts at the launcher's directory.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let Self { directory, variables, .. } = self;
        let program = program.as_ref();
        let is_path = program.as_encoded_bytes().contains(&b'/');
        let mut command = Command::new(if is_path { directory.join(program) } else { program.into() });
        command.current_dir(directory).env_clear().envs(variables.iter().map(|(name, value)| (name, value)));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs `command` to its end, or for `limit`, which does not count the wait for its turn.
    pub(crate) async fn run(
        &self,
        mut command: Command,
        input: Option<&[u8]>,
        limit: Duration,
    ) -> io::Result<Finished> {
        let _slot = self.slots.acquire().await.map_err(io::Error::other)?;
        if input.is_some() {
            command.stdin(Stdio::piped());
        }
        let words: Vec<_> = command.as_std().get_args().map(OsStr::to_string_lossy).collect();
        let command_line = words.join(" ");
        let (mut process, view) = self.start(command).await?;
        let (to_stdin, from_stdout, from_stderr) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let feed = async move {
            if let Some((mut pipe, input)) = to_stdin.zip(input) {
                // A command need not read its input.
                let _ = pipe.write_all(input).await;
            }
        };
        let (mut stdout, mut stderr) = (Capture::default(), Capture::default());
        let ending = {
            let mut pipes = std::pin::pin!(async {
                tokio::join!(feed, stdout.read(from_stdout), stderr.read(from_stderr));
            });
            let mut end = std::pin::pin!(async move {
                let status = timeout(limit, process.wait()).await;
                status.map_or(Ok(Ending::TimedOut(limit)), |status| status.map(Ending::Exited))
            });
            tokio::select! {
                () = &mut pipes => end.await?,
                ending = &mut end => {
                    let _ = timeout(DRAIN_TIME, pipes).await;
                    ending?
                }
            }
        };
        let mut finished = Finished { ending, stdout, stderr, notes: Vec::new() };
        if let Some((confinement, view)) = self.confinement.clone().zip(view) {
            let (output, has_failed) = (finished.to_string(), !finished.has_succeeded());
            let review = move || {
                confinement.review(&view, &Run { command_line: &command_line, output: &output, has_failed })
            };
            finished.notes = spawn_blocking(review).await?;
        }
        Ok(finished)
    }
}

impl Finished {
    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.ending, Ending::Exited(status) if status.success())
    }
}

/// How it ended, then each output that has anything in it, then the notes.
impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ending {
            Ending::TimedOut(limit) => write!(f, "Timed out after {limit:?}, and was killed")?,
            Ending::Exited(status) => match status.code() {
                Some(code) => write!(f, "Exit status: {code}")?,
                None => write!(f, "Killed by signal {}", status.signal().unwrap_or_default())?,
            },
        }
        for (name, capture) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let text = capture.text();
            if !text.is_empty() {
                write!(f, "\n{name}:\n{}", text.strip_suffix('\n').unwrap_or(&text))?;
            }
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n[Note: {note}.]"))
    }
}

impl fmt::Debug for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launcher").field("directory", &self.directory).finish_non_exhaustive()
    }
}
