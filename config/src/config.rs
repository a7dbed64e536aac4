//! Finds a config, and answers questions about it.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    sync::Arc,
};

use convoke_domain::{CommandSettings, Permissions, mcp::McpServer, secrets, text::suggest};

use crate::{
    agents::{AgentConfig, Scope, folder},
    clients::{self, ClientConfig, WebhookConfig},
    commands,
    environment::Environment,
    error::{ConfigError, Result},
    file::{File, Tables, Text},
    inherited,
    models::{Model, ModelConfig, Models},
    other_dotenvs,
    pipelines::{self, PipelineConfig},
    providers::Providers,
    repl::{self, ReplConfig},
    servers::ServerTable,
    serving::McpConfig,
    source::Source,
    specialists,
};

const FILE_NAME: &str = "convoke.toml";
const DEFAULT_AGENT_CACHE_SIZE: u64 = 256;

/// A validated config, with the environment that it reads. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Config(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    path: Option<PathBuf>,
    cwd: PathBuf,
    directory: PathBuf,
    source: Source,
    env: Environment,
    allowed_directories: Vec<PathBuf>,
    agent_cache_size: u64,
    key_variables: Vec<String>,
    mcp: McpConfig,
    servers: Tables<ServerTable>,
    models: Models,
    agents: Vec<AgentConfig>,
    built_in_agent: AgentConfig,
    specialists: Vec<AgentConfig>,
    commands: Vec<CommandSettings>,
    pipelines: Vec<PipelineConfig>,
    clients: Vec<ClientConfig>,
    webhooks: Vec<WebhookConfig>,
    schema_files: Vec<PathBuf>,
    bash: Permissions,
    repl: ReplConfig,
}

impl Config {
    /// Reads `path`, else the file that `CONVOKE_CONFIG` names, else convoke.toml in `cwd` if there is one;
    /// and the `.env` beside it and in `cwd`. `tools` are the names that `enable_tools` may use.
    pub fn discover(
        path: Option<&Path>,
        cwd: &Path,
        mut env: Environment,
        tools: &[&str],
    ) -> Result<Self, ConfigError> {
        env.read_dotenv(cwd, cwd)?;
        let mut loaded = Loaded::without_file(cwd, env, tools);
        if let Some(path) = find(path, cwd, &loaded.env)? {
            loaded.read(path, tools)?;
        }
        loaded.env.other_secrets = other_dotenvs::secrets(&loaded.directory);
        Ok(Self(Arc::new(loaded)))
    }

    /// The built-in agent and providers alone. It reads no file, not even a `.env`.
    pub fn empty(cwd: &Path, env: Environment, tools: &[&str]) -> Self {
        Self(Arc::new(Loaded::without_file(cwd, env, tools)))
    }

    /// The file that was read.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The files that work with `agent` reads, each with what it is: the config's own, and the context and
    /// the tools' files of that agent and of those below it. A context may be a folder.
    pub fn files_read_by(&self, agent: &str) -> Vec<(PathBuf, &'static str)> {
        let Loaded { path, env, schema_files, servers, .. } = &*self.0;
        let servers: Vec<_> = servers
            .iter()
            .map(|(name, server)| (name.get_ref().as_str(), server.words().collect()))
            .collect();
        (path.iter().map(|path| (path.clone(), "the config")))
            .chain(env.files().map(|path| (path.to_owned(), "a file of variables")))
            .chain(schema_files.iter().map(|path| (path.clone(), "a schema")))
            .chain(crate::files::of_agent(self, agent, &servers))
            .collect()
    }

    /// Where relative paths start: the file's folder, or else the working directory.
    pub fn directory(&self) -> &Path {
        &self.0.directory
    }

    /// All that file tools may touch.
    pub fn allowed_directories(&self) -> &[PathBuf] {
        &self.0.allowed_directories
    }

    /// How many prepared agents to keep.
    pub fn agent_cache_size(&self) -> u64 {
        self.0.agent_cache_size
    }

    /// The `[mcp]` table.
    pub fn mcp(&self) -> &McpConfig {
        &self.0.mcp
    }

