//! How each wire format carries files.

use std::sync::Arc;

use convoke_domain::{Attachment, Content, Media, Message, Prompt, Reply, RunId};
use serde_json::{Value, json};

use crate::contract::{
    rig::{Rig, after},
    wire::{Said, Wire},
    wires,
};

const PNG: &str = "data:image/png;base64,cGl4ZWxz";
const PDF: &str = "data:application/pdf;base64,cGFnZXM=";

fn file(name: &str, media_type: &str, data: &str) -> Attachment {
    let mut file = Attachment::default().named(name);
    file.media_type = media_type.into();
    file.load(data.into());
    file
}

fn image() -> Attachment {
    file("a.png", "image/png", "pixels")
}

fn asking(files: impl IntoIterator<Item = Attachment>) -> Prompt {
    Prompt::new(RunId::generate(), vec![Message::User(Content::new("Compare.", files))])
}

/// The history under `key`: an intent with two files, and two results of which the first shows an image.
async fn sent(wire: &'static dyn Wire, key: &str) -> Vec<Value> {
    let mut rig = Rig::new(wire, false);
    rig.model.accepts = Some(vec![Media::Image, Media::Pdf]);
    let reply = Reply::call("read", json!({})).and_call("read", json!({}));
    let mut prompt = after(asking([image(), file("in/b.pdf", "application/pdf", "pages")]), reply);
    Arc::make_mut(&mut prompt.messages)[2].attachments_mut().unwrap().push(image());
    let exchange = rig.call(&prompt, [rig.reply(&Said::text("fine"))]).await;
    exchange.requests[0].body()[key].as_array().unwrap().clone()
}

#[tokio::test]
async fn chat_completions_shows_a_tools_image_after_the_last_result() {
    let messages = sent(&wires::Chat::Compatible, "messages").await;
    let (text, image) = (
        |text| json!({ "type": "text", "text": text }),
        json!({ "type": "image_url", "image_url": { "url": PNG } }),
    );
    let pdf = json!({ "type": "file", "file": { "filename": "b.pdf", "file_data": PDF } });
    assert_eq!(
        messages[0]["content"],
        json!([text("a.png"), image, text("in/b.pdf"), pdf, text("Compare.")])
    );
    assert_eq!([&messages[2]["content"], &messages[3]["content"]], ["result 0", "result 1"]);
    assert_eq!(messages[4..], [json!({ "role": "user", "content": [text("a.png"), image] })]);
}

#[tokio::test]
async fn responses_carries_files_in_messages_and_results() {
    let input = sent(&wires::Responses, "input").await;
    let image = json!({ "type": "input_image", "image_url": PNG, "detail": "high" });
    assert_eq!(input[0]["content"][1], image);
    assert_eq!(
        input[0]["content"][3],
        json!({ "type": "input_file", "filename": "b.pdf", "file_data": PDF })
    );
    assert_eq!(input[3]["output"], json!([image, { "type": "input_text", "text": "result 0" }]));
    assert_eq!(input[4]["output"], "result 1");
}

#[tokio::test]
async fn anthropic_carries_files_in_messages_and_results() {
    let messages = sent(&wires::Anthropic, "messages").await;
    let block = |kind, media_type, data| json!({ "type": kind, "source": { "type": "base64", "media_type": media_type, "data": data } });
    let image = block("image", "image/png", "cGl4ZWxz");
    assert_eq!(messages[0]["content"][1], image);
    assert_eq!(messages[0]["content"][3], block("document", "application/pdf", "cGFnZXM="));
    assert_eq!(messages[2]["content"][0]["content"], json!([image, { "type": "text", "text": "result 0" }]));
}

#[tokio::test]
async fn gemini_shows_a_tools_image_after_the_last_result() {
    let contents = sent(&wires::Gemini, "contents").await;
    let image = json!({ "inlineData": { "mimeType": "image/png", "data": "cGl4ZWxz" } });
    assert_eq!(contents[0]["parts"][1], image);
    assert_eq!(contents[0]["parts"][3]["inlineData"]["mimeType"], "application/pdf");
    assert_eq!(contents[2]["parts"].as_array().unwrap()[2..], [json!({ "text": "a.png" }), image]);
}

#[tokio::test]
async fn a_file_past_its_providers_limit_is_refused_by_name_with_no_call() {
    let mut wide = image();
    wide.width = 8_001;
    let error = Rig::new(&wires::Anthropic, false).call(&asking([wide]), []).await.outcome.unwrap_err();
    assert!(error.to_string().contains("`a.png` is too large") && !error.stops_batch(), "{error}");
}

#[tokio::test]
async fn by_default_only_a_copy_of_chat_completions_takes_no_pdf() {
    let scan = asking([file("scan.pdf", "application/pdf", "pages")]);
    for wire in [&wires::Chat::Compatible as &'static dyn Wire, &wires::Chat::OpenRouter] {
        let error = Rig::new(wire, false).call(&scan, []).await.outcome.unwrap_err();
        assert!(error.to_string().contains("`scan.pdf` has no text"), "{error}");
    }
    for wire in
        [&wires::Chat::Azure as &'static dyn Wire, &wires::Responses, &wires::Anthropic, &wires::Gemini]
    {
        let rig = Rig::new(wire, false);
        assert!(rig.call(&scan, [rig.reply(&Said::text("fine"))]).await.requests[0].contains("cGFnZXM="));
    }
}
