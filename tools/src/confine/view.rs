//! What a confined program sees at each path. It starts from an empty root, and is shown only what it needs.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::{fs::MetadataExt, net::UnixDatagram},
    path::{Path, PathBuf},
};

use super::{
    Confinement,
    scan::Kind,
    toolchains::{SYSTEM, prefix_of},
};
use crate::{
    git,
    workspace::{links_on_the_way, real},
};

pub(super) const TEMPORARY: &str = "/tmp";
const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("ptmx", "pts/ptmx"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
];
const HIDDEN_NOTE: &str =
    "# convoke hides this file. `read`, in this tool's `confine` setting, would show it.\n";

/// What is at a path, and below it until another mount says otherwise.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Mount {
    /// The host's own file or folder.
    Writable,
    ReadOnly,
    Device,
    /// A folder that is read-only, and holds only the mounts below it.
    Empty,
    /// An empty folder in memory, which goes when the program ends.
    Temporary,
    Processes,
    Terminals,
    Link(PathBuf),
    /// A read-only file: this text, then blank lines up to `size`.
    Text {
        text: String,
        size: u64,
        is_executable: bool,
    },
}

#[derive(Default)]
pub(crate) struct View {
    /// By real path, so each comes after those above it.
    pub(super) mounts: BTreeMap<PathBuf, Mount>,
    /// What can't be renamed or removed, since that would move a protected file out of the way.
    pub(super) pinned: BTreeSet<PathBuf>,
    /// Protected paths where there is nothing to mount on. What is created at one is renamed when the program ends.
    pub(super) absent: BTreeSet<PathBuf>,
    /// The credentials and records that are replaced by stand-ins.
    pub(super) hidden: BTreeSet<PathBuf>,
    /// The trees whose every folder is scanned. The first `writable_count` are writable.
    trees: Vec<PathBuf>,
    writable_count: usize,
    /// All that the scans found, less what earlier programs created and left open.
    found: BTreeSet<PathBuf>,
    /// The real paths of `read` and `write`.
    given_to_read: Vec<PathBuf>,
    given_to_write: Vec<PathBuf>,
}

impl View {
    /// The view for running `program`, as the files are now.
    pub(super) fn new(rules: &Confinement, program: &Path) -> io::Result<Self> {
        let mut view = Self::default();
        view.add_own_folders(rules.home.as_deref());
        view.add_project(rules)?;
        let mut found = Vec::new();
        for tree in view.trees.iter().map(PathBuf::as_path).chain([Path::new("/etc")]) {
            found.extend_from_slice(&rules.scanner.tree(tree)?);
        }
        let loom_folders =
            rules.workspace.loom_prefixes().into_iter().filter_map(|loom| Some(loom.parent()?.to_owned()));
        let home = rules.home.as_ref().and_then(|home| home.canonicalize().ok());
        for folder in view.add_toolchains(rules, program) {
            found.extend_from_slice(&rules.scanner.toolchain(&folder)?);
        }
        for folder in loom_folders.chain(home) {
            if view.shows(&folder) && !view.is_in_project(&folder) {
                found.extend_from_slice(&rules.scanner.top(&folder)?);
            }
        }
        found.retain(|(path, kind)| !rules.created.is_open(path, *kind, rules.workspace.git_user()));
        view.found = found.iter().map(|(path, _)| path.clone()).collect();
        view.add_git_config(rules);
        view.add_hidden(rules, &found);
        view.add_protected(rules, &found);
        view.close_folders_in_temporary();
        Ok(view)
    }

    /// The real paths that the program may write below.
    pub(super) fn writable(&self) -> impl Iterator<Item = &Path> {
        self.trees.iter().take(self.writable_count).map(PathBuf::as_path)
    }

    /// Whether a scan had found `path` when the program started.
    pub(super) fn had(&self, path: &Path) -> bool {
        self.found.contains(path)
    }

    /// The mount that `path` is at or below.
    pub(super) fn mount_of(&self, path: &Path) -> Option<(&PathBuf, &Mount)> {
        path.ancestors().find_map(|above| self.mounts.get_key_value(above))
    }

