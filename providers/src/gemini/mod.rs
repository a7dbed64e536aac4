//! Google's Gemini API.

mod history;
mod reply;
mod request;

use async_trait::async_trait;
use convoke_domain::ProviderSettings;
use reqwest::Url;

use self::reply::Reader;
use crate::{
    Completion, Model, ModelError, Request, SetupError,
    client::Adapter,
    http::{Endpoint, Events},
    limiter::Charging,
    turns::Server,
};

struct GeminiModel(Server);

pub(crate) fn adapter(endpoint: Endpoint, _: &ProviderSettings) -> Result<Adapter, SetupError> {
    Ok(Adapter {
        model: Box::new(GeminiModel(Server::new(endpoint, "x-goog-api-key")?)),
        provider_name: "gcp.gemini".to_owned(),
        charging: Charging::Input,
        native_output: true,
    })
}

#[async_trait]
impl Model for GeminiModel {
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let Self(server @ Server { endpoint, .. }) = self;
        let origin = ["gemini", endpoint.provider(), &request.settings.name].join("/");
        let post = server.post(self.url(request), request::body(request, &origin), request)?;
        let mut events = endpoint.ask(post, request.listener.is_some()).await?;
        match self.read(&mut events, Reader::new(endpoint, request), &origin).await {
            Ok(completion) => Ok(completion.with_rates(events.rates())),
            Err(error) => Err(error.with_rates(events.rates())),
        }
    }
}

impl GeminiModel {
    async fn read(
        &self,
        events: &mut Events,
        mut reader: Reader<'_>,
        origin: &str,
    ) -> Result<Completion, ModelError> {
        let Self(server @ Server { endpoint, .. }) = self;
        while let Some(event) = events.next().await? {
            if endpoint.is_content(&event)? {
                let data = server.parse(event.data.as_bytes())?;
                let chunks = data.as_array().map_or(std::slice::from_ref(&data), Vec::as_slice);
                chunks.iter().try_for_each(|chunk| reader.take(chunk))?;
            }
            if event.is_whole() {
                return reader.finish(origin);
            }
        }
        if reader.has_ended() { reader.finish(origin) } else { Err(endpoint.stopped_short()) }
    }

    fn url(&self, request: &Request) -> Url {
        let name = request.settings.name.as_str();
        let (collection, name) = match name.split_once('/') {
            Some(listed @ ("models" | "tunedModels", _)) => listed,
            _ => ("models", name),
        };
        if request.listener.is_none() {
            return self.0.url([collection, &format!("{name}:generateContent")]);
        }
        let mut url = self.0.url([collection, &format!("{name}:streamGenerateContent")]);
        url.query_pairs_mut().append_pair("alt", "sse");
        url
    }
}
