//! From a chat request to an order for a run.

use std::sync::Arc;

use convoke_domain::{History, Remark, text};
use convoke_supervisor::jobs::{RunOrder, Upload};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::http::error::ApiError;

/// Any other field, such as `temperature` or `tools`, is ignored: the agent's config decides.
#[derive(Deserialize, ToSchema)]
pub(super) struct ChatRequest {
    /// The agent's id.
    pub model: String,
    /// The last from the user is the intent, and those before it are its history.
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    #[schema(inline)]
    stream_options: Option<StreamOptions>,
    /// `json_object` or `json_schema`. The answer is held to it, as to an agent's output schema.
    response_format: Option<Value>,
    /// Only 1.
    n: Option<u32>,
    /// Only `auto` or `none`.
    tool_choice: Option<Value>,
}

#[derive(Deserialize, ToSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
struct ChatMessage {
    #[schema(inline)]
    role: Role,
    /// A string, or a list of parts: text, and from the user also images and files, in base64.
    #[serde(default)]
    content: Value,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
    Function,
}

impl ChatRequest {
    pub(super) fn streams(&self) -> bool {
        self.stream == Some(true)
    }

    pub(super) fn includes_usage(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true))
    }

    pub(super) fn into_order(self) -> Result<RunOrder, ApiError> {
        self.refuse_the_impossible()?;
        let (mut instructions, mut remarks) = (Vec::new(), Vec::new());
        let last = self.messages.iter().rposition(|one| !matches!(one.role, Role::System | Role::Developer));
        let (mut intent, mut uploads) = (None, Vec::new());
        for (place, ChatMessage { role, content }) in self.messages.into_iter().enumerate() {
            // These belong to the client's tools, which the agent does not have.
            if matches!(role, Role::Tool | Role::Function) {
                continue;
            }
            let (text, files) = parts_of(content, place, role)?;
            match role {
                // Some providers refuse an empty message.
                _ if text.trim().is_empty() && files.is_empty() => {}
                Role::User if Some(place) == last => {
                    uploads.extend(files);
                    intent = Some(text);
                }
                Role::User => {
                    uploads.extend(files.into_iter().map(|file| file.of_remark(remarks.len())));
                    remarks.push(Remark::User(text.into()));
                }
                Role::Assistant => remarks.push(Remark::Assistant(text.into())),
                _ => instructions.push(text),
            }
        }
        let intent = intent.ok_or_else(|| {
            ApiError::invalid(
                "messages",
                "the last one, system messages apart, must be the user's and have text",
            )
        })?;
        let output_schema = self.response_format.as_ref().map(schema_of).transpose()?.flatten();
        instructions.extend(output_schema.iter().map(|schema| {
            format!("Your answer, with no code fence and nothing around it, must be JSON that matches this schema: {schema}")
        }));
        let history = History::of(&instructions, remarks).map(Arc::new);
        Ok(RunOrder { agent: Some(self.model), intent, conversation: None, history, output_schema, uploads })
    }

    /// Ignoring these would give the client an answer that it can't use.
    fn refuse_the_impossible(&self) -> Result<(), ApiError> {
        let demands_call = |choice: &Value| !matches!(choice.as_str(), Some("auto" | "none"));
        if self.n.is_some_and(|choices| choices != 1) {
            Err(ApiError::invalid("n", "a run has one answer; send a request for each that you want"))
        } else if self.tool_choice.as_ref().is_some_and(demands_call) {
            Err(ApiError::invalid("tool_choice", "an agent calls only its own tools, and never the client's"))
        } else {
            Ok(())
        }
    }
}

/// A message's text and files.
fn parts_of(content: Value, place: usize, role: Role) -> Result<(String, Vec<Upload>), ApiError> {
    let field = format!("messages[{place}].content");
    let parts = match content {
        Value::Null => Vec::new(),
        Value::String(text) => return Ok((text, Vec::new())),
        Value::Array(parts) => parts,
        _ => return Err(ApiError::invalid(&field, "it must be a string, or a list of parts")),
    };
    let (mut texts, mut files) = (Vec::new(), Vec::new());
    for (index, part) in parts.iter().enumerate() {
        let (field, number) = (format!("{field}[{index}]"), files.len() + 1);
        let refuse = |problem: &str| Err(ApiError::invalid(&field, problem));
        let (image, file) = (&part["image_url"], &part["file"]);
        match part["type"].as_str() {
            Some(kind @ ("text" | "refusal")) if let Some(text) = part[kind].as_str() => texts.push(text),
            Some("text" | "refusal") | None => return refuse(r#"a part is {"type": "text", "text": "…"}"#),
            Some("image_url" | "file") if !matches!(role, Role::User) => {
                return refuse("only the user's messages take files");
            }
            Some("image_url") if let Some(url) = image["url"].as_str().or(image.as_str()) => {
                files.push(Upload::encoded(field, &format!("image {number}"), url));
            }
            Some("file") if let Some(data) = file["file_data"].as_str() => {
                files.push(Upload::encoded(field, file["filename"].as_str().unwrap_or("file"), data));
            }
            Some("image_url" | "file") => {
                return refuse("it needs the file itself, in `image_url.url` or `file.file_data`");
            }
            Some(kind) => {
                return refuse(&format!(
                    "an agent takes text, images and files, and this is `{}`",
                    text::one_line(kind, 40)
                ));
            }
        }
    }
    Ok((texts.join("\n"), files))
}

fn schema_of(format: &Value) -> Result<Option<Value>, ApiError> {
    match (format["type"].as_str(), &format["json_schema"]["schema"]) {
        (Some("text"), _) => Ok(None),
        (Some("json_schema"), schema @ Value::Object(_)) => Ok(Some(schema.clone())),
        (Some("json_schema" | "json_object"), _) => Ok(Some(json!({ "type": "object" }))),
        _ => Err(ApiError::invalid(
            "response_format",
            "its `type` must be `text`, `json_object` or `json_schema`",
        )),
    }
}
