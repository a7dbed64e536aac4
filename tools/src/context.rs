//! What a tool knows about the call that it is serving.

use std::{any::Any, fmt, sync::Arc};

use convoke_documents::Document;
use convoke_domain::{Attachment, FileChange, RunId, ToolNote};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

use crate::ToolError;

/// The caller of a tool. Cheap to clone.
#[derive(Clone)]
pub struct ToolContext {
    run: RunId,
    state: EntityState,
    is_direct: bool,
    is_through_medium: bool,
    on_change: Option<Arc<dyn Fn(FileChange) + Send + Sync>>,
    /// What this call has shown the model.
    shown: Arc<Mutex<Vec<Document>>>,
    earlier_notes: Option<Arc<Vec<ToolNote>>>,
    new_notes: Option<Arc<Mutex<Vec<ToolNote>>>>,
}

/// What tools keep for one entity, by type. It lasts while the entity is in memory, and is not in the loom.
#[derive(Clone, Debug, Default)]
pub struct EntityState(Arc<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>);

impl ToolContext {
    /// The context of a call that `run` made. Its clones are the same entity.
    pub fn new(run: RunId) -> Self {
        Self::of_entity(run, EntityState::default())
    }

    #[doc(hidden)]
    pub fn of_entity(run: RunId, state: EntityState) -> Self {
        Self {
            run,
            state,
            is_direct: false,
            is_through_medium: false,
            on_change: None,
            shown: Arc::default(),
            earlier_notes: None,
            new_notes: None,
        }
    }

    /// The context of a client that calls tools itself, with no entity between. Its clones share their state.
    #[doc(hidden)]
    pub fn direct() -> Self {
        Self { is_direct: true, ..Self::new(RunId::generate()) }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn tracking(self, on_change: impl Fn(FileChange) + Send + Sync + 'static) -> Self {
        Self { on_change: Some(Arc::new(on_change)), ..self }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn through_medium(self, is_through_medium: bool) -> Self {
        Self { is_through_medium, ..self }
    }

    /// Whether the result goes to a medium, such as the model's code, and so need not fit the model's window.
    pub fn is_through_medium(&self) -> bool {
        self.is_through_medium
    }

    /// The run that made the call.
    pub fn run_id(&self) -> &RunId {
        &self.run
    }

    /// Whether an MCP client made the call itself, and not a model.
    pub fn is_direct(&self) -> bool {
        self.is_direct
    }

    /// The calling entity's own `T`, made when it is first asked for. It is lost when the entity leaves memory;
    /// [`note`](Self::note) is for what must last.
    pub fn state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        self.state_or(T::default)
    }

    pub(crate) fn state_or<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let mut kept = self.state.0.lock();
        kept.iter().find_map(|value| Arc::clone(value).downcast().ok()).unwrap_or_else(|| {
            let value = Arc::new(make());
            kept.push(value.clone());
            value
        })
    }

    /// Shows the model an image or a document with this call's result. Returns a line that says so, for that result.
    /// It reads the file, so for a large PDF call it where blocking is allowed.
    pub fn show(&self, name: &str, content: Vec<u8>) -> Result<String, ToolError> {
        self.show_document(Document::read(name, content)?)
    }

    pub(crate) fn show_document(&self, document: Document) -> Result<String, ToolError> {
        let (name, mut shown) = (&document.attachment.name, self.shown.lock());
        let bytes =
            shown.iter().chain([&document]).map(|one| one.content.len().max(one.text.len())).sum::<usize>();
        if self.is_through_medium {
            return Err(
                format!("`{name}` can't be shown to code; give it to a child in `attachments`").into()
            );
        } else if shown.len() == Attachment::MAX_IN_A_MESSAGE || bytes > Attachment::MAX_BYTES {
            return Err(
                format!("`{name}` is not shown, because this result has too many files already").into()
            );
        }
        let line = format!("[`{name}`, {}, is attached.]", document.attachment.media_type);
        shown.push(document);
        Ok(line)
    }

    /// The same caller, with nothing shown yet.
    pub(crate) fn for_call(&self) -> Self {
        Self { shown: Arc::default(), ..self.clone() }
    }

    pub(crate) fn take_shown(&self) -> Vec<Document> {
        std::mem::take(&mut self.shown.lock())
    }

    /// Keeps `note` in the loom with this call's result, for the entity's later calls, also after a restart.
    pub fn note(&self, topic: &str, note: &impl Serialize) {
        if let (Some(notes), Ok(body)) = (&self.new_notes, serde_json::to_string(note)) {
            notes.lock().push(ToolNote { topic: topic.to_owned(), body });
        }
    }

    /// What the entity's earlier calls noted under `topic`, oldest first.
    pub fn notes<T: DeserializeOwned>(&self, topic: &str) -> Vec<T> {
        let notes =
            self.earlier_notes.iter().flat_map(|notes| notes.iter()).filter(|note| note.topic == topic);
        notes.filter_map(|note| serde_json::from_str(&note.body).ok()).collect()
    }

    /// Gives the call its entity's notes, and collects those that it adds in `new`.
    #[doc(hidden)]
    #[must_use]
    pub fn noting(self, earlier: Arc<Vec<ToolNote>>, new: Arc<Mutex<Vec<ToolNote>>>) -> Self {
        Self { earlier_notes: Some(earlier), new_notes: Some(new), ..self }
    }

    /// Reports a change for the run's diff. Call it before anyone else can write that file, so that
    /// changes are reported in their true order. It does not block.
    pub fn file_changed(&self, change: FileChange) {
        if let Some(on_change) = &self.on_change {
            on_change(change);
        }
    }
}

impl fmt::Debug for ToolContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolContext").field("run", &self.run).finish_non_exhaustive()
    }
}
