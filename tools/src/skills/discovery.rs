//! Finds the skills in the folders that a config names.

use std::{
    collections::{HashSet, VecDeque},
    fs,
    path::{Path, PathBuf},
};

use crate::ToolError;

const FILE_NAMES: [&str; 2] = ["SKILL.md", "skill.md"];
const MAX_DEPTH: usize = 6;
const MAX_FOLDERS: usize = 10_000;
const MAX_SKILLS: usize = 1000;

/// A folder that holds a skill.
pub(super) struct Found {
    /// Its real path.
    pub(super) folder: PathBuf,
    /// Its SKILL.md, by the path that led to it.
    pub(super) file: PathBuf,
}

/// Each skill that is one of `folders` or below one, those of earlier folders first. It blocks.
///
/// It follows links to folders, since installers link one copy of a skill into each tool's folder.
pub(super) fn find(folders: &[PathBuf]) -> Result<Vec<Found>, ToolError> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for top in folders {
        let mut pending = VecDeque::from([(top.clone(), 0)]);
        while let Some((path, depth)) = pending.pop_front() {
            let unreadable = |error| format!("can't read `{}`: {error}", path.display());
            let folder = path.canonicalize().map_err(unreadable)?;
            if !seen.insert(folder.clone()) {
                continue;
            }
            let mut files = FILE_NAMES.iter().map(|name| path.join(name));
            if let Some(file) = files.find(|file| file.symlink_metadata().is_ok()) {
                found.push(Found { folder, file });
            } else if depth < MAX_DEPTH {
                let entries = fs::read_dir(&path).map_err(unreadable)?.flatten().map(|entry| entry.path());
                let mut below: Vec<_> =
                    entries.filter(|path| path.is_dir() && !is_generated(path)).take(MAX_FOLDERS).collect();
                below.sort();
                pending.extend(below.into_iter().map(|path| (path, depth + 1)));
            }
            if seen.len() + pending.len() > MAX_FOLDERS || found.len() > MAX_SKILLS {
                let limits = format!("{MAX_SKILLS} skills or {MAX_FOLDERS} folders");
                return Err(format!("with `{}` there are over {limits}; name fewer", top.display()).into());
            }
        }
    }
    Ok(found)
}

/// Whether `path` is made by a program, and so is no part of a skill even when it lies in one.
pub(super) fn is_generated(path: &Path) -> bool {
    let names = [".git", ".convoke", ".venv", "venv", "node_modules", "__pycache__", "__MACOSX"];
    path.file_name().is_some_and(|name| names.iter().any(|generated| name == *generated))
}