    /// `CONVOKE_LOOM`, or else `.convoke/loom.db` in [`directory`](Self::directory).
    pub fn default_loom(&self) -> PathBuf {
        match self.0.env.get("CONVOKE_LOOM") {
            Some(url) if url.value.contains("://") => url.value.into(),
            Some(path) => path.path(&self.0.cwd),
            None => self.directory().join(".convoke").join("loom.db"),
        }
    }

    /// A variable of the real environment, or else of a `.env`. A blank one counts as unset.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.0.env.get(name).map(|variable| variable.value)
    }

    /// The variables for a process that convoke starts: the real environment's, less those that look like a
    /// secret or hold one.
    pub fn inherited_variables(&self) -> Vec<(String, String)> {
        inherited::variables(&self.0.env, &self.0.key_variables)
    }

    /// The texts to redact: keys, and the secrets of the environment, of a `.env`, and of what programs are given.
    pub fn secrets(&self) -> Vec<String> {
        let Loaded { env, key_variables, servers, commands, bash, .. } = &*self.0;
        let of_tools = commands.iter().map(|command| &command.permissions).chain([bash]);
        let passed = (of_tools.flat_map(|permissions| &permissions.pass_env))
            .chain(servers.iter().flat_map(|(_, server)| &server.pass_env).map(Text::get_ref));
        let written = servers.iter().flat_map(|(_, server)| &server.env);
        let mut secrets = inherited::secrets(env, key_variables);
        secrets.extend(passed.flat_map(|name| self.secrets_in(name)));
        secrets.extend(written.flat_map(|(name, value)| secrets::in_variable(name, value)));
        secrets
    }

    /// The texts to redact once a program is given the variable `name`.
    pub fn secrets_in(&self, name: &str) -> Vec<String> {
        self.0.env.get(name).map(|set| secrets::in_private_variable(name, set.bare())).unwrap_or_default()
    }

    /// What `bash` may reach.
    pub fn bash(&self) -> &Permissions {
        &self.0.bash
    }

    /// The settings of `clojure_eval`.
    pub fn repl(&self) -> ReplConfig {
        self.0.repl
    }

    /// What the MCP server `name` may reach, if it is a program.
    pub fn server_permissions(&self, name: &str) -> Option<Permissions> {
        let (_, server) = self.0.servers.iter().find(|(known, _)| known.get_ref() == name)?;
        server.command.is_some().then(|| server.permissions())
    }

    /// The program and the fixed arguments of each command tool and MCP server that may do more than a confined
    /// program may by default.
    pub fn command_lines(&self) -> impl Iterator<Item = Vec<&str>> {
        let commands =
            self.0.commands.iter().filter(|command| command.permissions != Permissions::confined());
        let servers =
            self.0.servers.iter().filter(|(_, server)| server.permissions() != Permissions::confined());
        let of_tools = commands.map(|command| command.fixed_words().collect());
        of_tools.chain(servers.filter_map(|(_, server)| {
            Some(
                [server.command.as_ref()?.get_ref()]
                    .into_iter()
                    .chain(&server.args)
                    .map(String::as_str)
                    .collect(),
            )
        }))
    }

    /// The files that the next start from the same place would read its settings from, whether or not they exist.
    pub fn files(&self) -> Vec<PathBuf> {
        let Loaded { path, cwd, directory, .. } = &*self.0;
        let usual = [directory.join(".env"), cwd.join(".env"), cwd.join(FILE_NAME)];
        usual.into_iter().chain(path.clone()).collect()
    }

    /// The tools that run a program, in the file's order.
    pub fn commands(&self) -> &[CommandSettings] {
        &self.0.commands
    }

    /// The configured agents, in the file's order.
    pub fn agents(&self) -> impl Iterator<Item = &AgentConfig> {
        self.0.agents.iter()
    }

    /// The configured agent with this id, or else a built-in one: `assistant`, or a specialist.
    pub fn agent(&self, id: &str) -> Result<&AgentConfig, ConfigError> {
        self.0.agent(id)
    }

    /// The configured pipelines, in the file's order.
    pub fn pipelines(&self) -> &[PipelineConfig] {
        &self.0.pipelines
    }

    /// The service's clients, in the file's order.
    pub fn clients(&self) -> &[ClientConfig] {
        &self.0.clients
    }

    /// The service's webhooks, in the file's order.
    pub fn webhooks(&self) -> &[WebhookConfig] {
        &self.0.webhooks
    }

    /// The configured pipeline with this name.
    pub fn pipeline(&self, name: &str) -> Result<&PipelineConfig, ConfigError> {
        self.pipelines().iter().find(|pipeline| pipeline.name == name).ok_or_else(|| {
            let fix = match self.pipelines() {
                [] => format!("none is configured: add [[pipelines.{name}.steps]] to {FILE_NAME}"),
                all => suggest(name, all.iter().map(|pipeline| pipeline.name.as_str())),
            };
            ConfigError::new(format!("unknown pipeline `{name}`"), fix)
        })
    }

    /// The agent named; else the only one; else, with none configured, the built-in one.
    pub fn choose_agent(&self, id: Option<&str>) -> Result<&AgentConfig, ConfigError> {
        match (id, self.0.agents.as_slice()) {
            (Some(id), _) => self.agent(id),
            (None, []) => Ok(&self.0.built_in_agent),
            (None, [only]) => Ok(only),
            (None, _) => Err(ConfigError::new(
                "several agents are configured, and none is chosen",
                format!("pass --agent with one of `{}`", self.agent_ids().join("`, `")),
            )),
        }
    }

    /// The model that `reference` names: an id under `[models]`, or `PROVIDER/NAME`. `None` is
    /// `CONVOKE_MODEL`, else `default_model`, else the only configured model, else `OPENAI_MODEL`.
    ///
    /// Its key is looked up here, so a missing key fails only for a model that is used.
    pub fn model(&self, reference: Option<&str>) -> Result<ModelConfig, ConfigError> {
        let Loaded { models, env, source, .. } = &*self.0;
        let Model { id, provider, settings, fallback } = models.find(reference, env)?;
        let (provider, warning) = provider.resolve(env, source)?;
        Ok(ModelConfig { id, provider, settings, fallback, warning })
    }

    /// Whether there is a `default_model`, a configured model, `CONVOKE_MODEL` or `OPENAI_MODEL`.
    pub fn has_models(&self) -> bool {
        self.0.models.has_any(&self.0.env)
    }

    /// The same model with no key, to look at and not to call.
    pub fn model_without_key(&self, reference: Option<&str>) -> Result<ModelConfig, ConfigError> {
        let Model { id, provider, settings, fallback } = self.0.models.find(reference, &self.0.env)?;
        Ok(ModelConfig {
            id,
            provider: provider.without_key(&self.0.env)?,
            settings,
            fallback,
            warning: None,
        })
    }

    /// The names of the MCP servers, in the file's order.
    pub fn mcp_servers(&self) -> impl Iterator<Item = &str> {
        self.0.servers.iter().map(|(name, _)| name.get_ref().as_str())
    }

    /// How to reach an MCP server. Its variables are looked up here, so a missing one fails only when it is used.
    pub fn mcp_server(&self, name: &str) -> Result<McpServer, ConfigError> {
        let Loaded { servers, directory, env, source, .. } = &*self.0;
        let unknown =
            || ConfigError::new(format!("unknown MCP server `{name}`"), suggest(name, self.mcp_servers()));
        let (_, table) = servers.iter().find(|(known, _)| known.get_ref() == name).ok_or_else(unknown)?;
        table.resolve(name, directory, env, source)
    }

    fn agent_ids(&self) -> Vec<&str> {
        self.agents().map(|agent| agent.id.as_str()).collect()
    }
}

