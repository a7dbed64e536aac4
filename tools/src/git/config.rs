//! Enough of git's config syntax to find paths and secrets in it, and to tell that it runs nothing.

use convoke_domain::secrets;

/// One line of a config. Its section and its key are in lower case.
pub(super) struct Setting {
    pub section: String,
    subsection: String,
    pub key: String,
    pub value: String,
    /// Whether git would read the next line as more of this one.
    is_continued: bool,
}

impl Setting {
    /// Whether it is known to name no program.
    pub fn is_inert(&self) -> bool {
        let keys = match self.section.as_str() {
            "advice" | "color" | "column" | "feature" | "fetch" | "index" | "log" | "pack" | "push"
            | "rerere" | "status" | "tag" | "user" => &self.key,
            "core" => {
                "abbrev autocrlf bare commentchar compression eol filemode ignorecase logallrefupdates longpaths \
                 precomposeunicode preloadindex quotepath repositoryformatversion safecrlf sparsecheckout \
                 sparsecheckoutcone symlinks untrackedcache whitespace"
            }
            "apply" => "whitespace",
            "branch" => "autosetupmerge autosetuprebase description merge pushremote rebase remote sort",
            "checkout" => "defaultremote",
            "commit" => "cleanup gpgsign verbose",
            "diff" => "algorithm colormoved context mnemonicprefix noprefix renamelimit renames",
            "extensions" => "objectformat partialclone refstorage worktreeconfig",
            "gc" => "auto autodetach",
            "http" => "postbuffer version",
            "init" => "defaultbranch",
            "lfs" => "repositoryformatversion",
            "maintenance" => "auto",
            "merge" => "autostash conflictstyle ff log renames",
            "pull" => "autostash ff rebase",
            "rebase" => "autosquash autostash updaterefs",
            "remote" => "fetch mirror partialclonefilter promisor prune push pushdefault pushurl tagopt url",
            "safe" => "directory",
            "submodule" => "active branch recurse url",
            _ => "",
        };
        !self.is_continued && keys.split_whitespace().any(|key| key == self.key)
    }

    /// The texts to redact on its account.
    pub fn secrets(&self) -> Vec<String> {
        // `user.signingKey` names a public key.
        let name = if self.key.ends_with("signingkey") { "" } else { &self.key };
        let mut found = secrets::in_variable(name, &self.value);
        found.extend(secrets::in_variable("", &self.subsection));
        if self.key == "extraheader" && self.value.to_ascii_lowercase().starts_with("authorization:") {
            found.extend(self.value.split(' ').next_back().map(str::to_owned));
        }
        found
    }
}

pub(super) fn parse(text: &str) -> Vec<Setting> {
    let (mut settings, mut section, mut subsection) = (Vec::new(), String::new(), "");
    for mut line in text.lines().map(str::trim) {
        // A setting may follow its heading on the same line.
        while let Some((heading, rest)) = split_heading(line) {
            let (name, below) = heading.split_once([' ', '\t', '.']).unwrap_or((heading, ""));
            (section, subsection) = (name.to_ascii_lowercase(), below.trim().trim_matches('"'));
            line = rest.trim_start();
        }
        if !line.is_empty() && !line.starts_with(['#', ';']) {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            settings.push(Setting {
                section: section.clone(),
                subsection: subsection.to_owned(),
                key: key.trim().to_ascii_lowercase(),
                value: value.split(['#', ';']).next().unwrap_or_default().trim().trim_matches('"').to_owned(),
                is_continued: line.ends_with('\\'),
            });
        }
    }
    settings
}

/// What is between the brackets that `line` opens with, and what follows them.
fn split_heading(line: &str) -> Option<(&str, &str)> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    line.strip_prefix('[')?.split_once(|character| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        character == ']' && !is_quoted
    })
}
