//! Model adapters, retries and rate limiting for convoke.
//!
//! A [`Model`] makes one attempt. A [`ModelClient`] puts the limiter, timeouts and retries around it, and
//! [`Providers`] hands out clients that share their provider's limiter and connections.

mod anthropic;
mod attempts;
pub mod batch;
mod calls;
mod chat;
mod client;
mod error;
mod fallback;
mod files;
mod flex;
mod gemini;
mod http;
mod judge;
mod leak;
mod lenient;
mod limiter;
mod metrics;
mod model;
mod openai;
mod pieces;
mod pool;
mod rates;
mod reasoning;
mod responses;
mod scripted;
mod size;
mod turns;

pub use async_trait::async_trait;
pub use attempts::{Attempts, Billing, Holdup, Stopped, Unobserved};
pub use client::{Answer, CallError, ModelClient};
pub use error::{Blame, ErrorKind, ModelError, SetupError};
pub use limiter::{Flow, LimitMemory, RateDemand, Wait, WaitReason};
pub use model::{Completion, Model, Request, TextListener};
pub use pool::Providers;
pub use rates::{Allowance, RateReport};
pub use scripted::ScriptedModel;
