//! Setting a runtime up.

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use convoke_actors::Runtime;
use convoke_config::{Config, Environment};
use convoke_domain::{DatabaseUrl, Permissions, Redactor, controls};
use convoke_loom::Loom;
use convoke_providers::Providers;
use convoke_tools::{
    BUILTIN_TOOLS, Briefing, CommandTool, GitUser, PreparedTool, Registry, SkillReader, Sources, Tool,
    clojure_eval, ignore_records,
};

use tokio::sync::broadcast;

use crate::{
    Convoke, Error, Events,
    agents::{Catalog, LimitNotes, McpClients, Programs, paths, sandbox},
    runs::Core,
};

const BASH: &str = "bash";
const CAPTURE_CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

/// Sets up a [`Convoke`]. Left as it is, it finds the config and the loom as the command line does.
#[derive(Clone, Default)]
#[must_use]
pub struct ConvokeBuilder {
    config: ConfigSource,
    directory: Option<PathBuf>,
    environment: Option<Environment>,
    loom: LoomSource,
    agent_cache_size: Option<u64>,
    tools: Vec<Arc<dyn Tool>>,
    is_keyless: bool,
    is_serverless: bool,
    excluded: Vec<PathBuf>,
    secrets: Vec<String>,
    permissions: HashMap<String, Permissions>,
}

#[derive(Clone, Debug, Default)]
enum ConfigSource {
    #[default]
    Discover,
    File(PathBuf),
    None,
}

#[derive(Clone, Default)]
enum LoomSource {
    #[default]
    Configured,
    /// A file, or a URL that may hold a password.
    Given(PathBuf),
    Memory,
}

impl ConvokeBuilder {
    /// Reads this config file, and not `CONVOKE_CONFIG` or the working directory's.
    pub fn config(self, path: impl Into<PathBuf>) -> Self {
        Self { config: ConfigSource::File(path.into()), ..self }
    }

    /// Reads neither a config file nor a `.env`.
    pub fn without_config(self) -> Self {
        Self { config: ConfigSource::None, ..self }
    }

    /// Uses this in place of the working directory.
    pub fn directory(self, path: impl Into<PathBuf>) -> Self {
        Self { directory: Some(path.into()), ..self }
    }

    /// Uses these in place of the process's environment variables.
    pub fn environment<K: Into<String>, V: Into<String>>(
        self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        Self { environment: Some(Environment::from_pairs(variables)), ..self }
    }

    /// Records in this file, or at this `postgres://` URL, and not in `CONVOKE_LOOM` or `.convoke/loom.db`.
    pub fn loom(self, place: impl Into<PathBuf>) -> Self {
        Self { loom: LoomSource::Given(place.into()), ..self }
    }

    /// Records in memory, so nothing outlives the runtime.
    pub fn loom_in_memory(self) -> Self {
        Self { loom: LoomSource::Memory, ..self }
    }

    /// How many declared agents are kept prepared, in place of the config's `agent_cache_size`.
    pub fn agent_cache_size(self, agents: u64) -> Self {
        Self { agent_cache_size: Some(agents), ..self }
    }

    /// Adds a tool that declared agents can name in `enable_tools`.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Sets what `bash` or a command tool may reach, in place of the config's `confine` and `pass_env`.
    pub fn permissions(mut self, tool: impl Into<String>, permissions: Permissions) -> Self {
        self.permissions.insert(tool.into(), permissions);
        self
    }

    /// Keeps a file out of every agent's context: a batch's output, say, which would change the agent between runs.
    pub fn exclude_from_context(mut self, path: impl Into<PathBuf>) -> Self {
        self.excluded.push(path.into());
        self
    }

    /// Adds a secret that the config doesn't know of, to be kept from models, and out of traces and exports.
    pub fn secret(mut self, value: impl Into<String>) -> Self {
        self.secrets.push(value.into());
        self
    }

    /// Looks no key up, for a runtime that plans or inspects and calls no model.
    pub fn without_keys(self) -> Self {
        Self { is_keyless: true, ..self }
    }

    /// Starts no MCP server, so agents lack those tools: for a runtime that only validates.
    pub fn without_servers(self) -> Self {
        Self { is_serverless: true, ..self }
    }

    /// The tools that a config can name without declaring them.
    pub fn tool_names(&self) -> Vec<&str> {
        let custom = self.tools.iter().map(|tool| tool.name());
        controls::DELEGATION
            .iter()
            .chain(&controls::SPECIALISTS)
            .chain(BUILTIN_TOOLS)
            .copied()
            .chain([sandbox::EVAL])
            .chain(custom)
            .collect()
    }

    /// Reads the config alone, to look at it without starting anything.
    pub fn read_config(&self) -> Result<Config, Error> {
        let directory = self.absolute(Path::new(""));
        let environment = self.environment.clone().unwrap_or_else(Environment::of_process);
        let tools = self.tool_names();
        Ok(match &self.config {
            ConfigSource::Discover => Config::discover(None, &directory, environment, &tools)?,
            ConfigSource::File(path) => Config::discover(Some(path), &directory, environment, &tools)?,
            ConfigSource::None => Config::empty(&directory, environment, &tools),
        })
    }

