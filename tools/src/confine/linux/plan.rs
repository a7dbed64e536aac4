//! The steps that build a view. They are worked out before the fork, and carried out after it with no allocation.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{CStr, CString},
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags, mkdirat, openat, openat2, symlinkat},
    process::{chdir, chroot, fchdir, getegid, geteuid},
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{NAMESPACES, PLAN_STAGES_FROM, in_stage, sys};
use crate::confine::{
    refusals, refused_name,
    view::{Mount, View},
};

/// Where the files are made that get mounted over others.
const STAND_INS: &str = "/.convoke-files";
/// A larger stand-in goes on with a hole, which takes no memory.
const MAX_BLANK_BYTES: u64 = 64 << 10;
const WRITABLE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = WRITABLE | MOUNT_ATTR_RDONLY;

type Options = &'static [(&'static CStr, &'static CStr)];

pub(super) struct Plan {
    pub network: bool,
    pub filter: BpfProgram,
    /// The user and the group stay what they are.
    pub user_map: String,
    pub group_map: String,
    pub steps: Vec<Step>,
    pub absent: Vec<Absent>,
    directory: CString,
}

/// A path that must not exist once the program has ended.
pub(super) struct Absent {
    pub path: CString,
    pub refused: CString,
    pub note: String,
}

pub(super) struct Step {
    /// From the root, with no links in it.
    pub path: CString,
    action: Action,
}

enum Action {
    MakeFolder,
    MakeFile {
        content: Vec<u8>,
        size: u64,
        mode: Mode,
    },
    MakeLink(CString),
    /// Mounts the host's file or folder of the same path, with these attributes.
    Share(u64),
    /// Mounts a file that an earlier step made.
    Cover(CString),
    MountNew(&'static CStr, Options, u64),
    /// Makes a mount read-only, but not those below it.
    Seal,
    /// Mounts a stand-in on the host's path, which the program never sees. A mount point can't be renamed or removed
    /// through any mount of its namespace, and this way files can still be moved in and out of it.
    Pin(CString),
}

/// Refuses what namespaces don't separate: sockets to a hypervisor, io_uring (which can open those), and key rings.
pub(super) fn system_call_filter() -> Result<BpfProgram, seccompiler::BackendError> {
    let is_vsock =
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?;
    let always = [libc::SYS_io_uring_setup, libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key];
    let mut rules = BTreeMap::from(always.map(|call| (call as _, Vec::new())));
    rules.insert(libc::SYS_socket as _, vec![SeccompRule::new(vec![is_vsock])?]);
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()
}

fn c_string(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn from_root(path: &Path) -> io::Result<CString> {
    c_string(path.strip_prefix("/").unwrap_or(path))
}

fn empty_file() -> Action {
    Action::MakeFile { content: Vec::new(), size: 0, mode: Mode::RUSR }
}

impl Plan {
    pub fn new(
        view: &View,
        directory: &Path,
        network: bool,
        filter: BpfProgram,
        table: &str,
    ) -> io::Result<Self> {
        let mut steps = Vec::new();
        let mut add = |path: &Path, action| from_root(path).map(|path| steps.push(Step { path, action }));
        let (stand_ins, mut made) = (Path::new(STAND_INS), BTreeSet::from([Path::new("/")]));
        add(stand_ins, Action::MakeFolder)?;
        add(&stand_ins.join("pin"), empty_file())?;
        for (number, (path, mount)) in view.mounts.iter().enumerate() {
            let above = path.parent().and_then(|folder| view.mount_of(folder));
            let is_on_host = matches!(above, Some((_, Mount::Writable | Mount::ReadOnly)));
            match (above, mount) {
                (Some((_, Mount::Link(_) | Mount::Text { .. } | Mount::Processes)), _) => continue,
                (_, Mount::Link(_)) if is_on_host => continue,
                _ if is_on_host => {}
                _ => {
                    let top = above.map(|(top, _)| top.as_path());
                    let between: Vec<_> =
                        path.ancestors().skip(1).take_while(|folder| Some(*folder) != top).collect();
                    for folder in between.into_iter().rev().filter(|folder| made.insert(folder)) {
                        add(folder, Action::MakeFolder)?;
                    }
                    add(
                        path,
                        match mount {
                            Mount::Link(target) => Action::MakeLink(c_string(target)?),
                            Mount::Text { .. } | Mount::Device => empty_file(),
                            Mount::Writable | Mount::ReadOnly if !path.is_dir() => empty_file(),
                            _ => Action::MakeFolder,
                        },
                    )?;
                }
            }
            let action = match mount {
                Mount::Link(_) => continue,
                Mount::Writable => Action::Share(WRITABLE),
                Mount::ReadOnly => Action::Share(READ_ONLY),
                Mount::Device => Action::Share(READ_ONLY & !MOUNT_ATTR_NODEV),
                Mount::Empty => Action::MountNew(c"tmpfs", &[(c"mode", c"755")], WRITABLE),
                Mount::Temporary => Action::MountNew(c"tmpfs", &[(c"mode", c"1777")], WRITABLE),
                // This hides init, whose command line is convoke's. Root could write /proc/sys with no privilege.
                Mount::Processes => Action::MountNew(
                    c"proc",
                    &[(c"hidepid", c"ptraceable")],
                    READ_ONLY | libc::MOUNT_ATTR_NOEXEC,
                ),
                Mount::Terminals => Action::MountNew(c"devpts", &[(c"ptmxmode", c"666")], MOUNT_ATTR_NOSUID),
                Mount::Text { text, size, is_executable } => {
                    let file = stand_ins.join(number.to_string());
                    let mut content = text.clone().into_bytes();
                    content.resize(content.len().max((*size).min(MAX_BLANK_BYTES) as usize), b'\n');
                    let mode = if *is_executable { Mode::RUSR | Mode::XUSR } else { Mode::RUSR };
                    add(&file, Action::MakeFile { content, size: *size, mode })?;
                    Action::Cover(from_root(&file)?)
                }
            };
            add(path, action)?;
        }
        // The deepest first, since a pin covers what is below it.
        for path in view.pinned.iter().rev() {
            let is_folder = path.symlink_metadata().is_ok_and(|file| file.is_dir());
            add(
                path,
                Action::Pin(from_root(&if is_folder {
                    stand_ins.to_owned()
                } else {
                    stand_ins.join("pin")
                })?),
            )?;
        }
        for (path, _) in view.mounts.iter().filter(|(_, mount)| **mount == Mount::Empty) {
            add(path, Action::Seal)?;
        }
        add(Path::new("."), Action::Seal)?;
        let absent = view.absent.iter().map(|path| {
            let refused = refused_name(path);
            let note = format!("convoke: {}\n", refusals::set_aside(path, &refused, table));
            Ok(Absent { path: c_string(path)?, refused: c_string(&refused)?, note })
        });
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        Ok(Self {
            network,
            filter,
            user_map: format!("{user} {user} 1"),
            group_map: format!("{group} {group} 1"),
            steps,
            absent: absent.collect::<io::Result<_>>()?,
            directory: c_string(directory)?,
        })
    }

    /// Builds the view, and moves the calling process into it.
    pub fn build(&self) -> io::Result<()> {
        let (host, root) = new_root().map_err(in_stage(NAMESPACES))?;
        for (stage, step) in (PLAN_STAGES_FROM..).zip(&self.steps) {
            step.run(host.as_fd(), root.as_fd()).map_err(in_stage(stage))?;
        }
        fchdir(&root)?;
        chroot(c".")?;
        Ok(chdir(&*self.directory)?)
    }
}

/// The host's root, which is now covered, and an empty one. That is a folder below the top of the namespace, since
/// a process whose root is not the top may make no user namespace, in which it would have privileges again.
fn new_root() -> io::Result<(OwnedFd, OwnedFd)> {
    let host = open(CWD, c"/")?;
    let (top, root) =
        (sys::new_mount(c"tmpfs", &[], WRITABLE)?, sys::new_mount(c"tmpfs", &[(c"mode", c"755")], WRITABLE)?);
    sys::attach(top.as_fd(), host.as_fd())?;
    mkdirat(&top, c"root", Mode::RWXU)?;
    sys::attach(root.as_fd(), open(top.as_fd(), c"root")?.as_fd())?;
    Ok((host, root))
}

/// Follows no link, so one that another program swaps in can't misdirect a mount.
fn open(from: BorrowedFd<'_>, path: &CStr) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// `None` for what has been removed since the scan, or is closed even to init. The program can't reach that either.
fn reach(from: BorrowedFd<'_>, path: &CStr) -> io::Result<Option<OwnedFd>> {
    match open(from, path) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EACCES)) => Ok(None),
        opened => opened.map(Some),
    }
}

