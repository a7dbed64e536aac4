//! `convoke serve`.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
};

use convoke::{
    Convoke,
    config::Config,
    http::{Server, Settings},
};

use crate::cli::{Context, Exit, Failure, Outcome, cluster::ClusterOptions, options::variable, view::screen};

const EXAMPLES: &str = "\
With CONVOKE_TOKEN set, every request needs it as a bearer token. Without it, only your own user on this machine is served.
Send it SIGHUP to reload the config.

Examples:
  convoke serve
  curl localhost:7420/v1/runs -d '{\"agent\": \"lead\", \"intent\": \"Name three rivers\", \"wait\": true}'
  CONVOKE_TOKEN=$(openssl rand -hex 32) convoke serve --listen 0.0.0.0:7420";

/// Anything shorter could be guessed.
const SOUND_TOKEN_BYTES: usize = 16;

/// Serve the agents over HTTP, with a web page
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The address and port, or only a port
    #[arg(long, value_name = "ADDRESS", value_parser = address, default_value_t = Settings::default().listen)]
    listen: SocketAddr,
    /// The most unfinished runs to hold. Further requests get a 429
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000),
          default_value_t = Settings::default().max_queue)]
    max_queue: u32,
    /// The most rows in one batch. A larger batch gets a 413
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_batch_rows)]
    max_batch_rows: usize,
    /// The web page's link to a trace, such as http://localhost:16686/trace/{trace_id} [default: CONVOKE_TRACE_URL]
    #[arg(long, value_name = "URL")]
    trace_url: Option<String>,
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl Args {
    pub async fn execute(mut self, context: &Context<'_>) -> Outcome {
        // Kept, so that clients can go on after a fresh start.
        let mut generated_token = None;
        loop {
            let convoke = context.open().await?;
            let mut settings = self.settings(&convoke)?;
            settings.token = settings.token.or(generated_token.clone());
            let has_token = settings.token.is_some();
            let server = Server::bind(settings).await?;
            server.check(&convoke)?;
            convoke.check_allowances().await?;
            let _reloads = context.interrupt.reloads(server.reloader()).map_err(Failure::new)?;
            generated_token = generated_token.or(server.generated_token().map(str::to_owned));
            let reach = match has_token || generated_token.is_some() {
                true => "to those who have the token",
                false => "to your user on this machine",
            };
            self.listen = server.address();
            let nats = self.cluster.stay_joined(&convoke, &context.interrupt).await?;
            let workers = nats.map(|nats| format!(", with workers at {nats}"));
            context.interrupt.defer();
            screen::note(format!("Serving http://{} {reach}{}.", self.listen, workers.unwrap_or_default()));
            if let Some(token) = server.generated_token() {
                screen::reveal(&format!(
                    "This system can't say which user connects, so the service made a token; set CONVOKE_TOKEN to \
                     choose your own. The page is at http://{}/#token={token}",
                    self.listen
                ));
            }
            server.serve(convoke.clone(), context.interrupt.shuts_down(&convoke)).await;
            if !context.starts_over(&convoke).await {
                convoke.flush().await.map_err(Failure::midway)?;
                screen::note("Stopped. Any unfinished work goes on at the next start.");
                return Ok(Exit::Done);
            }
        }
    }

    fn settings(&self, convoke: &Convoke) -> Result<Settings, Failure> {
        let mut settings = Settings::default();
        settings.listen = self.listen;
        settings.token = variable(convoke, "CONVOKE_TOKEN").map(str::to_owned);
        settings.max_queue = self.max_queue;
        settings.max_batch_rows = self.max_batch_rows;
        let trace_url = self.trace_url.as_deref().or(variable(convoke, "CONVOKE_TRACE_URL"));
        settings.trace_url = trace_url.map(trace_template).transpose()?;
        if settings.token.as_ref().is_some_and(|token| token.len() < SOUND_TOKEN_BYTES) {
            tracing::warn!(
                "CONVOKE_TOKEN is short enough to guess; `openssl rand -hex 32` makes a strong one"
            );
        }
        warn_of_unusable_models(convoke.config());
        Ok(settings)
    }
}

/// Otherwise a missing key would come to light only with the first client.
fn warn_of_unusable_models(config: &Config) {
    let agents = config.agents().chain(config.choose_agent(None));
    let problems = agents.filter_map(|agent| config.model(agent.model.as_deref()).err());
    for problem in problems.map(|problem| problem.to_string()).collect::<BTreeSet<_>>() {
        tracing::warn!("runs that need this model will be refused: {problem}");
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => {
            let found = text.to_socket_addrs().into_iter().flatten().min_by_key(SocketAddr::is_ipv6);
            found.ok_or("expected an address and a port, such as 127.0.0.1:7420")
        }
    }
}

/// A URL with no place for the id is taken for Jaeger's.
fn trace_template(url: &str) -> Result<String, Failure> {
    if !url.starts_with("http://") && !url.starts_with("https://") {
        Err(Failure::new("the trace URL must begin with http:// or https://"))
    } else if url.contains("{trace_id}") {
        Ok(url.to_owned())
    } else {
        Ok(format!("{}/trace/{{trace_id}}", url.trim_end_matches('/')))
    }
}
