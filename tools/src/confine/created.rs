//! What a tool's programs have created themselves, and so may go on changing and removing.
//!
//! The user may have made a file while a program ran, so nothing is left open that holds a secret or a hook.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use convoke_domain::secrets::{in_private_variable, is_secret_variable};
use parking_lot::Mutex;

use super::scan::{Kind, Version, version};
use crate::git::{self, GitUser};

const MAX_SETTINGS_BYTES: u64 = 64 << 10;

/// Each path, as it was when the last program ended.
#[derive(Default)]
pub(super) struct Created(Mutex<HashMap<PathBuf, Version>>);

impl Created {
    /// Takes note of `paths`, which were not hidden or protected when a program started, and would be now.
    pub fn note<'a>(&self, paths: impl Iterator<Item = &'a Path>) {
        let mut created = self.0.lock();
        created.retain(|path, _| path.exists());
        created.extend(paths.filter_map(|path| Some((path.to_owned(), stamp(path)?))));
    }

    /// Whether `path` needs neither hiding nor protecting.
    pub fn is_open(&self, path: &Path, kind: Kind, user: &GitUser) -> bool {
        let noted = self.0.lock().get(path).copied();
        noted.is_some_and(|noted| stamp(path) == Some(noted))
            && match kind {
                Kind::GitDirectory => git::active_controls(path, user).is_empty(),
                Kind::Config => true,
                Kind::Credential => holds_only_settings(path),
                Kind::Record | Kind::RecordFolder | Kind::Socket => false,
            }
    }
}

/// A git directory changes on every use, so a folder is known by its inode alone.
fn stamp(path: &Path) -> Option<Version> {
    let file = path.symlink_metadata().ok()?;
    let (inode, ..) = version(&file);
    Some(if file.is_dir() { (inode, 0, 0) } else { version(&file) })
}

fn holds_only_settings(path: &Path) -> bool {
    let is_setting = |line: &str| {
        line.split_once('=').is_some_and(|(name, value)| {
            let (name, value) = (name.trim(), value.trim().trim_matches(['"', '\'']));
            !is_secret_variable(name, value) && in_private_variable(name, value).is_empty()
        })
    };
    path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() < MAX_SETTINGS_BYTES)
        && std::fs::read_to_string(path).is_ok_and(|text| {
            text.lines()
                .map(str::trim)
                .all(|line| line.is_empty() || line.starts_with('#') || is_setting(line))
        })
}
