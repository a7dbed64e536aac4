//! The Model Context Protocol, in both its `initialize` and its `server/discover` generations.

mod agents;
mod call;
mod elicitation;
mod handler;
mod http;
mod menu;
mod session;
mod sessions;
mod stdio;
mod tasks;

use std::time::Duration;

pub(crate) use http::Endpoint;
pub use menu::{Menu, Offer};
pub use stdio::{ServeError, serve_stdio};

/// How long the last answers may take to be written.
const FAREWELL: Duration = Duration::from_millis(250);