impl Step {
    fn run(&self, host: BorrowedFd<'_>, root: BorrowedFd<'_>) -> io::Result<()> {
        let path = &*self.path;
        let attach = |onto, mount: &dyn Fn() -> io::Result<OwnedFd>| match reach(onto, path)? {
            Some(target) => sys::attach(mount()?.as_fd(), target.as_fd()),
            None => Ok(()),
        };
        let stand_in = |file| sys::copy_mount(open(root, file)?.as_fd(), READ_ONLY);
        match &self.action {
            Action::MakeFolder => Ok(mkdirat(root, path, Mode::RWXU)?),
            Action::MakeLink(target) => Ok(symlinkat(&**target, root, path)?),
            Action::MakeFile { content, size, mode } => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(openat(root, path, flags, *mode)?);
                file.write_all(content).and_then(|()| file.set_len(*size))
            }
            Action::Seal => {
                reach(root, path)?.map_or(Ok(()), |mount| sys::restrict(mount.as_fd(), READ_ONLY, 0))
            }
            Action::Share(attributes) => match reach(host, path)? {
                Some(source) => attach(root, &|| sys::copy_mount(source.as_fd(), *attributes)),
                None => Ok(()),
            },
            Action::Cover(file) => attach(root, &|| stand_in(file)),
            Action::Pin(file) => attach(host, &|| stand_in(file)),
            Action::MountNew(kind, options, attributes) => {
                attach(root, &|| sys::new_mount(kind, options, *attributes))
            }
        }
    }
}
