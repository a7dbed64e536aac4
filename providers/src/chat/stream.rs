//! A streamed reply, put together into what an unstreamed one would have said.

use std::collections::BTreeMap;

use convoke_domain::{Finish, Usage};
use serde_json::Value;

use super::{
    fragments::{self, Calls},
    reply::{Body, Reader, Said},
};
use crate::{
    Billing, Completion, ErrorKind, ModelError, TextListener, flex,
    http::SseEvent,
    openai::{Replies, Token, billed, logprob_of_answer},
};

#[derive(Default)]
struct Draft {
    id: Option<String>,
    model: Option<String>,
    choices: BTreeMap<u64, ChoiceDraft>,
    /// The choice whose text the listener hears: the first that had any.
    heard: Option<u64>,
    tokens: Vec<Token>,
    usage: Usage,
    service_tier: Option<String>,
}

#[derive(Default)]
struct ChoiceDraft {
    said: Said,
    reasoning_content: Option<String>,
    reasoning_details: Vec<Value>,
    calls: Calls,
    finish: Option<Finish>,
    has_begun: bool,
}

pub(super) async fn read(
    reader: &Reader<'_>,
    events: &mut Replies,
    listener: Option<&TextListener>,
) -> Result<Completion, ModelError> {
    let mut draft = Draft::default();
    loop {
        let event = match events.next().await {
            Ok(Some(event)) => event,
            Ok(None) => break,
            // The reply is whole and paid for. Only its usage may be lost.
            Err(error) if draft.is_finished() && error.kind() != ErrorKind::InvalidReply => break,
            Err(error) => return Err(error),
        };
        if event.is_whole() {
            let completion = reader.read(&event.data)?;
            listener.inspect(|listener| listener.hear(&completion.reply.text));
            return Ok(completion);
        }
        // Usage that came before the end is not all that will be billed.
        draft.add(&event, reader, listener).map_err(|error| match draft.has_begun() {
            true => error.with_billing(Billing::Unknown),
            false => error,
        })?;
    }
    draft.completion(reader)
}

impl Draft {
    fn has_begun(&self) -> bool {
        self.choices.values().any(|choice| choice.has_begun)
    }

    fn is_finished(&self) -> bool {
        !self.choices.is_empty() && self.choices.values().all(|choice| choice.finish.is_some())
    }

    fn add(
        &mut self,
        event: &SseEvent,
        reader: &Reader<'_>,
        listener: Option<&TextListener>,
    ) -> Result<(), ModelError> {
        if !reader.endpoint.is_content(event)? {
            return Ok(());
        }
        let mut chunk: Body =
            serde_json::from_str(&event.data).map_err(|error| reader.endpoint.garbled(&error))?;
        reader.check(&chunk)?;
        let usage = reader.usage(&chunk);
        if usage.total_tokens() > 0 {
            self.usage = latest(self.usage, usage);
        }
        // Azure's first chunk has an empty id and model.
        self.id = self.id.take().or(chunk.id.take().filter(|id| !id.is_empty()));
        self.model = self.model.take().or(chunk.model.take().filter(|model| !model.is_empty()));
        self.service_tier = chunk.service_tier.take().or(self.service_tier.take());
        for choice in chunk.choices.into_iter().flatten() {
            if reader.has_alternatives && choice.index > 0 {
                continue;
            }
            self.tokens.extend(choice.logprobs.content);
            let draft = self.choices.entry(choice.index).or_default();
            // A `message` after deltas repeats them.
            let whole = choice.message.filter(|_| !draft.has_begun);
            if let Some(delta) = choice.delta.filter(|delta| !delta.is_empty()).or(whole) {
                let text = &delta.content.text;
                if !text.is_empty() && *self.heard.get_or_insert(choice.index) == choice.index {
                    listener.inspect(|listener| listener.hear(text));
                }
                draft.extend(*delta);
            }
            // A filter may speak after the model has stopped, and a closing chunk may say `stop` after either.
            if !matches!(choice.finish_reason.as_str(), "" | "null") {
                let finish = reader.finish(&choice.finish_reason)?;
                draft.finish = draft.finish.filter(|earlier| !earlier.is_complete()).or(Some(finish));
            }
        }
        Ok(())
    }

    fn completion(self, reader: &Reader<'_>) -> Result<Completion, ModelError> {
        // A gateway that spreads a reply over several choices may end only one of them.
        if self.choices.values().all(|choice| choice.finish.is_none()) {
            return Err(reader.endpoint.stopped_short());
        }
        let choices = self.choices.into_values().map(ChoiceDraft::whole);
        let reply = reader.reply(choices).map_err(|error| billed(error, self.usage))?;
        let mut completion = Completion::new(reply, self.usage);
        completion.reply.logprob = logprob_of_answer(&self.tokens);
        (completion.response_id, completion.response_model) = (self.id, self.model);
        completion.tier = flex::served(self.service_tier.as_deref());
        Ok(completion)
    }
}

/// Counts are cumulative, but a gateway may give the input only at the start.
fn latest(earlier: Usage, mut later: Usage) -> Usage {
    if later.input_tokens == 0 {
        (later.input_tokens, later.cached_tokens, later.cache_write_tokens) =
            (earlier.input_tokens, earlier.cached_tokens, earlier.cache_write_tokens);
    }
    later
}

impl ChoiceDraft {
    fn extend(&mut self, mut delta: Said) {
        self.has_begun |= !delta.is_empty();
        delta.take_calls().for_each(|fragment| self.calls.add(fragment));
        self.said.content.append(&delta.content);
        self.said.refusal.push_str(&delta.refusal);
        self.said.reasoning.push_str(&delta.reasoning);
        self.said.reasoning_text.push_str(&delta.reasoning_text);
        if let Some(Value::String(thought)) = &delta.reasoning_content {
            self.reasoning_content.get_or_insert_default().push_str(thought);
        }
        if let Some(Value::Array(details)) = delta.reasoning_details {
            details.into_iter().for_each(|detail| fragments::add_detail(&mut self.reasoning_details, detail));
        }
    }

    fn whole(self) -> (Said, Option<Finish>) {
        let said = Said {
            tool_calls: Some(self.calls.whole()),
            reasoning_content: self.reasoning_content.map(Value::from),
            reasoning_details: (!self.reasoning_details.is_empty()).then(|| self.reasoning_details.into()),
            ..self.said
        };
        (said, self.finish)
    }
}
