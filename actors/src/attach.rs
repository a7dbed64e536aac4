//! Putting files in the loom, for a message to refer to.

use convoke_documents::{Document, DocumentError, Problem};
use convoke_domain::{Attachment, Content, mcp};
use convoke_loom::{Loom, LoomError};
use convoke_tools::FILE_READER;

use crate::{Agent, Launch, Runtime};

/// Keeps `document` in the loom.
pub async fn keep(loom: &Loom, document: Document) -> Result<Attachment, LoomError> {
    let Document { attachment, content, text } = document;
    loom.put_file(attachment.clone(), content, text).await.map(|()| attachment)
}

/// Checks the file `name`, and keeps it in the loom. One that is there already is not parsed again.
pub async fn check_and_keep(
    loom: &Loom,
    name: String,
    content: Vec<u8>,
) -> Result<Result<Attachment, DocumentError>, LoomError> {
    if let Some(known) = loom.renew_file(Attachment::id_of(&content)).await? {
        return Ok(Ok(known.named(name)));
    }
    let damaged = Problem::Damaged.of(&name);
    match tokio::task::spawn_blocking(move || Document::read(&name, content)).await.unwrap_or(Err(damaged)) {
        Ok(document) => keep(loom, document).await.map(Ok),
        Err(error) => Ok(Err(error)),
    }
}

impl Agent {
    /// Says why its model can't be given one of the files of `intent`. A conversation that took such an intent in
    /// could never go on.
    pub fn check_attachments(&self, intent: &str) -> Result<(), String> {
        let files = Content::attachments_of(intent);
        files
            .iter()
            .try_for_each(|file| self.model().check_attachment(file))
            .map_err(|error| error.to_string())
    }
}

impl Runtime {
    /// Whether `agent` can read the project's files with nobody's approval, and so may attach them.
    pub fn may_attach(&self, agent: &Agent) -> bool {
        agent.tool(FILE_READER).is_some_and(|tool| self.sources.is_file_reader(tool))
            && !mcp::covers(&agent.definition().options.needs_approval, FILE_READER)
    }

    /// Attaches the file at `path`, which a model wrote, if file tools may read it. Otherwise says why not.
    pub async fn attach_from_project(&self, path: &str) -> Result<Result<Attachment, String>, LoomError> {
        Ok(match self.sources.read(path).await {
            Ok(content) => {
                check_and_keep(&self.loom, path.to_owned(), content).await?.map_err(|error| error.to_string())
            }
            Err(refusal) => Err(refusal.to_string()),
        })
    }
}

/// The files at `paths`, which `parent` gives to a child.
pub(crate) async fn for_child(
    parent: &Launch,
    paths: &[String],
) -> Result<Result<Vec<Attachment>, String>, LoomError> {
    let runtime = &parent.scope.runtime;
    if !runtime.may_attach(&parent.agent) || mcp::covers(&parent.needs_approval(), FILE_READER) {
        return Ok(Err(format!(
            "you may attach files only if you can call `{FILE_READER}` without approval"
        )));
    }
    let mut attachments = Vec::new();
    for path in paths {
        crate::sources::note_attached(parent, path).await;
        match runtime.attach_from_project(path).await? {
            Ok(file) => attachments.push(file),
            Err(why) => return Ok(Err(why)),
        }
    }
    Ok(Ok(attachments))
}
