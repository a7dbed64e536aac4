//! OpenAI's Responses API, with nothing stored at the provider.

mod reply;
mod request;
mod stream;

use async_trait::async_trait;
use convoke_domain::{ModelSettings, ProviderKind, ProviderSettings};

use self::{reply::Reader, request::Body};
use crate::{
    Completion, Model, ModelError, Request, SetupError,
    client::Adapter,
    http::{Endpoint, with_extra_body},
    limiter::Charging,
    openai::{self, Api, Cache, Markers, OpenAi, Output},
};

struct ResponsesModel {
    server: OpenAi,
    is_openai: bool,
    cache: Cache,
    /// Of the opaque data that this model writes, and may be sent.
    origin: String,
}

pub(crate) fn adapter(
    endpoint: Endpoint,
    provider: &ProviderSettings,
    model: &ModelSettings,
) -> Result<Adapter, SetupError> {
    let is_openai = openai::is_openai(&endpoint, provider);
    let origin = ["responses", endpoint.provider(), &model.name].join("/");
    let account = openai::account(&endpoint, provider, &model.name)?;
    let cache = Cache::new(is_openai, &model.name);
    Ok(Adapter {
        model: Box::new(ResponsesModel { server: OpenAi::new(endpoint, account), is_openai, cache, origin }),
        provider_name: if provider.kind == ProviderKind::Azure { "azure.ai.openai" } else { "openai" }
            .to_owned(),
        charging: if is_openai { Charging::OnArrival } else { Charging::Usage },
        native_output: true,
    })
}

#[async_trait]
impl Model for ResponsesModel {
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        self.cache.with_markers(&request.prompt, |markers| self.attempt(request, markers)).await
    }
}

impl ResponsesModel {
    async fn attempt(&self, request: &Request, markers: Markers) -> Result<Completion, ModelError> {
        let Self { server, is_openai, origin, .. } = self;
        let output = Output::of(request);
        let body = Body::new(request, &output, *is_openai, origin, markers);
        let body = with_extra_body(&body, &request.settings.extra_body);
        let reader = Reader {
            endpoint: server.endpoint(),
            origin,
            position: request.prompt.messages.len(),
            silent_cap: request.max_tokens.filter(|_| !is_openai),
        };
        let mut events = server.ask(Api::Responses, body, request.listener.is_some()).await?;
        let (read, rates) = (stream::read(&reader, &mut events, output.listener()).await, events.rates());
        let mut completion = read.map_err(|error| error.with_rates(rates))?;
        output.take_answer(&mut completion.reply);
        Ok(completion.with_rates(rates))
    }
}