    /// Whether the program sees the host's own `path`.
    pub(super) fn shows(&self, path: &Path) -> bool {
        matches!(self.mount_of(path), Some((_, Mount::Writable | Mount::ReadOnly)))
    }

    pub(super) fn may_change(&self, path: &Path) -> bool {
        matches!(self.mount_of(path), Some((_, Mount::Writable)))
    }

    pub(super) fn is_in_project(&self, path: &Path) -> bool {
        self.trees.iter().any(|tree| path.starts_with(tree))
    }

    /// Whether convoke may copy the file at `path` into the view: the program can't have had it lead to a secret.
    pub(super) fn may_copy(&self, path: &Path) -> bool {
        let (links, real) = links_on_the_way(path);
        !links.iter().any(|(link, _)| self.may_change(link))
            && (self.shows(&real) || !self.is_in_project(&real))
    }

    fn add_own_folders(&mut self, home: Option<&Path>) {
        let devices = Path::new("/dev");
        self.mounts.extend(DEVICES.map(|name| (devices.join(name), Mount::Device)));
        self.mounts
            .extend(DEVICE_LINKS.map(|(name, target)| (devices.join(name), Mount::Link(target.into()))));
        self.mounts.extend([("/dev/pts".into(), Mount::Terminals), ("/proc".into(), Mount::Processes)]);
        self.mounts.extend([TEMPORARY, "/var/tmp", "/dev/shm"].map(|path| (path.into(), Mount::Temporary)));
        // Many tools fail if they can't write their cache.
        if let Some(home) = home.map(|home| self.follow(home)) {
            self.mounts.extend([".cache", ".npm"].map(|name| (home.join(name), Mount::Temporary)));
        }
    }

    fn add_project(&mut self, rules: &Confinement) -> io::Result<()> {
        let base = rules.workspace.base();
        let (read, write) = (rules.usable(&rules.read), rules.usable(&rules.write));
        for path in rules.workspace.roots().chain(write.iter().copied()) {
            self.add_tree(path, Mount::Writable)?;
        }
        self.writable_count = self.trees.len();
        // A program must not be able to swap one of these for a link, which the next start would follow.
        rules.workspace.allowed().iter().for_each(|path| self.pin(path));
        // Git reads the whole repository, of which the project may be a part.
        let top = base.ancestors().find(|folder| git::directory_of(folder).is_some());
        let top = top.filter(|top| !rules.toolchains.is_too_wide(top));
        let shared = top.and_then(worktree_source);
        for path in top.into_iter().chain([base]).chain(shared.as_deref()).chain(read.iter().copied()) {
            self.add_tree(path, Mount::ReadOnly)?;
        }
        [self.given_to_read, self.given_to_write] =
            [read, write].map(|paths| paths.into_iter().map(|path| links_on_the_way(path).1).collect());
        Ok(())
    }

    fn add_tree(&mut self, path: &Path, mount: Mount) -> io::Result<()> {
        let path = self.follow(path);
        if path.parent().is_none() {
            return Err(io::Error::other("a program can't be confined to `/`; allow a narrower directory"));
        }
        if path.exists() && !self.shows(&path) {
            // What is below it is now the host's, unless the program may also write it.
            self.mounts.retain(|below, mount| !below.starts_with(&path) || *mount == Mount::Writable);
            self.mounts.insert(path.clone(), mount);
            self.trees.push(path);
        }
        Ok(())
    }

    /// Returns the folders that were added besides the system's.
    fn add_toolchains(&mut self, rules: &Confinement, program: &Path) -> Vec<PathBuf> {
        let mut added = Vec::new();
        let system = SYSTEM.split(' ').map(|path| (Path::new(path), true));
        let others = rules
            .toolchains
            .paths
            .iter()
            .map(PathBuf::as_path)
            .chain(program.parent().and_then(prefix_of))
            .chain([program]);
        for (path, is_system) in system.chain(others.map(|path| (path, false))) {
            if !path.is_absolute() || !path.exists() {
                continue;
            }
            // A link that the program could have made must not show it more.
            if links_on_the_way(path).0.iter().any(|(link, _)| self.may_change(link)) {
                continue;
            }
            let path = self.follow(path);
            if !self.shows(&path) && !rules.toolchains.is_too_wide(&path) && !path.starts_with("/proc") {
                self.mounts.insert(path.clone(), Mount::ReadOnly);
                added.extend((!is_system).then_some(path));
            }
        }
        added
    }

