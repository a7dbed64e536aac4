//! Where a path really leads.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

const MAX_LINKS: usize = 40;

/// The absolute `path` with its links followed, even if its end does not exist.
///
/// A `..` after a missing directory stays in the result, where it can't be opened.
pub(crate) fn real(path: &Path) -> io::Result<PathBuf> {
    let mut head = path.to_owned();
    let mut tail = Vec::new();
    let mut links = 0;
    loop {
        let error = match head.canonicalize() {
            Ok(mut real) => {
                real.extend(tail.iter().rev());
                return Ok(real);
            }
            Err(error) => error,
        };
        let target = fs::read_link(&head);
        let last = head.components().next_back().map(|last| last.as_os_str().to_owned());
        if !head.pop() || links == MAX_LINKS {
            return Err(error);
        }
        match target {
            Ok(target) => {
                head.push(target);
                links += 1;
            }
            Err(_) => tail.extend(last),
        }
    }
}

/// Each link that resolving the absolute `path` passes, with its target, and where it ends.
pub(crate) fn links_on_the_way(path: &Path) -> (Vec<(PathBuf, PathBuf)>, PathBuf) {
    let (mut links, mut real, mut rest) = (Vec::new(), PathBuf::new(), path.to_owned());
    loop {
        let mut components = rest.components();
        let Some(component) = components.next() else { return (links, real) };
        let mut after = components.as_path().to_owned();
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            _ => {
                real.push(component);
                if let Some(target) = fs::read_link(&real).ok().filter(|_| links.len() < MAX_LINKS) {
                    after = target.join(after);
                    links.push((real.clone(), target));
                    real.pop();
                }
            }
        }
        rest = after;
    }
}

/// Whether `path` only ever goes down.
pub(super) fn is_direct(path: &Path) -> bool {
    path.components().all(|component| component != Component::ParentDir)
}

/// `path` as text on one line, so that a file's name can't pass for a second result.
pub(super) fn printable(path: &Path) -> String {
    let mut text = String::new();
    for character in path.to_string_lossy().chars() {
        if character.is_control() {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}
