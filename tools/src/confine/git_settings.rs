//! Keeps a confined git from noticing the stand-ins for hidden files, so that `git add -A` never commits one.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::view::{Mount, View};
use crate::git;

const IGNORE: &str = "/.convoke-git/ignore";
const ATTRIBUTES: &str = "/.convoke-git/attributes";
const COUNT: &str = "GIT_CONFIG_COUNT";
/// An untracked stand-in is ignored. A tracked one is read through a filter that gives what the index already has.
const SETTINGS: [(&str, &str); 3] = [
    ("core.excludesFile", IGNORE),
    ("core.attributesFile", ATTRIBUTES),
    ("filter.convoke-hidden.clean", "git cat-file blob :%f"),
];

pub(super) fn apply(view: &mut View, command: &mut Command, home: Option<&Path>) {
    let within_repository = |path: &PathBuf| {
        let top = path.ancestors().skip(1).find(|folder| folder.join(".git").exists());
        let top = top.or_else(|| view.writable().find(|root| path.starts_with(root)))?;
        Some(git::pattern(path.strip_prefix(top).ok()?))
    };
    let patterns: Vec<String> =
        view.hidden.iter().filter(|path| view.is_in_project(path)).filter_map(within_repository).collect();
    if patterns.is_empty() {
        return;
    }
    for (file, key, name, rule) in [
        (IGNORE, "excludesfile", "ignore", ""),
        (ATTRIBUTES, "attributesfile", "attributes", " filter=convoke-hidden"),
    ] {
        let mut text = home
            .map(|home| git::user_file(home, key, name))
            .filter(|own| view.may_copy(own))
            .map(|own| git::read(&own))
            .unwrap_or_default();
        text.extend(patterns.iter().flat_map(|pattern| ["\n", pattern, rule]));
        view.mounts
            .insert(file.into(), Mount::Text { size: text.len() as u64 + 1, text, is_executable: false });
    }
    let given = command.as_std().get_envs().find(|(name, _)| *name == COUNT);
    let given: usize = given.and_then(|(_, count)| count?.to_str()?.parse::<u16>().ok()).unwrap_or(0).into();
    for (place, (key, value)) in (given..).zip(SETTINGS) {
        command.env(format!("GIT_CONFIG_KEY_{place}"), key).env(format!("GIT_CONFIG_VALUE_{place}"), value);
    }
    command.env(COUNT, (given + SETTINGS.len()).to_string());
}
