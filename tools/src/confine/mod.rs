//! Confining a program to its workspace. docs/reference/safety.md says what that promises.
//!
//! Before each start, [`scan`] finds what must be hidden or protected, and [`view`] decides what the program sees at
//! each path. `linux` builds that view in new namespaces, between fork and exec, so no helper program is needed.

mod created;
mod git_settings;
#[cfg(target_os = "linux")]
mod linux;
mod refusals;
mod scan;
mod toolchains;
mod view;

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use cap_fs_ext::DirExt;
use cap_std::{ambient_authority, fs::Dir};
use convoke_domain::{Permissions, RunId};
use parking_lot::Mutex;
use tokio::process::Command;

#[cfg(target_os = "linux")]
use self::linux::spawn;
use self::{
    created::Created,
    refusals::Refusal,
    scan::{Kind, Scanner},
    toolchains::Toolchains,
};
pub(crate) use self::{refusals::Run, view::View};
use crate::{Workspace, git, process::Process, workspace::links_on_the_way};

/// The rules for the programs of one tool or MCP server. Its methods block.
pub(crate) struct Confinement {
    /// The config's table for it, such as `tools.bash`.
    table: String,
    workspace: Workspace,
    network: bool,
    home: Option<PathBuf>,
    /// Absolute, with their links still in them.
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    toolchains: Toolchains,
    scanner: Scanner,
    created: Created,
    /// The user is told of each kind once.
    reported: Mutex<BTreeSet<Refusal>>,
}

impl Confinement {
    /// For programs that get `variables`.
    pub(crate) fn new(
        table: &str,
        permissions: &Permissions,
        workspace: &Workspace,
        variables: &[(String, String)],
    ) -> Self {
        let home = variables.iter().find(|(name, _)| name == "HOME").map(|(_, home)| PathBuf::from(home));
        let home = home.filter(|home| home.is_absolute());
        let absolute = |path: &PathBuf| match (path.strip_prefix("~"), &home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => workspace.base().join(path),
        };
        let toolchains = Toolchains::new(variables, home.as_deref());
        Self {
            table: table.to_owned(),
            network: permissions.network,
            read: permissions.read.iter().map(absolute).collect(),
            write: permissions.write.iter().map(absolute).collect(),
            scanner: Scanner::new(workspace.loom_prefixes(), toolchains.stores.clone()),
            toolchains,
            created: Created::default(),
            workspace: workspace.clone(),
            reported: Mutex::default(),
            home,
        }
    }

    /// The same rules, but `folders` can be read too.
    pub(crate) fn also_reading(&self, folders: Vec<PathBuf>, variables: &[(String, String)]) -> Self {
        let mut permissions = Permissions::confined();
        (permissions.network, permissions.write) = (self.network, self.write.clone());
        permissions.read = [self.read.clone(), folders].concat();
        Self::new(&self.table, &permissions, &self.workspace, variables)
    }

    /// Warns of each path in the settings that has no effect.
    pub(crate) fn warn_of_unusable_paths(&self) {
        for paths in [&self.read, &self.write] {
            let usable = self.usable(paths);
            for path in paths {
                let fault = match usable.contains(&path.as_path()) {
                    false => "goes through a link that a program could have made; name its target",
                    true if path.exists() || self.workspace.roots().any(|root| path.starts_with(root)) => {
                        continue;
                    }
                    true => "does not exist; create it",
                };
                tracing::warn!("`{}`, in `confine` under [{}], {fault}", path.display(), self.table);
            }
        }
    }

