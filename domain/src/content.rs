//! What a person says: text, and the files that go with it.
//!
//! An intent is one string wherever it is stored or sent, so its attachments are written as its last lines.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Attachment, Fingerprint};

/// Begins a line that stands for an attachment. JSON follows.
const MARK: &str = "\n[attachment] ";

/// The parts of a user's message. It converts into the `String` that a cast or a batch takes as an intent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Content {
    /// What was written.
    pub text: Arc<str>,
    /// The files that go with it, in order.
    pub attachments: Vec<Attachment>,
}

impl Content {
    /// `text`, with `attachments`.
    pub fn new(text: impl Into<Arc<str>>, attachments: impl IntoIterator<Item = Attachment>) -> Self {
        Self { text: text.into(), attachments: attachments.into_iter().collect() }
    }

    /// The parts of an intent.
    pub fn parse(intent: impl Into<Arc<str>>) -> Self {
        let intent = intent.into();
        match split(&intent) {
            (_, attachments) if attachments.is_empty() => intent.into(),
            (text, attachments) => Self::new(text, attachments),
        }
    }

    /// The attachments of an intent.
    pub fn attachments_of(intent: &str) -> Vec<Attachment> {
        split(intent).1
    }

    /// An intent that is `text` alone, even if its last line looks like an attachment.
    pub fn escape(mut text: String) -> String {
        text.extend(last_attachment(&text).map(|_| '\n'));
        text
    }

    /// What makes two intents the same: their text, and what the model is given of their files.
    pub fn fingerprint(intent: &str) -> Fingerprint {
        let (text, files) = split(intent);
        if files.is_empty() {
            return Fingerprint::of_text(intent);
        }
        Fingerprint::of(&(
            text,
            Vec::from_iter(files.iter().map(|file| (file.caption(), &file.id, &file.error))),
        ))
    }

    /// How many bytes of text it holds, with each attachment as [so much text](Attachment::size).
    pub fn size(&self) -> usize {
        self.text.len() + self.attachments.iter().map(Attachment::size).sum::<usize>()
    }
}

fn split(mut text: &str) -> (&str, Vec<Attachment>) {
    let mut attachments = Vec::new();
    while let Some((before, attachment)) = last_attachment(text) {
        attachments.push(attachment);
        text = before;
    }
    attachments.reverse();
    (text, attachments)
}

fn last_attachment(text: &str) -> Option<(&str, Attachment)> {
    text.ends_with('}').then_some(())?;
    let (before, line) = text.split_at(text.rfind('\n')?);
    let attachment: Attachment = serde_json::from_str(line.strip_prefix(MARK)?).ok()?;
    (attachment.id.starts_with(Attachment::ID_PREFIX) || attachment.error.is_some())
        .then_some((before, attachment))
}

impl fmt::Display for Content {
    /// As an intent.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        if last_attachment(&self.text).is_some() {
            f.write_str("\n")?;
        }
        self.attachments
            .iter()
            .try_for_each(|file| write!(f, "{MARK}{}", serde_json::to_string(file).map_err(|_| fmt::Error)?))
    }
}

impl From<Content> for String {
    fn from(content: Content) -> Self {
        content.to_string()
    }
}

impl From<Arc<str>> for Content {
    fn from(text: Arc<str>) -> Self {
        Self { text, attachments: Vec::new() }
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::new(text, [])
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::new(text, [])
    }
}
