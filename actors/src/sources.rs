//! Recording what the tools of a batch's row draw on, and which of those files they change.

use convoke_domain::{Fingerprint, Source};
use convoke_loom::{LoomError, Reading};
use convoke_tools::{FILE_READER, PreparedTool, Sources};
use serde_json::Value;

use crate::Launch;

/// The sources of one call. Notes are not waited for: the call's result is queued behind them, and that is.
pub(crate) struct CallSources<'a> {
    launch: &'a Launch,
    /// Those that the call may change, as they were before it.
    before: Vec<(Source, Fingerprint)>,
    written: Option<Source>,
    search: Option<Source>,
}

impl<'a> CallSources<'a> {
    /// Notes the files that a call is about to read. Only a batch is run again, so nothing else needs this.
    pub(crate) async fn before(launch: &'a Launch, tool: &PreparedTool, arguments: &Value) -> Option<Self> {
        if !launch.scope.is_batch {
            return None;
        }
        let (sources, name) = (&launch.scope.runtime.sources, &tool.spec().name);
        let mut before = Vec::new();
        for source in sources.read_by(name, arguments).await {
            let version = sources.version(&source).await;
            note(launch, source.clone(), version, false);
            before.extend((!tool.traits().read_only).then_some((source, version)));
        }
        let written = sources.written_by(name, arguments).await;
        Some(Self { launch, before, written, search: Sources::search(name, arguments, launch.has_medium()) })
    }

    /// Notes what the call found or changed. `result` is its text or its error.
    pub(crate) async fn after(self, result: &Result<String, String>) {
        let Self { launch, before, written, search } = self;
        if let (Some(search), Ok(found) | Err(found)) = (search, result) {
            note(launch, search, Fingerprint::of_text(found), false);
        }
        if let (Some(file), Ok(_)) = (written, result) {
            let version = launch.scope.runtime.sources.version(&file).await;
            note(launch, file, version, true);
        }
        note_changes(launch, before).await;
    }
}

/// Notes a file that a row's tree gives to a child, as one that it has read.
pub(crate) async fn note_attached(launch: &Launch, path: &str) {
    if launch.scope.is_batch {
        let sources = &launch.scope.runtime.sources;
        for source in sources.read_by(FILE_READER, &serde_json::json!({ "path": path })).await {
            let version = sources.version(&source).await;
            note(launch, source, version, false);
        }
    }
}

/// At the end of a row: notes the files that it read and then changed by other means, such as `bash`.
pub(crate) async fn note_changes_of_row(launch: &Launch) -> Result<(), LoomError> {
    let readings = launch.scope.runtime.loom.readings_before_side_effects(launch.run.clone()).await?;
    let files = readings.into_iter().filter(|reading| matches!(reading.source, Source::File(_)));
    note_changes(launch, files.map(|Reading { source, version, .. }| (source, version)).collect()).await;
    Ok(())
}

async fn note_changes(launch: &Launch, before: Vec<(Source, Fingerprint)>) {
    for (source, version) in before {
        let now = launch.scope.runtime.sources.version(&source).await;
        if now != version {
            note(launch, source, now, true);
        }
    }
}

fn note(launch: &Launch, source: Source, version: Fingerprint, is_own: bool) {
    drop(launch.scope.runtime.loom.note_source(Reading { run: launch.run.root(), source, version }, is_own));
}
