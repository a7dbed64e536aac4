//! Between MCP's messages and a [`Session`].

use axum::http::request::Parts;

use super::{
    call::{Call, Stop},
    menu::Offer,
    session::{Answer, Session},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use convoke_documents::Document;
use convoke_domain::{Media, Redactor};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ResourceContents, ServerCapabilities, ServerConfig, Tool,
        ToolAnnotations,
    },
    service::RequestContext,
    transport::common::http_header::HEADER_SESSION_ID,
};

/// Calls that a client and its siblings may have under way. More are refused.
const MAX_CALLS: usize = 1024;

/// Answers one connection.
#[derive(Debug)]
pub(super) struct Handler(pub Session);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("convoke", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let is_sessionless =
            http(&context).is_some_and(|request| !request.headers.contains_key(HEADER_SESSION_ID));
        let offers = self.0.latest().menu.offers().await.into_iter();
        let offers = offers.map(|offer| if is_sessionless { offer.without_memory() } else { offer });
        Ok(ListToolsResult::with_all_items(offers.map(|offer| tool(&offer)).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let session = &self.0.latest();
        let target = session.menu.target(&request.name).await;
        let target = target.map_err(|unknown| ErrorData::invalid_params(unknown.to_string(), None))?;
        let call = Call { session, context: &context, traceparent: traceparent(&context) };
        let made = match session.calls.len() {
            MAX_CALLS.. => Some(Ok(Answer::error(format!(
                "{MAX_CALLS} calls are under way; try again when one has ended"
            )))),
            _ => context.ct.run_until_cancelled(session.calls.track_future(call.make(target, request))).await,
        };
        // rmcp sends no response to a request that was cancelled.
        let Answer { mut text, is_error, shown } =
            match made.ok_or_else(|| ErrorData::internal_error("cancelled", None))? {
                Ok(answer) | Err(Stop::Answer(answer)) => answer,
                Err(Stop::Input(forms)) => return Ok((*forms).into()),
            };
        let redactor = session.jobs.convoke().redactor();
        redactor.redact_string(&mut text);
        let files = shown.into_iter().map(|file| block(file, redactor));
        let content = std::iter::once(ContentBlock::text(text)).chain(files).collect();
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}

fn block(Document { attachment, content, text }: Document, redactor: &Redactor) -> ContentBlock {
    let data = BASE64_STANDARD.encode(content);
    match attachment.media() {
        Some(Media::Image) => ContentBlock::image(data, attachment.media_type),
        _ if !text.is_empty() => ContentBlock::text(redactor.redact(&text)),
        _ => {
            let uri = format!("convoke:{}", attachment.id);
            ContentBlock::resource(ResourceContents::blob(data, uri).with_mime_type(attachment.media_type))
        }
    }
}

/// `None` on stdio.
fn http(context: &RequestContext<RoleServer>) -> Option<&Parts> {
    context.extensions.get()
}

/// The message's own comes first: a header may be that of a proxy, or of the whole connection.
fn traceparent(context: &RequestContext<RoleServer>) -> Option<String> {
    let in_header = || http(context)?.headers.get("traceparent")?.to_str().ok();
    context.meta.get_traceparent().or_else(in_header).map(str::to_owned)
}

fn tool(Offer { spec, traits, .. }: &Offer) -> Tool {
    let schema = spec.parameters.as_object().cloned().unwrap_or_default();
    let annotations = ToolAnnotations::new()
        .read_only(traits.read_only)
        .destructive(!traits.read_only)
        .idempotent(traits.repeatable);
    Tool::new(spec.name.clone(), spec.description.clone(), schema).with_annotations(annotations)
}
