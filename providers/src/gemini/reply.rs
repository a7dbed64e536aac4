//! A reply, read from its chunks. One that is not streamed is a single chunk.

use convoke_domain::{Finish, Usage};
use serde_json::{Map, Value};

use super::history::SIGNATURE;
use crate::{
    Billing, Completion, ErrorKind, ModelError, Request, TextListener, flex,
    http::{Endpoint, Fault},
    lenient::{count, says_something},
    turns::Draft,
};

/// Stands for every reason to block a prompt.
const BLOCKED: &str = "SAFETY";

pub(super) struct Reader<'a> {
    endpoint: &'a Endpoint,
    listener: Option<&'a TextListener>,
    draft: Draft,
    reason: Option<String>,
    usage: Usage,
    id: Option<String>,
    model: Option<String>,
    service_tier: Option<String>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(endpoint: &'a Endpoint, request: &'a Request) -> Self {
        Self {
            endpoint,
            listener: request.listener.as_ref(),
            draft: Draft::new(request.prompt.messages.len()),
            reason: None,
            usage: Usage::default(),
            id: None,
            model: None,
            service_tier: None,
        }
    }

    /// Whether a chunk has said how the reply ended.
    pub(super) fn has_ended(&self) -> bool {
        self.reason.is_some()
    }

    pub(super) fn take(&mut self, chunk: &Value) -> Result<(), ModelError> {
        if let Some(error) = chunk.get("error").filter(|error| says_something(error)) {
            return Err(self.endpoint.refused(&Fault::of_json(200, error)));
        }
        let candidate = &chunk["candidates"][0];
        for part in candidate["content"]["parts"].as_array().into_iter().flatten() {
            self.part(part).ok_or_else(|| {
                self.endpoint
                    .error(ErrorKind::InvalidReply, format_args!("sent a part that can't be read: {part}"))
            })?;
        }
        let blocked = chunk["promptFeedback"]["blockReason"].as_str().map(|_| BLOCKED);
        let reason = blocked.or(candidate["finishReason"].as_str());
        for (known, news) in [
            (&mut self.reason, reason.filter(|reason| !matches!(*reason, "" | "FINISH_REASON_UNSPECIFIED"))),
            (&mut self.id, chunk["responseId"].as_str()),
            (&mut self.model, chunk["modelVersion"].as_str()),
            (&mut self.service_tier, chunk["usageMetadata"]["serviceTier"].as_str()),
        ] {
            if let Some(news) = news {
                *known = Some(news.to_owned());
            }
        }
        // Counts are cumulative, and some chunks have none.
        let usage = usage(&chunk["usageMetadata"]);
        if usage.total_tokens() > 0 {
            self.usage = usage;
        }
        Ok(())
    }

    pub(super) fn finish(self, origin: &str) -> Result<Completion, ModelError> {
        let billing =
            if self.usage.total_tokens() > 0 { Billing::Reported(self.usage) } else { Billing::Unknown };
        let failure = |kind, did: &str| Err(self.endpoint.error(kind, did).with_billing(billing));
        let finish = match self.reason.as_deref() {
            Some("MAX_TOKENS" | "CONTINUATION") => Finish::Length,
            Some(
                "SAFETY"
                | "RECITATION"
                | "LANGUAGE"
                | "BLOCKLIST"
                | "PROHIBITED_CONTENT"
                | "SPII"
                | "MODEL_ARMOR"
                | "ESCALATION"
                | "PUP_LIMITED_DISABLED"
                | "IMAGE_SAFETY"
                | "IMAGE_PROHIBITED_CONTENT"
                | "IMAGE_RECITATION",
            ) => Finish::ContentFilter,
            // The faulty call is withheld, so there is nothing to show the model. Another try may go well.
            Some(
                reason @ ("MALFORMED_FUNCTION_CALL"
                | "MALFORMED_RESPONSE"
                | "UNEXPECTED_TOOL_CALL"
                | "TOO_MANY_TOOL_CALLS"
                | "OTHER"
                | "IMAGE_OTHER"
                | "NO_IMAGE"),
            ) => {
                return failure(
                    ErrorKind::Interrupted,
                    &format!("broke off its reply, with the reason `{reason}`"),
                );
            }
            Some("MISSING_THOUGHT_SIGNATURE") => {
                return failure(ErrorKind::InvalidRequest, "misses a thought signature in the history");
            }
            None if self.draft.is_empty() => {
                return failure(ErrorKind::Server, "sent a reply with no candidate");
            }
            _ => Finish::Complete,
        };
        let mut completion = Completion::new(self.draft.finish(finish, origin, None), self.usage);
        (completion.response_id, completion.response_model) = (self.id, self.model);
        completion.tier = flex::served(self.service_tier.as_deref());
        Ok(completion)
    }

    fn part(&mut self, part: &Value) -> Option<()> {
        let fields = part.as_object()?;
        let kept = |from: &Value, key: &str| Some((key.to_owned(), Value::from(from[key].as_str()?)));
        let mut extra: Map<_, _> = kept(part, SIGNATURE).into_iter().collect();
        if let Some(call) = fields.get("functionCall").filter(|call| !call.is_null()) {
            extra.extend(kept(call, "id").filter(|(_, id)| id != ""));
            self.draft.call(&call["id"], call["name"].as_str()?, &call["args"], extra);
        } else if part["thought"] == true {
            // A summary of thoughts is no part of the answer, and is wanted back only for its signature.
            if extra.is_empty() {
                self.draft.reasoning(part["text"].as_str().unwrap_or_default());
            } else {
                self.draft.own(part.clone());
            }
        } else if let Some(text) = fields.get("text").filter(|text| !text.is_null()) {
            let text = text.as_str()?;
            self.listener.inspect(|listener| listener.hear(text));
            // A signed part is never joined with another.
            if extra.is_empty() { self.draft.more_text(text) } else { self.draft.text(text, extra) }
        } else if fields.values().any(|field| !field.is_null()) {
            self.draft.own(part.clone());
        }
        Some(())
    }
}

fn usage(counts: &Value) -> Usage {
    let thoughts = count(&counts["thoughtsTokenCount"]);
    let input = count(&counts["promptTokenCount"]).saturating_add(count(&counts["toolUsePromptTokenCount"]));
    let mut usage = Usage::new(input, count(&counts["candidatesTokenCount"]).saturating_add(thoughts));
    (usage.cached_tokens, usage.reasoning_tokens) = (count(&counts["cachedContentTokenCount"]), thoughts);
    usage
}
