//! Chat Completions, at a compatible server, Azure and OpenRouter.

use convoke_domain::{ProviderKind, ProviderSettings};
use convoke_testkit::Request;
use serde_json::{Value, json};

use super::openai;
use crate::contract::wire::{Asked, Ending, Entry, Failure, Said, Wire, list, pieces, string};

#[derive(PartialEq)]
pub enum Chat {
    Compatible,
    Azure,
    OpenRouter,
}

impl Chat {
    fn body(choice: Value) -> Value {
        json!({ "id": "reply-1", "model": "m-1", "choices": [choice] })
    }

    fn reason(said: &Said) -> &'static str {
        match said.ending {
            Ending::Complete if said.calls.is_empty() => "stop",
            Ending::Complete => "tool_calls",
            Ending::Length => "length",
            Ending::Refusal => "content_filter",
            Ending::Novel => "eos_token",
        }
    }

    fn reasoning(&self, text: &str) -> Value {
        match self {
            Self::OpenRouter => json!({ "reasoning_details": [{ "type": "reasoning.text", "text": text }] }),
            _ => json!({ "reasoning_content": text }),
        }
    }
}

impl Wire for Chat {
    fn provider(&self, root: &str) -> ProviderSettings {
        match self {
            Self::Compatible => ProviderSettings::new("p", ProviderKind::OpenAi, format!("{root}/v1")),
            Self::Azure => {
                let mut provider = ProviderSettings::new("p", ProviderKind::Azure, root);
                provider.api_version = Some("2024-10-21".to_owned());
                provider
            }
            Self::OpenRouter => {
                ProviderSettings::new("p", ProviderKind::OpenRouter, format!("{root}/api/v1"))
            }
        }
    }

    fn path(&self, _: bool) -> &'static str {
        match self {
            Self::Compatible => "/v1/chat/completions",
            Self::Azure => "/openai/deployments/m/chat/completions?api-version=2024-10-21",
            Self::OpenRouter => "/api/v1/chat/completions",
        }
    }

    fn key_header(&self) -> (&'static str, &'static str) {
        if *self == Self::Azure { ("api-key", "") } else { ("authorization", "Bearer ") }
    }

    fn whole(&self, said: &Said) -> Value {
        let mut message = said.sealed.map_or(json!({}), |sealed| self.reasoning(sealed));
        let call = |(id, name, arguments): &(&str, &str, Value)| json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments.to_string() } });
        message["content"] = json!(Some(&said.text).filter(|text| !text.is_empty()));
        message["tool_calls"] = said.calls.iter().map(call).collect();
        let mut body =
            Self::body(json!({ "index": 0, "message": message, "finish_reason": Self::reason(said) }));
        body["usage"] = openai::usage(said, "prompt", "completion");
        body
    }

    fn events(&self, said: &Said) -> Vec<Value> {
        let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
        deltas.extend(pieces(said.sealed.unwrap_or_default()).iter().map(|piece| self.reasoning(piece)));
        deltas.extend(pieces(&said.text).iter().map(|piece| json!({ "content": piece })));
        for (index, (id, name, arguments)) in said.calls.iter().enumerate() {
            let head = json!({ "index": index, "id": id, "function": { "name": name, "arguments": "" } });
            let piece = |piece| json!({ "index": index, "function": { "arguments": piece } });
            let fragments = [head].into_iter().chain(pieces(&arguments.to_string()).into_iter().map(piece));
            deltas.extend(fragments.map(|fragment| json!({ "tool_calls": [fragment] })));
        }
        let chunks = deltas.into_iter().map(|delta| Self::body(json!({ "index": 0, "delta": delta })));
        let last = Self::body(json!({ "index": 0, "delta": {}, "finish_reason": Self::reason(said) }));
        let usage = json!({ "choices": [], "usage": openai::usage(said, "prompt", "completion") });
        chunks.chain([last, usage, json!("[DONE]")]).collect()
    }

    fn ends_reply(&self, event: &Value) -> bool {
        event["choices"][0]["finish_reason"].is_string()
    }

    fn error(&self, failure: Failure, message: &str) -> (u16, Value) {
        if *self != Self::OpenRouter {
            return openai::error(failure, message);
        }
        let (status, opening) = match failure {
            Failure::BadKey => (401, ""),
            Failure::NoCredit => (402, ""),
            Failure::NoModel => (400, "m is not a valid model ID. "),
            Failure::RateLimit => (429, ""),
            Failure::Overflow => (400, "This endpoint's maximum context length is 8192 tokens. "),
            Failure::BadRequest => (400, ""),
            Failure::Overloaded => (502, ""),
        };
        (status, json!({ "error": { "code": status, "message": format!("{opening}{message}") } }))
    }

    fn rate_headers(&self) -> Vec<(String, String)> {
        match self {
            Self::Compatible => openai::rate_headers("120ms"),
            Self::Azure => openai::rate_headers("1"),
            Self::OpenRouter => Vec::new(),
        }
    }

    fn read(&self, request: &Request) -> Asked {
        let body = request.body();
        let (cap, wrong_cap) = match self {
            Self::Azure => ("max_completion_tokens", "max_tokens"),
            _ => ("max_tokens", "max_completion_tokens"),
        };
        assert!(body["model"].is_string() && body.get(wrong_cap).is_none() && request.calls_are_paired());
        assert_eq!(body["stream"] == true, body["stream_options"]["include_usage"] == true);
        let tool = |tool: &Value| (string(&tool["function"]["name"]), tool["function"]["parameters"].clone());
        let mut asked = Asked {
            tools: list(&body["tools"]).iter().map(tool).collect(),
            max_tokens: body[cap].as_u64(),
            schema: body.pointer("/response_format/json_schema/schema").cloned(),
            ..openai::asked(body)
        };
        for message in list(&body["messages"]) {
            let content = &message["content"];
            match string(&message["role"]).as_str() {
                "system" => asked.system = Some(string(content)),
                "user" => asked.history.push(Entry::User(string(content))),
                "tool" => asked.history.push(Entry::Result(string(content))),
                role => {
                    assert_eq!(role, "assistant");
                    asked.history.extend(content.as_str().map(|text| Entry::Assistant(text.to_owned())));
                    let calls = list(&message["tool_calls"]).iter();
                    asked.history.extend(calls.map(|call| openai::call(&call["function"])));
                    asked.sealed.extend(message.get("reasoning_content").map(string));
                    asked
                        .sealed
                        .extend(list(&message["reasoning_details"]).iter().map(|d| string(&d["text"])));
                }
            }
        }
        asked
    }
}
