//! A file's text, and errors that point into it.

use std::{fmt, fs::File, io::Read, ops::Range, path::Path};

use convoke_domain::saved::{self, NotText};

use crate::{
    error::{ConfigError, Excerpt, Result},
    redact,
};

const MAX_BYTES: u64 = 16 << 20;

/// Bytes of a [`Source`].
pub(crate) type Span = Range<usize>;

/// A file's text, with no byte-order mark and plain line ends.
#[derive(Default)]
pub(crate) struct Source {
    name: String,
    pub text: String,
}

impl Source {
    pub fn unnamed(text: &str) -> Self {
        Self { name: String::new(), text: text.to_owned() }
    }

    /// Reads `path`, which errors will name from `cwd`.
    pub fn read(path: &Path, cwd: &Path) -> Result<Self> {
        let name = path.strip_prefix(cwd).unwrap_or(path).display().to_string();
        let mut bytes = Vec::new();
        File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(
            |why| {
                ConfigError::new(
                    format!("can't read {}: {why}", path.display()),
                    "check that it is a file, and that you may read it",
                )
            },
        )?;
        if bytes.len() as u64 > MAX_BYTES {
            let problem = format!("{name} is larger than {} MiB", MAX_BYTES >> 20);
            return Err(ConfigError::new(problem, "check that it is the right file"));
        }
        let text = saved::text(&bytes).map_err(|NotText { line }| {
            ConfigError::new(format!("{name} is not UTF-8 text on line {line}"), "save it as UTF-8")
        })?;
        Ok(Self { name, text })
    }

    /// An error at `span` of a TOML file.
    pub fn error(&self, span: Span, problem: impl AsRef<str>, fix: impl AsRef<str>) -> ConfigError {
        self.locate(span, ConfigError::new(problem, fix))
    }

    /// Points `error` at `span` of a TOML file.
    pub fn locate(&self, span: Span, error: ConfigError) -> ConfigError {
        error.showing(self.excerpt(span, redact::toml_line))
    }

    /// The line on which `span` starts, passed through `mask`.
    pub fn excerpt(&self, span: Span, mask: fn(&str) -> String) -> Excerpt {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(span.start));
        let head = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.split('\n').next().unwrap_or_default();
        Excerpt {
            file: self.name.clone(),
            line: before.matches('\n').count(),
            column: head.chars().count(),
            // The space gives an error at the line's end something to point at.
            text: mask(&format!("{head}{tail} ")),
            marked: head.len()..head.len() + tail.floor_char_boundary(span.len()),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("name", &self.name).finish_non_exhaustive()
    }
}
