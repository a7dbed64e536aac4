//! Anthropic's Messages API.

mod batch;
mod cache;
mod history;
mod reply;
mod request;
mod schema;
mod stream;
mod thinking;

use std::sync::Arc;

use async_trait::async_trait;
use convoke_domain::ProviderSettings;
use http::HeaderValue;
use serde_json::{Value, json};

use self::stream::Assembly;
use crate::{
    Completion, ErrorKind, Model, ModelError, Request, SetupError, TextListener,
    client::Adapter,
    http::{Endpoint, Events},
    limiter::Charging,
    turns::{Draft, Server},
};

const API_VERSION: &str = "2023-06-01";

struct AnthropicModel(Server);

pub(crate) fn adapter(endpoint: Endpoint, _: &ProviderSettings) -> Result<Adapter, SetupError> {
    let mut server = Server::new(endpoint, "x-api-key")?;
    server.headers.insert("anthropic-version", HeaderValue::from_static(API_VERSION));
    let model = Arc::new(AnthropicModel(server));
    Ok(Adapter {
        batch: Some(model.clone()),
        model,
        provider_name: "anthropic".to_owned(),
        charging: Charging::UncachedInput,
        native_output: true,
    })
}

#[async_trait]
impl Model for AnthropicModel {
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let Self(server @ Server { endpoint, .. }) = self;
        let origin = self.origin(request);
        let (body, prefix) = request::body(request, &origin)?;
        let mut post = server.post(server.url(["messages"]), body, request)?;
        let mut events = endpoint.ask(&mut post, request.listener.is_some()).await?;
        let rates = events.rates();
        let message = self.assemble(&mut events, request.listener.as_ref()).await;
        let message = message.map_err(|error| error.with_rates(rates))?;
        match reply::read(&message, Draft::new(request.prompt.messages.len()), endpoint, &origin, prefix) {
            Ok(completion) => Ok(completion.with_rates(rates)),
            Err(error) => Err(error.with_rates(rates)),
        }
    }
}

impl AnthropicModel {
    /// Of the opaque data that the model writes, and may be sent.
    fn origin(&self, request: &Request) -> String {
        ["anthropic", self.0.endpoint.provider(), &request.settings.name].join("/")
    }

    async fn assemble(
        &self,
        events: &mut Events,
        listener: Option<&TextListener>,
    ) -> Result<Value, ModelError> {
        let Self(server) = self;
        let mut assembly = Assembly::default();
        while !assembly.is_over
            && let Some(event) = events.next().await?
        {
            if !server.endpoint.is_content(&event)? {
                continue;
            }
            let mut data = server.endpoint.parse(event.data.as_bytes())?;
            if event.is_whole() || data["type"] == "message" {
                if let Some(content) = data.get_mut("content").filter(|content| content.is_string()) {
                    *content = json!([{ "type": "text", "text": content.take() }]);
                }
                let blocks = data["content"].as_array().into_iter().flatten();
                for text in blocks.filter_map(|block| block["text"].as_str()) {
                    listener.inspect(|listener| listener.hear(text));
                }
                return Ok(data);
            }
            if let Some(fields) = data.as_object_mut() {
                fields.entry("type").or_insert(event.name.into());
            }
            assembly.take(&data, listener).ok_or_else(|| {
                server
                    .endpoint
                    .error(ErrorKind::Interrupted, format_args!("sent an event that makes no sense: {data}"))
            })?;
        }
        assembly.message().ok_or_else(|| server.endpoint.stopped_short())
    }
}
