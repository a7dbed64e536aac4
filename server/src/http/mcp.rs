//! `/mcp`.

use axum::{
    extract::{Request, State},
    response::Response,
};

use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    app::{App, Caller},
    error::ApiError,
    extract::{BODY_BYTES, read},
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(speak_mcp, listen_to_mcp, leave_mcp))
}

/// Call the agents as MCP tools
///
/// The Model Context Protocol over streamable HTTP, which says what each method and body means.
#[utoipa::path(post, path = "/mcp", request_body(content = Object, description = "A JSON-RPC message"),
    responses((status = 200, description = "JSON-RPC messages", content_type = "text/event-stream", body = String),
              (status = 202, description = "The message needs no answer")))]
async fn speak_mcp(State(app): State<App>, caller: Caller, request: Request) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let (body, _room) = read(body, BODY_BYTES, &app).await?;
    app.require_health()?;
    Ok(caller.mcp().answer(Request::from_parts(head, body.into())).await)
}

/// Listen to an MCP session
#[utoipa::path(get, path = "/mcp",
    responses((status = 200, description = "JSON-RPC messages", content_type = "text/event-stream", body = String)))]
async fn listen_to_mcp(app: State<App>, caller: Caller, request: Request) -> Result<Response, ApiError> {
    speak_mcp(app, caller, request).await
}

/// End an MCP session
#[utoipa::path(delete, path = "/mcp", responses((status = 202, description = "It has ended")))]
async fn leave_mcp(app: State<App>, caller: Caller, request: Request) -> Result<Response, ApiError> {
    speak_mcp(app, caller, request).await
}
