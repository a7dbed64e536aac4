//! One provider's server: sending to it, and wording what goes wrong with it.

use std::{
    fmt,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use convoke_domain::{ProviderSettings, REDACTED, text};
use http::{HeaderMap, HeaderName, HeaderValue, header};
use reqwest::{RequestBuilder, Response, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::{Connections, Fault, Servers, headers, redirects, root_cause, with_extra_body};
use crate::{ErrorKind, ModelError, Request, SetupError};

pub(super) const LARGEST_REPLY_MIB: usize = 16;
const LONGEST_MESSAGE: usize = 600;
/// A shorter key is a placeholder such as `x`, and hiding it would garble messages.
const SHORTEST_SECRET: usize = 6;

pub(crate) struct Endpoint {
    connections: Arc<Connections>,
    provider: String,
    base: Url,
    key: Option<SecretString>,
    key_env: Option<String>,
    extra_headers: HeaderMap,
    stall_timeout: Duration,
}

impl Endpoint {
    pub(crate) fn new(provider: &ProviderSettings, servers: &Servers) -> Result<Self, SetupError> {
        let unusable = |problem: String| SetupError::BaseUrl { provider: provider.id.clone(), problem };
        let base = Url::parse(&provider.base_url).map_err(|error| unusable(error.to_string()))?;
        if !matches!(base.scheme(), "http" | "https") {
            return Err(unusable("it starts with neither http:// nor https://".to_owned()));
        }
        let key =
            provider.api_key.as_ref().map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty());
        Ok(Self {
            connections: servers.connections(&base)?,
            provider: provider.id.clone(),
            base,
            key: key.map(SecretString::from),
            key_env: provider.api_key_env.clone(),
            extra_headers: extra_headers(provider)?,
            stall_timeout: provider.stall_timeout,
        })
    }

    pub(crate) fn http(&self) -> &reqwest::Client {
        self.connections.client()
    }

    pub(crate) fn provider(&self) -> &str {
        &self.provider
    }

    pub(crate) fn base(&self) -> &Url {
        &self.base
    }

    /// Whether the server is `domain`, or under it.
    pub(crate) fn is_at(&self, domain: &str) -> bool {
        let rest = self.base.host_str().and_then(|host| host.strip_suffix(domain));
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// The base URL without the parts that can hold a secret.
    pub(crate) fn shown_url(&self) -> String {
        self.redact(&format!("{}{}", self.base.origin().ascii_serialization(), self.base.path()))
    }

    /// The key after `prefix`, as a header's value.
    pub(crate) fn key_header(&self, prefix: &str) -> Result<Option<HeaderValue>, SetupError> {
        let Some(key) = self.key.as_ref().map(ExposeSecret::expose_secret) else { return Ok(None) };
        let value = HeaderValue::try_from(format!("{prefix}{key}")).ok().filter(|_| key.is_ascii());
        let mut value = value.ok_or_else(|| SetupError::ApiKey { provider: self.provider.clone() })?;
        value.set_sensitive(true);
        Ok(Some(value))
    }

    pub(crate) fn build(&self, request: RequestBuilder) -> Result<reqwest::Request, ModelError> {
        request.build().map_err(|error| self.not_asked(error.without_url()))
    }

    /// `body` as text, with the `extra_body` of the model that `request` asks.
    pub(crate) fn encode(
        &self,
        body: &(impl Serialize + Sync),
        request: &Request,
    ) -> Result<String, ModelError> {
        serde_json::to_string(&with_extra_body(body, &request.settings.extra_body))
            .map_err(|error| self.not_asked(error))
    }

    pub(crate) fn not_asked(&self, cause: impl fmt::Display) -> ModelError {
        self.error(ErrorKind::Other, format_args!("could not be asked: {cause}"))
    }

    pub(crate) fn parse(&self, json: &[u8]) -> Result<Value, ModelError> {
        serde_json::from_slice(json).map_err(|error| {
            self.error(ErrorKind::Interrupted, format_args!("sent JSON that can't be read: {error}"))
        })
    }

    /// The id that a reply must have in `field`.
    pub(crate) fn id_in(&self, field: &Value) -> Result<String, ModelError> {
        let id = field.as_str().filter(|id| !id.is_empty() && !id.contains(char::is_control));
        id.map(str::to_owned).ok_or_else(|| self.error(ErrorKind::Server, "sent a reply with no id"))
    }

    /// The list that a reply must have in `field`.
    pub(crate) fn list_in<'a>(&self, field: &'a Value) -> Result<&'a [Value], ModelError> {
        field
            .as_array()
            .map(Vec::as_slice)
            .ok_or_else(|| self.error(ErrorKind::Server, "sent a reply with no list"))
    }

    /// The next part of a download, unless the server falls silent.
    pub(crate) async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, ModelError> {
        let chunk = pin!(async { response.chunk().await.map_err(|error| self.broken(error)) });
        self.unless_stalled(true, chunk).await
    }

    /// Sends `request`, with the extra headers over its own. Any status but a success is an error.
    ///
    /// Its body is taken. The rest is borrowed, since each future on the way would otherwise hold room for it twice.
    pub(crate) async fn send(&self, request: &mut reqwest::Request) -> Result<Response, ModelError> {
        for (name, value) in &self.extra_headers {
            request.headers_mut().insert(name, value.clone());
        }
        let mut response =
            redirects::send(&self.connections, request).await.map_err(|error| self.broken(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let headers = std::mem::take(response.headers_mut());
        let fault = match headers.get(header::LOCATION).filter(|_| status.is_redirection()) {
            Some(to) => Fault::redirect(status.as_u16(), &String::from_utf8_lossy(to.as_bytes())),
            // The status still says what happened when the body can't be had.
            None => Fault::of_body(status.as_u16(), &self.body(&mut response).await.unwrap_or_default()),
        };
        Err(self
            .refused(&fault)
            .with_retry_after(headers::retry_after(&headers).or(fault.retry_after))
            .with_should_retry(headers::should_retry(&headers))
            .with_rates(headers::rates(&headers)))
    }

    pub(super) fn expect_json(&self, body: &[u8]) -> Result<(), ModelError> {
        match serde_json::from_slice::<&RawValue>(body) {
            Ok(_) => Ok(()),
            Err(error) if error.is_eof() => {
                Err(self.error(ErrorKind::Interrupted, "sent only part of a reply"))
            }
            // A gateway's page, or a web site at the wrong URL: either way no model was asked.
            Err(_) if body.trim_ascii_start().starts_with(b"<") => {
                let (page, url) = (Fault::of_body(200, body), self.shown_url());
                Err(self
                    .error(ErrorKind::Server, format_args!("answered {page}; check that {url} is its API")))
            }
            Err(error) => {
                Err(self
                    .error(ErrorKind::Interrupted, format_args!("sent a reply that is not JSON: {error}")))
            }
        }
    }

    /// The error for what the provider said, with what to do about it.
    pub(crate) fn refused(&self, fault: &Fault) -> ModelError {
        let kind = fault.kind();
        let advice = match (kind, &self.key, &self.key_env) {
            (ErrorKind::Authentication, Some(_), Some(name)) => format!("; check the key in {name}"),
            (ErrorKind::Authentication, Some(_), None) => "; check its key".to_owned(),
            (ErrorKind::Authentication, None, Some(name)) => format!("; no key was sent, so set {name}"),
            (ErrorKind::Authentication, None, None) => {
                "; no key was sent, so set its `api_key_env`".to_owned()
            }
            (ErrorKind::QuotaExhausted, ..) => "; add credit or quota to the account".to_owned(),
            (ErrorKind::NotFound, ..) => {
                format!("; check the model's name and the URL, {}", self.shown_url())
            }
            (ErrorKind::ContextOverflow | ErrorKind::RequestTooLarge, ..) => {
                format!("; {} or lower `max_tokens`", text::SHORTEN_THE_INPUT)
            }
            _ => String::new(),
        };
        let said = text::one_line(&self.redact(&fault.to_string()), LONGEST_MESSAGE);
        let said = if advice.is_empty() { &said } else { said.trim_end_matches('.') };
        ModelError::new(kind, format!("provider `{}` answered {said}{advice}", self.provider))
            .with_retry_after(fault.retry_after)
            .with_billing(fault.billing())
            .with_guess(fault.guess())
    }

    /// An error that says what the provider `did`.
    pub(crate) fn error(&self, kind: ErrorKind, did: impl fmt::Display) -> ModelError {
        let did = text::one_line(&self.redact(&did.to_string()), LONGEST_MESSAGE);
        ModelError::new(kind, format!("provider `{}` {did}", self.provider))
    }

    pub(crate) async fn body(&self, response: &mut Response) -> Result<Vec<u8>, ModelError> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            if body.len() + chunk.len() > LARGEST_REPLY_MIB << 20 {
                return Err(self.too_large(LARGEST_REPLY_MIB));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    pub(super) fn too_large(&self, mib: usize) -> ModelError {
        self.error(ErrorKind::InvalidReply, format_args!("sent a reply of over {mib} MiB; set `max_tokens`"))
    }

    /// `step` is borrowed, since this future would otherwise hold room for it twice.
    pub(super) async fn unless_stalled<T>(
        &self,
        is_streamed: bool,
        step: Pin<&mut impl Future<Output = Result<T, ModelError>>>,
    ) -> Result<T, ModelError> {
        if !is_streamed {
            return step.await;
        }
        tokio::time::timeout(self.stall_timeout, step).await.unwrap_or_else(|_| {
            let advice = "if the model needs longer, raise the provider's `stall_timeout`";
            let did = format_args!("stalled: its stream was silent for {:?}; {advice}", self.stall_timeout);
            Err(self.error(ErrorKind::Timeout, did))
        })
    }

    pub(super) fn broken(&self, error: reqwest::Error) -> ModelError {
        let error = error.without_url();
        let (url, cause) = (self.shown_url(), root_cause(&error));
        if error.is_connect() {
            let advice = if cause.contains("certificate") {
                "if a private authority signed it, name that authority's certificate in SSL_CERT_FILE"
            } else {
                "check the URL, and that the server is running"
            };
            self.error(ErrorKind::Unreachable, format_args!("can't be reached at {url}: {cause}; {advice}"))
        } else {
            self.error(ErrorKind::Interrupted, format_args!("at {url} broke the connection: {cause}"))
        }
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let secrets = [self.key.as_ref().map(ExposeSecret::expose_secret), self.base.password()];
        let extra = self.extra_headers.values().filter_map(|value| value.to_str().ok());
        // A server may quote a token without the scheme that came before it.
        let extra = extra.flat_map(|value| [Some(value), value.split_once(' ').map(|(_, token)| token)]);
        let secrets =
            secrets.into_iter().chain(extra).flatten().filter(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
    }
}

fn extra_headers(provider: &ProviderSettings) -> Result<HeaderMap, SetupError> {
    let header = |(name, value): &(String, SecretString)| {
        let unusable = || SetupError::Header { provider: provider.id.clone(), name: name.clone() };
        let value = Some(value.expose_secret().trim()).filter(|value| value.is_ascii());
        let mut value = value.and_then(|value| HeaderValue::try_from(value).ok()).ok_or_else(unusable)?;
        value.set_sensitive(true);
        Ok((HeaderName::try_from(name).map_err(|_| unusable())?, value))
    };
    provider.extra_headers.iter().map(header).collect()
}
