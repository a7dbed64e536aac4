//! The web page: static files, embedded in the binary. They hold no data, so they need no token.

use axum::{
    Router,
    http::{HeaderMap, HeaderName, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};

/// Only the page's own files and requests to its own origin. Trusted Types with no policy make every way
/// of turning a string into markup or code throw.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    // A browser asks each time, so it never mixes the modules of two versions.
    (header::CACHE_CONTROL, "no-cache"),
];

/// Each file's path and text.
macro_rules! files {
    ($($name:literal)*) => {
        &[("/", include_str!("index.html")), $((concat!("/assets/", $name), include_str!(concat!("assets/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files! {
    "api.js" "approvals.js" "base.css" "batch.js" "content.js" "dialog.js" "dom.js" "draft.js"
    "entity-pane.js" "entity.css" "format.js" "forms.js" "frame.css" "frame.js" "icon.svg" "icons.js"
    "json.js" "keys.js" "links.js" "lists.js" "main.js" "messages.js" "poll.js" "progress.js" "run.js"
    "service.js" "splitter.js" "status.js" "storage.js" "table.js" "tables.css" "theme.js" "timeline.js"
    "token.js" "tree-pane.js" "tree.css" "tree.js" "turns.js" "usage.js" "widgets.js"
};

/// The page at `/`, and its files under `/assets/`.
pub(super) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |router, &(path, text)| {
        let etag = format!("\"{:.32}\"", blake3::hash(text.as_bytes()).to_hex());
        router.route(path, get(async move |request: HeaderMap| serve(&request, path, text, &etag)))
    })
}

fn serve(request: &HeaderMap, path: &str, text: &'static str, etag: &str) -> Response {
    let known = request.get(header::IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
    let tagged = [(header::ETAG, etag)];
    if known.is_some_and(|tags| tags.contains(etag)) {
        (StatusCode::NOT_MODIFIED, HEADERS, tagged).into_response()
    } else {
        (HEADERS, tagged, [(header::CONTENT_TYPE, content_type(path))], text).into_response()
    }
}

fn content_type(path: &str) -> &'static str {
    match path.rsplit_once('.') {
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "js")) => "text/javascript; charset=utf-8",
        Some((_, "svg")) => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}
