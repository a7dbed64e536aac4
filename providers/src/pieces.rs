//! A message with files, as the pieces that each wire format encodes in its own way.

use std::fmt;

use base64::{display::Base64Display, prelude::BASE64_STANDARD};
use convoke_domain::{Attachment, Media, Message};
use serde::{Serialize, Serializer};

/// At OpenAI's default detail a large image is not shrunk, and its tokens have no bound.
pub(crate) const DETAIL: &str = "high";

/// One part of a message.
#[derive(Clone, Copy)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Image(&'a Attachment),
    Pdf(&'a Attachment),
}

impl<'a> Piece<'a> {
    fn of(file: &'a Attachment) -> Self {
        if file.media() == Some(Media::Pdf) { Self::Pdf(file) } else { Self::Image(file) }
    }
}

/// The files, and then any text: providers advise that order. Where there are several, each follows its name.
pub(crate) fn of<'a>(text: &'a str, files: &'a [Attachment]) -> impl Iterator<Item = Piece<'a>> {
    let named = files.iter().flat_map(|file| {
        let name = Some(file.caption()).filter(|name| files.len() > 1 && !name.trim().is_empty());
        name.map(Piece::Text).into_iter().chain([Piece::of(file)])
    });
    named.chain((!text.trim().is_empty()).then_some(Piece::Text(text)))
}

/// For a wire format whose results hold only text: the files of a reply's results, each after its name, to follow the
/// last of them. It is empty unless `last` is the place of that one.
pub(crate) fn shown_by_tools(messages: &[Message], last: usize) -> impl Iterator<Item = Piece<'_>> {
    let is_result = |message: &Message| matches!(message, Message::Tool(_));
    let ended = if messages.get(last + 1).is_some_and(is_result) { &[] } else { &messages[..=last] };
    let results = ended.rsplit(|message| !is_result(message)).next().unwrap_or_default();
    results
        .iter()
        .flat_map(Message::attachments)
        .flat_map(|file| [Piece::Text(file.caption()), Piece::of(file)])
}

/// The file in base64.
pub(crate) fn base64(file: &Attachment) -> impl fmt::Display {
    Base64Display::new(file.data(), &BASE64_STANDARD)
}

/// A name for a PDF, from whose ending OpenAI tells its type.
pub(crate) fn pdf_name(file: &Attachment) -> String {
    let name = file.caption().rsplit(['/', '\\']).next().unwrap_or_default();
    format!("{}.pdf", name.strip_suffix(".pdf").unwrap_or(name))
}

/// The file as a `data:` URL, encoded straight into the body.
pub(crate) struct DataUrl<'a>(pub(crate) &'a Attachment);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("data:{};base64,{}", self.0.media_type, base64(self.0)))
    }
}
