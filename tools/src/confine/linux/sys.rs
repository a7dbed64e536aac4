//! The system calls that confinement needs beyond rustix's `fs` and `process`. None of these allocates.
#![expect(
    unsafe_code,
    reason = "each block is a system call, whose pointers are to live values of the right type"
)]

use std::{
    ffi::{CStr, c_int, c_long, c_uint},
    io, mem,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
    ptr,
};

use rustix::process::{Pid, getpid};

const FSCONFIG_SET_STRING: c_uint = 1;
const FSCONFIG_CMD_CREATE: c_uint = 6;

fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Takes over the descriptor that a call has just returned.
fn owned(result: impl Into<c_long>) -> io::Result<OwnedFd> {
    // SAFETY: it is open, and nothing else has it.
    checked(result).map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) })
}

pub(super) fn unshare(namespaces: c_int) -> io::Result<()> {
    checked(unsafe { libc::unshare(namespaces) }).map(drop)
}

/// The child's id, or `None` in the child.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the caller is itself a fork, and so has one thread.
    checked(unsafe { libc::fork() }).map(|child| Pid::from_raw(child as i32))
}

/// A new file system, not yet attached.
pub(super) fn new_mount(kind: &CStr, options: &[(&CStr, &CStr)], attributes: u64) -> io::Result<OwnedFd> {
    let context = owned(unsafe { libc::syscall(libc::SYS_fsopen, kind.as_ptr(), libc::FSOPEN_CLOEXEC) })?;
    let settings = options.iter().map(|(key, value)| (FSCONFIG_SET_STRING, key.as_ptr(), value.as_ptr()));
    for (command, key, value) in settings.chain([(FSCONFIG_CMD_CREATE, ptr::null(), ptr::null())]) {
        checked(unsafe { libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), command, key, value, 0) })?;
    }
    owned(unsafe {
        libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), libc::FSMOUNT_CLOEXEC, attributes as c_uint)
    })
}

/// A copy of `source` and of the mounts below it, not yet attached.
pub(super) fn copy_mount(source: BorrowedFd<'_>, attributes: u64) -> io::Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE
        | libc::OPEN_TREE_CLOEXEC
        | (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as c_uint;
    let copy = owned(unsafe { libc::syscall(libc::SYS_open_tree, source.as_raw_fd(), c"".as_ptr(), flags) })?;
    restrict(copy.as_fd(), attributes, libc::AT_RECURSIVE)?;
    Ok(copy)
}

/// Sets `attributes` on a mount, and keeps the host's later mounts from appearing in it.
pub(super) fn restrict(mount: BorrowedFd<'_>, attributes: u64, flags: c_int) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: libc::MS_PRIVATE as _,
        userns_fd: 0,
    };
    let (mount, flags) = (mount.as_raw_fd(), flags | libc::AT_EMPTY_PATH);
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount,
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    })
    .map(drop)
}

pub(super) fn attach(mount: BorrowedFd<'_>, onto: BorrowedFd<'_>) -> io::Result<()> {
    let (here, flags) = (c"".as_ptr(), libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH);
    checked(unsafe {
        libc::syscall(libc::SYS_move_mount, mount.as_raw_fd(), here, onto.as_raw_fd(), here, flags)
    })
    .map(drop)
}

pub(super) fn start_loopback() -> io::Result<()> {
    let socket = owned(unsafe { libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0) })?;
    // SAFETY: it is plain data, for which zero is valid.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) }).map(drop)
}

/// Leaves the next program with no capability, even as root.
pub(super) fn drop_capabilities() -> io::Result<()> {
    for capability in 0..libc::c_ulong::MAX {
        match checked(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) }) {
            // That is one past the last that this kernel has.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) && capability > 0 => break,
            result => result?,
        };
    }
    Ok(())
}

fn close_range(first: c_uint, last: c_uint, flags: c_uint) -> io::Result<()> {
    checked(unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) }).map(drop)
}

/// The next program inherits only its standard streams.
pub(super) fn close_files_on_exec() -> io::Result<()> {
    close_range(3, c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC)
}

/// For a process that will never return to the code which owns the others.
pub(super) fn close_files_except<const N: usize>(kept: [RawFd; N]) {
    let mut kept = kept.map(RawFd::cast_unsigned);
    kept.sort_unstable();
    let mut first = 0;
    for descriptor in kept.into_iter().chain([c_uint::MAX]) {
        if descriptor > first {
            // A kernel that lacks this call has failed an earlier one.
            let _ = close_range(first, descriptor - 1, 0);
        }
        first = descriptor.saturating_add(1);
    }
}

pub(super) fn write_to_stderr(bytes: &[u8]) {
    unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
}

/// The set of one signal, or of all.
fn signals(only: Option<c_int>) -> libc::sigset_t {
    // SAFETY: it is plain data, and zero is the empty set.
    let mut set = unsafe { mem::zeroed() };
    match only {
        Some(signal) => unsafe { libc::sigaddset(&raw mut set, signal) },
        None => unsafe { libc::sigfillset(&raw mut set) },
    };
    set
}

/// Returns the signals that were blocked before.
pub(super) fn block_signals() -> libc::sigset_t {
    let mut before = signals(None);
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &signals(None), &raw mut before) };
    before
}

pub(super) fn restore_signals(blocked: &libc::sigset_t) {
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, blocked, ptr::null_mut()) };
}

/// A descriptor that is readable when a child has ended.
pub(super) fn child_signals() -> io::Result<OwnedFd> {
    owned(unsafe {
        libc::signalfd(-1, &signals(Some(libc::SIGCHLD)), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK)
    })
}

/// Waits for a signal on `signals`, and takes it. Returns false once nothing reads `pipe` any more.
pub(super) fn await_signal(signals: BorrowedFd<'_>, pipe: BorrowedFd<'_>) -> bool {
    let mut watched = [(signals, libc::POLLIN), (pipe, 0)].map(|(file, events)| libc::pollfd {
        fd: file.as_raw_fd(),
        events,
        revents: 0,
    });
    unsafe { libc::poll(watched.as_mut_ptr(), 2, -1) };
    let _ = rustix::io::read(signals, &mut [0; size_of::<libc::signalfd_siginfo>()]);
    watched[1].revents == 0
}

/// Kills every other process of the PID namespace whose first process is the caller, and otherwise does nothing.
pub(super) fn kill_namespace() {
    if getpid().is_init() {
        unsafe { libc::kill(-1, libc::SIGKILL) };
    }
}

/// Ends this process with the wait status `status`.
pub(super) fn exit_as(status: c_int) -> ! {
    if libc::WIFSIGNALED(status) {
        let signal = libc::WTERMSIG(status);
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_UNBLOCK, &signals(Some(signal)), ptr::null_mut());
            libc::kill(libc::getpid(), signal);
        }
    }
    unsafe { libc::_exit(libc::WEXITSTATUS(status)) }
}