impl Loaded {
    fn without_file(cwd: &Path, env: Environment, tools: &[&str]) -> Self {
        Self {
            path: None,
            cwd: cwd.to_owned(),
            directory: cwd.to_owned(),
            source: Source::default(),
            bash: commands::default_for_bash(&env),
            repl: ReplConfig::default(),
            env,
            allowed_directories: vec![cwd.to_owned()],
            agent_cache_size: DEFAULT_AGENT_CACHE_SIZE,
            key_variables: Providers::default().key_variables(),
            mcp: McpConfig::default(),
            servers: Vec::new(),
            models: Models::default(),
            agents: Vec::new(),
            built_in_agent: AgentConfig::built_in(),
            specialists: specialists::defaults(tools),
            commands: Vec::new(),
            pipelines: Vec::new(),
            clients: Vec::new(),
            webhooks: Vec::new(),
            schema_files: Vec::new(),
        }
    }

    fn read(&mut self, path: PathBuf, tools: &[&str]) -> Result<()> {
        self.source = Source::read(&path, &self.cwd)?;
        self.directory = path.parent().unwrap_or(&self.cwd).to_owned();
        self.path = Some(path);
        self.env.read_dotenv(&self.directory, &self.cwd)?;

        let source = &self.source;
        let file = File::parse(source)?;
        self.agent_cache_size = file.agent_cache_size.unwrap_or(DEFAULT_AGENT_CACHE_SIZE);
        self.allowed_directories = match &file.allowed_directories {
            Some(written) => written
                .iter()
                .map(|path| folder(path, &self.directory, &self.env, source))
                .collect::<Result<_>>()?,
            None => vec![self.directory.clone()],
        };
        let providers = Providers::new(file.providers, source)?;
        self.key_variables = providers.key_variables();
        self.models = Models::new(providers, file.models, file.default_model, source)?;
        file.mcp_servers.iter().try_for_each(|(name, server)| server.check(name, tools, source))?;
        self.servers = file.mcp_servers;
        self.key_variables.extend(self.servers.iter().flat_map(|(_, server)| server.key_variables()));
        let schema_files = RefCell::default();
        let scope = Scope {
            schema_files: &schema_files,
            source,
            env: &self.env,
            servers: &self.servers,
            models: &self.models,
            tools,
            directory: &self.directory,
        };
        self.specialists = specialists::configured(&scope, &file.tools)?;
        self.bash = commands::bash(&scope, &file.tools)?;
        self.repl = repl::configured(&scope, &file.tools)?;
        self.commands = commands::declared(&scope, &file.tools)?;
        let commands = self.commands.iter().map(|command| command.spec.name.as_str());
        let tools: Vec<&str> = scope.tools.iter().copied().chain(commands).collect();
        let scope = Scope { tools: &tools, ..scope };
        self.agents = scope.agents(&file.agents)?;
        self.mcp = McpConfig::configured(&scope, &file.mcp)?;
        self.schema_files = schema_files.take();
        self.pipelines = pipelines::declared(file.pipelines, source, |id| self.agent(id).map(drop))?;
        let served =
            if self.agents.is_empty() { std::slice::from_ref(&self.built_in_agent) } else { &self.agents };
        self.clients = clients::clients(
            file.clients,
            &Vec::from_iter(served.iter().map(|agent| agent.id.as_str())),
            source,
        )?;
        self.webhooks = clients::webhooks(file.webhooks, &self.clients, source)?;
        self.key_variables.extend(self.clients.iter().map(|client| client.token_env.clone()));
        self.key_variables.extend(self.webhooks.iter().map(|webhook| webhook.secret_env.clone()));
        Ok(())
    }

