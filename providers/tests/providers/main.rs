//! The model client, its limiter and its adapters, through their public interface.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod anthropic;
mod bad_requests;
mod chat;
mod chat_stream;
mod client;
mod contract;
mod errors;
mod fairness;
mod files;
mod gemini;
mod learning;
mod limiter;
mod logprobs;
mod memory;
mod openai_family;
mod output_limit;
mod prompt_cache;
mod refusals;
mod responses;
mod simulation;
mod support;
mod trouble;
