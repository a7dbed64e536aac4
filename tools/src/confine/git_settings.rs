//! Keeps a confined git from committing the stand-ins for hidden files, and from stashing a file that it can't restore.

use std::path::{Path, PathBuf};

use convoke_domain::secrets::is_credential_file;
use tokio::process::Command;

use super::view::{Mount, View};
use crate::git::{self, GitUser};

const IGNORE: &str = "/.convoke-git/ignore";
const ATTRIBUTES: &str = "/.convoke-git/attributes";
const COUNT: &str = "GIT_CONFIG_COUNT";
const STASH_GUARD: &str = "/.convoke-git/stash-guard";
/// An untracked stand-in is ignored. A tracked one is read through a filter that gives what the index already has.
const SETTINGS: [(&str, &str); 6] = [
    ("core.excludesFile", IGNORE),
    ("core.attributesFile", ATTRIBUTES),
    ("filter.convoke-hidden.clean", "git cat-file blob :%f"),
    ("filter.convoke-protected.clean", "sh /.convoke-git/stash-guard %f"),
    ("filter.convoke-protected.smudge", "cat"),
    ("filter.convoke-protected.required", "true"),
];

pub(super) fn apply(view: &mut View, command: &mut Command, user: &GitUser) {
    let line = |path: &PathBuf, rule: &str| {
        let top = path.ancestors().skip(1).find(|folder| folder.join(".git").exists());
        let top = top.or_else(|| view.writable().find(|root| path.starts_with(root)))?;
        Some(format!("{}{rule}\n", git::pattern(path.strip_prefix(top).ok()?)))
    };
    let hidden = || view.hidden.iter().filter(|path| view.is_in_project(path));
    let ignored: String = hidden().filter_map(|path| line(path, "")).collect();
    let filtered: String = hidden().filter_map(|path| line(path, " filter=convoke-hidden")).collect();
    // A stand-in is copied with its folder, so its name is ignored everywhere, unless a folder has it.
    let names =
        hidden().filter_map(|path| path.file_name()).map(Path::new).filter(|name| is_credential_file(name));
    let copies: String = names.map(|name| format!("**{0}\n!**{0}/\n", git::pattern(name))).collect();
    let protected = view.pinned.iter().filter(|path| view.mounts.get(*path) == Some(&Mount::ReadOnly));
    let guarded: String = protected.filter_map(|path| line(path, " filter=convoke-protected")).collect();
    if ignored.is_empty() && guarded.is_empty() {
        return;
    }
    add_file(view, STASH_GUARD, include_str!("stash_guard.sh").to_owned());
    // A later line wins.
    for (file, key, name, before, after) in [
        (IGNORE, "excludesfile", "ignore", copies, ignored),
        (ATTRIBUTES, "attributesfile", "attributes", guarded, filtered),
    ] {
        let own = user.patterns(key, name).filter(|own| view.may_copy(own));
        let text = format!("{before}{}\n{after}", own.map(|own| git::read(&own)).unwrap_or_default());
        add_file(view, file, text);
    }
    let given = command.as_std().get_envs().find(|(name, _)| *name == COUNT);
    let given: usize = given.and_then(|(_, count)| count?.to_str()?.parse::<u16>().ok()).unwrap_or(0).into();
    for (place, (key, value)) in (given..).zip(SETTINGS) {
        command.env(format!("GIT_CONFIG_KEY_{place}"), key).env(format!("GIT_CONFIG_VALUE_{place}"), value);
    }
    command.env(COUNT, (given + SETTINGS.len()).to_string());
}

fn add_file(view: &mut View, path: &str, text: String) {
    view.mounts.insert(path.into(), Mount::Text { size: text.len() as u64, text, is_executable: false });
}
