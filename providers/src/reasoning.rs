//! Reasoning that a model writes into its text, between tags, where its server does not take it out.

use std::sync::Arc;

use async_trait::async_trait;
use convoke_domain::{Message, Prompt, Reply, json};
use parking_lot::Mutex;

use crate::{Completion, Model, ModelError, Request, TextListener};

type Tags = (&'static str, &'static str);

const THINK: Tags = ("<think>", "</think>");
const TAGS: [Tags; 7] = [
    THINK,
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
];

/// A model whose tagged reasoning is moved out of its reply's text, and is not passed to a listener.
pub(crate) struct WithoutTags(pub(crate) Arc<dyn Model>);

#[async_trait]
impl Model for WithoutTags {
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let mut completion = match &request.listener {
            None => self.0.complete(request).await?,
            Some(listener) => {
                let splitter = Arc::new(Mutex::new(Splitter::new(request.prompt.clone())));
                let (shared, outer) = (Arc::clone(&splitter), listener.clone());
                let mut request = Box::new(request.clone());
                request.listener =
                    Some(TextListener::new(move |piece| outer.hear(&shared.lock().push(piece))));
                let completion = self.0.complete(&request).await?;
                listener.hear(&splitter.lock().finish());
                completion
            }
        };
        separate(&mut completion.reply, &request.prompt);
        Ok(completion)
    }
}

/// Moves the reasoning that opens the text of `reply` to its `reasoning`.
pub(crate) fn separate(reply: &mut Reply, prompt: &Prompt) {
    if TAGS.iter().any(|(opening, _)| reply.text.trim_start().starts_with(opening)) {
        let mut splitter = Splitter::new(prompt.clone());
        reply.text = splitter.push(&reply.text) + &splitter.finish();
        reply.reasoning.push_str(splitter.reasoning.trim());
    } else if let Some((reasoning, answer)) = without_opening_tag(&reply.text, prompt) {
        reply.reasoning.push_str(reasoning.trim());
        reply.text = answer.trim_start().to_owned();
    }
}

/// Some chat templates put the opening tag in the prompt. A closing tag that is only spoken of does not count.
fn without_opening_tag<'a>(text: &'a str, prompt: &Prompt) -> Option<(&'a str, &'a str)> {
    let (before, after) = text.split_once(THINK.1)?;
    let is_quoted = before.ends_with(['`', '"', '\'', ' ']) && !after.starts_with('\n');
    let is_spoken_of = is_quoted
        || before.contains(THINK.0)
        || before.matches("```").count() % 2 == 1
        || json::is_valid(text)
        || (mentions(prompt, THINK.1) && !(before.ends_with('\n') && after.starts_with("\n\n")));
    (!is_spoken_of).then_some((before, after))
}

fn mentions(prompt: &Prompt, tag: &str) -> bool {
    let given = prompt.messages.iter().filter(|message| !matches!(message, Message::Assistant(_)));
    prompt.system.as_deref().into_iter().chain(given.map(Message::text)).any(|text| text.contains(tag))
}

/// Takes text in pieces, which may end inside a tag, and gives back what is no reasoning.
struct Splitter {
    prompt: Prompt,
    state: State,
    /// White space before the first word, and what may be the start of a tag.
    spaces: String,
    held: String,
    reasoning: String,
    has_reasoned: bool,
}

enum State {
    Opening,
    Inside { closing: &'static str },
    Answer,
}

impl Splitter {
    fn new(prompt: Prompt) -> Self {
        let [spaces, held, reasoning] = Default::default();
        Self { prompt, state: State::Opening, spaces, held, reasoning, has_reasoned: false }
    }

    fn push(&mut self, piece: &str) -> String {
        let text = std::mem::take(&mut self.held) + piece;
        let mut rest = text.as_str();
        loop {
            match self.state {
                State::Answer => return rest.to_owned(),
                State::Opening => {
                    let words = rest.trim_start();
                    if !self.has_reasoned {
                        self.spaces.push_str(&rest[..rest.len() - words.len()]);
                    }
                    if let Some((opening, closing)) = self.tags_at(words) {
                        self.spaces.clear();
                        (self.state, self.has_reasoned) = (State::Inside { closing }, true);
                        rest = &words[opening.len()..];
                    } else if TAGS.iter().any(|(opening, _)| opening.starts_with(words)) {
                        words.clone_into(&mut self.held);
                        return String::new();
                    } else {
                        self.state = State::Answer;
                        return std::mem::take(&mut self.spaces) + words;
                    }
                }
                State::Inside { closing } => {
                    let Some((reasoning, after)) = rest.split_once(closing) else {
                        let sure = rest.floor_char_boundary(rest.len().saturating_sub(closing.len()));
                        self.reasoning.push_str(&rest[..sure]);
                        rest[sure..].clone_into(&mut self.held);
                        return String::new();
                    };
                    self.reasoning.push_str(reasoning);
                    (self.state, rest) = (State::Opening, after);
                }
            }
        }
    }

    /// Gives what was held back. A block that was never closed is all reasoning.
    fn finish(&mut self) -> String {
        let held = std::mem::take(&mut self.held);
        if matches!(self.state, State::Inside { .. }) {
            self.reasoning.push_str(&held);
            return String::new();
        }
        std::mem::take(&mut self.spaces) + &held
    }

    /// Prompts often ask for an answer in tags such as `<reasoning>`, and then that is the answer.
    fn tags_at(&self, text: &str) -> Option<Tags> {
        let tags = TAGS.into_iter().find(|(opening, _)| text.starts_with(opening))?;
        (tags == THINK || !mentions(&self.prompt, tags.0)).then_some(tags)
    }
}
