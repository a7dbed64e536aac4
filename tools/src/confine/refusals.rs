//! Tells from what a program printed that its confinement stopped it, and says which setting would allow it.

use std::{collections::BTreeSet, path::Path};

use super::{Confinement, View, view::TEMPORARY};
use crate::workspace::real;

const SET_ASIDE: &str = "a confined program may not create";
const NO_NETWORK: [&str; 14] = [
    "network is unreachable",
    "connection refused",
    "could not resolve",
    "couldn't resolve",
    "unable to resolve",
    "name resolution",
    "name or service not known",
    "failed to connect",
    "couldn't connect",
    "dns error",
    "eai_again",
    "econnrefused",
    "enetunreach",
    "no such host",
];
const NO_WRITING: [&str; 4] = ["read-only file system", "erofs", "resource busy", "ebusy"];
const NOT_FOUND: [&str; 4] = ["no such file", "not found", "does not exist", "directory nonexistent"];
const GIT_STOPPED: [&str; 2] = ["unable to unlink", "would be overwritten"];
const MAX_PATHS_JUDGED: usize = 200;
const MAX_PATHS_NAMED: usize = 5;

/// A program that has ended.
pub(crate) struct Run<'a> {
    pub command_line: &'a str,
    pub output: &'a str,
    pub has_failed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Refusal {
    Network,
    Writing,
    Outside,
    Credential,
    Checkout,
}

impl Refusal {
    pub fn found_in(run: &Run<'_>, view: &View, rules: &Confinement) -> Vec<Self> {
        let output = run.output.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
        let words = || {
            let words = run.command_line.split(is_separator).chain(run.output.split(is_separator));
            words.filter(|word| !word.is_empty())
        };
        let resolve = |word: &str| match (word.strip_prefix("~/"), &rules.home) {
            (Some(rest), Some(home)) => real(&home.join(rest)).ok(),
            _ => real(&rules.workspace.base().join(word)).ok(),
        };
        let is_outside = |path: &Path| {
            let is_on_host = path.exists()
                || path.parent().is_some_and(|folder| folder.exists() && folder != Path::new(TEMPORARY));
            is_on_host && !view.shows(path) && !path.starts_with("/dev") && !path.starts_with("/proc")
        };
        let paths = words().filter(|word| {
            word.starts_with(['/', '~']) && word.len() > 1 && !word.starts_with("//")
                || word.starts_with("../")
        });
        let mut named = run.command_line.split(is_separator).take(MAX_PATHS_JUDGED).filter_map(resolve);
        [
            (
                Self::Network,
                !rules.network && (says(&NO_NETWORK) || (run.has_failed && run.command_line.contains("://"))),
            ),
            (Self::Writing, says(&NO_WRITING) || output.contains(SET_ASIDE)),
            (
                Self::Outside,
                (run.has_failed || says(&NOT_FOUND))
                    && paths.take(MAX_PATHS_JUDGED).filter_map(resolve).any(|path| is_outside(&path)),
            ),
            (Self::Checkout, says(&GIT_STOPPED) && !protected_in(run, view, rules).is_empty()),
            (Self::Credential, named.any(|path| path.ancestors().any(|above| view.hidden.contains(above)))),
        ]
        .into_iter()
        .filter_map(|(refusal, is_found)| is_found.then_some(refusal))
        .collect()
    }

    pub fn advice(self, run: &Run<'_>, view: &View, rules: &Confinement) -> String {
        let (table, paths) = (&rules.table, protected_in(run, view, rules));
        let (rule, setting) = match self {
            Self::Network => ("has no network, and reaches no service on this machine", "network = true"),
            Self::Writing => (
                "writes only in `allowed_directories` and its own /tmp, and never to credentials, convoke's config, \
                 the scripts of tools, or git's hooks and config",
                r#"write = ["PATH"]"#,
            ),
            Self::Checkout => {
                return format!(
                    "git can't replace {paths} for a confined program, so that stays as it was. To switch back to \
                     the branch that it came from, `git add` it first. To get work out of a stash, use \
                     `git restore --source=stash -- FILE...`"
                );
            }
            Self::Outside => (
                "sees only the project, the system and toolchains, and starts with an empty /tmp",
                r#"read = ["PATH"], write = ["PATH"]"#,
            ),
            Self::Credential => {
                ("is shown blanks in place of credentials and of the host's sockets", r#"read = ["PATH"]"#)
            }
        };
        let here = if self == Self::Writing && !paths.is_empty() {
            format!(" (here, {paths})")
        } else {
            String::new()
        };
        format!(
            "a confined program {rule}{here}. To allow more, the user can set `confine = {{ {setting} }}` under [{table}]"
        )
    }
}

/// The protected and hidden paths that a program's output names, as a list for a message.
fn protected_in(run: &Run<'_>, view: &View, rules: &Confinement) -> String {
    let base = rules.workspace.base();
    let words = run.output.split(is_separator).filter(|word| !word.is_empty()).take(MAX_PATHS_JUDGED);
    let paths: BTreeSet<_> = words
        .filter_map(|word| {
            let path = base.join(word);
            let kept =
                path.ancestors().find(|above| view.pinned.contains(*above) && !view.may_change(above))?;
            Some(format!("`{}`", kept.strip_prefix(base).unwrap_or(kept).display()))
        })
        .collect();
    Vec::from_iter(paths.into_iter().take(MAX_PATHS_NAMED)).join(", ")
}

/// Says that a file which a program made was renamed.
pub(super) fn set_aside(path: &Path, refused: &Path, table: &str) -> String {
    let (path, name) = (path.display(), refused.file_name().unwrap_or_default().display());
    format!(
        "{SET_ASIDE} `{path}`, so it was renamed `{name}`. `write`, in `confine` under [{table}], would allow it"
    )
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || "\"'`‘’;&|()<>=:,".contains(character)
}