    fn agent(&self, id: &str) -> Result<&AgentConfig> {
        let built_in = &self.built_in_agent;
        let mut known = self.agents.iter().chain([built_in]).chain(&self.specialists);
        known.find(|agent| agent.id == id).ok_or_else(|| {
            let fix = if self.agents.is_empty() {
                format!(
                    "none is configured: use the built-in `{}`, or add [agents.{id}] to {FILE_NAME}",
                    built_in.id
                )
            } else {
                suggest(id, self.agents.iter().map(|agent| agent.id.as_str()))
            };
            ConfigError::new(format!("unknown agent `{id}`"), fix)
        })
    }
}

/// The config file to read. One that was asked for must exist.
fn find(path: Option<&Path>, cwd: &Path, env: &Environment) -> Result<Option<PathBuf>> {
    let (path, named_by) = match (path, env.get("CONVOKE_CONFIG")) {
        (Some(path), _) => (cwd.join(path), "--config"),
        (None, Some(variable)) => (variable.path(cwd), "CONVOKE_CONFIG"),
        // A broken link is a config that can't be read, not the lack of one.
        (None, None) => return Ok(Some(cwd.join(FILE_NAME)).filter(|path| path.symlink_metadata().is_ok())),
    };
    if matches!(path.try_exists(), Ok(false)) {
        return Err(ConfigError::new(
            format!("there is no config file at {}", path.display()),
            format!("correct {named_by}, or write one with `convoke init`"),
        ));
    }
    Ok(Some(path))
}
