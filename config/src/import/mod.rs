//! Turns a clojure-mcp config.edn into a convoke.toml.

mod agents;
mod fields;
mod models;
mod tools;

use std::path::Path;

use clojure_reader::{edn::Edn, error::Code};
use toml::Table;

use self::fields::{Fields, put};
use crate::{ConfigError, Environment, error::Result, redact, source::Source};

const HEADING: &str =
    "# Imported from a clojure-mcp config. Its paths start at this file, so keep it in the project's root.\n";

/// Settings that have no counterpart, and what happens here instead.
const WITHOUT_COUNTERPART: [(&str, &str); 6] = [
    ("cljfmt", "edits are checked for syntax, and are not formatted"),
    ("bash-over-nrepl", "`bash` runs on this machine, and not through the REPL"),
    ("write-file-guard", "an agent must always have read a file before it changes it"),
    ("scratch-pad-load", "the scratch pad is always durable, and starts empty"),
    ("scratch-pad-file", "the scratch pad is always durable, and starts empty"),
    ("dispatch-agent-context", "`dispatch_agent` has no context, and reads what it needs"),
];

/// A convoke.toml that was made from another tool's config.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// Its text. It never holds a key.
    pub toml: String,
    /// Each thing that means something else now, or was left out.
    pub warnings: Vec<String>,
}

/// What the parts of an import share.
struct Importer<'a> {
    project: &'a Path,
    env: &'a Environment,
    known_tools: &'a [&'a str],
    providers: Table,
    models: Table,
    warnings: Vec<String>,
}

/// Reads the clojure-mcp config at `path`, for a convoke.toml in `project`. `tools` are those that convoke has.
pub fn import(
    path: &Path,
    project: &Path,
    env: &Environment,
    tools: &[&str],
) -> Result<Imported, ConfigError> {
    let source = Source::read(path, project)?;
    let edn = parse(&source)?;
    let (providers, models) = (Table::new(), Table::new());
    let mut importer = Importer { project, env, known_tools: tools, providers, models, warnings: Vec::new() };
    let config = importer.config(Fields::of(&edn, String::new())?)?;
    let toml = toml::to_string(&config)
        .map_err(|why| ConfigError::new("it can't be written as TOML", why.to_string()))?;
    Ok(Imported { toml: format!("{HEADING}{toml}"), warnings: importer.warnings })
}

fn parse(source: &Source) -> Result<Edn<'_>> {
    let invalid = |at: usize, problem: &str, fix: &str| {
        // The line is not shown, since it may hold a key.
        let place = source.excerpt(at..at, |line| " ".repeat(line.len()));
        ConfigError::new(
            format!("{}:{}:{}: invalid EDN: {problem}", place.file, place.line + 1, place.column + 1),
            fix,
        )
    };
    let (edn, rest) = clojure_reader::edn::read(&source.text).map_err(|error| {
        let (problem, fix) = match error.code {
            Code::UnexpectedEOF => ("it ends too soon", "write one map, and close each bracket and quote"),
            Code::UnmatchedDelimiter(_) => {
                ("this bracket closes nothing, or a key lacks its value", "pair them up")
            }
            Code::HashMapDuplicateKey | Code::SetDuplicateKey => ("a key is repeated", "keep one of the two"),
            Code::InvalidEscape => ("this escape is not supported", r#"use only \t, \r, \n, \\ and \""#),
            _ => ("this is not a value", "write a :keyword, \"text\" or a plain number"),
        };
        invalid(error.ptr.unwrap_or(source.text.len()), problem, fix)
    })?;
    let is_idle =
        |line: &str| line.trim_start_matches([' ', '\t', ',']).chars().next().is_none_or(|c| c == ';');
    if rest.lines().all(is_idle) || clojure_reader::edn::read_string(rest).is_ok_and(|more| more == Edn::Nil)
    {
        return Ok(edn);
    }
    Err(invalid(
        source.text.len() - rest.len(),
        "there is more after the map ends here",
        "check its brackets",
    ))
}

impl Importer<'_> {
    fn config(&mut self, mut top: Fields<'_>) -> Result<Table> {
        let mut config = Table::new();
        let directories = top.names("allowed-directories")?;
        self.expect_paths(&top.place("allowed-directories"), directories.as_deref().unwrap_or_default());
        put(&mut config, "allowed_directories", directories);
        self.define_models(&mut top)?;
        let agents = self.agents(&mut top)?;
        let tools = self.tool_settings(&mut top)?;
        let mcp = self.served_tools(&mut top)?;
        let (providers, models) = (std::mem::take(&mut self.providers), std::mem::take(&mut self.models));
        let tables = [
            ("mcp", mcp),
            ("providers", providers),
            ("models", models),
            ("agents", agents),
            ("tools", tools),
        ];
        for (name, table) in tables {
            put(&mut config, name, Some(table).filter(|table| !table.is_empty()));
        }
        for (key, instead) in WITHOUT_COUNTERPART {
            if top.take(key).is_some() {
                self.warn(format!(":{key} is left out: {instead}"));
            }
        }
        self.leave_out(top);
        Ok(config)
    }

    fn warn(&mut self, warning: String) {
        let warning = redact::message(&warning);
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Warns of each field that nothing has taken.
    fn leave_out(&mut self, fields: Fields<'_>) {
        for place in fields.untaken() {
            self.warn(format!("{place} is left out: it has no counterpart"));
        }
    }

    fn expect_paths(&mut self, place: &str, paths: &[String]) {
        let missing: Vec<_> =
            paths.iter().filter(|path| !self.project.join(path).exists()).cloned().collect();
        if !missing.is_empty() {
            self.warn(format!(
                "{place} names `{}`, which this folder lacks; convoke refuses a path that does not exist",
                missing.join("`, `")
            ));
        }
    }
}
