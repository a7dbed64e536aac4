//! A process and all that it starts, which end together.

use std::{
    io::{self, PipeWriter, Write},
    process::{ExitStatus, Stdio},
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

/// Reads a group's id, and kills the group when its input closes. The system closes that however
/// convoke ends, which covers the endings that run no destructor: `exit`, an abort, `kill -9`.
const WATCHDOG: &str = r#"trap '' HUP INT TERM; read group || exit; read never; kill -s KILL -- "-$group""#;

/// A process that leads a session and a group of its own, and so has no terminal.
///
/// The whole group is killed when the leader has been [waited for](Self::wait), when this is dropped,
/// and when convoke ends. A process that moves to another group escapes.
#[derive(Debug)]
pub(crate) struct Process {
    /// Its input, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// Its output, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// Its messages, if those are piped.
    pub stderr: Option<ChildStderr>,
    /// Declared before the leader, so that it is killed while the leader still reserves its id.
    group: Option<Group>,
    leader: Box<dyn ChildWrapper>,
}

#[derive(Debug)]
struct Group {
    id: Pid,
    /// Killed before its pipe closes, so it never signals an id that may have been reused.
    _watchdog: Child,
    keepalive_pipe: PipeWriter,
}

impl Process {
    /// Starts a command that is ready. [`Launcher::spawn`](crate::Launcher::spawn) is its only caller.
    pub fn spawn(command: Command) -> io::Result<Self> {
        let (watched, keepalive_pipe) = io::pipe()?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "convoke-watchdog"])
            .env_clear()
            .current_dir("/")
            .stdin(watched)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| io::Error::other(format!("can't start /bin/sh to watch over it: {error}")))?;
        // The wrapper would wait for the whole group, and not for its leader.
        let mut leader = CommandWrap::from(command).wrap(ProcessSession).spawn()?.into_inner();
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or_else(|| io::Error::other("the process has no id"))?;
        let mut group = Group { id, _watchdog: watchdog, keepalive_pipe };
        group.keepalive_pipe.write_all(format!("{}\n", id.as_raw_nonzero()).as_bytes())?;
        Ok(Self {
            stdin: leader.stdin().take(),
            stdout: leader.stdout().take(),
            stderr: leader.stderr().take(),
            group: Some(group),
            leader,
        })
    }

    /// Waits for the leader to end, then kills what it left behind. Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader.wait().await;
        self.kill();
        status
    }

    /// Kills the whole group now.
    fn kill(&mut self) {
        self.group = None;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // It fails when no process is left.
        let _ = kill_process_group(self.id, Signal::KILL);
    }
}
