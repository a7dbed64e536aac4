//! What every tool that changes a file goes through: lock, read, check, write, report.

mod form;
mod places;
mod seen;

use convoke_domain::{FileChange, REDACTED};

pub(crate) use self::{
    form::plain,
    places::{line_of, lines_of, splice},
    seen::Seen,
};
use crate::{
    ToolContext, ToolError,
    syntax::{brackets, is_clojure},
    workspace::{Access, LockedFile},
};

/// One caller's change to one file, which stays locked until this is dropped.
pub(crate) struct Edit<'a> {
    file: LockedFile<'a>,
    caller: &'a ToolContext,
    before: Option<String>,
    /// Why the caller may not replace all of it.
    unseen: Option<&'static str>,
}

impl<'a> Edit<'a> {
    /// Begins on a file that exists.
    pub(crate) fn open(
        access: &'a Access<'a>,
        caller: &'a ToolContext,
        path: &str,
    ) -> Result<Self, ToolError> {
        Self::read(access, LockedFile::acquire(access, path)?, caller)
    }

    /// Begins on a file that may not exist.
    pub(crate) fn open_or_new(
        access: &'a Access<'a>,
        caller: &'a ToolContext,
        path: &str,
    ) -> Result<Self, ToolError> {
        let file = LockedFile::acquire(access, path)?;
        if file.exists() {
            Self::read(access, file, caller)
        } else {
            Ok(Self { file, caller, before: None, unseen: None })
        }
    }

    fn read(access: &Access<'_>, file: LockedFile<'a>, caller: &'a ToolContext) -> Result<Self, ToolError> {
        let before = file.read()?;
        let unseen = if caller.is_direct() {
            None
        } else if !Seen::by(caller).check(file.place.path(), &file.shown, before.as_bytes())? {
            Some("you have read only part of it as it is now; read all of it, or use `file_edit`")
        } else {
            (access.redactor.for_model(&before) != before)
                .then_some("it holds a secret that you were not shown; use `file_edit`")
        };
        Ok(Self { file, caller, before: Some(before), unseen })
    }

    /// The file's path, as a model should write it.
    pub(crate) fn path(&self) -> &str {
        &self.file.shown
    }

    /// The file's [plain] text.
    pub(crate) fn text(&self) -> String {
        plain(self.before.as_deref().unwrap_or_default())
    }

    /// Writes the [plain] text `edited` in the file's own form, and tells the model that `what` was done.
    pub(crate) fn save(self, edited: &str, what: &str) -> Result<String, ToolError> {
        let after = form::restore(self.before.as_deref().unwrap_or_default(), edited);
        self.write(after, what)
    }

    /// Like [`Self::save`], but a file that has no form yet gets `content` exactly.
    pub(crate) fn save_whole(self, content: String) -> Result<String, ToolError> {
        if let Some(why) = self.unseen {
            return Err(format!("`{}` was not overwritten: {why}", self.file.shown).into());
        }
        let verb = if self.before.is_some() { "overwritten" } else { "created" };
        let what = format!("{verb} with {} line(s)", content.lines().count());
        match &self.before {
            Some(before) if before.contains('\n') || before.starts_with('\u{feff}') => {
                self.save(&plain(&content), &what)
            }
            _ => self.write(content, &what),
        }
    }

    fn write(self, after: String, what: &str) -> Result<String, ToolError> {
        let Self { file, caller, before, unseen } = self;
        if before.as_ref() == Some(&after) {
            return Ok(format!("`{}`: unchanged, as it already has that text.", file.shown));
        }
        if after.contains('\0') {
            return Err("the text has a NUL character, which would make the file binary".into());
        }
        if is_clojure(&file.shown)
            && let Err(fault) = brackets::check(&after)
            && brackets::check(before.as_deref().unwrap_or_default()).is_ok()
        {
            return Err(
                format!("`{}` would be unbalanced, so nothing was written: {fault}", file.shown).into()
            );
        }
        let marks = |text: &str| text.matches(REDACTED).count();
        if !caller.is_direct() && marks(&after) > before.as_deref().map_or(0, marks) {
            let why = "stands for a secret that you were not shown, and can't be written in its place";
            return Err(
                format!("`{REDACTED}` {why}; leave that text as it is, or read it from a variable").into()
            );
        }
        file.write(&after)?;
        let known = if unseen.is_none() { 0..after.len() } else { 0..0 };
        Seen::note(caller, file.place.path(), after.as_bytes(), known);
        let mut change = FileChange::new(&file.shown, before, Some(after));
        change.is_in_project = true;
        caller.file_changed(change);
        Ok(format!("`{}`: {what}.", file.shown))
    }
}
