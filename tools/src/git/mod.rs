//! What convoke knows of git's files. It never runs git, which would run whatever a repository's config names.

mod config;
mod ignore;
mod user;

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use self::config::Setting;
pub use self::{ignore::ignore_records, user::GitUser};
pub(crate) use self::{ignore::pattern, user::without_secrets};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The text of a regular file, or nothing.
pub(crate) fn read(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)).ok();
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The git directory of the work tree whose top is `folder`: its `.git`, or where a file of that name points.
pub(crate) fn directory_of(folder: &Path) -> Option<PathBuf> {
    let dot_git = folder.join(".git");
    if dot_git.is_dir() {
        return Some(dot_git);
    }
    Some(folder.join(read(&dot_git).strip_prefix("gitdir:")?.trim()))
}

/// Where the git directory `directory` keeps what its work trees share.
pub(crate) fn common_directory(directory: &Path) -> PathBuf {
    match read(&directory.join("commondir")).trim() {
        "" => directory.to_owned(),
        path => directory.join(path),
    }
}

/// The paths, existing or not, that decide what git runs for the git directory `directory` and the work tree `top`.
pub(crate) fn controls(directory: &Path, top: &Path, user: &GitUser) -> Vec<PathBuf> {
    let common = common_directory(directory);
    let (mut configs, settings) = user.load([common.join("config"), directory.join("config.worktree")]);
    let mut others = user.hooks_in(&settings, top);
    others.extend([common.join("hooks"), directory.join("commondir")]);
    // A hook is often a link to a script in the work tree.
    let hooks = others.iter().flat_map(fs::read_dir).flatten().flatten();
    let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
    configs.extend(links.map(|hook| hook.path()));
    configs.extend(others);
    configs
}

/// The files of a git directory that would have git run something, and that `git init` and `git clone` don't make.
pub(crate) fn active_controls(directory: &Path, user: &GitUser) -> Vec<PathBuf> {
    let hooks = fs::read_dir(directory.join("hooks")).into_iter().flatten().flatten().map(|hook| hook.path());
    let hooks = hooks.filter(|hook| hook.extension().is_none());
    let link = Some(directory.join("hooks")).filter(|hooks| hooks.is_symlink());
    let configs = ["config", "config.worktree"].map(|name| directory.join(name));
    let configs =
        configs.into_iter().filter(|file| !config::parse(&read(file)).iter().all(Setting::is_inert));
    let pointer = Some(directory.join("commondir")).filter(|file| !matches!(read(file).trim(), "" | "../.."));
    let top = directory.parent().filter(|_| directory.ends_with(".git"));
    let named =
        top.into_iter().flat_map(|top| user.hooks(top).into_iter().filter(move |path| path.starts_with(top)));
    hooks
        .chain(named.filter(|path| path.symlink_metadata().is_ok()))
        .chain(link)
        .chain(configs)
        .chain(pointer)
        .collect()
}
