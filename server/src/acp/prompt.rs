//! A prompt, in whatever shape a client sends it, as one intent and its files.

use convoke_documents::Format;
use convoke_supervisor::jobs::Upload;
use serde_json::Value;
use url::Url;

/// The intent in the parameters of `session/prompt`, or what is wrong with them.
pub(super) fn intent(params: &Value) -> Result<(String, Vec<Upload>), String> {
    let prompt = ["prompt", "content", "text"].iter().find_map(|key| params.get(key));
    let (mut parts, mut files) = (Vec::new(), Vec::new());
    gather(prompt.ok_or("`prompt` is missing; it is a list of content blocks")?, &mut parts, &mut files)?;
    Ok((parts.join("\n"), files))
}

fn gather(content: &Value, parts: &mut Vec<String>, files: &mut Vec<Upload>) -> Result<(), String> {
    match content {
        Value::String(text) => parts.push(text.clone()),
        Value::Array(blocks) => blocks.iter().try_for_each(|block| gather(block, parts, files))?,
        Value::Object(block) => match (content["type"].as_str(), block.get("content")) {
            (Some("resource_link"), _) => parts.push(link(content)?),
            (Some("image"), _) => {
                files.push(Upload::encoded(
                    "prompt",
                    &format!("image {}", files.len() + 1),
                    field(content, "data")?,
                ));
            }
            (Some("resource"), _) => match document(&content["resource"]) {
                Some(file) => files.push(file),
                None => parts.push(embedded(&content["resource"])?),
            },
            (Some("text") | None, _) if block.contains_key("text") => {
                parts.push(field(content, "text")?.to_owned())
            }
            (Some("text" | "message") | None, Some(inner)) => gather(inner, parts, files)?,
            (Some("text") | None, None) => return Err("a block of the prompt has no `text`".to_owned()),
            (Some(_), _) => {
                return Err("a prompt can hold only text, images, resource links and resources".to_owned());
            }
        },
        _ => return Err("a prompt is text, a content block, or a list of those".to_owned()),
    }
    Ok(())
}

/// The resource, if it is an image or a document.
fn document(resource: &Value) -> Option<Upload> {
    let (blob, uri) = (resource["blob"].as_str()?, resource["uri"].as_str()?);
    let is_media = |media_type: &str| media_type.starts_with("image/") || media_type == "application/pdf";
    (Format::of(uri, &[]).is_some() || resource["mimeType"].as_str().is_some_and(is_media))
        .then(|| Upload::encoded("prompt", uri, blob))
}

fn link(block: &Value) -> Result<String, String> {
    Ok(format!("<resource_link {} />", address(field(block, "uri")?)))
}

fn embedded(resource: &Value) -> Result<String, String> {
    match (resource["text"].as_str(), resource["uri"].as_str()) {
        (Some(text), Some(uri)) => Ok(format!("<resource {}>\n{text}\n</resource>", address(uri))),
        (Some(text), None) => Ok(text.to_owned()),
        // A model can't read any other blob, but a tool may be able to open its file.
        (None, _) => link(resource),
    }
}

/// A file is named by its path, since that is what tools take.
fn address(uri: &str) -> String {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    match (url.as_ref().and_then(|url| url.to_file_path().ok()), url.as_ref().and_then(Url::fragment)) {
        (Some(path), Some(part)) => format!("path={path:?} part={part:?}"),
        (Some(path), None) => format!("path={path:?}"),
        (None, _) => format!("uri={uri:?}"),
    }
}

fn field<'a>(block: &'a Value, name: &str) -> Result<&'a str, String> {
    block[name].as_str().ok_or_else(|| format!("a block of the prompt needs `{name}`, a string"))
}
