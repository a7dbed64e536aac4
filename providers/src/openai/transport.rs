//! The tower service under async-openai, which sends its requests through an [`Endpoint`].
//!
//! The library's own would retry past the limiter, wait on a stream for ever and read a body of any size. The
//! library also logs a body that is not JSON, and knows nothing of gateways that break the framing of a stream. So
//! it is given bodies that have been checked and reframed: a whole reply as it is, and the events of a stream that
//! have arrived together as one JSON array, which keeps their names.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use async_openai::{error::OpenAIError, middleware::HttpRequestFactory};
use futures::{StreamExt, future::BoxFuture, stream};
use parking_lot::Mutex;
use reqwest::{Body, Response};

use crate::{
    ModelError, RateReport,
    http::{Endpoint, Events, SseEvent},
};

const MOST_EVENTS_AT_ONCE: usize = 64;

/// Carries one request, and keeps what the library would drop of its response.
#[derive(Clone)]
pub(super) struct Transport {
    endpoint: Arc<Endpoint>,
    is_streamed: bool,
    kept: Arc<Mutex<Kept>>,
}

#[derive(Default)]
struct Kept {
    rates: RateReport,
    /// What cut the body short. The library would make it a string.
    failure: Option<ModelError>,
}

impl Transport {
    pub(super) fn new(endpoint: &Arc<Endpoint>, is_streamed: bool) -> Self {
        Self { endpoint: Arc::clone(endpoint), is_streamed, kept: Arc::default() }
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// What the response's headers said of the provider's limits.
    pub(super) fn rates(&self) -> RateReport {
        self.kept.lock().rates
    }

    /// Once the body has ended: the error that ended it, if one did.
    pub(super) fn take_failure(&self) -> Option<ModelError> {
        self.kept.lock().failure.take()
    }

    async fn send(self, request: HttpRequestFactory) -> Result<Response, OpenAIError> {
        let mut events = {
            let mut request = request.build().await?;
            let sent = self.endpoint.ask(&mut request, self.is_streamed).await;
            sent.map_err(|error| OpenAIError::Boxed(Box::new(error)))?
        };
        self.kept.lock().rates = events.rates();
        let body =
            if self.is_streamed { self.event_stream(events) } else { self.json(&mut events).await.into() };
        Ok(http::Response::new(body).into())
    }

    /// A whole reply, or the array of events of a server that streams unasked.
    async fn json(&self, events: &mut Events) -> String {
        let mut all = Vec::new();
        while let Some(event) = self.next(events).await {
            if event.is_whole() {
                return event.data;
            }
            all.push(event);
        }
        serde_json::to_string(&all).unwrap_or_default()
    }

    fn event_stream(self, events: Events) -> Body {
        let events = stream::unfold((self, events), |(transport, mut events)| async move {
            Some((transport.next(&mut events).await?, (transport, events)))
        });
        let frame =
            |events| serde_json::to_string::<Vec<SseEvent>>(&events).map(|json| format!("data: {json}\n\n"));
        Body::wrap_stream(events.ready_chunks(MOST_EVENTS_AT_ONCE).map(frame))
    }

    async fn next(&self, events: &mut Events) -> Option<SseEvent> {
        events.next().await.unwrap_or_else(|error| {
            self.kept.lock().failure = Some(error);
            None
        })
    }
}

impl tower::Service<HttpRequestFactory> for Transport {
    type Response = Response;
    type Error = OpenAIError;
    type Future = BoxFuture<'static, Result<Response, OpenAIError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), OpenAIError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: HttpRequestFactory) -> Self::Future {
        Box::pin(self.clone().send(request))
    }
}