    /// Reads the config, opens the loom and starts the root supervisor.
    pub async fn build(self) -> Result<Convoke, Error> {
        let config = self.read_config()?;
        let loom = match &self.loom {
            LoomSource::Configured => open(config.default_loom(), &config).await?,
            LoomSource::Given(url) if is_url(url) => open(url.clone(), &config).await?,
            LoomSource::Given(path) => open(self.absolute(path), &config).await?,
            LoomSource::Memory => Loom::in_memory()?,
        };
        let providers = Providers::with_memory(Arc::new(LimitNotes::read(loom.clone()).await?));
        let traces_content =
            config.var(CAPTURE_CONTENT).is_some_and(|on| on.eq_ignore_ascii_case("true") || on == "1");
        let catalog = Arc::new(self.catalog(config.clone(), config.directory(), &loom, providers)?);
        let runtime = Runtime {
            loom,
            resolver: catalog.clone(),
            sources: Arc::clone(&catalog.sources),
            events: broadcast::Sender::new(Events::CAPACITY),
            traces_content,
            redactor: self.redactor(&config),
            metrics: Arc::default(),
            holdups: Arc::default(),
            allowances: Arc::default(),
        };
        Ok(Convoke(Core::start(catalog, runtime, None).await?, Arc::new(self)))
    }

    pub(crate) fn redactor(&self, config: &Config) -> Redactor {
        let password = self.loom.url().and_then(|url| url.written_password()).map(str::to_owned);
        let passed = self.permissions.values().flat_map(|permissions| &permissions.pass_env);
        let given = self
            .secrets
            .iter()
            .cloned()
            .chain(password)
            .chain(passed.flat_map(|name| config.secrets_in(name)));
        let of_git = GitUser::new(&config.inherited_variables()).secrets(config.directory());
        Redactor::new(given.chain(config.secrets()).chain(of_git))
    }

    /// The config's agents, with tools that work in `directory`.
    pub(crate) fn catalog(
        &self,
        config: Config,
        directory: &Path,
        loom: &Loom,
        providers: Providers,
    ) -> Result<Catalog, Error> {
        let hidden: Vec<PathBuf> = loom
            .path()
            .map(Path::to_path_buf)
            .into_iter()
            .chain([config.default_loom()])
            .filter(|place| !is_url(place))
            .collect();
        let programs = Programs::new(&config, directory, &hidden, self.redactor(&config))?;
        let runs_program =
            |name: &str| name == BASH || config.commands().iter().any(|command| command.spec.name == name);
        if let Some(name) = self.permissions.keys().find(|name| !runs_program(name)) {
            let hint = "only `bash` and the config's command tools take permissions".to_owned();
            return Err(Error::UnknownTool { name: name.clone(), hint });
        }
        let launcher = |name: &str, configured| {
            programs.for_tool(name, self.permissions.get(name).unwrap_or(configured))
        };
        let excluded = Vec::from_iter(self.excluded.iter().map(|path| self.absolute(path)));
        let (workspace, bash) =
            (programs.workspace.clone().unlisting(&excluded), launcher(BASH, config.bash()));
        let mut tools = Registry::builtin(workspace.clone(), &bash);
        let skills = SkillReader::new(workspace, bash);
        let repl = config.repl();
        tools.add(PreparedTool::new(Arc::new(clojure_eval(directory, repl.port, repl.timeout)))?);
        if let Some(eval) = sandbox::eval() {
            tools.add(PreparedTool::new(eval)?);
        }
        let mut sources = Sources::new(programs.workspace.clone(), tools.clone(), directory);
        McpClients::add_commands(&mut sources, &config);
        let briefing = Briefing { base: directory.to_owned(), hidden, excluded };
        for command in config.commands() {
            let launcher = launcher(&command.spec.name, &command.permissions);
            let command = paths::anchored(command.clone(), &config, directory);
            sources.add_command(command.spec.name.clone(), directory, command.fixed_words());
            tools.add(PreparedTool::new(Arc::new(CommandTool::new(command, launcher)))?);
        }
        for tool in &self.tools {
            tools.add(PreparedTool::new(Arc::clone(tool))?);
        }
        let capacity = self.agent_cache_size.unwrap_or(config.agent_cache_size());
        let servers = McpClients::new(config.mcp_servers().filter(|_| !self.is_serverless), programs);
        let mut catalog =
            Catalog::new(config, providers, (tools, sources, skills), servers, briefing, capacity);
        catalog.is_keyless = self.is_keyless;

        Ok(catalog)
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        let path = self.directory.as_deref().unwrap_or(Path::new(".")).join(path);
        std::path::absolute(&path).unwrap_or(path).components().collect()
    }
}

fn is_url(place: &Path) -> bool {
    DatabaseUrl::given_as(place).is_some()
}

async fn open(place: PathBuf, config: &Config) -> Result<Loom, Error> {
    let config = config.clone();
    let open = move || {
        let ignored = if is_url(&place) || place.is_dir() { Ok(()) } else { ignore_records(&place) };
        let loom = Loom::at(&place, &|name| config.var(name).map(str::to_owned));
        if let (Ok(_), Err(error)) = (&loom, ignored) {
            tracing::warn!("git can't be told to ignore the loom `{}`: {error}", place.display());
        }
        loom
    };
    Ok(tokio::task::spawn_blocking(open).await.map_err(|_| Error::ShutDown)??)
}

impl LoomSource {
    fn url(&self) -> Option<DatabaseUrl<'_>> {
        if let Self::Given(place) = self { DatabaseUrl::given_as(place) } else { None }
    }
}

impl fmt::Debug for LoomSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.url()) {
            (_, Some(url)) => url.fmt(f),
            (Self::Given(path), _) => path.fmt(f),
            (Self::Configured, _) => f.write_str("Configured"),
            (Self::Memory, _) => f.write_str("Memory"),
        }
    }
}

impl fmt::Debug for ConvokeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConvokeBuilder")
            .field("config", &self.config)
            .field("loom", &self.loom)
            .finish_non_exhaustive()
    }
}
