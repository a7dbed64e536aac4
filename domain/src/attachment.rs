//! A reference to a file that goes with a message. The file itself is in the loom.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Fingerprint, usage::is_default};

const BYTES_PER_TOKEN: u64 = 4;
/// Providers count an image in square patches of 28 or 32 pixels, and shrink one that has too many.
const PATCH_PIXELS: u32 = 28;
const MOST_IMAGE_TOKENS: u64 = 4_784;
/// Gemini counts every image as 1,120 tokens, which [`Attachment::size`] must not fall below.
const LEAST_IMAGE_TOKENS: u64 = 300;
const PAGE_TOKENS: u64 = 1_500;

/// A file that goes with a message: what is known about it, and during a model call its bytes.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Attachment {
    /// Its path or name, as it was given.
    pub name: String,
    /// What the model is told in place of `name`. A row's file has its column here.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// Such as `image/png` or `application/pdf`.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub media_type: String,
    /// Of an image, in pixels.
    #[serde(skip_serializing_if = "is_default")]
    pub width: u32,
    /// Of an image, in pixels.
    #[serde(skip_serializing_if = "is_default")]
    pub height: u32,
    /// Of a PDF.
    #[serde(skip_serializing_if = "is_default")]
    pub pages: u32,
    /// The size of the file.
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: u64,
    /// The size of its text. An image or a scan has none.
    #[serde(skip_serializing_if = "is_default")]
    pub text_bytes: u64,
    /// What the loom keeps it under: a hash of its content.
    #[serde(skip_serializing_if = "is_default")]
    pub id: String,
    /// Why it could not be read. A run that has such an attachment fails before any call.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    #[serde(skip)]
    data: Option<Arc<Vec<u8>>>,
}

/// A kind of file that a model may take as it is. Any other goes as its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Media {
    /// PNG, JPEG, GIF or WebP.
    Image,
    /// A PDF, whose pages the model also sees as pictures.
    Pdf,
}

impl Attachment {
    /// How every [`id`](Self::id) begins.
    pub const ID_PREFIX: &str = "blake3:";
    /// The largest file that can be attached. No provider takes a larger PDF.
    pub const MAX_BYTES: usize = 50 << 20;
    /// The most files that a model, a tool or a client may put in one message.
    pub const MAX_IN_A_MESSAGE: usize = 100;

    /// The id of a file with this content.
    pub fn id_of(content: &[u8]) -> String {
        format!("{}{}", Self::ID_PREFIX, Fingerprint::of_bytes(content))
    }

    /// Every id that occurs in `text`, however that is quoted.
    pub fn ids_in(text: &str) -> impl Iterator<Item = &str> {
        text.match_indices(Self::ID_PREFIX).filter_map(|(at, prefix)| text.get(at..at + prefix.len() + 32))
    }

    /// Stands for a file that could not be read. `error` names it.
    pub fn unreadable(name: impl Into<String>, error: impl fmt::Display) -> Self {
        Self { name: name.into(), error: Some(error.to_string()), ..Self::default() }
    }

    /// The same file, under another name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// What the model knows it as.
    pub fn caption(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.name)
    }

    /// `None` for a file that can only go as its text.
    pub fn media(&self) -> Option<Media> {
        match self.media_type.as_str() {
            "application/pdf" => Some(Media::Pdf),
            other => other.starts_with("image/").then_some(Media::Image),
        }
    }

    /// The file. It is there in the request that a model is given, and empty anywhere else.
    pub fn data(&self) -> &[u8] {
        self.data.as_deref().map_or(&[], Vec::as_slice)
    }

    /// Gives it its bytes, for one call.
    pub fn load(&mut self, data: Vec<u8>) {
        self.data = Some(Arc::new(data));
    }

    /// How many bytes of ordinary text would make about as many tokens.
    pub fn size(&self) -> usize {
        let size = match self.media() {
            Some(Media::Image) => {
                let patches = |pixels: u32| u64::from(pixels.div_ceil(PATCH_PIXELS));
                let tokens = patches(self.width) * patches(self.height);
                tokens.clamp(LEAST_IMAGE_TOKENS, MOST_IMAGE_TOKENS) * BYTES_PER_TOKEN
            }
            _ => self.text_bytes.min(Self::MAX_BYTES as u64),
        };
        self.caption().len() + size as usize
    }

    /// What the pictures of its pages add to [`size`](Self::size), for a model that takes a PDF as it is.
    pub fn size_of_pages(&self) -> usize {
        (u64::from(self.pages) * PAGE_TOKENS * BYTES_PER_TOKEN) as usize
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, media_type, id, error, .. } = self;
        f.debug_tuple("Attachment").field(name).field(media_type).field(error.as_ref().unwrap_or(id)).finish()
    }
}
