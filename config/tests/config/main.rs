//! The config crate, as its callers see it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agents;
mod commands;
mod discovery;
mod errors;
mod fuzz;
mod models;
mod schema;
mod secrets;

use std::{fs, path::Path};

use convoke_config::{Config, ConfigError, Environment};
use miette::{GraphicalReportHandler, GraphicalTheme};
use tempfile::TempDir;

const TOOLS: &[&str] = &["call_agent", "call_agent_batch", "echo", "read_file", "ls", "grep", "glob_files"];

/// Three lines that define the agent `a`.
const AGENT: &str = "[agents.a]\ndescription = 'd'\nsystem_message = 's'\n";
/// Three lines that define the model `fast`.
const MODEL: &str = "[models.fast]\nprovider = 'ollama'\nname = 'n'\n";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn discover(folder: &TempDir, path: Option<&str>, env: &[(&str, &str)]) -> Result<Config, ConfigError> {
    Config::discover(path.map(Path::new), folder.path(), Environment::from_pairs(env.iter().copied()), TOOLS)
}

fn load(toml: &str) -> Result<Config, ConfigError> {
    discover(&folder(&[("convoke.toml", toml)]), None, &[])
}

/// The error as a terminal shows it.
fn report(error: &ConfigError) -> String {
    let mut text = String::new();
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_width(500);
    handler.render_report(&mut text, error).unwrap();
    text
}

#[track_caller]
fn assert_says(error: &ConfigError, words: &[&str]) {
    let text = error.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "wanted {words:?} in: {text}");
}
