//! The body of a request, borrowed from its prompt.

use std::borrow::Cow;

use convoke_domain::{Message, Reply, ToolCall, ToolChoice, ToolSpec};
use serde::Serialize;
use serde_json::Value;

use crate::{
    Request, calls,
    openai::{self, Explicit, Format, Markers, Output},
    pieces::{self, DataUrl, Piece},
};

/// Models that don't reason, and may refuse to be asked for their reasoning.
const UNREASONING: [&str; 2] = ["gpt-3", "gpt-4"];

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Cow<'a, str>>,
    input: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<ToolChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning<'a>>,
    store: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    include: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_options: Option<Explicit>,
    stream: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    #[serde(rename = "message")]
    Developer {
        role: &'static str,
        content: [MarkedText<'a>; 1],
    },
    #[serde(rename = "message")]
    User {
        role: &'static str,
        content: Given<'a>,
    },
    #[serde(rename = "message")]
    Assistant {
        role: &'static str,
        content: [OutputText<'a>; 1],
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: &'a str,
        name: Cow<'a, str>,
        arguments: Cow<'a, str>,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Given<'a>,
    },
    #[serde(untagged)]
    Kept(&'a Value),
}

/// What a person or a tool gives the model.
#[derive(Serialize)]
#[serde(untagged)]
enum Given<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Part<'a> {
    #[serde(rename = "input_text")]
    Text { text: &'a str },
    #[serde(rename = "input_image")]
    Image { image_url: DataUrl<'a>, detail: &'static str },
    #[serde(rename = "input_file")]
    File { filename: String, file_data: DataUrl<'a> },
}

impl<'a> Given<'a> {
    fn of(message: &'a Message) -> Self {
        let part = |piece| match piece {
            Piece::Text(text) => Part::Text { text },
            Piece::Image(image) => Part::Image { image_url: DataUrl(image), detail: pieces::DETAIL },
            Piece::Pdf(pdf) => Part::File { filename: pieces::pdf_name(pdf), file_data: DataUrl(pdf) },
        };
        match message.attachments() {
            [] => Self::Text(message.text()),
            attachments => Self::Parts(pieces::of(message.text(), attachments).map(part).collect()),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "input_text")]
struct MarkedText<'a> {
    text: Cow<'a, str>,
    prompt_cache_breakpoint: Explicit,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "output_text")]
struct OutputText<'a> {
    text: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    spec: &'a ToolSpec,
    /// This API's default would make every optional argument required.
    strict: bool,
}

#[derive(Serialize)]
struct Text<'a> {
    format: JsonSchema<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct JsonSchema<'a> {
    #[serde(flatten)]
    format: Format<'a>,
}

#[derive(Serialize)]
struct Reasoning<'a> {
    effort: &'a str,
}

impl<'a> Body<'a> {
    /// Opaque data is sent only if it is from `origin`.
    pub(super) fn new(
        request: &'a Request,
        output: &'a Output<'a>,
        is_openai: bool,
        origin: &str,
        markers: Markers,
    ) -> Self {
        let Request { prompt, settings, max_tokens, listener, .. } = request;
        let mut input = Vec::with_capacity(prompt.messages.len() + 1);
        let mut instructions = output.system(is_openai);
        // `instructions` can't carry a marker.
        if let Some(prompt_cache_breakpoint) = markers.breakpoint
            && let Some(text) = instructions.take_if(|text| !text.is_empty())
        {
            input.push(Item::Developer {
                role: "developer",
                content: [MarkedText { text, prompt_cache_breakpoint }],
            });
        }
        for message in prompt.messages.iter() {
            match message {
                Message::Assistant(reply) => replay(reply, origin, &mut input),
                Message::Tool(result) => {
                    input.push(Item::FunctionCallOutput {
                        call_id: &result.call_id,
                        output: Given::of(message),
                    });
                }
                said => input.push(Item::User { role: "user", content: Given::of(said) }),
            }
        }
        let tools = request.tools();
        let may_reason = !UNREASONING.iter().any(|family| settings.name.starts_with(family));
        Self {
            model: &settings.name,
            instructions,
            input,
            tools: tools.iter().map(|spec| Tool { spec, strict: false }).collect(),
            tool_choice: settings.tool_choice.filter(|_| !tools.is_empty()),
            text: output.format().map(|format| Text { format: JsonSchema { format } }),
            temperature: settings.temperature,
            max_output_tokens: *max_tokens,
            reasoning: openai::effort(settings).map(|effort| Reasoning { effort }),
            store: false,
            include: (may_reason.then_some("reasoning.encrypted_content").into_iter())
                .chain(request.logprobs.then_some("message.output_text.logprobs"))
                .collect(),
            prompt_cache_options: markers.options,
            stream: listener.is_some(),
        }
    }
}

/// Adds the items of `reply`. Reasoning is valid only before the item that it led to, so the order is kept.
fn replay<'a>(reply: &'a Reply, origin: &str, input: &mut Vec<Item<'a>>) {
    let own = reply.opaque.as_ref().filter(|opaque| opaque.origin == origin);
    let kept = own.and_then(|opaque| opaque.data.as_array());
    if kept.is_none() && (!reply.text.is_empty() || reply.calls.is_empty()) {
        input.push(Item::Assistant { role: "assistant", content: [OutputText { text: &reply.text }] });
    }
    let item = |call: &'a ToolCall, id| Item::FunctionCall {
        id,
        call_id: &call.id,
        name: calls::name(&call.name),
        arguments: calls::arguments_text(call),
    };
    let mut calls = reply.calls.iter();
    for kept in kept.into_iter().flatten() {
        if kept["type"] == "function_call" {
            input.extend(calls.next().map(|call| item(call, kept["id"].as_str())));
        } else {
            input.push(Item::Kept(kept));
        }
    }
    input.extend(calls.map(|call| item(call, None)));
}
