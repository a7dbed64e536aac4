//! What every command is given, and the ways to get a runtime from it.

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use convoke::{Convoke, ConvokeBuilder, LoomError, config::DatabaseUrl};
use tokio::sync::Mutex;

use super::{
    Failure, Interrupt, Logs,
    view::{screen, text},
};

/// How long a command that has been told to stop still waits for the loom's server, or for room on its disk.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(3);

/// Where the config and the loom are.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Files", next_display_order = 100)]
pub struct Places {
    /// The config file [default: CONVOKE_CONFIG, or ./convoke.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The record of every run: a file, or a postgres:// URL [default: CONVOKE_LOOM, or .convoke/loom.db beside the config]
    #[arg(long, global = true, value_name = "PATH")]
    pub loom: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Context<'a> {
    /// The command line, from the program's name on.
    pub arguments: &'a [OsString],
    pub places: Places,
    pub logs: &'a Logs,
    pub interrupt: Interrupt,
    /// The runtimes whose MCP servers are to be closed when the command ends.
    pub opened: Arc<Mutex<Vec<Convoke>>>,
}

impl Context<'_> {
    /// A builder that follows `--config` and `--loom`.
    pub fn builder(&self) -> ConvokeBuilder {
        let mut builder = Convoke::builder();
        if let Some(config) = &self.places.config {
            builder = builder.config(config);
        }
        if let Some(loom) = &self.places.loom {
            builder = builder.loom(loom);
        }
        builder
    }

    /// A runtime to do work with. Call [`Convoke::flush`] before the command ends.
    pub async fn open(&self) -> Result<Convoke, Failure> {
        self.open_with(self.builder()).await
    }

    pub async fn open_with(&self, builder: ConvokeBuilder) -> Result<Convoke, Failure> {
        self.logs.start(Some(&builder.read_config()?))?;
        let convoke = builder.build().await?;
        self.opened.lock().await.push(convoke.clone());
        let (interrupt, waiting) = (self.interrupt.clone(), convoke.clone());
        tokio::spawn(async move {
            let impatient = async {
                loop {
                    interrupt.heard().await;
                    tokio::time::sleep(OUTAGE_PATIENCE).await;
                    if interrupt.was_heard() {
                        waiting.stop_waiting_for_loom();
                    }
                }
            };
            tokio::select! {
                () = waiting.fenced() => {}
                never = impatient => never,
            }
        });
        Ok(convoke)
    }

    /// Whether `convoke` has lost its lease, in which case it is closed so that another can be opened.
    pub async fn starts_over(&self, convoke: &Convoke) -> bool {
        let starts_over =
            matches!(convoke.fenced_by(), Some(LoomError::Fenced { .. })) && !self.interrupt.was_heard();
        if starts_over {
            tracing::warn!(
                "this process was paused or cut off, and others have taken over its work; it starts afresh"
            );
            self.clone().close().await;
        }
        starts_over
    }

    pub async fn close(self) {
        for convoke in self.opened.lock().await.drain(..) {
            convoke.close_mcp_servers().await;
        }
    }

    /// A runtime only to look through. It needs no key, and where there is no loom it creates none.
    pub async fn inspect(&self) -> Result<Convoke, Failure> {
        self.inspect_with(self.builder()).await
    }

    pub async fn inspect_with(&self, builder: ConvokeBuilder) -> Result<Convoke, Failure> {
        let builder = builder.without_keys();
        let config = builder.read_config()?;
        screen::hide_secrets_of(&config);
        let loom = match &self.places.loom {
            Some(loom) => loom.clone(),
            None => config.default_loom(),
        };
        let is_absent = DatabaseUrl::given_as(&loom).is_none() && matches!(loom.try_exists(), Ok(false));
        Ok(if is_absent { builder.loom_in_memory() } else { builder }.build().await?)
    }

    /// A command line for the user to copy, which finds the same config and loom, but holds no password.
    pub fn command(&self, arguments: impl std::fmt::Display) -> String {
        let Places { config, loom } = &self.places;
        let places = [("--config", config), ("--loom", loom)].into_iter().filter_map(|(flag, path)| {
            let path = path.as_ref()?;
            let place =
                DatabaseUrl::given_as(path).map_or_else(|| path.display().to_string(), |url| url.to_string());
            Some(format!(" {flag} {}", text::shell_word(&place)))
        });
        format!("convoke {arguments}{}", places.collect::<String>())
    }
}
