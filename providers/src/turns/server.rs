//! A server that takes JSON by POST, with its key in a header.

use std::sync::Arc;

use http::HeaderMap;
use reqwest::Url;
use serde_json::Value;

use crate::{
    ErrorKind, ModelError, Request, SetupError,
    http::{Endpoint, with_extra_body},
};

#[derive(Clone)]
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
        self.endpoint.http().post(url).headers(self.headers.clone()).json(&body).build().map_err(|error| {
            self.endpoint.error(ErrorKind::Other, format_args!("could not be asked: {}", error.without_url()))
        })
    }

    pub(crate) fn parse(&self, json: &[u8]) -> Result<Value, ModelError> {
        serde_json::from_slice(json).map_err(|error| {
            self.endpoint.error(ErrorKind::Interrupted, format_args!("sent JSON that can't be read: {error}"))
        })
    }
}
