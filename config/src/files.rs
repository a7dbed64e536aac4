//! The files that the config has an agent read.

use std::path::{Path, PathBuf};

use convoke_domain::{CommandSettings, saved::PROJECT_SUMMARIES, words_in_argument};

use crate::{AgentConfig, Config, ContextSource};

/// The context's files and folders, and the files that tools' commands name, of `agent` and of those below it.
/// `servers` are each MCP server's name and the words of its command.
pub(crate) fn of_agent(
    config: &Config,
    agent: &str,
    servers: &[(&str, Vec<&str>)],
) -> Vec<(PathBuf, &'static str)> {
    let mut agents: Vec<&AgentConfig> = config.agent(agent).into_iter().collect();
    let mut files = Vec::new();
    let mut next = 0;
    while let Some(&agent) = agents.get(next) {
        next += 1;
        for delegate in agent.delegates.iter().filter_map(|id| config.agent(id).ok()) {
            agents.extend(agents.iter().all(|known| known.id != delegate.id).then_some(delegate));
        }
        let context = match &agent.context {
            ContextSource::None => Vec::new(),
            ContextSource::Project => PROJECT_SUMMARIES.map(|name| config.directory().join(name)).into(),
            ContextSource::Paths(paths) => paths.clone(),
        };
        files.extend(context.into_iter().map(|path| (path, "part of an agent's context")));
        files.extend(agent.skills.iter().map(|path| (path.clone(), "part of an agent's skills")));

        let commands = config.commands().iter().filter(|command| agent.tools.contains(&command.spec.name));
        let commands = commands.flat_map(CommandSettings::fixed_words);
        let is_used = |server: &str| {
            agent
                .tools
                .iter()
                .any(|tool| tool.strip_prefix(server).is_some_and(|rest| rest.starts_with("__")))
        };
        let servers =
            servers.iter().filter(|(name, _)| is_used(name)).flat_map(|(_, words)| words.iter().copied());
        let named = commands.chain(servers).flat_map(|word| named_in(word, config.directory()));
        files.extend(named.map(|path| (path, "named in a tool's command")));
    }
    files
}

/// A word may be a path, or hold some, as `--db=a.csv` and the script after `sh -c` do.
fn named_in(word: &str, directory: &Path) -> impl Iterator<Item = PathBuf> {
    words_in_argument(word).chain([word]).map(|part| directory.join(part)).filter(|path| path.is_file())
}