    /// Those of `paths` that go through no link in a place where a program may write.
    fn usable<'a>(&self, paths: &'a [PathBuf]) -> Vec<&'a Path> {
        let given = self.write.iter().map(|path| links_on_the_way(path).1);
        let writable: Vec<_> = self.workspace.roots().map(Path::to_owned).chain(given).collect();
        let is_writable = |link: &Path| writable.iter().any(|folder| link.starts_with(folder));
        let is_usable = |path: &&Path| !links_on_the_way(path).0.iter().any(|(link, _)| is_writable(link));
        paths.iter().map(PathBuf::as_path).filter(is_usable).collect()
    }

    /// Starts `command`, confined.
    pub(crate) fn spawn(&self, mut command: Command) -> io::Result<(Process, View)> {
        let mut view = View::new(self, Path::new(command.as_std().get_program()))?;
        git_settings::apply(&mut view, &mut command, self.workspace.git_user());
        command.env("TMPDIR", view::TEMPORARY);
        let process = spawn(command, &view, self.network, &self.table)?;
        Ok((process, view))
    }

    /// After a program has ended: what the model should be told of its confinement. The user is told too.
    pub(crate) fn review(&self, view: &View, run: &Run<'_>) -> Vec<String> {
        let found = view.writable().flat_map(|root| self.scanner.tree(root).unwrap_or_default().to_vec());
        let new: Vec<_> = found.filter(|(path, _)| !view.had(path)).collect();
        self.created.note(new.iter().map(|(path, _)| path.as_path()));
        [self.disable_new_git_hooks(view, new), self.advise(view, run)].concat()
    }

    /// The same for the `error` of a program that goes on running.
    pub(crate) fn explain(&self, error: &str) -> Vec<String> {
        let run = Run { command_line: "", output: error, has_failed: true };
        View::new(self, Path::new("")).map(|view| self.advise(&view, &run)).unwrap_or_default()
    }

    fn advise(&self, view: &View, run: &Run<'_>) -> Vec<String> {
        let advice = Refusal::found_in(run, view, self).into_iter().map(|refusal| {
            let advice = refusal.advice(run, view, self);
            if self.reported.lock().insert(refusal) {
                tracing::warn!("{advice}");
            }
            advice
        });
        advice.collect()
    }

    /// A repository that did not exist could not be protected, so what it would have git run is set aside now.
    fn disable_new_git_hooks(&self, view: &View, new: Vec<(PathBuf, Kind)>) -> Vec<String> {
        let new = new.into_iter().filter_map(|(path, kind)| match kind {
            Kind::GitDirectory => Some(path),
            Kind::Config if path.ends_with(".git") => git::directory_of(path.parent()?)?.canonicalize().ok(),
            _ => None,
        });
        let new: BTreeSet<_> = new.filter(|directory| !view.had(directory)).collect();
        let active =
            new.iter().flat_map(|directory| git::active_controls(directory, self.workspace.git_user()));
        let set_aside =
            active.filter(|path| view.may_change(path) && !view.pinned.contains(path)).filter_map(|path| {
                let refused = refused_name(&path);
                rename_in_place(&path, &refused).ok()?;
                let note = refusals::set_aside(&path, &refused, &self.table);
                tracing::warn!("{note}");
                Some(note)
            });
        set_aside.collect()
    }
}

/// What a file that a program may not create is renamed to. The program can't guess it, and so can't block it.
fn refused_name(path: &Path) -> PathBuf {
    path.with_added_extension(format!("refused-{}", RunId::generate()))
}

/// Follows no link on the way, so that another program can't swap one in and have something else renamed.
fn rename_in_place(from: &Path, to: &Path) -> io::Result<()> {
    let mut names = from.strip_prefix("/").map_err(io::Error::other)?.iter();
    let (old, new) = names.next_back().zip(to.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let root = Dir::open_ambient_dir("/", ambient_authority())?;
    let folder = names.try_fold(root, |folder, name| folder.open_dir_nofollow(name))?;
    folder.rename(old, &folder, new)
}

fn unsupported(why: impl std::fmt::Display, table: &str) -> io::Error {
    let message = format!(
        "this system can't confine a program: {why}. To run it with all your rights, set `confine = false` under [{table}]"
    );
    io::Error::new(io::ErrorKind::Unsupported, message)
}

#[cfg(not(target_os = "linux"))]
fn spawn(_: Command, _: &View, _: bool, table: &str) -> io::Result<Process> {
    Err(unsupported("that takes Linux", table))
}
