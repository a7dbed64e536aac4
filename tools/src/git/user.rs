//! The git config that applies to all of a user's repositories.

use std::path::{Path, PathBuf};

use convoke_domain::Redactor;

use super::{
    common_directory,
    config::{Setting, parse},
    directory_of, read,
};

/// Bounds a config that includes itself.
const MAX_FILES: usize = 40;

/// Where a user's git finds its config. The files are read on each use, since they may change.
#[derive(Clone, Debug, Default)]
pub struct GitUser {
    home: Option<PathBuf>,
    /// Git's folder among the user's settings.
    folder: Option<PathBuf>,
    /// The last wins.
    configs: Vec<PathBuf>,
}

impl GitUser {
    /// The user whose programs get `variables`.
    pub fn new(variables: &[(String, String)]) -> Self {
        let path = |wanted: &str| {
            let (_, value) = variables.iter().rfind(|(name, _)| name == wanted)?;
            Some(PathBuf::from(value)).filter(|path| path.is_absolute())
        };
        let home = path("HOME");
        let in_home = |name: &str| home.as_ref().map(|home| home.join(name));
        let folder = path("XDG_CONFIG_HOME").or_else(|| in_home(".config")).map(|folder| folder.join("git"));
        let configs = [
            path("GIT_CONFIG_SYSTEM").or_else(|| Some("/etc/gitconfig".into())),
            folder.as_ref().map(|folder| folder.join("config")),
            in_home(".gitconfig"),
            path("GIT_CONFIG_GLOBAL"),
        ];
        Self { home, folder, configs: configs.into_iter().flatten().collect() }
    }

    /// The secrets to redact from this config, and from that of the repository which contains `folder`.
    pub fn secrets(&self, folder: &Path) -> Vec<String> {
        let own = folder.ancestors().find_map(directory_of).map(|own| common_directory(&own).join("config"));
        self.load(own).1.iter().flat_map(Setting::secrets).collect()
    }

    /// Its files, existing or not, with all that they include on any condition.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        self.load(None).0
    }

    /// The folders of hooks that it gives to the work tree `top`.
    pub(crate) fn hooks(&self, top: &Path) -> Vec<PathBuf> {
        self.hooks_in(&self.load(None).1, top)
    }

    /// The user's own file of patterns: the one that `core.KEY` names, or else `name` in git's folder.
    pub(crate) fn patterns(&self, key: &str, name: &str) -> Option<PathBuf> {
        match self.load(None).1.iter().rfind(|setting| setting.section == "core" && setting.key == key) {
            Some(setting) => Some(self.path(self.home.as_ref()?, &setting.value)),
            None => Some(self.folder.as_ref()?.join(name)),
        }
    }

    /// Its files and `more`, with what they include, and the settings in them all.
    pub(super) fn load(&self, more: impl IntoIterator<Item = PathBuf>) -> (Vec<PathBuf>, Vec<Setting>) {
        let mut files: Vec<_> = self.configs.iter().cloned().chain(more).collect();
        let (mut settings, mut place) = (Vec::new(), 0);
        while let Some(file) = files.get(place).filter(|_| place < MAX_FILES).cloned() {
            for setting in parse(&read(&file)).into_iter().filter(|setting| !setting.value.is_empty()) {
                if matches!(setting.section.as_str(), "include" | "includeif") && setting.key == "path" {
                    files.push(self.path(file.parent().unwrap_or(&file), &setting.value));
                }
                settings.push(setting);
            }
            place += 1;
        }
        (files, settings)
    }

    pub(super) fn hooks_in(&self, settings: &[Setting], top: &Path) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for setting in
            settings.iter().filter(|setting| setting.section == "core" && setting.key == "hookspath")
        {
            let hooks = self.path(top, &setting.value);
            // Husky's hooks are in `.husky/_`, and run the scripts beside that folder.
            folders.extend(hooks.parent().filter(|_| hooks.ends_with("_")).map(Path::to_owned));
            folders.push(hooks);
        }
        folders.retain(|folder| folder != top);
        folders
    }

    fn path(&self, from: &Path, written: &str) -> PathBuf {
        match (written.strip_prefix("~/"), &self.home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => from.join(written),
        }
    }
}

/// The text of the config `file` with its secrets redacted, if it has any.
pub(crate) fn without_secrets(file: &Path) -> Option<String> {
    let text = read(file);
    let redactor = Redactor::new(parse(&text).iter().flat_map(Setting::secrets));
    Some(redactor.redact(&text).into_owned()).filter(|redacted| *redacted != text)
}