    /// Shows the user's git config and what it includes, with any token in them redacted.
    fn add_git_config(&mut self, rules: &Confinement) {
        for file in rules.workspace.git_user().files() {
            if !file.is_file() || !self.may_copy(&file) {
                continue;
            }
            let file = self.follow(&file);
            if self.is_in_project(&file) {
                continue;
            }
            if let Some(text) = git::without_secrets(&file) {
                self.mounts.insert(file, Mount::Text { size: text.len() as u64, text, is_executable: false });
            } else if !self.shows(&file) {
                self.mounts.insert(file, Mount::ReadOnly);
            }
        }
    }

    fn add_hidden(&mut self, rules: &Confinement, found: &[(PathBuf, Kind)]) {
        let named = [&self.given_to_read[..], &self.given_to_write].concat();
        // Within the project, `read` can have no other purpose than to show credentials.
        let mut opened = self.given_to_read.clone();
        opened.retain(|path| rules.workspace.roots().any(|root| path.starts_with(root) && path != root));
        let is_given =
            |path: &PathBuf| named.contains(path) || opened.iter().any(|folder| path.starts_with(folder));

        for (folder, _) in found.iter().filter(|(_, kind)| *kind == Kind::RecordFolder) {
            self.show_without_records(folder, found);
        }
        let dotenvs =
            rules.workspace.protected().iter().filter(|path| path.ends_with(".env") && path.is_file());
        let dotenvs: Vec<_> = dotenvs.map(|path| (path.clone(), Kind::Credential)).collect();
        let mut linked = Vec::new();
        for (path, kind) in found.iter().chain(&dotenvs) {
            let Ok(target) = path.canonicalize() else { continue };
            let is_hidden = match kind {
                Kind::Record => true,
                Kind::Credential => !is_given(&target) && (target.is_file() || !path.is_symlink()),
                Kind::Socket => !is_given(&target) && is_listening(&target),
                Kind::RecordFolder | Kind::Config | Kind::GitDirectory => false,
            };
            if let Some(file) = target.metadata().ok().filter(|_| is_hidden) {
                linked.extend((file.is_file() && file.nlink() > 1).then(|| (file.dev(), file.ino())));
                self.pin(path);
                self.hide(target, *kind);
            }
        }
        if !linked.is_empty() {
            for path in self.trees.clone().iter().flat_map(|tree| rules.scanner.links_to(tree, &linked)) {
                self.pin(&path);
                self.hide(path, Kind::Credential);
            }
        }
        rules.workspace.looms().iter().filter(|loom| loom.exists()).for_each(|loom| self.pin(loom));
    }

