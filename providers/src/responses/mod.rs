//! OpenAI's Responses API, with nothing stored at the provider.

mod reply;
mod request;
mod stream;

use std::sync::Arc;

use async_trait::async_trait;
use convoke_domain::{ModelSettings, ProviderKind, ProviderSettings};

use self::{reply::Reader, request::Body};
use crate::{
    Completion, Model, ModelError, Request, SetupError,
    client::Adapter,
    http::{Endpoint, with_extra_body},
    limiter::Charging,
    openai::{self, Api, Batches, Cache, Markers, OpenAi, Output, WireFormat},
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
    let model = Arc::new(ResponsesModel { server: OpenAi::new(endpoint, account), is_openai, cache, origin });
    Ok(Adapter {
        batch: openai::has_batches(provider).then(|| Arc::new(Batches(Arc::clone(&model))) as _),
        model,
        provider_name: if provider.kind == ProviderKind::Azure { "azure.ai.openai" } else { "openai" }
            .to_owned(),
        charging: if is_openai { Charging::OnArrival } else { Charging::Usage },
        native_output: true,
    })
}

#[async_trait]
impl Model for ResponsesModel {
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        self.cache.with_markers(request, |markers| self.attempt(request, markers)).await
    }
}

impl ResponsesModel {
    async fn attempt(&self, request: &Request, markers: Markers) -> Result<Completion, ModelError> {
        let Self { server, is_openai, origin, .. } = self;
        let output = Output::of(request);
        let body = Body::new(request, &output, *is_openai, origin, markers);
        let body = with_extra_body(&body, &request.settings.extra_body);
        let reader = self.reader(request);
        let mut events = server.ask(Api::Responses, body, request.listener.is_some()).await?;
        let (read, rates) = (stream::read(&reader, &mut events, output.listener()).await, events.rates());
        let mut completion = read.map_err(|error| error.with_rates(rates))?;
        output.take_answer(&mut completion.reply);
        Ok(completion.with_rates(rates))
    }

    fn reader(&self, request: &Request) -> Reader<'_> {
        Reader {
            endpoint: self.server.endpoint(),
            origin: &self.origin,
            position: request.prompt.messages.len(),
            silent_cap: request.max_tokens.filter(|_| !self.is_openai),
        }
    }
}

impl WireFormat for ResponsesModel {
    const API: Api = Api::Responses;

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
            .encode(&Body::new(request, &output, self.is_openai, &self.origin, markers), request)
    }

    fn decode(&self, request: &Request, reply: &str) -> Result<Completion, ModelError> {
        let mut completion = self.reader(request).read(reply)?;
        Output::of(request).take_answer(&mut completion.reply);
        Ok(completion)
    }
}
