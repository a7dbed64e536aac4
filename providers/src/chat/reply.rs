//! The body of a reply, which is also the form of each piece of a stream.

use convoke_domain::{Finish, Opaque, Reply, ToolCall, Usage};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::dialect::Dialect;
use crate::{
    Billing, Completion, ErrorKind, ModelError, calls, flex,
    http::{Endpoint, Fault},
    lenient::{lenient, says_something},
    openai::{Content, Counts, Token, billed, logprob_of_answer},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Body {
    #[serde(deserialize_with = "lenient")]
    pub(super) id: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub(super) model: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub(super) service_tier: Option<String>,
    pub(super) choices: Option<Vec<Choice>>,
    usage: Counts,
    #[serde(deserialize_with = "lenient")]
    x_groq: Groq,
    error: Value,
}

/// Where Groq puts the usage of a stream.
#[derive(Default, Deserialize)]
struct Groq {
    usage: Counts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    #[serde(deserialize_with = "lenient")]
    pub(super) index: u64,
    pub(super) message: Option<Box<Said>>,
    pub(super) delta: Option<Box<Said>>,
    #[serde(deserialize_with = "lenient")]
    pub(super) finish_reason: String,
    #[serde(deserialize_with = "lenient")]
    pub(super) logprobs: Logprobs,
    /// Where Moonshot puts the usage of a stream.
    usage: Counts,
    error: Value,
}

#[derive(Default, Deserialize)]
pub(super) struct Logprobs {
    pub(super) content: Vec<Token>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Said {
    pub(super) content: Content,
    #[serde(deserialize_with = "lenient")]
    pub(super) refusal: String,
    pub(super) tool_calls: Option<Vec<Call>>,
    /// The form that a call had before `tool_calls`.
    pub(super) function_call: Option<Function>,
    pub(super) reasoning_content: Option<Value>,
    pub(super) reasoning_details: Option<Value>,
    #[serde(deserialize_with = "lenient")]
    pub(super) reasoning: String,
    #[serde(deserialize_with = "lenient")]
    pub(super) reasoning_text: String,
}

impl Said {
    pub(super) fn is_empty(&self) -> bool {
        let Content { text, refusal, reasoning } = &self.content;
        [text, refusal, reasoning, &self.refusal, &self.reasoning, &self.reasoning_text]
            .iter()
            .all(|text| text.is_empty())
            && self.tool_calls.as_ref().is_none_or(Vec::is_empty)
            && self.function_call.is_none()
            && self.reasoning_content.is_none()
            && self.reasoning_details.is_none()
    }

    /// Its calls. A server that fills in both forms repeats itself in the older.
    pub(super) fn take_calls(&mut self) -> impl Iterator<Item = Call> + use<> {
        let calls = self.tool_calls.take().unwrap_or_default();
        let is_blank = |old: &Function| {
            old.name.as_ref().is_none_or(String::is_empty) && (old.arguments.is_null() || old.arguments == "")
        };
        let old = self.function_call.take().filter(|old| calls.is_empty() && !is_blank(old));
        calls.into_iter().chain(old.map(|function| Call { function: Some(function), ..Call::default() }))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Call {
    #[serde(deserialize_with = "lenient")]
    pub(super) index: Option<i64>,
    #[serde(deserialize_with = "lenient")]
    pub(super) id: String,
    pub(super) function: Option<Function>,
    /// Where Gemini's compatible API puts a call's signature.
    pub(super) extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Function {
    pub(super) name: Option<String>,
    pub(super) arguments: Value,
}

/// Reads the reply to a history of `position` messages.
pub(super) struct Reader<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) dialect: Dialect,
    pub(super) origin: &'a str,
    pub(super) position: usize,
    /// Whether several choices were asked for, of which only the first is used.
    pub(super) has_alternatives: bool,
}

impl Reader<'_> {
    pub(super) fn read(&self, json: &str) -> Result<Completion, ModelError> {
        let body: Body = serde_json::from_str(json).map_err(|error| self.malformed(error))?;
        let usage = self.usage(&body);
        self.check(&body).map_err(|error| billed(error, usage))?;
        let (mut choices, mut tokens, mut has_outcome) = (Vec::new(), Vec::new(), false);
        for choice in
            body.choices.into_iter().flatten().take(if self.has_alternatives { 1 } else { usize::MAX })
        {
            let finish = self.finish(&choice.finish_reason).map_err(|error| billed(error, usage))?;
            tokens.extend(choice.logprobs.content);
            let said = choice.message.or(choice.delta);
            has_outcome |= said.is_some() || !finish.is_complete();
            choices.push((*said.unwrap_or_default(), Some(finish)));
        }
        if !has_outcome {
            let did = format_args!("sent a reply with no message: {json}");
            return Err(billed(
                self.endpoint.error(ErrorKind::Server, did).with_billing(Billing::Unknown),
                usage,
            ));
        }
        let reply = self.reply(choices);
        let mut completion = Completion::new(reply.map_err(|error| billed(error, usage))?, usage);
        completion.reply.logprob = logprob_of_answer(&tokens);
        (completion.response_id, completion.response_model) = (body.id, body.model);
        completion.tier = flex::served(body.service_tier.as_deref());
        Ok(completion)
    }

    pub(super) fn malformed(&self, problem: impl std::fmt::Display) -> ModelError {
        let did = format_args!("sent a reply that is no chat completion: {problem}");
        self.endpoint.error(ErrorKind::InvalidReply, did)
    }

    pub(super) fn usage(&self, body: &Body) -> Usage {
        let of_choices = body.choices.iter().flatten().map(|choice| &choice.usage);
        let mut places = [&body.usage, &body.x_groq.usage].into_iter().chain(of_choices).map(Counts::usage);
        let mut usage = places.find(|usage| usage.total_tokens() > 0).unwrap_or_default();
        usage.cost_usd = body.usage.cost().filter(|_| self.dialect == Dialect::OpenRouter);
        usage
    }

    /// Fails if one of a body's `error` fields holds an error.
    pub(super) fn check(&self, body: &Body) -> Result<(), ModelError> {
        let of_choices = body.choices.iter().flatten().map(|choice| &choice.error);
        match [&body.error].into_iter().chain(of_choices).find(|error| says_something(error)) {
            Some(error) => Err(self.endpoint.refused(&Fault::of_json(200, error))),
            None => Ok(()),
        }
    }

    /// Gateways pass on the reasons of the providers behind them.
    pub(super) fn finish(&self, reason: &str) -> Result<Finish, ModelError> {
        match reason.to_ascii_lowercase().as_str() {
            "length"
            | "max_tokens"
            | "max_output_tokens"
            | "model_length"
            | "model_context_window_exceeded" => Ok(Finish::Length),
            "content_filter"
            | "content_filtered"
            | "refusal"
            | "safety"
            | "sensitive"
            | "recitation"
            | "prohibited_content"
            | "guardrail_intervened" => Ok(Finish::ContentFilter),
            reason @ ("error"
            | "abort"
            | "network_error"
            | "insufficient_system_resource"
            | "malformed_function_call"
            | "schema_enforcement_failed") => {
                let did = format_args!("broke off its reply, with the reason `{reason}`");
                Err(self.endpoint.error(ErrorKind::Interrupted, did))
            }
            _ => Ok(Finish::Complete),
        }
    }

    pub(super) fn reply(
        &self,
        choices: impl IntoIterator<Item = (Said, Option<Finish>)>,
    ) -> Result<Reply, ModelError> {
        let (mut said, finish) = merged(choices);
        let mut reply = Reply::say(std::mem::take(&mut said.content.text));
        reply.finish = finish;
        if let Some(refusal) =
            [&said.refusal, &said.content.refusal].into_iter().find(|text| !text.is_empty())
        {
            (reply.text, reply.finish) = (refusal.clone(), Finish::ContentFilter);
        }
        let mut extras = Vec::new();
        for Call { id, function, extra_content, .. } in said.take_calls() {
            let Function { name, arguments } = function.unwrap_or_default();
            match name {
                Some(name) => {
                    extras.extend(extra_content.map(|extra| (reply.calls.len(), extra)));
                    reply.calls.push(ToolCall::new(id, name, calls::as_text(arguments)));
                }
                None if finish.is_complete() => return Err(self.malformed("a tool call has no name")),
                None => {}
            }
        }
        calls::mend(&mut reply.calls, self.position);
        let extras: Map<_, _> = extras
            .into_iter()
            .filter_map(|(at, extra)| Some((reply.calls.get(at)?.id.clone(), extra)))
            .collect();
        // `reasoning` repeats the other two where they are sent, and a model needs it back only between its calls.
        let is_repeated =
            [&said.reasoning_content, &said.reasoning_details].into_iter().flatten().any(says_something);
        let reasoning = Some(said.reasoning).filter(|text| !text.is_empty() && !is_repeated);
        let (sent_back, unsent) = if reply.calls.is_empty() { (None, reasoning) } else { (reasoning, None) };
        reply.reasoning = unsent.unwrap_or_default() + &said.reasoning_text + &said.content.reasoning;
        let kept = [
            ("reasoning", sent_back.map(Value::from)),
            ("reasoning_content", said.reasoning_content),
            ("reasoning_details", said.reasoning_details),
            ("extra_content", (!extras.is_empty()).then(|| extras.into())),
        ];
        let kept: Map<_, _> = kept
            .into_iter()
            .filter_map(|(name, value)| value.map(|value| (name.to_owned(), value)))
            .collect();
        reply.opaque = (!kept.is_empty()).then(|| Opaque::new(self.origin, kept.into()));
        Ok(reply)
    }
}

/// Some gateways give each block of a reply a choice of its own. Text after finished text is another answer, though.
fn merged(choices: impl IntoIterator<Item = (Said, Option<Finish>)>) -> (Said, Finish) {
    let mut choices = choices.into_iter();
    let (mut whole, mut finish) = choices.next().unwrap_or_default();
    let mut calls: Vec<_> = whole.take_calls().collect();
    for (mut next, next_finish) in choices {
        if finish.is_some() && !whole.content.text.trim().is_empty() && !next.content.text.trim().is_empty() {
            continue;
        }
        calls.extend(next.take_calls());
        whole.content.append(&next.content);
        whole.refusal.push_str(&next.refusal);
        whole.reasoning.push_str(&next.reasoning);
        whole.reasoning_text.push_str(&next.reasoning_text);
        whole.reasoning_content = whole.reasoning_content.or(next.reasoning_content);
        whole.reasoning_details = whole.reasoning_details.or(next.reasoning_details);
        finish = finish.filter(|earlier| !earlier.is_complete()).or(next_finish).or(finish);
    }
    whole.tool_calls = Some(calls);
    (whole, finish.unwrap_or_default())
}
