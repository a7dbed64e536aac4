//! A response, whole or as the last event of a stream.

use convoke_domain::{Finish, Opaque, Reply, ToolCall, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Billing, Completion, ErrorKind, ModelError, calls, flex,
    http::{Endpoint, Fault},
    lenient::{lenient, says_something},
    openai::{Content, Counts, Token, add_text, billed, logprob_of_answer},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Response {
    #[serde(deserialize_with = "lenient")]
    id: Option<String>,
    #[serde(deserialize_with = "lenient")]
    model: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub(super) status: String,
    #[serde(deserialize_with = "lenient")]
    service_tier: Option<String>,
    incomplete_details: Value,
    pub(super) output: Option<Vec<Value>>,
    usage: Counts,
    error: Value,
}

/// Reads the reply to a history of `position` messages.
pub(super) struct Reader<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) origin: &'a str,
    pub(super) position: usize,
    /// The cap, at a server that may call a reply completed when the cap cut it, as llama-server does.
    pub(super) silent_cap: Option<u32>,
}

impl Reader<'_> {
    pub(super) fn read(&self, json: &str) -> Result<Completion, ModelError> {
        self.completion(serde_json::from_str(json).map_err(|error| self.malformed(error))?)
    }

    pub(super) fn completion(&self, response: Response) -> Result<Completion, ModelError> {
        let usage = response.usage.usage();
        let reply = self
            .finish(&response, &usage)
            .and_then(|finish| self.reply(response.output.unwrap_or_default(), finish));
        let mut completion = Completion::new(reply.map_err(|error| billed(error, usage))?, usage);
        (completion.response_id, completion.response_model) = (response.id, response.model);
        completion.tier = flex::served(response.service_tier.as_deref());
        Ok(completion)
    }

    fn malformed(&self, problem: impl std::fmt::Display) -> ModelError {
        let did = format_args!("sent a reply that is not of the Responses API: {problem}");
        self.endpoint.error(ErrorKind::InvalidReply, did)
    }

    fn finish(&self, response: &Response, usage: &Usage) -> Result<Finish, ModelError> {
        if says_something(&response.error) {
            return Err(self.endpoint.refused(&Fault::of_json(200, &response.error)));
        }
        match (response.status.as_str(), response.incomplete_details["reason"].as_str()) {
            ("incomplete", Some("content_filter")) => Ok(Finish::ContentFilter),
            ("incomplete", None | Some("max_output_tokens" | "max_tokens" | "length")) => Ok(Finish::Length),
            (status @ ("incomplete" | "failed" | "cancelled" | "in_progress" | "queued"), reason) => {
                let did = format_args!("broke off its reply, with the reason `{}`", reason.unwrap_or(status));
                Err(self.endpoint.error(ErrorKind::Interrupted, did))
            }
            _ if response.output.is_none() => Err(self
                .endpoint
                .error(ErrorKind::Server, "sent a reply with no output; check that it has the Responses API")
                .with_billing(Billing::Unknown)),
            _ if self.silent_cap.is_some_and(|cap| usage.output_tokens == u64::from(cap)) => {
                Ok(Finish::Length)
            }
            _ => Ok(Finish::Complete),
        }
    }

    fn reply(&self, output: Vec<Value>, finish: Finish) -> Result<Reply, ModelError> {
        let (mut reply, mut refusal, mut kept) = (Reply::default(), String::new(), Vec::new());
        let mut tokens = Vec::new();
        let has_final_answer = output.iter().any(|item| item["phase"] == "final_answer");
        for item in output {
            match item["type"].as_str().or((item["role"] == "assistant").then_some("message")) {
                Some("message") => {
                    let content = Content::from(item["content"].clone());
                    refusal.push_str(&content.refusal);
                    reply.reasoning.push_str(&content.reasoning);
                    if !(has_final_answer && item["phase"] == "commentary") {
                        reply.text.push_str(&content.text);
                        let parts = item["content"].as_array().into_iter().flatten();
                        tokens.extend(
                            parts.flat_map(|part| Vec::<Token>::deserialize(&part["logprobs"])).flatten(),
                        );
                    }
                    kept.push(item);
                }
                Some("function_call") => {
                    let name =
                        item["name"].as_str().ok_or_else(|| self.malformed("a tool call has no name"))?;
                    let id = item["call_id"].as_str().unwrap_or_default();
                    reply.calls.push(ToolCall::new(id, name, calls::as_text(item["arguments"].clone())));
                    // The call itself is in the reply, so this marks only its place.
                    kept.push(json!({ "type": "function_call", "id": item["id"] }));
                }
                // An item that is only an id can't be looked up, since nothing is stored.
                Some("reasoning")
                    if ["encrypted_content", "content"].iter().any(|f| says_something(&item[f])) =>
                {
                    kept.push(item);
                }
                Some("reasoning") => add_text(&mut reply.reasoning, &item["summary"]),
                _ => {}
            }
        }
        calls::mend(&mut reply.calls, self.position);
        reply.finish = finish;
        reply.logprob = logprob_of_answer(&tokens);
        if !refusal.is_empty() {
            (reply.text, reply.finish) = (refusal, Finish::ContentFilter);
        }
        // Reasoning that led to nothing is refused when it is sent back.
        while kept.pop_if(|item| item["type"] == "reasoning").is_some() {}
        if kept.iter().any(|item| item["type"] == "reasoning" || item["phase"].is_string()) {
            reply.opaque = Some(Opaque::new(self.origin, kept.into()));
        }
        Ok(reply)
    }
}
