//! Who may ask: whoever has the token, or with no token only the programs of the service's own user, and its own page.

use std::net::IpAddr;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{error::ApiError, extract::discard, peer::OwnUser};

/// Holds the token's hash, which compares in constant time whatever the length of a guess.
#[derive(Clone, Copy)]
pub(super) struct Guard(Option<blake3::Hash>);

impl Guard {
    pub(super) fn new(token: Option<&str>) -> Self {
        Self(token.map(|token| blake3::hash(token.as_bytes())))
    }
}

/// In front of all that holds data or does work.
pub(super) async fn require_token(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let sent = bearer(request.headers()).map(|token| blake3::hash(token.as_bytes()));
    if guard.0.is_none() || guard.0 == sent {
        return next.run(request).await;
    }
    let message = "send the service's token (CONVOKE_TOKEN) as `Authorization: Bearer TOKEN`";
    refuse(request, ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message))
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
