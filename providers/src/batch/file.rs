//! The requests of one job, kept on disk so that a large job takes no memory.

use std::io::{self, SeekFrom};

use reqwest::Body;
use tokio::{
    fs::File,
    io::{AsyncSeekExt, AsyncWriteExt},
};

use crate::{ErrorKind, ModelError};

/// The text around a job's requests. A request is `before_id`, its id, `before_body`, its body and `after_body`.
#[derive(Clone, Debug)]
pub(crate) struct Framing {
    pub(crate) opening: &'static str,
    pub(crate) before_id: &'static str,
    pub(crate) before_body: String,
    pub(crate) after_body: &'static str,
    pub(crate) separator: &'static str,
    pub(crate) closing: &'static str,
}

impl Framing {
    /// JSON Lines, where `fields` is the text between a request's id and its body.
    pub(crate) fn lines(before_id: &'static str, fields: &str) -> Self {
        let before_body = format!("\",{fields}");
        Self { opening: "", before_id, before_body, after_body: "}\n", separator: "", closing: "" }
    }
}

/// The requests of one job, in a temporary file that has no name, and so is gone even after a kill.
#[derive(Debug)]
pub struct JobFile {
    label: String,
    framing: Framing,
    file: File,
    requests: u32,
    bytes: u64,
}

impl JobFile {
    /// The most bytes that a request takes in a file, besides its body.
    pub const OVERHEAD: u64 = 160;

    pub(super) fn new(label: &str, framing: Framing) -> Result<Self, ModelError> {
        let file = File::from_std(tempfile::tempfile().map_err(unwritable)?);
        Ok(Self { label: label.to_owned(), framing, file, requests: 0, bytes: 0 })
    }

    /// Adds requests. They are numbered from 0 in the order in which they are added.
    pub async fn extend(&mut self, bodies: &[String]) -> Result<(), ModelError> {
        let Framing { opening, before_id, before_body, after_body, separator, .. } = &self.framing;
        let mut text = String::new();
        for body in bodies {
            let (lead, id) =
                (if self.requests == 0 { opening } else { separator }, self.id_of(self.requests));
            text.extend([lead, before_id, id.as_str(), before_body, body, after_body]);
            self.requests += 1;
        }
        self.write(&text).await
    }

    /// Ends the file, which can then be sent.
    pub async fn close(&mut self) -> Result<(), ModelError> {
        self.write(self.framing.closing).await?;
        self.file.flush().await.map_err(unwritable)
    }

    /// How many requests it has.
    pub fn requests(&self) -> u32 {
        self.requests
    }

    pub(crate) fn label(&self) -> &str {
        &self.label
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// A stream of the whole file. Only one may be read at a time.
    pub(crate) async fn body(&self) -> Result<Body, ModelError> {
        let mut file = self.file.try_clone().await.map_err(unwritable)?;
        file.seek(SeekFrom::Start(0)).await.map_err(unwritable)?;
        Ok(file.into())
    }

    /// A request's id holds the label, so that results show whose job it is where a job has no label.
    fn id_of(&self, number: u32) -> String {
        format!("{}-{number}", self.label)
    }

    async fn write(&mut self, text: &str) -> Result<(), ModelError> {
        self.bytes += text.len() as u64;
        self.file.write_all(text.as_bytes()).await.map_err(unwritable)
    }
}

/// The number of the request with this id, if it is of the job with this label.
pub(super) fn number_of(id: &str, label: &str) -> Option<u32> {
    id.strip_prefix(label)?.strip_prefix('-')?.parse().ok()
}

fn unwritable(error: io::Error) -> ModelError {
    let message = format!("a job's requests can't be kept in {}: {error}", std::env::temp_dir().display());
    ModelError::new(ErrorKind::Other, message).stopping_batch()
}
