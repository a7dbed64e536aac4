//! The body of a request, borrowed from its prompt.

use convoke_domain::ToolChoice;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    dialect::Dialect,
    history::{self, Entry},
};
use crate::{
    Request,
    openai::{self, Explicit, Format, Markers, Output},
};

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    messages: Vec<Entry<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<ToolChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<ResponseFormat<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<RouterReasoning<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_options: Option<Explicit>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    logprobs: bool,
    /// Always said, since some gateways stream by default, and then leave the usage out.
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: &'a RawValue,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct ResponseFormat<'a> {
    json_schema: Format<'a>,
}

/// OpenRouter takes either, but not both.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum RouterReasoning<'a> {
    Effort(&'a str),
    MaxTokens(u32),
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

impl<'a> Body<'a> {
    pub(super) fn new(
        request: &'a Request,
        output: &'a Output<'a>,
        dialect: Dialect,
        origin: &str,
        markers: Markers,
    ) -> Self {
        let Request { settings, max_tokens, listener, .. } = request;
        let tools = request.tools();
        let (is_router, is_streamed) = (dialect == Dialect::OpenRouter, listener.is_some());
        let effort = openai::effort(settings);
        let budget = settings.reasoning.as_ref().and_then(|reasoning| reasoning.budget_tokens);
        let budget = budget.filter(|tokens| *tokens > 0).map(RouterReasoning::MaxTokens);
        Self {
            model: &settings.name,
            messages: history::entries(
                request,
                output.system(dialect.is_openai()),
                dialect,
                origin,
                markers.breakpoint,
            ),
            tools: request
                .prompt
                .tools
                .as_json()
                .take(tools.len())
                .map(|function| Tool { function })
                .collect(),
            tool_choice: settings.tool_choice.filter(|_| !tools.is_empty()),
            response_format: output.format().map(|json_schema| ResponseFormat { json_schema }),
            temperature: settings.temperature,
            max_tokens: max_tokens.filter(|_| !dialect.is_openai()),
            max_completion_tokens: max_tokens.filter(|_| dialect.is_openai()),
            reasoning_effort: effort.filter(|_| !is_router),
            reasoning: budget.or(effort.map(RouterReasoning::Effort)).filter(|_| is_router),
            prompt_cache_options: markers.options,
            logprobs: request.logprobs,
            stream: is_streamed,
            // Mistral reports usage unasked, and refuses fields that it does not know.
            stream_options: (is_streamed && dialect != Dialect::Mistral)
                .then_some(StreamOptions { include_usage: true }),
        }
    }
}
