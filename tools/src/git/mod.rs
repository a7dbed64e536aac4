//! What convoke knows of git's files. It never runs git, which would run whatever a repository's config names.

mod config;
mod ignore;

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use convoke_domain::secrets;

use self::config::Setting;
pub use self::ignore::ignore_records;
pub(crate) use self::{config::user_file, ignore::pattern};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Git's own limit on includes within includes, here on all of them.
const MAX_INCLUDES: usize = 10;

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
pub(crate) fn controls(directory: &Path, top: &Path) -> Vec<PathBuf> {
    let common = common_directory(directory);
    let mut configs = vec![common.join("config"), directory.join("config.worktree")];
    let mut others = vec![common.join("hooks"), directory.join("commondir")];
    let mut place = 0;
    while let Some(file) = configs.get(place).filter(|_| place < MAX_INCLUDES).cloned() {
        for Setting { section, key, value } in config::parse(&read(&file)) {
            match (section.as_str(), key.as_str()) {
                _ if value.is_empty() => {}
                ("include" | "includeif", "path") => configs.push(file.with_file_name(value)),
                ("core", "hookspath") => {
                    let hooks = top.join(value);
                    // Husky's hooks are in `.husky/_`, and run the scripts beside that folder.
                    others.extend(hooks.parent().filter(|_| hooks.ends_with("_")).map(Path::to_owned));
                    others.push(hooks);
                }
                _ => {}
            }
        }
        place += 1;
    }
    // A hook is often a link to a script in the work tree.
    let hooks = others.iter().flat_map(fs::read_dir).flatten().flatten();
    let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
    configs.extend(links.map(|hook| hook.path()));
    configs.extend(others.into_iter().filter(|path| path != top));
    configs
}

/// The texts to redact on account of the config of the repository that `folder` is in, whose URLs may hold tokens.
pub fn secrets_of_repository(folder: &Path) -> Vec<String> {
    let directory = folder.ancestors().find_map(directory_of);
    let text =
        directory.map(|directory| read(&common_directory(&directory).join("config"))).unwrap_or_default();
    let secrets_in = |Setting { key, value, .. }| match key.as_str() {
        "url" | "pushurl" => secrets::in_variable("URL", &value),
        "extraheader" if value.to_ascii_lowercase().starts_with("authorization:") => {
            value.split(' ').next_back().map(str::to_owned).into_iter().collect()
        }
        _ => Vec::new(),
    };
    config::parse(&text).into_iter().flat_map(secrets_in).collect()
}

/// The files of a git directory that would have git run something, and that `git init` and `git clone` don't make.
pub(crate) fn active_controls(directory: &Path) -> Vec<PathBuf> {
    let hooks = fs::read_dir(directory.join("hooks")).into_iter().flatten().flatten().map(|hook| hook.path());
    let hooks = hooks.filter(|hook| hook.extension().is_none());
    let link = Some(directory.join("hooks")).filter(|hooks| hooks.is_symlink());
    let configs = ["config", "config.worktree"].map(|name| directory.join(name));
    let configs =
        configs.into_iter().filter(|file| !config::parse(&read(file)).iter().all(Setting::is_inert));
    let pointer = Some(directory.join("commondir")).filter(|file| !matches!(read(file).trim(), "" | "../.."));
    hooks.chain(link).chain(configs).chain(pointer).collect()
}
