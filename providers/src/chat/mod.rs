//! Chat Completions, at OpenAI, Azure, OpenRouter or any compatible server.

mod dialect;
mod fragments;
mod history;
mod reply;
mod request;
mod stream;

use std::sync::Arc;

use async_trait::async_trait;
use convoke_domain::{ModelSettings, ProviderSettings};

use self::{dialect::Dialect, reply::Reader, request::Body};
use crate::{
    Completion, Model, ModelError, Request, SetupError,
    client::Adapter,
    http::{Endpoint, with_extra_body},
    lenient,
    openai::{self, Api, Batches, Cache, Markers, OpenAi, Output, WireFormat},
};

struct ChatModel {
    server: OpenAi,
    dialect: Dialect,
    cache: Cache,
    /// Of the opaque data that this model writes, and may be sent.
    origin: String,
}

pub(crate) fn adapter(
    endpoint: Endpoint,
    provider: &ProviderSettings,
    model: &ModelSettings,
) -> Result<Adapter, SetupError> {
    let dialect = Dialect::of(&endpoint, provider);
    let account = openai::account(&endpoint, provider, &model.name)?;
    let is_routed_to_openai = dialect == Dialect::OpenRouter && model.name.starts_with("openai/");
    let cache = Cache::new(dialect.is_openai() || is_routed_to_openai, &model.name);
    let origin = ["chat", endpoint.provider(), &model.name].join("/");
    let model = Arc::new(ChatModel { server: OpenAi::new(endpoint, account), dialect, cache, origin });
    Ok(Adapter {
        batch: openai::has_batches(provider).then(|| Arc::new(Batches(Arc::clone(&model))) as _),
        model,
        provider_name: dialect.provider_name().to_owned(),
        charging: dialect.charging(),
        native_output: true,
    })
}

#[async_trait]
impl Model for ChatModel {
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        self.cache.with_markers(request, |markers| self.attempt(request, markers)).await
    }
}

impl ChatModel {
    async fn attempt(&self, request: &Request, markers: Markers) -> Result<Completion, ModelError> {
        let Self { server, dialect, origin, .. } = self;
        let (output, extra_body) = (Output::of(request), &request.settings.extra_body);
        let body = Body::new(request, &output, *dialect, origin, markers);
        let mut events =
            server.ask(Api::Chat, with_extra_body(&body, extra_body), request.listener.is_some()).await?;
        let read = stream::read(&self.reader(request), &mut events, output.listener()).await;
        let mut completion = read.map_err(|error| error.with_rates(events.rates()))?;
        output.take_answer(&mut completion.reply);
        Ok(completion.with_rates(events.rates()))
    }

    fn reader(&self, request: &Request) -> Reader<'_> {
        Reader {
            endpoint: self.server.endpoint(),
            dialect: self.dialect,
            origin: &self.origin,
            position: request.prompt.messages.len(),
            has_alternatives: request.settings.extra_body.get("n").is_some_and(|n| lenient::count(n) > 1),
        }
    }
}

impl WireFormat for ChatModel {
    const API: Api = Api::Chat;

    fn server(&self) -> &OpenAi {
        &self.server
    }

    fn cache(&self) -> &Cache {
        &self.cache
    }

    fn encode(&self, request: &Request, markers: Markers) -> Result<String, ModelError> {
        let output = Output::of(request);
        self.server
            .endpoint()
            .encode(&Body::new(request, &output, self.dialect, &self.origin, markers), request)
    }

    fn decode(&self, request: &Request, reply: &str) -> Result<Completion, ModelError> {
        let mut completion = self.reader(request).read(reply)?;
        Output::of(request).take_answer(&mut completion.reply);
        Ok(completion)
    }
}
