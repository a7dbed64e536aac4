//! Redaction of known secrets, and of text that looks like a key.

use std::{
    borrow::Cow,
    fmt,
    ops::Range,
    sync::{Arc, LazyLock},
};

use regex::Regex;
use serde_json::Value;

use crate::{Message, Prompt, secrets::holds_private_key};

/// What stands where a secret was.
pub const REDACTED: &str = "[redacted]";
/// A shorter value is a stand-in such as `none` or `ollama`, which any text may hold by chance.
pub(crate) const SHORTEST_SECRET: usize = 8;
/// What local servers' guides tell people to use for a key or a password.
const STAND_INS: [&str; 8] =
    ["lm-studio", "lmstudio", "not-needed", "placeholder", "anything", "changeme", "postgres", "password"];
/// A stream holds back no more than this, apart from a known secret that is longer.
const MAX_HELD_BYTES: usize = 16 << 10;
const BEARER: &str = "Bearer ";
const PEM_START: &str = "-----BEGIN";

/// A key starts a word, or follows an escape in JSON text. Whichever group matches is the key.
static SHAPES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?x-u)
        (?: \b | \\[nrt] ) (
            sk-[\w-]{12,} | [sr]k_(?:live|test)_\w{12,} | (?:gsk|hf|npm|gh[pousr])_[A-Za-z0-9]{20,}
          | github_pat_\w{20,} | (?:xai|pplx|nvapi|glpat|xox[abprs])-[\w-]{20,} | AIza[\w-]{30,}
          | A[KS]IA[A-Z0-9]{16}\b | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*
        )
        | Bearer\x20 ( [\w.~+/=-]{19,}[\w=] )
        | ( -----BEGIN[A-Z\x20]*PRIVATE\x20KEY(?:\x20BLOCK)?----- [A-Za-z0-9+/=\s\\]{32,} )",
    )
    .ok()
});

/// Whether `text` holds something in the shape of a key.
pub(crate) fn has_key_shape(text: &str) -> bool {
    SHAPES.as_ref().is_some_and(|shapes| shapes.is_match(text))
}

/// Replaces secrets with `[redacted]`. Cheap to clone, and it copies no text that holds none.
#[derive(Clone)]
pub struct Redactor {
    secrets: Arc<[String]>,
    seeks_shapes: bool,
}

impl Redactor {
    /// One for `secrets` and for the common shapes of keys.
    pub fn new(secrets: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut sought = Vec::new();
        for secret in secrets {
            let secret = secret.as_ref().trim();
            if secret.len() >= SHORTEST_SECRET && !STAND_INS.contains(&secret) {
                let quoted = Value::from(secret).to_string();
                let escaped = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                sought.extend(escaped.into_iter().chain([secret]).map(str::to_owned));
            }
        }
        sought.sort();
        sought.dedup();
        Self { secrets: sought.into(), seeks_shapes: true }
    }

    /// The same, leaving alone what merely looks like a key.
    #[must_use]
    pub fn without_shapes(&self) -> Self {
        Self { secrets: Arc::clone(&self.secrets), seeks_shapes: false }
    }

