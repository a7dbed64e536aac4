//! A server that takes JSON, with its key in a header.

use std::sync::Arc;

use http::{HeaderMap, Method};
use reqwest::{RequestBuilder, Response, Url};
use serde_json::Value;

use crate::{
    ModelError, Request, SetupError,
    http::{Endpoint, with_extra_body},
};

pub(crate) struct Server {
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) headers: HeaderMap,
}

impl Server {
    pub(crate) fn new(endpoint: Endpoint, key_header: &'static str) -> Result<Self, SetupError> {
        let mut headers = HeaderMap::new();
        if let Some(key) = endpoint.key_header("")? {
            headers.insert(key_header, key);
        }
        Ok(Self { endpoint: Arc::new(endpoint), headers })
    }

    /// The base URL and then `segments`, each escaped.
    pub(crate) fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.endpoint.base().clone();
        // An HTTP URL always has a path.
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    pub(crate) fn post(
        &self,
        url: Url,
        body: Value,
        request: &Request,
    ) -> Result<reqwest::Request, ModelError> {
        let body = with_extra_body(&body, &request.settings.extra_body);
        self.endpoint.build(self.request(Method::POST, url).json(&body))
    }

    pub(crate) fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.endpoint.http().request(method, url).headers(self.headers.clone())
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, ModelError> {
        self.endpoint.send(&mut self.endpoint.build(request)?).await
    }

    /// Sends `request`, and returns the JSON that comes back.
    pub(crate) async fn call(&self, request: RequestBuilder) -> Result<Value, ModelError> {
        self.endpoint.parse(&self.endpoint.body(&mut self.send(request).await?).await?)
    }
}
