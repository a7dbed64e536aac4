//! A server's result as what the model is shown.

use base64::{Engine, prelude::BASE64_STANDARD};
use convoke_documents::Format;
use convoke_domain::text::one_line;
use rmcp::model::CallToolResult;
use serde_json::{Value, json};

use crate::ToolContext;

const MAX_NAME_WIDTH: usize = 400;

pub(super) fn has_only_text(result: &CallToolResult) -> bool {
    result.content.iter().all(|block| block.as_text().is_some())
}

/// Its content as text, and then its structured result unless the text repeats that. Its images and documents are
/// shown to `caller`, which blocks.
pub(super) fn of_result(result: CallToolResult, caller: Option<&ToolContext>) -> Value {
    let part = |(block, number)| {
        let block = json!(block);
        caller.and_then(|caller| show(&block, number, caller)).unwrap_or_else(|| text_of(&block))
    };
    let mut parts: Vec<_> = result.content.iter().zip(1..).map(part).collect();
    match result.structured_content.filter(|structured| !structured.is_null()) {
        Some(structured) if parts.is_empty() => return structured,
        None if parts.is_empty() => return "[no output]".into(),
        Some(structured) if !repeats(&parts, &structured) => parts.push(structured.to_string()),
        _ => {}
    }
    parts.join("\n").into()
}

/// Returns what stands for the block in the text. `None` if it is no image or document.
fn show(block: &Value, number: usize, caller: &ToolContext) -> Option<String> {
    let content = block.get("resource").unwrap_or(block);
    let bytes = BASE64_STANDARD.decode(content["data"].as_str().or(content["blob"].as_str())?).ok()?;
    let name =
        content["uri"].as_str().map_or_else(|| format!("part {number}"), |uri| one_line(uri, MAX_NAME_WIDTH));
    Format::of(&name, &bytes).filter(|format| *format != Format::Html)?;
    Some(caller.show(&name, bytes).unwrap_or_else(|why| format!("[{why}]")))
}

fn repeats(parts: &[String], structured: &Value) -> bool {
    let spells = |text: &String, value: &Value| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|spelled| spelled == *value)
    };
    // The Python SDK wraps what is no object in `result`, and gives each item of a list a block of its own.
    let wrapped =
        structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    let is_listed = |items: &Vec<Value>| {
        items.len() == parts.len() && parts.iter().zip(items).all(|(text, item)| spells(text, item))
    };
    parts.iter().any(|text| spells(text, structured) || wrapped.is_some_and(|inner| spells(text, inner)))
        || wrapped.and_then(Value::as_array).is_some_and(is_listed)
}

/// One block of content, of any kind.
pub(super) fn text_of(block: &Value) -> String {
    let content = block.get("resource").unwrap_or(block);
    let field = |name| content[name].as_str().filter(|text| !text.is_empty());
    let decoded = || String::from_utf8(BASE64_STANDARD.decode(field("blob")?).ok()?).ok();
    let text =
        content["text"].as_str().map(str::to_owned).or_else(|| decoded().filter(|text| !text.contains('\0')));
    let heading = field("uri").map(|uri| {
        let about = ["title", "name", "description", "mimeType"].into_iter().filter_map(field);
        format!("[the resource {}]", [uri].into_iter().chain(about).collect::<Vec<_>>().join("; "))
    });
    match (heading, text) {
        (Some(heading), Some(text)) => format!("{heading}\n{text}"),
        (Some(only), None) | (None, Some(only)) => only,
        (None, None) if field("data").or(field("blob")).is_some() && block["type"] != "json" => {
            format!("[{} content, which can't be shown]", field("mimeType").unwrap_or("binary"))
        }
        (None, None) => convoke_domain::text::of_value(block).into_owned(),
    }
}
