//! The files that a folder or a glob stands for.

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use convoke_documents::Format;
use globset::{GlobBuilder, GlobSet};
use ignore::{DirEntry, WalkBuilder};

use crate::error::Problem;

/// Never a user's work, whatever a glob says.
const RECORDS: [&str; 2] = [".git", ".convoke"];

#[derive(Debug)]
pub(crate) struct Selection {
    /// The real path of the folder, or of what comes before a glob's first wildcard.
    root: PathBuf,
    /// What rows call the root.
    shown_root: PathBuf,
    /// What follows the root, as it was written and compiled.
    glob: Option<(String, GlobSet)>,
}

impl Selection {
    /// `None` for what is neither, nor a lone document. A file or a folder whose name has brackets in it is just that.
    pub(crate) fn of(path: &Path) -> Result<Option<Self>, Problem> {
        if is_document(path) {
            let real = path.canonicalize().map_err(Problem::Unreadable)?;
            let name = real.file_name().unwrap_or_default().to_string_lossy();
            return Self::within(real.parent().unwrap_or(&real).to_owned(), globset::escape(&name)).map(Some);
        }
        let is_wild = |name: Component<'_>| name.as_os_str().to_string_lossy().contains(['*', '?', '[', '{']);
        let mut so_far = PathBuf::new();
        let first_wild = path.components().position(|name| {
            so_far.push(name);
            is_wild(name) && so_far.symlink_metadata().is_err()
        });
        let Some(plain) = first_wild.or(path.is_dir().then_some(usize::MAX)) else { return Ok(None) };
        let folder: PathBuf = path.components().take(plain).collect();
        let pattern = with_slashes(&path.components().skip(plain).collect::<PathBuf>());
        Self::within(folder, pattern).map(Some)
    }

    fn within(folder: PathBuf, pattern: String) -> Result<Self, Problem> {
        let root = Path::new(".").join(&folder).canonicalize().map_err(Problem::Unreadable)?;
        // However the folder is spelled, its rows are the same, and so are not paid for again.
        let here = env::current_dir().and_then(|here| here.canonicalize()).ok();
        let shown_root = here.and_then(|here| root.strip_prefix(here).ok()).map_or(folder, Path::to_owned);
        let glob =
            (!pattern.is_empty()).then(|| compile(&pattern).map(|glob| (pattern, glob))).transpose()?;
        Ok(Self { root, shown_root, glob })
    }

    /// Whether the real `path` is among the files, before any is left out.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        let inside = path.strip_prefix(&self.root);
        inside.is_ok_and(|inside| self.glob.as_ref().is_none_or(|(_, glob)| glob.is_match(inside)))
    }

    /// As in a shell, a name that begins with a dot has to be asked for.
    pub(super) fn hides(&self, path: &Path) -> bool {
        let has_dot = |path: &Path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        has_dot(self.inside(path))
            && !self.glob.as_ref().is_some_and(|(pattern, _)| has_dot(pattern.as_ref()))
    }

    pub(super) fn shown(&self, path: &Path) -> String {
        with_slashes(&self.shown_root.join(self.inside(path)))
    }

    /// All that it covers but folders and what git ignores, in the order of their names.
    pub(super) fn entries(&self) -> impl Iterator<Item = Result<DirEntry, ignore::Error>> {
        // Whoever asks for nothing but ignored files, such as `logs/*.log`, means them.
        self.walk(self.walk(true).next().is_some())
    }

    fn walk(&self, follows_git: bool) -> impl Iterator<Item = Result<DirEntry, ignore::Error>> {
        let pattern = self.glob.as_ref().map(|(pattern, _)| pattern);
        let walk = WalkBuilder::new(&self.root)
            .standard_filters(follows_git)
            .hidden(false)
            .ignore(false)
            // In a repository, this keeps out the rules of the folders above it.
            .require_git(self.root.ancestors().any(|folder| folder.join(".git").exists()))
            .max_depth(pattern.filter(|glob| !glob.contains("**")).map(|glob| glob.split('/').count()))
            .filter_entry(|entry| !RECORDS.iter().any(|name| entry.file_name() == *name))
            .sort_by_file_name(Ord::cmp)
            .build();
        walk.filter(|entry| match entry {
            Ok(entry) => entry.file_type().is_some_and(|kind| !kind.is_dir()) && self.covers(entry.path()),
            // Git, too, passes over a rule that it can't parse.
            Err(error) => error.is_io(),
        })
    }

    fn inside<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}

/// A page can also be read as lines of text.
pub(crate) fn is_document(path: &Path) -> bool {
    Format::of(&path.to_string_lossy(), &[]).is_some_and(|format| format != Format::Html) && path.is_file()
}

fn compile(pattern: &str) -> Result<GlobSet, Problem> {
    // Unlike a lone matcher, a set reports a glob that is too complex instead of panicking.
    (GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build())
        .and_then(|glob| GlobSet::builder().add(glob).build())
        .map_err(|error| Problem::BadGlob(error.kind().to_string()))
}

fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
