//! The `.gitignore` rules in force at one point of a walk.

use std::{io::Read, path::Path};

use cap_std::{ambient_authority, fs::Dir};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{Place, access::open_without_waiting};

const MAX_FILE_BYTES: u64 = 256 * 1024;

/// One set of rules for each directory entered, outermost first.
#[derive(Default)]
pub(super) struct Ignores(Vec<Gitignore>);

impl Ignores {
    /// The rules of the directories above `start`, up to the top of its repository or project.
    pub(super) fn above(start: &Place<'_>, base: &Path) -> Self {
        let root = &start.root.path;
        let repository = start.path.ancestors().find(|folder| folder.join(".git").exists());
        let top = repository.unwrap_or(if root.starts_with(base) { base } else { root });
        let folders: Vec<_> = start.path.ancestors().take_while(|folder| folder.starts_with(top)).collect();
        let mut ignores = Self::default();
        for (inner, outer) in folders.iter().zip(folders.iter().skip(1)).rev() {
            if let Ok(folder) = Dir::open_ambient_dir(outer, ambient_authority()) {
                ignores.enter(&folder, outer);
            }
            // Whoever names an ignored directory wants to see what is in it.
            if ignores.ignores(inner, true) {
                ignores.0.clear();
            }
        }
        ignores
    }

    pub(super) fn enter(&mut self, folder: &Dir, path: &Path) {
        self.0.push(read(folder, path).unwrap_or_else(Gitignore::empty));
    }

    pub(super) fn leave(&mut self) {
        self.0.pop();
    }

    pub(super) fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.0.iter().rev().map(|rules| rules.matched(path, is_dir));
        path.ends_with(".git") || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|v| v.is_ignore())
    }
}

fn read(folder: &Dir, path: &Path) -> Option<Gitignore> {
    let name = Path::new(".gitignore");
    folder.symlink_metadata(name).ok().filter(|file| file.is_file())?;
    let mut bytes = Vec::new();
    convoke_domain::saved::reader(open_without_waiting(folder, name).ok()?.take(MAX_FILE_BYTES), None)
        .read_to_end(&mut bytes)
        .ok()?;
    let mut rules = GitignoreBuilder::new(path);
    for line in String::from_utf8_lossy(&bytes).lines() {
        // Git, too, skips a line that it can't parse.
        rules.add_line(None, line).ok();
    }
    rules.build().ok()
}
