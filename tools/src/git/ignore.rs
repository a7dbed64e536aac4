//! Keeps convoke's records out of git.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use rustix::fs::OFlags;

use super::{common_directory, directory_of, read};
use crate::workspace::OWN_FOLDER;

const STICKY: u32 = 0o1000;

/// Has git ignore the files whose paths begin with `prefix`, which are about to be made or opened.
///
/// A folder of convoke's own gets a `.gitignore`. Elsewhere the repository's `info/exclude` is used, which is no
/// file of the project's; with no repository yet, only a `.gitignore` will do.
pub fn ignore_records(prefix: &Path) -> io::Result<()> {
    let Some((folder, name)) = prefix.parent().zip(prefix.file_name()) else { return Ok(()) };
    let is_own = folder.ends_with(OWN_FOLDER);
    fs::create_dir_all(folder)?;
    let folder = folder.canonicalize()?;
    let beside = format!("{}*", pattern(name.as_ref()));
    if is_own {
        // The folder may come to hold the user's own files, so not all of it is ignored.
        return add_lines(&folder.join(".gitignore"), &["/.gitignore", &beside]);
    }
    match folder.ancestors().find_map(|top| Some((folder.strip_prefix(top).ok()?, directory_of(top)?))) {
        Some((within, directory)) => {
            let info = common_directory(&directory).join("info");
            fs::create_dir_all(&info)?;
            add_lines(&info.join("exclude"), &[&format!("{}*", pattern(&within.join(name)))])
        }
        // A shared folder such as /tmp is nobody's project.
        None if prefix.exists() || folder.metadata()?.permissions().mode() & STICKY != 0 => Ok(()),
        None => add_lines(&folder.join(".gitignore"), &[&beside]),
    }
}

/// The pattern that matches the relative `path` and nothing else, in an ignore file or an attributes file.
pub(crate) fn pattern(path: &Path) -> String {
    let mut pattern = "/".to_owned();
    for character in path.to_string_lossy().chars() {
        match character {
            '*' | '?' | '[' | '\\' => pattern.extend(['\\', character]),
            // White space ends a pattern in an attributes file.
            _ if character.is_ascii_whitespace() => pattern.push('?'),
            _ => pattern.push(character),
        }
    }
    pattern
}

fn add_lines(file: &Path, lines: &[&str]) -> io::Result<()> {
    let text = read(file);
    let missing = lines.iter().filter(|line| text.lines().all(|known| known != **line));
    let missing: String = missing.flat_map(|line| [line, "\n"]).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut file = OpenOptions::new().append(true).create(true).custom_flags(flags).open(file)?;
    file.write_all(format!("{gap}{missing}").as_bytes())
}
