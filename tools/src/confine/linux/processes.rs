//! What the relay, init and the program do between fork and exec.
//!
//! Convoke has other threads, whose locks a fork leaves held for ever. So nothing here allocates, locks or panics.

use std::{
    ffi::CStr,
    fs::File,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::fd::{AsFd, AsRawFd, OwnedFd},
    sync::Arc,
};

use rustix::{
    fs::{Mode, OFlags, open, rename},
    io::Errno,
    process::{DumpableBehavior, Pid, WaitOptions, set_dumpable_behavior, setsid, wait},
};
use tokio::process::Command;

use super::{NAMESPACES, in_stage, plan::Plan, sys};

/// Has `command` start under `plan`.
#[expect(unsafe_code, reason = "namespaces can be entered only between fork and exec")]
pub(super) fn confine(command: &mut Command, plan: Arc<Plan>) {
    // SAFETY: `enter` makes only system calls, on data that was prepared before the fork.
    unsafe { command.pre_exec(move || enter(&plan)) };
}

/// Returns only in the program's process, or with an error.
fn enter(plan: &Plan) -> io::Result<()> {
    // Convoke ends a command by killing the relay's group.
    setsid()?;
    // Convoke's handlers must not run in its forks.
    let signals = sys::block_signals();
    new_namespaces(plan).map_err(in_stage(NAMESPACES))?;
    let (from_init, to_relay) = io::pipe()?;
    if sys::fork()?.is_some() {
        relay(from_init);
    }
    drop(from_init);
    // Init leaves that group, so that it can still clean up.
    setsid()?;
    plan.build()?;
    let exits = sys::child_signals()?;
    if let Some(program) = sys::fork()? {
        init(plan, program, exits, to_relay);
    }
    sys::drop_capabilities().and_then(|()| sys::close_files_on_exec()).map_err(in_stage(NAMESPACES))?;
    seccompiler::apply_filter(&plan.filter).map_err(|_| in_stage(NAMESPACES)(io::Error::last_os_error()))?;
    sys::restore_signals(&signals);
    Ok(())
}

fn new_namespaces(plan: &Plan) -> io::Result<()> {
    let network = if plan.network { 0 } else { libc::CLONE_NEWNET };
    sys::unshare(
        libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC | network,
    )?;
    write_setting(c"/proc/self/setgroups", "deny")?;
    write_setting(c"/proc/self/uid_map", &plan.user_map)?;
    write_setting(c"/proc/self/gid_map", &plan.group_map)?;
    // These forks hold a copy of convoke's memory, which the program must not read.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    if plan.network { Ok(()) } else { sys::start_loopback() }
}

fn write_setting(path: &CStr, value: &str) -> io::Result<()> {
    File::from(open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?).write_all(value.as_bytes())
}

/// Waits for init, and ends as the program did.
fn relay(mut from_init: PipeReader) -> ! {
    sys::close_files_except([from_init.as_raw_fd()]);
    let mut status = [0; 4];
    let status = from_init.read_exact(&mut status).map_or(libc::SIGKILL, |()| i32::from_ne_bytes(status));
    let _ = wait(WaitOptions::empty());
    sys::exit_as(status)
}

/// Waits for the program or the relay to end, kills what is left, and sets aside what must not have been created.
fn init(plan: &Plan, program: Pid, exits: OwnedFd, mut to_relay: PipeWriter) -> ! {
    sys::close_files_except([libc::STDERR_FILENO, exits.as_raw_fd(), to_relay.as_raw_fd()]);
    let mut status = None;
    while status.is_none() && sys::await_signal(exits.as_fd(), to_relay.as_fd()) {
        while let Ok(Some((ended, how))) = wait(WaitOptions::NOHANG) {
            status = status.or((ended == program).then_some(how.as_raw()));
        }
    }
    sys::kill_namespace();
    while matches!(wait(WaitOptions::empty()), Ok(_) | Err(Errno::INTR)) {}
    for absent in &plan.absent {
        if rename(&*absent.path, &*absent.refused).is_ok() {
            sys::write_to_stderr(absent.note.as_bytes());
        }
    }
    let _ = to_relay.write_all(&status.unwrap_or(libc::SIGKILL).to_ne_bytes());
    sys::exit_as(0)
}
