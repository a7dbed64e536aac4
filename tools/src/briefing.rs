//! An agent's context: the files that it is given to read before its first intent.

use std::{
    collections::HashSet,
    fmt::Write,
    io::Read,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use convoke_domain::saved;

use crate::{
    ToolError, Workspace,
    builtin::inspect_project,
    workspace::{Access, Entry, OWN_FOLDER, Walk},
};

/// About half a million tokens: more than any model could use beside its task.
const MAX_BYTES: usize = 2 << 20;
const MAX_LISTED: usize = 400;

/// Reads contexts. It never shows what file tools would not, but is not held to `allowed_directories`,
/// since it is the config and not a model that names the files.
#[derive(Clone, Debug)]
pub struct Briefing {
    /// Where relative paths start.
    pub base: PathBuf,
    /// As for [`Workspace::new`].
    pub hidden: Vec<PathBuf>,
    /// Absolute paths of files that are left out, such as a batch's output.
    pub excluded: Vec<PathBuf>,
}

/// A context that can't be read.
#[derive(Debug, thiserror::Error)]
#[error("the context of agent `{agent}` can't be read: {problem}")]
pub struct BriefingError {
    agent: String,
    problem: String,
}

impl Briefing {
    /// The text of `paths`, and of the text files below those that are folders.
    pub async fn of_files(&self, agent: &str, paths: &[PathBuf]) -> Result<String, BriefingError> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| self.base.join(path)).collect();
        let real = paths.iter().filter_map(|path| path.canonicalize().ok());
        let roots =
            real.filter_map(|path| if path.is_dir() { Some(path) } else { Some(path.parent()?.to_owned()) });
        self.read(agent, roots.collect(), move |reader| paths.iter().try_for_each(|path| reader.add(path)))
            .await
    }

    /// The project's summary and code index, where it has them, an outline of its Clojure manifests, and a list of its files.
    pub async fn of_project(&self, agent: &str) -> Result<String, BriefingError> {
        let summaries = saved::PROJECT_SUMMARIES.map(|name| self.base.join(name));
        self.read(agent, Vec::new(), move |reader| {
            summaries.iter().filter(|path| path.is_file()).try_for_each(|path| reader.add(path))?;
            let manifests = inspect_project::clojure_manifests(reader.access);
            if !manifests.is_empty() {
                writeln!(reader.text, "<clojure_project>\n{}\n</clojure_project>", manifests.trim_end())?;
            }
            reader.add_structure()
        })
        .await
    }

    async fn read(
        &self,
        agent: &str,
        mut roots: Vec<PathBuf>,
        read: impl FnOnce(&mut Reader<'_>) -> Result<(), ToolError> + Send + 'static,
    ) -> Result<String, BriefingError> {
        let failed = |problem: String| BriefingError { agent: agent.to_owned(), problem };
        roots.push(self.base.clone());
        let workspace =
            Workspace::new(&self.base, &roots, &self.hidden).map_err(|error| failed(error.to_string()))?;
        let excluded = self.excluded.clone();
        let text = workspace.run(move |access| {
            // The folder is resolved and not the file, which may not exist yet.
            let beside = excluded
                .iter()
                .filter_map(|path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)));
            let excluded =
                beside.chain(excluded.iter().filter_map(|path| path.canonicalize().ok())).collect();
            let mut reader = Reader { access, excluded, added: HashSet::new(), text: String::new() };
            read(&mut reader).map(|()| reader.text)
        });
        text.await.map_err(|error| failed(error.to_string()))
    }
}

struct Reader<'a> {
    access: &'a Access<'a>,
    excluded: Vec<PathBuf>,
    /// A file may be named, and also lie in a folder that is.
    added: HashSet<PathBuf>,
    text: String,
}

impl Reader<'_> {
    fn add(&mut self, path: &Path) -> Result<(), ToolError> {
        let access = self.access;
        Walk { path: Some(&path.to_string_lossy()), recursive: true, include_ignored: false }.run(
            access,
            |entry| {
                let was_named = entry.path == entry.start;
                if !entry.kind.is_dir() && !self.leaves_out(&entry) {
                    match access.open_saved_text(&entry.place) {
                        Ok(file) if self.added.insert(entry.path.clone()) => {
                            self.add_file(&entry.shown, file)?
                        }
                        Ok(_) => {}
                        Err(error) if was_named => return Err(error.into()),
                        // A folder may hold pictures and the like.
                        Err(_) => {}
                    }
                }
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok(())
    }

    fn add_file(&mut self, name: &str, file: impl Read) -> Result<(), ToolError> {
        let mut bytes = Vec::new();
        file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if self.text.len() + bytes.len() > MAX_BYTES {
            return Err(format!("with `{name}` it is over {} MiB; name fewer files", MAX_BYTES >> 20).into());
        }
        let content = saved::text(&bytes).map_err(|error| format!("in `{name}`, {error}"))?;
        Ok(writeln!(self.text, "<file path={name:?}>\n{}\n</file>", content.trim_end())?)
    }

    fn add_structure(&mut self) -> Result<(), ToolError> {
        let mut names = Vec::new();
        Walk { path: Some("."), recursive: true, include_ignored: false }.run_for_names(
            self.access,
            |entry| {
                if entry.kind.is_file() && !self.leaves_out(&entry) {
                    names.push(entry.shown);
                }
                Ok(if names.len() > MAX_LISTED * 50 {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            },
        )?;
        // When there are too many, the shallowest paths are kept.
        names.sort_by_key(|name| name.matches('/').count());
        let more = if names.len() > MAX_LISTED { "\n[There are more files.]" } else { "" };
        names.truncate(MAX_LISTED);
        names.sort();
        Ok(writeln!(self.text, "<project_structure>\n{}{more}\n</project_structure>", names.join("\n"))?)
    }

    fn leaves_out(&self, entry: &Entry<'_>) -> bool {
        let is_own = entry
            .path
            .strip_prefix(entry.start)
            .is_ok_and(|below| below.iter().any(|name| name == OWN_FOLDER));
        let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
        let is_output_draft = name.starts_with('.') && name.contains(".convoke-");
        is_own || is_output_draft || self.excluded.contains(&entry.path)
    }
}
