//! What tools never show: credential files, the loom, and other names for them.

use std::{
    cell::OnceCell,
    collections::HashSet,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;
use convoke_domain::secrets::{is_credential_file, is_credential_folder, is_dotenv};

use super::{Layout, paths};

const MAX_ENTRIES_SEARCHED: usize = 1_000_000;

/// A file's device and inode, which all its names share.
type Identity = (u64, u64);

/// The secrets as they are during one call.
pub(super) struct Secrets<'a> {
    layout: &'a Layout,
    prefixes: Vec<PathBuf>,
    /// Where the project's own `.env` leads, if it is a link.
    env_targets: Vec<PathBuf>,
    identities: OnceCell<Option<HashSet<Identity>>>,
}

impl<'a> Secrets<'a> {
    pub(super) fn new(layout: &'a Layout) -> Self {
        let prefixes = layout.hidden_prefixes();
        let homes = layout.roots.iter().map(|root| &root.path).chain([&layout.base]);
        let env_targets = homes.filter_map(|home| home.join(".env").canonicalize().ok()).collect();
        Self { layout, prefixes, env_targets, identities: OnceCell::new() }
    }

    /// Whether the absolute `path` is a secret or is inside one.
    pub(super) fn covers(&self, path: &Path) -> bool {
        // An allowed directory is not judged by its own name, nor by those above it.
        let root = self.layout.root_of(path).map(|root| root.path.as_path());
        let mut folders = path.ancestors().take_while(|folder| root.is_some_and(|root| root != *folder));
        self.covers_name(path)
            || (is_credential_file(path) && !path.is_dir())
            || folders.any(is_credential_folder)
    }

    /// Whether not even the name of the absolute `path` is shown: that of a `.env`, or of a loom's file.
    pub(super) fn covers_name(&self, path: &Path) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        let inside = self.layout.root_of(path).and_then(|root| path.strip_prefix(&root.path).ok());
        inside.map_or_else(|| path.file_name().is_some_and(is_dotenv), |inside| inside.iter().any(is_dotenv))
            || path.iter().zip(path.iter().skip(1)).any(|(folder, name)| is_default_loom(folder, name))
            || self.prefixes.iter().any(|prefix| bytes.starts_with(prefix.as_os_str().as_encoded_bytes()))
            || self.env_targets.iter().any(|target| target == path)
    }

    /// Whether `file` is a hard link to a secret, or `None` if that can't be told.
    pub(super) fn is_linked(&self, file: &Metadata, stopped: impl Fn() -> bool) -> Option<bool> {
        if file.nlink() <= 1 {
            return Some(false);
        }
        let identities = self.identities.get_or_init(|| self.find_identities(stopped)).as_ref()?;
        Some(identities.contains(&(file.dev(), file.ino())))
    }

    /// A file does not know its other names, so this looks for every secret that has more than one.
    fn find_identities(&self, stopped: impl Fn() -> bool) -> Option<HashSet<Identity>> {
        let mut found: HashSet<_> =
            self.env_targets.iter().filter_map(|path| linked_identity(path)).collect();
        let roots = self.layout.roots.iter().map(|root| root.path.as_path());
        let homes = self.prefixes.iter().filter_map(|prefix| prefix.parent()).chain([&*self.layout.base]);
        let outside = homes.filter(|home| self.layout.root_of(home).is_none());
        let mut pending: Vec<PathBuf> = roots.chain(outside).map(Path::to_owned).collect();
        let mut searched = 0;
        while let Some(folder) = pending.pop() {
            let is_allowed = self.layout.root_of(&folder).is_some();
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                searched += 1;
                if searched > MAX_ENTRIES_SEARCHED || stopped() {
                    return None;
                }
                let path = entry.path();
                let is_secret = self.covers(&path);
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    // A directory called `.env` is a Python environment, whose packages are often hard links.
                    if !is_dotenv(&entry.file_name())
                        && (is_allowed || is_secret || path.ends_with(".convoke"))
                    {
                        pending.push(path);
                    }
                } else if is_secret {
                    found.extend(linked_identity(&path));
                }
            }
        }
        Some(found)
    }
}

impl Layout {
    /// What the real paths of the loom's files begin with.
    pub(super) fn hidden_prefixes(&self) -> Vec<PathBuf> {
        let mut prefixes = Vec::new();
        for path in &self.hidden {
            // When the loom is a link, some of its files sit beside the link and some beside the target.
            let beside = path.parent().zip(path.file_name());
            prefixes.extend(beside.and_then(|(parent, name)| Some(paths::real(parent).ok()?.join(name))));
            prefixes.extend(paths::real(path));
        }
        prefixes.dedup();
        prefixes
    }
}

fn linked_identity(path: &Path) -> Option<Identity> {
    let file = Metadata::from_just_metadata(fs::metadata(path).ok()?);
    (file.nlink() > 1).then(|| (file.dev(), file.ino()))
}

// Names are compared without case, as some file systems do.
fn starts_with(name: &OsStr, start: &str) -> bool {
    name.as_encoded_bytes().get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
}

fn is_default_loom(folder: &OsStr, name: &OsStr) -> bool {
    folder.eq_ignore_ascii_case(".convoke") && starts_with(name, "loom.db")
}
