//! What every adapter over HTTP shares: connections, an endpoint, its errors and its rate headers.

mod connections;
mod endpoint;
mod events;
mod extra_body;
mod fault;
mod headers;
mod redirects;
mod servers;
mod sockets;
mod sse;

use self::connections::Connections;
pub(crate) use self::{
    endpoint::Endpoint, events::Events, extra_body::with_extra_body, fault::Fault, servers::Servers,
    sockets::most_calls, sse::SseEvent,
};

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
