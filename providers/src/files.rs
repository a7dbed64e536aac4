//! Attachments on their way to a model: which go as they are and which as text, and loading them for an attempt.

use std::sync::Arc;

use convoke_domain::{Attachment, Media, Message, ModelSettings, Prompt, ProviderKind};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Attempts, CallError, ErrorKind, ModelError, Request};

/// The bytes of files that one provider's calls hold at once. With its body, a call takes about five times that.
const MAX_BYTES_IN_FLIGHT: u32 = 24 << 20;
/// Anthropic's limits, which it sets on base64: 10 MB an image, and 32 MB a request.
const ANTHROPIC_IMAGE_BYTES: u64 = (10 << 20) / 4 * 3;
const ANTHROPIC_PDF_BYTES: u64 = (32 << 20) / 4 * 3;
const ANTHROPIC_PIXELS: u32 = 8_000;
const ANTHROPIC_PAGES: u32 = 600;
const GEMINI_PAGES: u32 = 1_000;

/// What a model takes, and its provider's limits on that.
#[derive(Clone, Copy)]
pub(crate) struct Intake<'a> {
    pub(crate) settings: &'a ModelSettings,
    pub(crate) kind: ProviderKind,
}

impl Intake<'_> {
    /// Whether `file` goes as it is, and not as its text. The error says why it can do neither.
    pub(crate) fn takes_whole(self, file: &Attachment) -> Result<bool, ModelError> {
        const CURE: &str = ": choose another model, or set `accepts` under its [models.ID]";
        let (name, model) = (&file.name, &self.settings.name);
        let why = match file.media() {
            _ if let Some(error) = &file.error => error.clone(),
            Some(media) if self.settings.takes(media) => {
                let Some(limit) = self.limit_passed(file, media) else { return Ok(true) };
                format!("`{name}` is too large for model `{model}`, which takes at most {limit}")
            }
            _ if file.text_bytes > 0 => return Ok(false),
            Some(Media::Image) => {
                format!(
                    "`{name}` is an image, and `accepts` of model `{model}` does not have \"image\"{CURE}"
                )
            }
            _ => format!(
                "`{name}` has no text, so it may be a scan, and `accepts` of model `{model}` does not have \"pdf\"{CURE}"
            ),
        };
        Err(ModelError::new(ErrorKind::InvalidRequest, why))
    }

    fn limit_passed(self, file: &Attachment, media: Media) -> Option<String> {
        let bytes =
            |most: u64| (file.bytes > most).then(|| format!("{} MiB", most as f64 / f64::from(1 << 20)));
        let count = |count: u32, most: u32, unit| (count > most).then(|| format!("{most} {unit}"));
        match (self.kind, media) {
            (ProviderKind::Anthropic, Media::Image) => bytes(ANTHROPIC_IMAGE_BYTES)
                .or_else(|| count(file.width.max(file.height), ANTHROPIC_PIXELS, "pixels a side")),
            (ProviderKind::Anthropic, _) => {
                bytes(ANTHROPIC_PDF_BYTES).or_else(|| count(file.pages, ANTHROPIC_PAGES, "pages"))
            }
            (ProviderKind::Gemini, _) => count(file.pages, GEMINI_PAGES, "pages"),
            _ => None,
        }
    }

    /// `prompt` with only the attachments that go as they are. The others become part of their message's text.
    pub(crate) async fn fit(self, prompt: &Prompt, attempts: &mut dyn Attempts) -> Result<Prompt, CallError> {
        let mut fitted = prompt.clone();
        for (place, message) in prompt.messages.iter().enumerate() {
            let (mut whole, mut texts) = (Vec::new(), Vec::new());
            for file in message.attachments() {
                match self.takes_whole(file) {
                    Ok(true) if file.text_bytes == 0 || !attempts.file_holds_secret(&file.id).await? => {
                        whole.push(file.clone())
                    }
                    Ok(_) => {
                        let text = attempts.file_text(&file.id).await?.ok_or_else(|| missing(file))?;
                        texts.push(format!("<document name={:?}>\n{text}\n</document>", file.caption()));
                    }
                    // The model asked for it, and can go on without it.
                    Err(why) if matches!(message, Message::Tool(_)) => {
                        texts.push(format!("[Not shown: {why}.]"))
                    }
                    Err(why) => return Err(why.into()),
                }
            }
            if texts.is_empty() {
                continue;
            }
            texts.extend(Some(message.text().to_owned()).filter(|text| !text.is_empty()));
            let message = &mut Arc::make_mut(&mut fitted.messages)[place];
            message.set_text(texts.join("\n\n"));
            message.attachments_mut().into_iter().for_each(|files| *files = std::mem::take(&mut whole));
        }
        Ok(fitted)
    }
}

/// `request` with the bytes of its attachments. `None` if it has none.
pub(crate) async fn load(
    request: &Request,
    attempts: &mut dyn Attempts,
) -> Result<Option<Request>, CallError> {
    if request.prompt.attachments().next().is_none() {
        return Ok(None);
    }
    let mut loaded = request.clone();
    let messages = Arc::make_mut(&mut loaded.prompt.messages).iter_mut();
    for message in messages.filter(|message| !message.attachments().is_empty()) {
        for file in message.attachments_mut().into_iter().flatten().filter(|file| file.data().is_empty()) {
            let data = attempts.file(&file.id).await?.ok_or_else(|| missing(file))?;
            file.load(data);
        }
    }
    Ok(Some(loaded))
}

fn missing(file: &Attachment) -> ModelError {
    ModelError::new(ErrorKind::InvalidRequest, format!("`{}` is not in the loom; attach it again", file.name))
}

/// Bounds the memory that loaded files take.
pub(crate) struct FileRoom(Semaphore);

impl FileRoom {
    pub(crate) fn new() -> Self {
        Self(Semaphore::new(MAX_BYTES_IN_FLIGHT as usize))
    }

    /// Waits until the files of `prompt` fit. Ones that never would are let in alone.
    pub(crate) async fn take(&self, prompt: &Prompt) -> Option<SemaphorePermit<'_>> {
        let bytes = prompt.attachments().map(|file| file.bytes).reduce(u64::saturating_add)?;
        self.0.acquire_many(bytes.min(MAX_BYTES_IN_FLIGHT.into()) as u32).await.ok()
    }
}
