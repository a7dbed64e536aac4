//! File names that look the same and differ in their bytes.
//!
//! macOS stores an accent as a separate mark, and puts a narrow no-break space in a screenshot's name. A model
//! writes neither.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use unicode_normalization::UnicodeNormalization;

/// `text` with its accents composed and its no-break spaces plain.
pub(crate) fn as_typed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.nfc().map(|c| if matches!(c, '\u{a0}' | '\u{202f}') { ' ' } else { c }).collect()
}

/// `base` and then `path`, in which a name that does not exist is replaced by the only one that looks the same.
pub(super) fn as_stored(base: &Path, path: &str) -> PathBuf {
    if path.is_ascii() && !path.contains(' ') {
        return base.join(path);
    }
    let mut stored = base.to_owned();
    for name in Path::new(path) {
        let is_missing = stored.join(name).symlink_metadata().is_err();
        let alike = is_missing.then(|| only_alike(&stored, name)).flatten();
        stored.push(alike.as_deref().unwrap_or(name));
    }
    stored
}

fn only_alike(folder: &Path, name: &OsStr) -> Option<OsString> {
    let wanted = as_typed(name.to_str()?);
    let names = folder.read_dir().ok()?.filter_map(|entry| Some(entry.ok()?.file_name()));
    let mut alike = names.filter(|name| name.to_str().is_some_and(|name| as_typed(name) == wanted));
    alike.next().filter(|_| alike.next().is_none())
}