    /// `text` without secrets.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let spans = self.spans(text);
        if spans.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(replaced(text, &spans)) }
    }

    /// Redacts `text` where it is.
    pub fn redact_string(&self, text: &mut String) {
        if let Cow::Owned(redacted) = self.redact(text) {
            *text = redacted;
        }
    }

    /// Redacts every string in `value`, the names of fields too.
    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact_string(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.redact_json(field));
                if fields.keys().any(|name| !self.spans(name).is_empty()) {
                    let renamed = |(name, field): (String, Value)| (self.redact(&name).into_owned(), field);
                    *fields = std::mem::take(fields).into_iter().map(renamed).collect();
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Redacts what a model is about to be sent. Its own replies stay as they are, since providers sign them.
    pub fn redact_prompt(&self, prompt: &mut Prompt) {
        if let Some(system) = &mut prompt.system
            && let Cow::Owned(redacted) = self.for_model(system)
        {
            *system = redacted.into();
        }
        for place in 0..prompt.messages.len() {
            let redacted = match &prompt.messages[place] {
                Message::Assistant(_) => continue,
                message => self.for_model(message.text()),
            };
            let Cow::Owned(redacted) = redacted else { continue };
            Arc::make_mut(&mut prompt.messages)[place].set_text(redacted);
        }
    }

    /// `text` without the known secrets. Shapes stay, since a model that works on a file must see what merely looks
    /// like a key, unless the text holds a private key.
    pub fn for_model<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let seeks_shapes = text.contains(PEM_START) && holds_private_key(text);
        Self { secrets: Arc::clone(&self.secrets), seeks_shapes }.redact(text)
    }

    /// For text that comes in pieces, which a secret may be split across.
    pub fn stream(&self) -> StreamRedactor {
        StreamRedactor { redactor: self.clone(), held: String::new() }
    }

    /// Where the secrets are, in order, with those that overlap joined.
    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let present = self.secrets.iter().filter(|secret| text.contains(secret.as_str()));
        let known = present.flat_map(|secret| text.match_indices(secret.as_str()));
        let mut spans: Vec<_> = known.map(|(at, secret)| at..at + secret.len()).collect();
        if self.seeks_shapes
            && let Some(shapes) = SHAPES.as_ref().filter(|shapes| shapes.is_match(text))
        {
            let keys = shapes.captures_iter(text).filter_map(|groups| groups.iter().skip(1).flatten().next());
            spans.extend(keys.map(|key| key.range()));
        }
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        spans
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

fn replaced(text: &str, spans: &[Range<usize>]) -> String {
    let (mut redacted, mut from) = (String::with_capacity(text.len()), 0);
    for span in spans {
        redacted.extend([&text[from..span.start], REDACTED]);
        from = span.end;
    }
    redacted + &text[from..]
}

/// Redacts text piece by piece. It holds back the last word, and anything else that may yet become a secret.
#[derive(Clone)]
pub struct StreamRedactor {
    redactor: Redactor,
    held: String,
}

impl StreamRedactor {
    /// Takes the next piece, and returns what is now safe to pass on, which may be nothing.
    pub fn push(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        let mut spans = self.redactor.spans(&self.held);
        let mut cut = self.undecided_from();
        if let Some(split) = spans.iter().find(|span| span.start < cut && cut < span.end) {
            cut = if split.len() > MAX_HELD_BYTES { split.end } else { self.word_start(split.start) };
        }
        while let Some(split) = spans.iter().find(|span| span.start < cut && cut < span.end) {
            cut = self.word_start(split.start);
        }
        spans.retain(|span| span.end <= cut);
        let safe = replaced(&self.held[..cut], &spans);
        self.held.drain(..cut);
        safe
    }

    /// Ends the text, and returns what was held back. What is pushed next is a new text.
    pub fn finish(&mut self) -> String {
        self.redactor.redact(&std::mem::take(&mut self.held)).into_owned()
    }

    fn undecided_from(&self) -> usize {
        let held = self.held.as_str();
        let begun = self.redactor.secrets.iter().filter_map(|secret| {
            let mut starts = held.len().saturating_sub(secret.len())..held.len();
            starts.find(|&at| held.get(at..).is_some_and(|tail| secret.starts_with(tail)))
        });
        // Its third row of dashes begins the line that ends it.
        let open_block = held
            .rfind(PEM_START)
            .filter(|&at| held.len() - at < MAX_HELD_BYTES && held[at..].matches("-----").nth(2).is_none());
        self.word_start(begun.chain(open_block).min().unwrap_or(held.len()))
    }

    /// The start of the word that reaches `end`, or of the `Bearer` before it.
    fn word_start(&self, end: usize) -> usize {
        let in_word = |c: char| c.is_ascii_alphanumeric() || "_-.~+/=\\".contains(c);
        let before = self.held[..end].trim_end_matches(in_word);
        let start = before.strip_suffix(BEARER).unwrap_or(before).len();
        if end - start > MAX_HELD_BYTES { end } else { start }
    }
}

impl fmt::Debug for StreamRedactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamRedactor").finish_non_exhaustive()
    }
}
