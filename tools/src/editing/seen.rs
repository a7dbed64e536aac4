//! The version of each file that an entity last read or wrote, and how much of it the entity has seen.

use std::{collections::HashMap, ops::Range, path::Path, sync::Arc};

use parking_lot::Mutex;

use crate::{ToolContext, ToolError};

const TOPIC: &str = "files seen";
const MAX_FILES: usize = 10_000;
const MAX_RANGES: usize = 64;

/// In hex, as the notes have it.
type Hash = String;

/// An entity's state: a version for each hash of a real path.
#[derive(Default)]
pub(crate) struct Seen(Mutex<HashMap<Hash, Version>>);

struct Version {
    content: Hash,
    /// The bytes that were shown, in order. The ranges neither overlap nor adjoin.
    shown: Vec<Range<usize>>,
}

impl Version {
    fn add(&mut self, range: Range<usize>) {
        self.shown.push(range);
        self.shown.sort_by_key(|range| range.start);
        self.shown.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        self.shown.truncate(MAX_RANGES);
    }
}

impl Seen {
    /// What `caller` has seen, rebuilt from its notes if it is not in memory.
    pub(crate) fn by(caller: &ToolContext) -> Arc<Self> {
        caller.state_or(|| {
            let seen = Self::default();
            caller.notes(TOPIC).into_iter().for_each(|(file, content, shown)| seen.add(file, content, shown));
            seen
        })
    }

    /// Notes that `caller` was shown the bytes `shown` of `content`.
    pub(crate) fn note(caller: &ToolContext, path: &Path, content: &[u8], shown: Range<usize>) {
        let (file, content) = (key(path), hash(content));
        caller.note(TOPIC, &(&file, &content, &shown));
        Self::by(caller).add(file, content, shown);
    }

    fn add(&self, file: Hash, content: Hash, shown: Range<usize>) {
        let mut versions = self.0.lock();
        // Forgetting is safe: it costs one more read.
        if versions.len() >= MAX_FILES && !versions.contains_key(&file) {
            versions.clear();
        }
        let same = versions.remove(&file).filter(|version| version.content == content);
        let mut version = same.unwrap_or(Version { content, shown: Vec::new() });
        version.add(shown);
        versions.insert(file, version);
    }

    /// Fails unless `content` is what the entity last saw at `path`, which errors call `shown`. Otherwise says
    /// whether it has seen all of it.
    pub(super) fn check(&self, path: &Path, shown: &str, content: &[u8]) -> Result<bool, ToolError> {
        let now = hash(content);
        let problem = match self.0.lock().get(&key(path)) {
            Some(version) if version.content == now => {
                return Ok(version.shown.contains(&(0..content.len())));
            }
            Some(_) => "has changed since you read it",
            None => "exists, and you have not read it",
        };
        Err(format!("`{shown}` {problem}, so nothing was written; read it with `read_file`, then try again")
            .into())
    }
}

fn key(path: &Path) -> Hash {
    hash(path.as_os_str().as_encoded_bytes())
}

fn hash(bytes: &[u8]) -> Hash {
    blake3::hash(bytes).to_hex()[..32].to_owned()
}
