//! Confinement by Linux's namespaces, with a small seccomp filter for what those don't cover.
//!
//! ```text
//! convoke ── relay ── init ── the program
//! ```
//!
//! The relay makes the namespaces, and ends as the program did. Init, the first process in them, builds the file
//! system, and cleans up when the program or the relay ends. Both are forks of convoke that never exec.

mod plan;
mod processes;
mod sys;

use std::{io, sync::Arc};

use tokio::process::Command;

use self::plan::Plan;
use super::{View, unsupported};
use crate::process::Process;

/// Only an error's number gets from a child to its parent, so the stage that failed goes in the bits above it.
const ERRNO_BITS: u32 = 12;
const PLAN_STAGES_FROM: usize = 2;
/// The stage of everything that is not a step of the plan.
const NAMESPACES: usize = 1;

pub(super) fn spawn(mut command: Command, view: &View, network: bool, table: &str) -> io::Result<Process> {
    let filter = plan::system_call_filter().map_err(|error| unsupported(error, table))?;
    let directory = command.as_std().get_current_dir().unwrap_or("/".as_ref()).canonicalize()?;
    let plan = Arc::new(Plan::new(view, &directory, network, filter, table)?);
    processes::confine(&mut command, Arc::clone(&plan));
    Process::spawn(command).map_err(|error| {
        let code = error.raw_os_error().unwrap_or(0);
        let cause = io::Error::from_raw_os_error(code & ((1 << ERRNO_BITS) - 1));
        let stage = usize::try_from(code >> ERRNO_BITS).unwrap_or(0);
        match stage.checked_sub(PLAN_STAGES_FROM).and_then(|step| plan.steps.get(step)) {
            Some(step) => unsupported(format!("it can't set up `/{}` ({cause})", step.path.to_string_lossy()), table),
            None if stage == NAMESPACES => unsupported(
                format!(
                    "that takes Linux 5.12 or later, and user namespaces, which a container or AppArmor may forbid ({cause})"
                ),
                table,
            ),
            None => error,
        }
    })
}

/// Marks an error with the stage that it came from. It allocates nothing.
fn in_stage(stage: usize) -> impl Fn(io::Error) -> io::Error {
    move |error| {
        io::Error::from_raw_os_error((stage as i32) << ERRNO_BITS | error.raw_os_error().unwrap_or(libc::EIO))
    }
}
