//! Who may ask: whoever has the token, or with no token only the programs of the service's own user, and its own page.

use std::{collections::HashSet, net::IpAddr};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};

use convoke_config::{ClientConfig, Config};

use super::{app::App, error::ApiError, extract::discard, peer::OwnUser};

/// Holds the token's hash, which compares in constant time whatever the length of a guess.
#[derive(Clone, Copy)]
pub(super) struct Guard(Option<blake3::Hash>);

impl Guard {
    pub(super) fn new(token: Option<&str>) -> Self {
        Self(token.map(|token| blake3::hash(token.as_bytes())))
    }
}

/// In front of all that holds data or does work. It gives the request its [`Caller`](super::app::Caller).
pub(super) async fn require_token(
    State((guard, app)): State<(Guard, App)>,
    mut request: Request,
    next: Next,
) -> Response {
    let sent = bearer(request.headers()).map(|token| blake3::hash(token.as_bytes()));
    let is_administrator = |config: &Config| match guard.0 {
        Some(_) => guard.0 == sent,
        // A client's mistyped token must not make it the administrator.
        None => sent.is_none() || config.clients().is_empty(),
    };
    if let Some(caller) = app.caller(|token| Some(blake3::hash(token.as_bytes())) == sent, is_administrator) {
        request.extensions_mut().insert(caller);
        return next.run(request).await;
    }
    let message =
        "send your client's token, or the service's (CONVOKE_TOKEN), as `Authorization: Bearer TOKEN`";
    refuse(request, ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message))
}

/// Checks that each client has a token that can be sent, and that no one else has.
pub(super) fn check_tokens(config: &Config, administrators: Option<&str>) -> Result<(), String> {
    let mut taken = HashSet::<&str>::from_iter(administrators);
    config.clients().iter().try_for_each(|ClientConfig { name, token_env, .. }| {
        let problem = match config.var(token_env).map(str::trim) {
            None => "is not set",
            Some(token) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => "does not fit in a header",
            Some(token) if !taken.insert(token) => "is someone else's too",
            Some(_) => return Ok(()),
        };
        Err(format!(
            "the token of the client `{name}`, {token_env}, {problem}; `openssl rand -hex 32` makes one"
        ))
    })
}

/// In front of everything. The user's browser will send another site's requests to loopback, under that site's
/// name or ours.
pub(super) async fn require_own_user(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let is_ours = |origin: &[u8]| origin.strip_prefix(b"http://") == Some(host.as_bytes());
    let problem = if guard.0.is_some() {
        None
    } else if request.extensions().get::<OwnUser>().is_none() {
        Some("with no token, the service answers only the user who started it; set CONVOKE_TOKEN to share it")
    } else if !is_loopback(host) {
        Some(
            "with no token, the service answers only as localhost; set CONVOKE_TOKEN to reach it by another name",
        )
    } else if headers.get_all(header::ORIGIN).iter().any(|origin| !is_ours(origin.as_bytes())) {
        Some("with no token, the service does not answer pages of other origins")
    } else {
        None
    };
    match problem {
        Some(message) => refuse(request, ApiError::new(StatusCode::FORBIDDEN, "forbidden", message)),
        None => next.run(request).await,
    }
}

pub(super) fn refuse(request: Request, error: ApiError) -> Response {
    discard(request.into_body().into_data_stream());
    error.into_response()
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    let is_address = name.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback());
    !host.contains('@') && (is_address || name.eq_ignore_ascii_case("localhost"))
}
