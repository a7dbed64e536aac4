//! Keeps the results that rmcp would refuse for one block of content that it does not know.

use rmcp::{
    RoleClient,
    model::{CallToolResult, ContentBlock, JsonRpcMessage, ServerResult},
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::Transport,
};
use serde_json::Value;

use super::output;

pub(super) struct AnyContent<T>(pub(super) T);

impl<T: Transport<RoleClient>> Transport<RoleClient> for AnyContent<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let mut message = self.0.receive().await?;
        if let JsonRpcMessage::Response(response) = &mut message
            && let ServerResult::CustomResult(unknown) = &response.result
            && let Some(result) = as_tool_result(&unknown.0)
        {
            response.result = ServerResult::CallToolResult(result);
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send {
        self.0.close()
    }
}

fn as_tool_result(result: &Value) -> Option<CallToolResult> {
    let content = result.get("content")?;
    let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
    let mut read =
        CallToolResult::success(blocks.iter().map(output::text_of).map(ContentBlock::text).collect());
    read.structured_content = result.get("structuredContent").cloned();
    read.is_error = result["isError"].as_bool();
    Some(read)
}
