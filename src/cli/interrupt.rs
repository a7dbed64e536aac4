//! Ctrl-C, SIGTERM and SIGHUP.

use std::{
    io, mem, process, ptr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use convoke::{Canceller, Convoke};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::JoinSet,
};

use super::{
    Exit,
    view::{screen, text},
};

/// Long enough for calls of ordinary length. The person can press Ctrl-C again.
const CTRL_C_GRACE: Duration = Duration::from_secs(60);
/// `docker stop` kills after ten seconds.
const TERMINATION_GRACE: Duration = Duration::from_secs(8);

/// Until a command [defers](Self::defer) it, a signal ends the process: nothing is under way that could be lost.
#[derive(Clone, Debug)]
pub struct Interrupt(Arc<State>);

#[derive(Debug, Default)]
struct State {
    /// From `--grace`.
    grace: Option<Duration>,
    is_deferred: AtomicBool,
    is_terminated: AtomicBool,
    spares_hangup: AtomicBool,
    heard: watch::Sender<bool>,
}

impl Interrupt {
    pub fn listen(grace: Option<Duration>) -> io::Result<Self> {
        let (mut ctrl_c, mut term) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        // Under `nohup` the work is meant to outlive the terminal.
        let mut hangup = (!is_ignored(libc::SIGHUP)).then(|| signal(SignalKind::hangup())).transpose()?;
        // Once this is caught, a write past the limit on a file's size is an error, and not sudden death.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let state = Arc::new(State { grace, ..State::default() });
        let interrupt = Self(Arc::clone(&state));
        tokio::spawn(async move {
            loop {
                let kind = tokio::select! {
                    Some(()) = ctrl_c.recv() => SignalKind::interrupt(),
                    Some(()) = term.recv() => SignalKind::terminate(),
                    Some(()) = async { hangup.as_mut()?.recv().await } => SignalKind::hangup(),
                    else => return,
                };
                if kind == SignalKind::hangup() && state.spares_hangup.load(SeqCst) {
                    continue;
                }
                state.is_terminated.fetch_or(kind != SignalKind::interrupt(), SeqCst);
                // A terminal that closes sends SIGHUP twice: once through the shell, and once directly.
                let is_second = state.heard.send_replace(true) && kind != SignalKind::hangup();
                // Nothing is printed here, since a blocked stderr must not keep the process alive.
                if is_second || !state.is_deferred.load(SeqCst) {
                    process::exit(Exit::Interrupted as i32);
                }
            }
        });
        Ok(interrupt)
    }

    /// From now on the command answers the first signal itself. A second still ends the process.
    pub fn defer(&self) {
        self.0.is_deferred.store(true, SeqCst);
    }

    /// From now on SIGHUP calls `reload`, until the task is dropped, and stops nothing.
    pub fn reloads(&self, reload: impl Fn() + Send + 'static) -> io::Result<JoinSet<()>> {
        let mut hangup = signal(SignalKind::hangup())?;
        self.0.spares_hangup.store(true, SeqCst);
        let mut task = JoinSet::new();
        task.spawn(async move {
            while hangup.recv().await.is_some() {
                reload();
            }
        });
        Ok(task)
    }

    /// Cancels a run or a batch of `convoke` at the first signal, even one that has already come.
    pub fn cancels(&self, convoke: &Convoke, canceller: Canceller) {
        let (interrupt, convoke) = (self.clone(), convoke.clone());
        tokio::spawn(async move {
            interrupt.heard().await;
            // First, so that no call starts after the notice.
            canceller.interrupt(interrupt.grace());
            interrupt.announce(&convoke);
        });
    }

    /// Resolves at the first signal, once it has given `convoke` the grace and said what is waited for.
    pub async fn shuts_down(&self, convoke: &Convoke) {
        self.heard().await;
        self.announce(convoke);
    }

    fn announce(&self, convoke: &Convoke) {
        convoke.set_shutdown_grace(self.grace());
        let grace = humantime::format_duration(self.grace());
        let waiting = match convoke.calls_in_flight() {
            0 => format!("Work under way gets up to {grace} to finish."),
            calls => format!(
                "Waiting up to {grace} for {} in flight, which may be billed even if dropped.",
                text::counted(calls, "model call")
            ),
        };
        let notice = format!("Stopping. {waiting} Press Ctrl-C again to stop at once.");
        tokio::task::spawn_blocking(move || screen::note(notice));
    }

    /// Resolves at the first signal.
    pub async fn heard(&self) {
        let _ = self.0.heard.subscribe().wait_for(|heard| *heard).await;
    }

    /// Forgets a Ctrl-C that has been answered, so that the next is a first again. False after any other signal.
    pub fn forget(&self) -> bool {
        let is_terminated = self.is_termination();
        self.0.heard.send_replace(is_terminated);
        !is_terminated
    }

    pub fn was_heard(&self) -> bool {
        *self.0.heard.borrow()
    }

    /// Whether SIGTERM or SIGHUP has come.
    pub fn is_termination(&self) -> bool {
        self.0.is_terminated.load(SeqCst)
    }

    fn grace(&self) -> Duration {
        self.0.grace.unwrap_or(if self.is_termination() { TERMINATION_GRACE } else { CTRL_C_GRACE })
    }
}

#[expect(unsafe_code, reason = "tokio can't say how a signal is handled before it takes it over")]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: a `sigaction` may be all zeros. With no new action, the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
