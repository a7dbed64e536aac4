//! Where async-openai sends its requests, and with what key.

use async_openai::config::Config;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use reqwest::Url;
use secrecy::SecretString;

use crate::{SetupError, http::Endpoint};

/// The library's own config would send the environment's key and organisation to any server.
pub(crate) struct Account {
    base: String,
    query: Vec<(String, String)>,
    headers: HeaderMap,
    /// Empty: the key travels in `headers`.
    key: SecretString,
}

impl Account {
    pub(crate) fn new(mut base: Url, key_name: HeaderName, key: Option<HeaderValue>) -> Self {
        let query = base.query_pairs().into_owned().collect();
        base.set_query(None);
        base.set_fragment(None);
        Self {
            base: base.as_str().trim_end_matches('/').to_owned(),
            query,
            headers: key.map(|key| (key_name, key)).into_iter().collect(),
            key: SecretString::default(),
        }
    }

    /// The account at `endpoint`, whose key is a bearer token.
    pub(crate) fn bearer(endpoint: &Endpoint) -> Result<Self, SetupError> {
        Ok(Self::new(endpoint.base().clone(), header::AUTHORIZATION, endpoint.key_header("Bearer ")?))
    }
}

impl Config for Account {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, path: &str) -> String {
        [&self.base, path].concat()
    }

    fn query(&self) -> Vec<(&str, &str)> {
        self.query.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    fn api_base(&self) -> &str {
        &self.base
    }

    fn api_key(&self) -> &SecretString {
        &self.key
    }
}
