//! Enough of git's config syntax to find paths in it, and to tell that it runs nothing.

use std::path::{Path, PathBuf};

/// One line of a config. Its section, without any subsection, and its key are in lower case.
pub(super) struct Setting {
    pub section: String,
    pub key: String,
    pub value: String,
}

impl Setting {
    /// Whether it is known to name no program.
    pub fn is_inert(&self) -> bool {
        let keys = match self.section.as_str() {
            "core" => {
                "autocrlf bare filemode ignorecase logallrefupdates repositoryformatversion sparsecheckout symlinks"
            }
            "branch" => "merge rebase remote",
            "commit" => "gpgsign",
            "extensions" => "objectformat refstorage worktreeconfig",
            "init" => "defaultbranch",
            "pull" => "ff rebase",
            "remote" => "fetch mirror tagopt url",
            "user" => "email name",
            _ => "",
        };
        keys.split_whitespace().any(|key| key == self.key)
    }
}

pub(super) fn parse(text: &str) -> Vec<Setting> {
    let (mut settings, mut section) = (Vec::new(), String::new());
    for mut line in text.lines().map(str::trim) {
        // A setting may follow its heading on the same line.
        while let Some((heading, rest)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            section = heading.split([' ', '.']).next().unwrap_or_default().to_ascii_lowercase();
            line = rest.trim_start();
        }
        if !line.is_empty() && !line.starts_with(['#', ';']) {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            let value =
                value.split(['#', ';']).next().unwrap_or_default().trim().trim_matches('"').to_owned();
            settings.push(Setting { section: section.clone(), key: key.trim().to_ascii_lowercase(), value });
        }
    }
    settings
}

/// The user's own file of patterns: the one that `core.KEY` names, or else `name` in git's folder.
pub(crate) fn user_file(home: &Path, key: &str, name: &str) -> PathBuf {
    let configs = [".config/git/config", ".gitconfig"].map(|file| parse(&super::read(&home.join(file))));
    let named =
        configs.into_iter().flatten().rfind(|setting| setting.section == "core" && setting.key == key);
    named.map_or_else(
        || home.join(".config/git").join(name),
        |setting| home.join(setting.value.trim_start_matches("~/")),
    )
}
