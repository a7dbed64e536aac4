//! Following redirects within one origin, since the key may go nowhere else.
//!
//! reqwest can't send a body again once [`Connections`] has made it a stream, and it would turn a POST into a GET.

use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::BodyExt;
use reqwest::{Request, Response, Url};

use super::Connections;

const MOST_REDIRECTS: usize = 3;

/// Sends `request`. A redirect that is not followed is returned as the response.
pub(super) async fn send(connections: &Connections, request: &mut Request) -> reqwest::Result<Response> {
    // A file can be sent only once.
    if let Some(file) = request.body_mut().take_if(|body| body.as_bytes().is_none()) {
        return connections.send_once(request, file).await;
    }
    let mut body = match request.body_mut().take() {
        Some(body) => Some(body.collect().await?.to_bytes()),
        None => None,
    };
    // Gateways hold a stream back in order to compress it. A reply that is compressed anyway is still read.
    request.headers_mut().entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
    let mut followed = 0;
    loop {
        let response = connections.send(request, body.as_ref()).await?;
        let Some(target) = target(&response, request.url()).filter(|_| followed < MOST_REDIRECTS) else {
            return Ok(response);
        };
        // The request was taken, and its result is at the other URL.
        if response.status() == StatusCode::SEE_OTHER {
            (*request.method_mut(), body) = (Method::GET, None);
        }
        *request.url_mut() = target;
        followed += 1;
    }
}

fn target(response: &Response, asked: &Url) -> Option<Url> {
    if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
        return None;
    }
    let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
    asked.join(location).ok().filter(|target| target.origin() == asked.origin())
}
