//! `convoke check`.

use std::{collections::BTreeSet, time::Instant};

use convoke::{AgentChoice, Budget, pipeline::Pipeline};

use crate::cli::{
    Context, Exit, Failure, Outcome,
    view::{self, screen, text},
};

/// Validate the config, and list each agent's model, tools, limits and access
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Without --connect it calls no model and starts no MCP server, and a missing key is a warning.\n`under` shows the tighter wards that an agent gets when a lead calls it.\n\nExamples:\n  convoke check --config agents.toml\n  convoke check --connect"
)]
pub struct Args {
    /// Make one tiny call to each model in use, start each MCP server, and say whether they work
    #[arg(long)]
    connect: bool,
    /// Try only this model. It needs no config
    #[arg(short, long, requires = "connect")]
    model: Option<String>,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let convoke =
            context.open_with(context.builder().without_keys().without_servers().loom_in_memory()).await?;
        let config = convoke.config();
        if self.connect && (self.model.is_some() || config.path().is_none()) {
            return connect(context, [self.model.as_deref()]).await;
        }
        let path = config.path().ok_or_else(|| {
            Failure::new(
                "there is no convoke.toml here; write one with `convoke init`, or name one with --config",
            )
        })?;
        let mut warnings = BTreeSet::new();
        let mut entries = Vec::new();
        for declared in config.agents() {
            let model = declared.model.as_deref();
            warnings.extend(
                config.model(model).map_or_else(|error| Some(error.to_string()), |model| model.warning),
            );
            // With no model of its own and no default, it can still be run with --model.
            let model = config.model_without_key(model).ok();
            let mut prepared = None;
            if model.is_some() {
                let agent = prepared.insert(convoke.agent(declared.id.as_str()).await?);
                convoke.check(agent, Budget::default()).await?;
            }
            entries.push(view::agents::entry(config, declared, model.as_ref(), prepared.as_ref()));
        }
        for name in config.pipelines().iter().map(|pipeline| &pipeline.name) {
            // Like an agent, it may be meant to get its model from --model.
            if config.model_without_key(None).is_ok() || config.agents().all(|agent| agent.model.is_some()) {
                Pipeline::configured(&convoke, name, AgentChoice::default()).await?.check()?;
            }
        }
        convoke.check_allowances().await?;
        let programs = config.commands().iter().map(|command| &command.permissions).chain([config.bash()]);
        let unset = programs.flat_map(|program| &program.pass_env).filter(|name| config.var(name).is_none());
        warnings.extend(unset.map(|name| format!("`pass_env` names {name}, which is not set")));
        let agents = text::counted(entries.len() as u64, "agent");
        entries.push(format!(
            "{} {} is valid, with {agents}.",
            text::good("✓"),
            text::clean(&path.to_string_lossy())
        ));
        screen::print(entries.join("\n\n"))?;
        if self.connect {
            let models: Vec<_> = config.agents().map(|agent| agent.model.as_deref()).collect();
            let servers_work = connect_servers(context).await?;
            let exit = connect(context, if models.is_empty() { vec![None] } else { models }).await?;
            return Ok(Exit::done_if(servers_work && exit == Exit::Done));
        }
        warnings
            .extend(config.mcp_servers().filter_map(|name| Some(config.mcp_server(name).err()?.to_string())));
        warnings.into_iter().for_each(screen::warn);
        Ok(Exit::Done)
    }
}

/// Lists each MCP server's tools. If all of them work, it checks the tools that agents name.
async fn connect_servers(context: &Context<'_>) -> Result<bool, Failure> {
    let convoke = context.open_with(context.builder().without_keys().loom_in_memory()).await?;
    let config = convoke.config();
    let verdicts = futures::future::join_all(config.mcp_servers().map(|name| convoke.mcp_tools(name))).await;
    for (name, verdict) in config.mcp_servers().zip(&verdicts) {
        screen::print(match verdict {
            Ok(tools) => {
                let names: String = tools.iter().map(|tool| format!("\n    {}", tool.spec().name)).collect();
                let count = text::counted(tools.len() as u64, "tool");
                format!("{} MCP server {name} works, with {count}.{names}", text::good("✓"))
            }
            Err(why) => format!("{} {}", text::bad("✗"), text::clean(&why.to_string())),
        })?;
    }
    if verdicts.iter().any(Result::is_err) {
        return Ok(false);
    }
    for agent in config.agents().filter(|agent| config.model_without_key(agent.model.as_deref()).is_ok()) {
        convoke.agent(&agent.id).await?;
    }
    Ok(true)
}

/// Tries each of `models` and its fallbacks, once. `None` is the default model.
async fn connect<'a>(context: &Context<'_>, models: impl IntoIterator<Item = Option<&'a str>>) -> Outcome {
    let convoke = context.open_with(context.builder().loom_in_memory()).await?;
    let mut ids = BTreeSet::new();
    for reference in models {
        let model = convoke.config().model_without_key(reference).map_err(convoke::Error::from)?;
        ids.extend(model.fallback.into_iter().chain([model.id]));
    }
    let verdicts = futures::future::join_all(ids.iter().map(async |id| {
        let began = Instant::now();
        let model = convoke.model(id).map_err(|error| error.to_string())?;
        model.probe().await.map(|_| began.elapsed()).map_err(|error| error.to_string())
    }));
    let verdicts = verdicts.await;
    for (id, verdict) in ids.iter().zip(&verdicts) {
        let id = text::clean(id);
        screen::print(match verdict {
            Ok(took) => {
                format!("{} {id} works: it answered in {:.2} s.", text::good("✓"), took.as_secs_f64())
            }
            Err(why) => format!("{} {id} does not work: {}", text::bad("✗"), text::clean(why)),
        })?;
    }
    Ok(Exit::done_if(verdicts.iter().all(Result::is_ok)))
}
