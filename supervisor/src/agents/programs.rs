//! How the programs of `bash`, command tools and MCP servers are started.

use std::path::{Path, PathBuf};

use convoke_config::Config;
use convoke_domain::{Permissions, Redactor, mcp::McpServer};
use convoke_tools::{GitUser, Launcher, McpClient, Workspace};

use super::paths;
use crate::Error;

#[derive(Debug)]
pub(crate) struct Programs {
    pub workspace: Workspace,
    config: Config,
    /// Not confined, and given no secret.
    launcher: Launcher,
    redactor: Redactor,
}

impl Programs {
    /// For work in `directory`, where the files that begin with a path of `looms` are hidden.
    pub(crate) fn new(
        config: &Config,
        directory: &Path,
        looms: &[PathBuf],
        redactor: Redactor,
    ) -> Result<Self, Error> {
        let launcher = Launcher::new(directory, config.inherited_variables());
        // An MCP server runs in the config's folder, wherever the work is.
        let at_config = Launcher::new(config.directory(), config.inherited_variables());
        let scripts =
            config.command_lines().flat_map(|line| [&launcher, &at_config].map(|at| at.scripts_of(&line)));
        let allowed = paths::moved(config.allowed_directories(), config, directory);
        let workspace = Workspace::new(directory, &allowed, looms)?
            .with_redactor(redactor.clone())
            .with_git_user(GitUser::new(&config.inherited_variables()))
            .protecting(config.files().into_iter().chain(scripts.flatten()).chain(launcher.startup_files()))
            .protecting([".env", "convoke.toml"]);
        Ok(Self { workspace, config: config.clone(), launcher, redactor })
    }

    /// The launcher for the tool `name`.
    pub(crate) fn for_tool(&self, name: &str, permissions: &Permissions) -> Launcher {
        self.launcher_for(&format!("tools.{name}"), permissions)
    }

    pub(crate) fn client_of(&self, server: McpServer) -> McpClient {
        let launcher = self.launcher_for(&format!("mcp_servers.{}", server.name()), &server.permissions);
        McpClient::new(server, launcher, self.redactor.without_shapes())
    }

    fn launcher_for(&self, table: &str, permissions: &Permissions) -> Launcher {
        let passed = permissions
            .pass_env
            .iter()
            .filter_map(|name| Some((name.clone(), self.config.var(name)?.to_owned())));
        self.launcher.with_variables(passed).confined(table, permissions, &self.workspace)
    }
}
