//! Visits a tree in order of name, in bounded memory.
//!
//! `ignore`'s own walker goes by path, so it can't be held to a directory's handle.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use cap_std::fs::FileType;

use super::{Access, Place, ignores::Ignores, secrets::Secrets};
use crate::ToolError;

const MAX_DEPTH: usize = 64;
/// A larger directory is read again for each batch of this many names.
const NAMES_AT_ONCE: usize = 32 * 1024;

type Hides = fn(&Secrets<'_>, &Path) -> bool;

/// What to visit.
pub(crate) struct Walk<'a> {
    pub(crate) path: Option<&'a str>,
    pub(crate) recursive: bool,
    pub(crate) include_ignored: bool,
}

/// A file or directory that a walk came to.
pub(crate) struct Entry<'a> {
    /// Where it leads.
    pub(crate) place: Place<'a>,
    /// Its path, as a model should write it.
    pub(crate) shown: String,
    /// Its absolute path, which differs from its place if it is a link.
    pub(crate) path: PathBuf,
    /// Where the walk began.
    pub(crate) start: &'a Path,
    pub(crate) kind: FileType,
}

impl Walk<'_> {
    /// Calls `visit` until it breaks. Returns how many directories could not be entered.
    pub(crate) fn run(
        &self,
        access: &Access<'_>,
        visit: impl FnMut(Entry<'_>) -> Result<ControlFlow<()>, ToolError>,
    ) -> Result<usize, ToolError> {
        self.run_entering(access, |_| true, visit)
    }

    /// The same, but it goes only into the directories that it `enters`.
    pub(crate) fn run_entering(
        &self,
        access: &Access<'_>,
        enters: impl Fn(&Entry<'_>) -> bool,
        visit: impl FnMut(Entry<'_>) -> Result<ControlFlow<()>, ToolError>,
    ) -> Result<usize, ToolError> {
        self.run_hiding(access, |secrets, path| secrets.covers(path), enters, visit)
    }

    /// The same for a caller that takes only names, and may be told those of credential files.
    pub(crate) fn run_for_names(
        &self,
        access: &Access<'_>,
        visit: impl FnMut(Entry<'_>) -> Result<ControlFlow<()>, ToolError>,
    ) -> Result<usize, ToolError> {
        self.run_hiding(access, |secrets, path| secrets.covers_name(path), |_| true, visit)
    }

    fn run_hiding(
        &self,
        access: &Access<'_>,
        hides: Hides,
        enters: impl Fn(&Entry<'_>) -> bool,
        mut visit: impl FnMut(Entry<'_>) -> Result<ControlFlow<()>, ToolError>,
    ) -> Result<usize, ToolError> {
        let mut skipped = 0;
        for start in access.starts(self.path)? {
            let failed = |error| access.explain(&start, error);
            let kind = start.metadata().map_err(failed)?.file_type();
            let flow = if kind.is_dir() {
                start.open_dir().map_err(failed)?;
                let ignores = (!self.include_ignored).then(|| Ignores::above(&start, &access.layout.base));
                let (enters, skipped) = (&|entry: &Entry<'_>| self.recursive && enters(entry), &mut skipped);
                Walker { access, start: &start.path, enters, hides, ignores, skipped, visit: &mut visit }
                    .descend(&start, 0)?
            } else {
                let (shown, path) = (access.show(&start.path), start.path.clone());
                visit(Entry { place: start.clone(), shown, path, start: &start.path, kind })?
            };
            if flow.is_break() {
                break;
            }
        }
        Ok(skipped)
    }
}

struct Walker<'a, F> {
    access: &'a Access<'a>,
    start: &'a Path,
    enters: &'a dyn Fn(&Entry<'_>) -> bool,
    hides: Hides,
    ignores: Option<Ignores>,
    skipped: &'a mut usize,
    visit: F,
}

impl<'a, F: FnMut(Entry<'_>) -> Result<ControlFlow<()>, ToolError>> Walker<'a, F> {
    fn descend(&mut self, folder: &Place<'a>, depth: usize) -> Result<ControlFlow<()>, ToolError> {
        let Some(dir) = folder.open_dir().ok().filter(|_| depth <= MAX_DEPTH) else {
            *self.skipped += 1;
            return Ok(ControlFlow::Continue(()));
        };
        if let Some(ignores) = &mut self.ignores {
            ignores.enter(&dir, &folder.path);
        }
        // Holding no handle on the way down keeps a walk to a few open files.
        drop(dir);
        let mut after = Some(OsString::new());
        while let Some(last) = after {
            let Ok(names) = self.names_after(folder, &last) else {
                self.access.check()?;
                *self.skipped += 1;
                break;
            };
            after = names.keys().next_back().filter(|_| names.len() == NAMES_AT_ONCE).cloned();
            for (name, kind) in names {
                let place = Place { root: folder.root, path: folder.path.join(name) };
                if self.step(place, kind, depth)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        if let Some(ignores) = &mut self.ignores {
            ignores.leave();
        }
        Ok(ControlFlow::Continue(()))
    }

    fn names_after(&self, folder: &Place<'_>, last: &OsString) -> io::Result<BTreeMap<OsString, FileType>> {
        let mut names = BTreeMap::new();
        for entry in folder.open_dir()?.entries()? {
            self.access.check()?;
            let entry = entry?;
            let name = entry.file_name();
            if name > *last {
                names.insert(name, entry.file_type()?);
            }
            if names.len() > NAMES_AT_ONCE {
                names.pop_last();
            }
        }
        Ok(names)
    }

    fn step(&mut self, place: Place<'a>, kind: FileType, depth: usize) -> Result<ControlFlow<()>, ToolError> {
        self.access.check()?;
        let Some(entry) = self.entry(place.clone(), kind) else {
            return Ok(ControlFlow::Continue(()));
        };
        let is_real_dir = entry.kind.is_dir() && entry.place.path == entry.path;
        let is_entered = is_real_dir && (self.enters)(&entry);
        let flow = (self.visit)(entry)?;
        // A link to a directory is not entered: it may loop, and its target has a name of its own.
        if flow.is_continue() && is_entered {
            return self.descend(&place, depth + 1);
        }
        Ok(flow)
    }

    /// Leaves out secrets, ignored files, and links that lead out or nowhere.
    fn entry(&self, mut place: Place<'a>, mut kind: FileType) -> Option<Entry<'a>> {
        let path = place.path.clone();
        // Some file systems leave the kind out of a listing.
        if kind == FileType::unknown() {
            kind = place.metadata().ok()?.file_type();
        }
        let is_ignored = self.ignores.as_ref().is_some_and(|rules| rules.ignores(&path, kind.is_dir()));
        if is_ignored || self.access.unlisted.contains(&path) || (self.hides)(&self.access.secrets, &path) {
            return None;
        }
        let shown = self.access.show(&path);
        if kind.is_symlink() {
            place = self.access.judge(&path, &shown).ok()?;
            kind = place.metadata().ok()?.file_type();
        }
        Some(Entry { place, shown, path, start: self.start, kind })
    }
}
