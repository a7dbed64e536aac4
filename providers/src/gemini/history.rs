//! A history as Gemini's contents, with each signature on the part that it came on.

use std::collections::HashMap;

use convoke_domain::{Message, Reply};
use serde_json::{Value, json};

use crate::{
    calls,
    pieces::{self, Piece},
    turns::{self, Layout, Part, Turn},
};

pub(super) const SIGNATURE: &str = "thoughtSignature";
/// Gemini refuses a step whose first call is unsigned, and takes this for calls that it did not make.
const PLACEHOLDER: &str = "skip_thought_signature_validator";
const USER: &str = "user";
const MODEL: &str = "model";

pub(super) fn contents(messages: &[Message], origin: &str) -> Value {
    let mut contents = Vec::new();
    // Only ids that Gemini gave are sent back. Other results are matched by their order.
    let mut given_ids = HashMap::new();
    for (place, message) in messages.iter().enumerate() {
        match message {
            Message::Assistant(reply) => given_ids = push_reply(&mut contents, reply, origin),
            Message::Tool(result) => {
                let outcome = if result.is_error { "error" } else { "output" };
                let mut response =
                    json!({ "name": calls::name(&result.name), "response": { outcome: result.text } });
                if let Some(id) = given_ids.remove(result.call_id.as_str()) {
                    response["id"] = id;
                }
                turns::push(&mut contents, USER, json!({ "functionResponse": response }));
                // Only from Gemini 3 on can a result hold files itself.
                pieces::shown_by_tools(messages, place)
                    .for_each(|piece| turns::push(&mut contents, USER, part(piece)));
            }
            said => {
                let text =
                    if said.attachments().is_empty() { turns::never_blank(said.text()) } else { said.text() };
                pieces::of(text, said.attachments())
                    .for_each(|piece| turns::push(&mut contents, USER, part(piece)));
            }
        }
    }
    turns::to_json(contents, "parts")
}

fn part(piece: Piece<'_>) -> Value {
    match piece {
        Piece::Text(text) => json!({ "text": text }),
        Piece::Image(file) | Piece::Pdf(file) => {
            let mut part = json!({ "inlineData": { "mimeType": file.media_type } });
            part["inlineData"]["data"] = pieces::base64(file).to_string().into();
            part
        }
    }
}

/// Returns the ids that Gemini gave to the reply's calls, by ours.
fn push_reply<'a>(contents: &mut Vec<Turn>, reply: &'a Reply, origin: &str) -> HashMap<&'a str, Value> {
    let mut given_ids = HashMap::new();
    let mut is_first_call = true;
    for part in Layout::parts(Layout::of(reply, origin), reply) {
        let part = match part {
            Part::Text("", extra) if extra.is_empty() => continue,
            Part::Text(text, mut extra) => {
                extra.insert("text".to_owned(), text.into());
                extra.into()
            }
            Part::Call(call, mut extra) => {
                let mut function =
                    json!({ "name": calls::name(&call.name), "args": calls::arguments_object(call) });
                if let Some(id) = extra.shift_remove("id") {
                    function["id"] = id.clone();
                    given_ids.insert(call.id.as_str(), id);
                }
                if std::mem::take(&mut is_first_call) {
                    extra.entry(SIGNATURE).or_insert_with(|| PLACEHOLDER.into());
                }
                extra.insert("functionCall".to_owned(), function);
                extra.into()
            }
            Part::Own(part) => part,
        };
        turns::push(contents, MODEL, part);
    }
    given_ids
}
