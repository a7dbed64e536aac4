//! Variables, and where each was set.

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
};

use crate::{dotenv, error::Result, source::Source};

/// The variables that a config may read. It is a copy: the process's own are never changed.
#[derive(Clone, Default)]
pub struct Environment {
    /// The most trusted first.
    layers: Vec<Layer>,
    /// The secrets in files of variables that set nothing here.
    pub(crate) other_secrets: Vec<String>,
}

#[derive(Clone)]
struct Layer {
    /// The `.env`; `None` for the real environment.
    file: Option<PathBuf>,
    values: HashMap<String, String>,
}

/// One setting of a variable.
#[derive(Clone, Copy)]
pub(crate) struct Variable<'a> {
    pub value: &'a str,
    pub file: Option<&'a Path>,
    /// How little its source is trusted: 0 for the real environment, and more for each `.env`.
    pub distance: usize,
}

impl Environment {
    /// This process's variables, less any that are not Unicode.
    pub fn of_process() -> Self {
        Self::from_pairs(
            std::env::vars_os()
                .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
        )
    }

    /// An environment with these variables in place of the process's.
    pub fn from_pairs<N: Into<String>, V: Into<String>>(pairs: impl IntoIterator<Item = (N, V)>) -> Self {
        let values = pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { layers: vec![Layer { file: None, values }], other_secrets: Vec::new() }
    }

    /// Adds the `.env` of `directory`, if it has one, ahead of any that was added before.
    pub(crate) fn read_dotenv(&mut self, directory: &Path, cwd: &Path) -> Result<()> {
        let path = directory.join(".env");
        // A folder of this name is a Python environment.
        if path.is_file() && self.layers.iter().all(|layer| layer.file.as_ref() != Some(&path)) {
            let values = dotenv::parse(&Source::read(&path, cwd)?)?.into_iter().collect();
            let position = self.layers.partition_point(|layer| layer.file.is_none());
            self.layers.insert(position, Layer { file: Some(path), values });
        }
        Ok(())
    }

    /// Each `.env` that was read.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.layers.iter().filter_map(|layer| layer.file.as_deref())
    }

    /// Every name that is set anywhere. One may come more than once.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.layers.iter().flat_map(|layer| layer.values.keys()).map(String::as_str)
    }

    /// The variables that no `.env` set.
    pub(crate) fn real(&self) -> impl Iterator<Item = (&String, &String)> {
        self.layers.iter().filter(|layer| layer.file.is_none()).flat_map(|layer| &layer.values)
    }

    /// Every setting of every variable, with its name.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, Variable<'_>)> {
        self.names().flat_map(|name| self.settings(name).map(move |setting| (name, setting)))
    }

    /// The setting of `name` that wins.
    pub(crate) fn get(&self, name: &str) -> Option<Variable<'_>> {
        self.settings(name).next()
    }

    /// Every setting of `name` that is not blank, the most trusted first.
    pub(crate) fn settings(&self, name: &str) -> impl Iterator<Item = Variable<'_>> {
        self.layers.iter().enumerate().filter_map(move |(distance, layer)| {
            let value = layer.values.get(name).filter(|value| !value.trim().is_empty())?;
            Some(Variable { value, file: layer.file.as_deref(), distance })
        })
    }
}

impl<'a> Variable<'a> {
    /// The value without the quotes and white space that pasting leaves around it.
    pub fn bare(self) -> &'a str {
        self.value.trim_matches(|c: char| c.is_whitespace() || "\"'“”‘’\u{feff}\u{200b}".contains(c))
    }

    /// The value as a path, which starts at the `.env` that set it, or else at `cwd`.
    pub fn path(self, cwd: &Path) -> PathBuf {
        self.file.and_then(Path::parent).unwrap_or(cwd).join(self.value)
    }

    /// Where it was set, for a message.
    pub fn origin(self) -> String {
        self.file.map_or_else(|| "the environment".to_owned(), |file| file.display().to_string())
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}
