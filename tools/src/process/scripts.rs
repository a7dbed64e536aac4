//! The files that decide what a tool runs, which no agent may change.

use std::{
    env,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use convoke_domain::words_in_argument;

use super::Launcher;

const SCRIPT_ENDINGS: &str = "awk bash bb cjs clj fish jar jl js lua mjs mk php pl ps1 py r rb sh tcl ts zsh";
const INTERPRETERS: &str = "bash bb bun dash deno fish ksh lua node perl php python ruby sh source zsh";
/// Programs that run a file which they find by themselves.
const BUILD_FILES: [(&str, &[&str]); 2] =
    [("make", &["GNUmakefile", "makefile", "Makefile"]), ("just", &["justfile", "Justfile"])];
/// Files in the home directory that git or a shell runs, or that name what it runs.
const STARTUP_FILES: [&str; 7] =
    [".gitconfig", ".config/git/config", ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv"];

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

impl Launcher {
    /// The program and the scripts that `command_line` runs, existing or not. What those load in turn is not known.
    pub fn scripts_of(&self, command_line: &[&str]) -> Vec<PathBuf> {
        let Some((program, arguments)) = command_line.split_first() else { return Vec::new() };
        let mut scripts = self.places_of(program);
        // An argument may itself be a line of shell.
        let within = |argument: &&'_ str| -> Vec<String> {
            if self.directory.join(argument).is_file() {
                return vec![(*argument).to_owned()];
            }
            words_in_argument(argument).map(str::to_owned).collect()
        };
        let mut expects_script = false;
        let mut expects_module = false;
        for word in [(*program).to_owned()].into_iter().chain(arguments.iter().flat_map(within)) {
            let path = self.directory.join(&word);
            let ending = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
            let name = word.rsplit('/').next().unwrap_or_default();
            if expects_module {
                let module = self.directory.join(word.replace('.', "/"));
                scripts.push(if module.is_dir() {
                    module.join("__main__.py")
                } else {
                    module.with_extension("py")
                });
            } else if is_among(SCRIPT_ENDINGS, &ending)
                || is_executable(&path)
                || (expects_script && path.is_file())
            {
                scripts.push(path);
            }
            let recipes =
                BUILD_FILES.iter().filter(|(runner, _)| *runner == name).flat_map(|(_, files)| *files);
            scripts.extend(recipes.map(|file| self.directory.join(file)));
            expects_module = expects_script && word == "-m";
            expects_script = (expects_script && word.starts_with('-'))
                || is_among(INTERPRETERS, name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
        }
        scripts
    }

    /// The user's startup files, which matter when the home directory is itself allowed.
    pub fn startup_files(&self) -> Vec<PathBuf> {
        self.variable("HOME")
            .into_iter()
            .flat_map(|home| STARTUP_FILES.map(|file| Path::new(home).join(file)))
            .collect()
    }

    /// Whether there is a `program` to run.
    pub(crate) fn finds(&self, program: &str) -> bool {
        self.places_of(program).last().is_some_and(|place| is_executable(place))
    }

    /// Where `program` is looked for, up to where it is found.
    fn places_of(&self, program: &str) -> Vec<PathBuf> {
        if program.contains('/') {
            return vec![self.directory.join(program)];
        }
        let folders = env::split_paths(self.variable("PATH").unwrap_or("/bin:/usr/bin"));
        let mut places: Vec<_> = folders.map(|folder| self.directory.join(folder).join(program)).collect();
        if let Some(found) = places.iter().position(|place| is_executable(place)) {
            places.truncate(found + 1);
        }
        places
    }
}
