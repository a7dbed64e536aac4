//! The config's paths, for work in another directory.

use std::path::{Path, PathBuf};

use convoke_config::Config;
use convoke_domain::CommandSettings;

/// The config's `paths`, for work in `directory`: if that has a file of the same name, it is used.
pub(crate) fn moved(paths: &[PathBuf], config: &Config, directory: &Path) -> Vec<PathBuf> {
    let moved = |path: PathBuf| {
        let within =
            path.strip_prefix(config.directory()).ok().filter(|rest| !rest.iter().any(|part| part == ".."));
        within
            .map(|rest| directory.join(rest).components().collect::<PathBuf>())
            .filter(|there| there.exists())
            .unwrap_or(path)
    };
    paths.iter().map(|path| moved(config.directory().join(path))).collect()
}

/// `command`, for work in `directory`: a program that the config names by its path is still the config's.
pub(crate) fn anchored(mut command: CommandSettings, config: &Config, directory: &Path) -> CommandSettings {
    if directory != config.directory() && command.program.contains('/') {
        command.program = config.directory().join(&command.program).to_string_lossy().into_owned();
    }
    command
}
