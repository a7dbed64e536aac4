//! A lead that starts three children, takes the first answer, corrects one child and stops another.

mod support;

use convoke::{Agent, Reply, model::Prompt};
use serde_json::json;

#[tokio::main]
async fn main() -> support::Result {
    let convoke = support::runtime().await?;
    let scout = Agent::builder("scout")
        .description("Suggests a name for a product, in the style that is its intent.")
        .model(support::model(&convoke, scout_script)?)
        .system_message("Suggest one name for a kettle. If the style is unclear, wait for a message.")
        .teamwork()
        .build()?;
    let lead = Agent::builder("lead")
        .model(support::model(&convoke, lead_script)?)
        .system_message(
            "Spawn scouts for the styles plain, other and odd. When the first has answered, interrupt odd, \
             and tell other to be playful. Answer with both names.",
        )
        .delegate(&scout)
        .teamwork()
        .build()?;

    let run = convoke.cast(&lead, "Name our kettle.").await?.finished()?;
    support::print_calls(&convoke, &run).await?;
    println!("Answer: {}", run.text());
    Ok(())
}

fn scout_script(prompt: &Prompt) -> Reply {
    match prompt.intent() {
        "plain" => Reply::done("Kettle One"),
        _ if prompt.messages.iter().any(|message| message.text().contains("playful")) => {
            Reply::done("Bubbles")
        }
        _ => Reply::call("wait_agent", json!({})),
    }
}

fn lead_script(prompt: &Prompt) -> Reply {
    let spawn = |reply: Reply, style| {
        reply.and_call("spawn_agent", json!({ "agent": "scout", "intent": style, "name": style }))
    };
    match prompt.results().count() {
        0 => ["plain", "other", "odd"]
            .into_iter()
            .fold(Reply::default(), spawn)
            .and_call("wait_agent", json!({})),
        4 => Reply::call("interrupt_agent", json!({ "target": "odd" }))
            .and_call("send_message", json!({ "target": "other", "message": "Be playful." }))
            .and_call("wait_agent", json!({ "targets": ["other"] })),
        _ => {
            let waits = prompt.results().filter(|result| result.name == "wait_agent");
            let names =
                waits.filter_map(|result| serde_json::from_str::<serde_json::Value>(&result.text).ok());
            Reply::done(
                Vec::from_iter(names.filter_map(|ended| ended[0]["result"].as_str().map(str::to_owned)))
                    .join(" or "),
            )
        }
    }
}
