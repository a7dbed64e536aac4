//! The process's threads, and the `Convoke` that its calls share.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    process,
    sync::{LazyLock, OnceLock},
    time::SystemTime,
};

use convoke::{Convoke, ConvokeBuilder};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::runtime::Runtime;

use crate::error::Failure;

/// The process that started the threads.
static OWNER: OnceLock<u32> = OnceLock::new();
static THREADS: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);
/// Shared, so that calls keep to one rate limit, and reuse connections and MCP servers.
static LATEST: Mutex<Option<Opened>> = Mutex::new(None);

pub fn threads() -> Result<&'static Runtime, Failure> {
    if *OWNER.get_or_init(process::id) != process::id() {
        let why = "this process was forked from one that had used convoke, whose threads it lacks; \
                   use multiprocessing's \"spawn\" method, or give all the rows to one batch";
        return Err(Failure(why.to_owned()));
    }
    THREADS.as_ref().map_err(|error| Failure(format!("convoke can't start: {error}")))
}

/// All that decides which config, keys and loom are used.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Places {
    directory: PathBuf,
    config: Option<PathBuf>,
    loom: Option<PathBuf>,
    environment: BTreeMap<String, String>,
}

struct Opened {
    convoke: Convoke,
    places: Places,
    files: Vec<Option<(SystemTime, u64)>>,
}

impl Places {
    /// The runtime of the last call, unless a variable or a file that it was made from has changed.
    pub async fn open(self, is_dry_run: bool) -> Result<Convoke, Failure> {
        static OPENING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        if is_dry_run {
            return Ok(self.builder().without_keys().build().await?);
        }
        let _alone = OPENING.lock().await;
        let latest = LATEST.lock().as_ref().filter(|latest| latest.suits(&self)).map(|it| it.convoke.clone());
        if let Some(convoke) = latest {
            return Ok(convoke);
        }
        // Dropped outside the lock, since closing may log, and logs are redacted by the latest.
        let earlier = LATEST.lock().take();
        drop(earlier);
        let convoke = self.builder().build().await?;
        let opened = Opened { files: files(&convoke), convoke: convoke.clone(), places: self };
        *LATEST.lock() = Some(opened);
        Ok(convoke)
    }

    fn builder(&self) -> ConvokeBuilder {
        let builder = Convoke::builder().directory(&self.directory).environment(&self.environment);
        let builder = self.config.iter().fold(builder, ConvokeBuilder::config);
        self.loom.iter().fold(builder, ConvokeBuilder::loom)
    }
}

impl std::fmt::Debug for Places {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Places").field("directory", &self.directory).finish_non_exhaustive()
    }
}

impl Opened {
    fn suits(&self, places: &Places) -> bool {
        let has_loom =
            self.convoke.fenced_by().is_none() && self.convoke.loom_path().is_none_or(|it| it.exists());
        has_loom && self.places == *places && self.files == files(&self.convoke)
    }
}

/// When each file that the config is read from was changed, and its size.
fn files(convoke: &Convoke) -> Vec<Option<(SystemTime, u64)>> {
    let config = convoke.config();
    let of_agents = config.agents().flat_map(|agent| config.files_read_by(&agent.id)).map(|(path, _)| path);
    let stamp = |path| fs::metadata(path).ok().and_then(|about| Some((about.modified().ok()?, about.len())));
    config.files().into_iter().chain(of_agents).map(stamp).collect()
}

pub fn redact(text: &str) -> String {
    let convoke = LATEST.lock().as_ref().map(|latest| latest.convoke.clone());
    convoke.map_or_else(|| text.to_owned(), |convoke| convoke.redact(text).into_owned())
}

pub fn close() {
    if OWNER.get() != Some(&process::id()) {
        return;
    }
    let latest = LATEST.lock().take();
    if let (Some(latest), Ok(threads)) = (latest, threads()) {
        threads.block_on(async move { latest.convoke.close_mcp_servers().await });
    }
}