    /// Shows a `.convoke` folder with only the user's own files in it, so that records made later are hidden too.
    fn show_without_records(&mut self, folder: &Path, found: &[(PathBuf, Kind)]) {
        let Some((_, mount)) = self.mount_of(folder).filter(|_| self.shows(folder)) else { return };
        let mount = mount.clone();
        self.pin(folder);
        self.mounts.insert(folder.to_owned(), Mount::Empty);
        for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if !path.is_symlink() && !found.contains(&(path.clone(), Kind::Record)) {
                let mount = if path.ends_with(".gitignore") { Mount::ReadOnly } else { mount.clone() };
                self.mounts.insert(path, mount);
            }
        }
    }

    fn hide(&mut self, path: PathBuf, kind: Kind) {
        let Some(file) = path.metadata().ok().filter(|_| self.shows(&path)) else { return };
        // Git takes a file of another size or mode for changed, without looking at its content.
        let size = if kind == Kind::Credential { file.len() } else { 0 };
        let text = if size >= HIDDEN_NOTE.len() as u64 { HIDDEN_NOTE.to_owned() } else { String::new() };
        let stand_in = match file.is_dir() {
            true => Mount::Empty,
            false => Mount::Text { text, size, is_executable: file.mode() & 0o100 != 0 },
        };
        self.mounts.insert(path.clone(), stand_in);
        self.hidden.insert(path);
    }

    fn add_protected(&mut self, rules: &Confinement, found: &[(PathBuf, Kind)]) {
        let user = rules.workspace.git_user();
        let mut protected =
            [rules.workspace.protected(), &user.files(), &user.hooks(rules.workspace.base())].concat();
        // SQLite would play a journal back into the loom.
        protected.extend(rules.workspace.loom_prefixes().into_iter().map(|loom| {
            let mut journal = loom.into_os_string();
            journal.push("-journal");
            PathBuf::from(journal)
        }));
        let mut tops: Vec<&Path> = rules.workspace.base().ancestors().collect();
        for (path, kind) in found {
            let folder = path.parent().unwrap_or(path);
            match kind {
                Kind::Config => {
                    protected.push(path.clone());
                    tops.push(folder);
                }
                Kind::GitDirectory => {
                    protected.extend(git::controls(
                        path,
                        if path.ends_with(".git") { folder } else { path },
                        user,
                    ));
                }
                _ => {}
            }
        }
        for top in tops {
            protected.extend(
                git::directory_of(top).into_iter().flat_map(|directory| git::controls(&directory, top, user)),
            );
        }
        for path in protected {
            let Some(target) = real(&path).ok().filter(|target| !self.given_to_write.contains(target)) else {
                continue;
            };
            self.pin(&path);
            if !self.may_change(&target) {
                continue;
            }
            if target.exists() {
                self.mounts.insert(target, Mount::ReadOnly);
            } else {
                self.absent.insert(target);
            }
        }
    }

    /// A project may itself be in /tmp. A write beside it should then fail, and not seem to work and vanish.
    fn close_folders_in_temporary(&mut self) {
        let folders: Vec<PathBuf> = (self.trees.iter())
            .filter_map(|tree| {
                let (above, _) =
                    self.mount_of(tree.parent()?).filter(|(_, mount)| **mount == Mount::Temporary)?;
                tree.ancestors().skip(1).find(|folder| folder.parent() == Some(above)).map(Path::to_owned)
            })
            .collect();
        self.mounts.extend(folders.into_iter().map(|folder| (folder, Mount::Empty)));
    }

    /// The real path of `path`. The links on the way to it are shown too.
    fn follow(&mut self, path: &Path) -> PathBuf {
        let (links, real) = links_on_the_way(path);
        for (link, target) in links {
            if !self.shows(&link) {
                self.mounts.insert(link, Mount::Link(target));
            }
        }
        real
    }

    /// Keeps every link and folder on the way to `path` where it is.
    fn pin(&mut self, path: &Path) {
        let (links, real) = links_on_the_way(path);
        for end in links.into_iter().map(|(link, _)| link).chain([real]) {
            for step in end.ancestors() {
                if step.parent().is_some_and(|folder| self.may_change(folder))
                    && step.symlink_metadata().is_ok()
                {
                    self.pinned.insert(step.to_owned());
                }
            }
        }
    }
}

/// The git directory that the linked work tree at `top` belongs to. It must name the work tree in turn, since the
/// program may have written the `.git` file.
fn worktree_source(top: &Path) -> Option<PathBuf> {
    let directory = git::directory_of(top)?;
    let named = directory.join(git::read(&directory.join("gitdir")).trim()).canonicalize().ok()?;
    let directory = directory.canonicalize().ok().filter(|directory| !directory.starts_with(top))?;
    let common = git::common_directory(&directory).canonicalize().ok()?;
    (named == top.join(".git") && directory.starts_with(&common)).then_some(common)
}

/// A socket that an earlier test left behind must stay removable. Connecting by datagram tells without sending anything.
fn is_listening(socket: &Path) -> bool {
    let connected = UnixDatagram::unbound().and_then(|probe| probe.connect(socket));
    !connected.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}
