//! A server of the OpenAI family, called through async-openai.

use std::{sync::Arc, vec};

use async_openai::{Client, config::Config, error::OpenAIError, types::stream::StreamResponse};
use futures::{StreamExt, stream};
use reqwest::Response;
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::{Account, transport::Transport};
use crate::{
    ModelError, RateReport,
    http::{Endpoint, SseEvent},
};

type Library = Client<Arc<dyn Config>>;

pub(crate) struct OpenAi {
    /// Never called as it is: each call gives a clone its own [`Transport`].
    client: Library,
    endpoint: Arc<Endpoint>,
}

/// The two APIs that ask a model.
#[derive(Clone, Copy)]
pub(crate) enum Api {
    Chat,
    Responses,
}

/// The events of one reply. An unstreamed reply is one event, which [`is_whole`](SseEvent::is_whole).
pub(crate) struct Replies {
    arrivals: StreamResponse<Vec<SseEvent>>,
    events: vec::IntoIter<SseEvent>,
    transport: Transport,
}

impl OpenAi {
    pub(crate) fn new(endpoint: Endpoint, account: Account) -> Self {
        let client = Client::build(endpoint.http().clone(), Arc::new(account) as Arc<dyn Config>);
        Self { client, endpoint: Arc::new(endpoint) }
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Asks a model. The library's own types are not used, since they refuse replies that servers really send.
    pub(crate) async fn ask(
        &self,
        api: Api,
        body: impl Serialize,
        is_streamed: bool,
    ) -> Result<Replies, ModelError> {
        let (client, transport) = self.for_one_call(is_streamed);
        let arrivals = match (api, is_streamed) {
            (Api::Chat, true) => client.chat().create_stream_byot(body).await,
            (Api::Responses, true) => client.responses().create_stream_byot(body).await,
            (Api::Chat, false) => client.chat().create_byot(body).await.map(events_of),
            (Api::Responses, false) => client.responses().create_byot(body).await.map(events_of),
        };
        let arrivals = arrivals.map_err(|error| model_error(&self.endpoint, error))?;
        Ok(Replies { arrivals, events: Default::default(), transport })
    }

    /// Makes one call of the library's, and returns the JSON that came back.
    pub(super) async fn call<Call: Future<Output = Result<Box<RawValue>, OpenAIError>>>(
        &self,
        call: impl FnOnce(Library) -> Call,
    ) -> Result<Value, ModelError> {
        let (client, transport) = self.for_one_call(false);
        let body = call(client).await.map_err(|error| model_error(&self.endpoint, error))?;
        transport.take_failure().map_or_else(|| self.endpoint.parse(body.get().as_bytes()), Err)
    }

    /// Begins to download `path`. The library would hold the whole file in memory.
    pub(super) async fn download(&self, path: &str) -> Result<Response, ModelError> {
        let account = self.client.config();
        let get =
            self.endpoint.http().get(account.url(path)).query(&account.query()).headers(account.headers());
        self.endpoint.send(&mut self.endpoint.build(get)?).await
    }

    fn for_one_call(&self, is_streamed: bool) -> (Library, Transport) {
        let transport = Transport::new(&self.endpoint, is_streamed);
        (self.client.clone().with_http_service(transport.clone()), transport)
    }
}

impl Replies {
    /// What the headers said of the provider's limits.
    pub(crate) fn rates(&self) -> RateReport {
        self.transport.rates()
    }

    /// The next event. The adapter must check that a stream did not end early.
    pub(crate) async fn next(&mut self) -> Result<Option<SseEvent>, ModelError> {
        while self.events.len() == 0 {
            let Some(arrival) = self.arrivals.next().await else {
                return self.transport.take_failure().map_or(Ok(None), Err);
            };
            self.events = arrival.map_err(|error| model_error(self.transport.endpoint(), error))?.into_iter();
        }
        Ok(self.events.next())
    }
}

fn events_of(body: Box<RawValue>) -> StreamResponse<Vec<SseEvent>> {
    let events = match body.get().starts_with('[') {
        true => serde_json::from_str(body.get()).unwrap_or_default(),
        false => vec![SseEvent::whole(Box::<str>::from(body).into())],
    };
    Box::pin(stream::iter([Ok(events)]))
}

fn model_error(endpoint: &Endpoint, error: OpenAIError) -> ModelError {
    let cause = match error {
        OpenAIError::Boxed(boxed) => match boxed.downcast::<ModelError>() {
            Ok(error) => return *error,
            Err(other) => other.to_string(),
        },
        OpenAIError::Reqwest(error) => error.without_url().to_string(),
        other => other.to_string(),
    };
    endpoint.not_asked(cause)
}
