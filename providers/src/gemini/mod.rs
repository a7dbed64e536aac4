//! Google's Gemini API.

mod batch;
mod history;
mod reply;
mod request;

use std::sync::Arc;

use async_trait::async_trait;
use convoke_domain::ModelSettings;
use reqwest::Url;

use self::reply::Reader;
use crate::{
    Completion, Model, ModelError, Request, SetupError,
    client::Adapter,
    http::{Endpoint, Events},
    limiter::Charging,
    turns::Server,
};

struct GeminiModel {
    server: Server,
    name: String,
    /// Of the opaque data that this model writes, and may be sent.
    origin: String,
}

pub(crate) fn adapter(endpoint: Endpoint, model: &ModelSettings) -> Result<Adapter, SetupError> {
    let (name, origin) = (model.name.clone(), ["gemini", endpoint.provider(), &model.name].join("/"));
    let model = Arc::new(GeminiModel { server: Server::new(endpoint, "x-goog-api-key")?, name, origin });
    Ok(Adapter {
        batch: Some(model.clone()),
        model,
        provider_name: "gcp.gemini".to_owned(),
        charging: Charging::Input,
        native_output: true,
    })
}

#[async_trait]
impl Model for GeminiModel {
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let Self { server: server @ Server { endpoint, .. }, origin, .. } = self;
        let mut url =
            self.url(if request.listener.is_some() { "streamGenerateContent" } else { "generateContent" });
        if request.listener.is_some() {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        let mut post = server.post(url, request::body(request, origin), request)?;
        let mut events = endpoint.ask(&mut post, request.listener.is_some()).await?;
        match self.read(&mut events, Reader::new(endpoint, request)).await {
            Ok(completion) => Ok(completion.with_rates(events.rates())),
            Err(error) => Err(error.with_rates(events.rates())),
        }
    }
}

impl GeminiModel {
    async fn read(&self, events: &mut Events, mut reader: Reader<'_>) -> Result<Completion, ModelError> {
        let Self { server: Server { endpoint, .. }, origin, .. } = self;
        while let Some(event) = events.next().await? {
            if endpoint.is_content(&event)? {
                let data = endpoint.parse(event.data.as_bytes())?;
                let chunks = data.as_array().map_or(std::slice::from_ref(&data), Vec::as_slice);
                chunks.iter().try_for_each(|chunk| reader.take(chunk))?;
            }
            if event.is_whole() {
                return reader.finish(origin);
            }
        }
        if reader.has_ended() { reader.finish(origin) } else { Err(endpoint.stopped_short()) }
    }

    /// The URL of one of the model's methods.
    fn url(&self, method: &str) -> Url {
        let (collection, name) = match self.name.split_once('/') {
            Some(listed @ ("models" | "tunedModels", _)) => listed,
            _ => ("models", self.name.as_str()),
        };
        self.server.url([collection, &format!("{name}:{method}")])
    }
}
