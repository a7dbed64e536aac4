//! `inspect_project`: languages, manifests, dependencies and source roots.

mod cargo;
mod clojure;
mod go;
mod manifest;
mod npm;
mod python;

use std::{collections::BTreeMap, fmt::Write, io::Read, ops::ControlFlow, path::Path};

use convoke_domain::text::one_line;
use schemars::JsonSchema;
use serde::Deserialize;

use self::manifest::Manifest;
use crate::{
    ToolError,
    workspace::{Access, Walk},
};

pub(super) const NAME: &str = "inspect_project";
pub(super) const DESCRIPTION: &str = "Outlines the project, or one directory of it: its languages, and each Cargo, \
    npm, Python, Go or Clojure manifest with its dependencies and source roots.";

const MAX_ENTRIES: usize = 200_000;
const MAX_MANIFEST_BYTES: u64 = 1 << 20;
const MAX_TEXT_BYTES: usize = 32 * 1024;
/// Folders of third-party code, which a `.gitignore` does not always list.
const FOREIGN: [&str; 5] = ["node_modules", "vendor", "site-packages", ".venv", "venv"];
const LANGUAGES: [(&str, &[&str]); 14] = [
    ("Rust", &["rs"]),
    ("Python", &["py", "pyi"]),
    ("JavaScript", &["js", "jsx", "mjs", "cjs"]),
    ("TypeScript", &["ts", "tsx", "mts", "cts"]),
    ("Go", &["go"]),
    ("Clojure", &["clj", "cljc", "bb"]),
    ("ClojureScript", &["cljs"]),
    ("Java", &["java"]),
    ("Kotlin", &["kt"]),
    ("C", &["c", "h"]),
    ("C++", &["cc", "cpp", "hpp"]),
    ("C#", &["cs"]),
    ("Ruby", &["rb"]),
    ("Shell", &["sh", "bash"]),
];

type Parser = fn(&str) -> Result<Manifest, ToolError>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    path: Option<String>,
}

pub(super) fn run(access: &Access<'_>, arguments: Arguments) -> Result<String, ToolError> {
    let mut counts = BTreeMap::<&str, usize>::new();
    let mut manifests = Vec::new();
    let mut entries = 0;
    let walk = Walk { path: arguments.path.as_deref(), recursive: true, include_ignored: false };
    let skipped = walk.run(access, |entry| {
        let below = entry.path.strip_prefix(entry.start).unwrap_or(&entry.path);
        if entry.kind.is_file() && !below.iter().any(|folder| FOREIGN.iter().any(|name| folder == *name)) {
            if let Some(parser) = parser(&entry.path) {
                manifests.push((entry.shown, parser));
            } else if let Some(language) = language(&entry.path) {
                *counts.entry(language).or_default() += 1;
            }
        }
        entries += 1;
        Ok(if entries < MAX_ENTRIES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;

    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, files)| std::cmp::Reverse(*files));
    let counts: Vec<_> = counts.iter().map(|(language, files)| format!("{language} {files}")).collect();
    let counts = if counts.is_empty() { "none known".to_owned() } else { counts.join(", ") };
    let mut text = format!("Files by language: {counts}\n");
    if manifests.is_empty() {
        text.push_str("No Cargo, npm, Python, Go or Clojure manifest was found.\n");
    }
    // When there are too many, the shallowest paths are kept.
    manifests.sort_by_key(|(path, _)| path.matches('/').count());
    for (shown, (path, parser)) in manifests.iter().enumerate() {
        if text.len() > MAX_TEXT_BYTES {
            writeln!(text, "\n[{} more manifests are left out. Give a `path`.]", manifests.len() - shown)?;
            break;
        }
        access.check()?;
        match read(access, path, *parser) {
            Ok(manifest) => write!(text, "\n{path}\n{manifest}")?,
            Err(error) => writeln!(text, "\n{path}\n  can't be read: {}", one_line(&error.0, 200))?,
        }
    }
    if entries >= MAX_ENTRIES || skipped > 0 {
        text.push_str("\n[Some directories were not examined. Give a `path`.]\n");
    }
    Ok(text)
}

/// The outlines of the project's own deps.edn and project.clj, where it has them.
pub(crate) fn clojure_manifests(access: &Access<'_>) -> String {
    let outline = |path: &str| {
        let manifest = read(access, path, parser(Path::new(path))?).ok()?;
        Some(format!("{path}\n{manifest}"))
    };
    ["deps.edn", "project.clj"].into_iter().filter_map(outline).collect()
}

fn language(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?.to_str()?;
    LANGUAGES.iter().find(|(_, extensions)| extensions.contains(&extension)).map(|(name, _)| *name)
}

fn parser(path: &Path) -> Option<Parser> {
    Some(match path.file_name()?.to_str()? {
        "Cargo.toml" => cargo::parse,
        "package.json" => npm::parse,
        "pyproject.toml" => python::pyproject,
        name if name.starts_with("requirements") && name.ends_with(".txt") => python::requirements,
        "go.mod" => go::parse,
        "deps.edn" | "bb.edn" | "shadow-cljs.edn" => clojure::edn,
        "project.clj" => clojure::leiningen,
        _ => return None,
    })
}

fn read(access: &Access<'_>, path: &str, parser: Parser) -> Result<Manifest, ToolError> {
    let file = access.open_text(&access.resolve(path)?)?;
    if file.get_ref().size > MAX_MANIFEST_BYTES {
        return Err(format!("it is over {} MiB", MAX_MANIFEST_BYTES >> 20).into());
    }
    let text = std::io::read_to_string(convoke_domain::saved::reader(file.take(MAX_MANIFEST_BYTES), None))?;
    let mut manifest = parser(&text)?;
    let folder = Path::new(path).parent().unwrap_or(Path::new(""));
    let exists = |root: &str| {
        let place = access.resolve(&folder.join(root).to_string_lossy());
        place.is_ok_and(|place| place.metadata().is_ok_and(|found| found.is_dir()))
    };
    manifest.settle_roots(exists);
    Ok(manifest)
}
