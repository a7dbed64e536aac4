//! A raw reqwest loop: the least that does the job, with no records, limits, retries, validation or files.

use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{
    process::{self, Cost, MockProcess},
    role::Role,
    tls::STREAMS,
    workload::Workload,
};

pub fn measure(model: &MockProcess, workload: Workload) -> Cost {
    process::measure(&mut Role::RawLoop { base_url: model.base_url.clone(), workload }.command())
}

#[tokio::main]
pub async fn run(base_url: &str, workload: Workload) {
    // A client has one HTTP/2 connection, and so only that many calls in flight.
    let client = |_| reqwest::Client::new();
    let clients = Vec::from_iter((0..workload.at_once.div_ceil(STREAMS)).map(client));
    let mut workers = JoinSet::new();
    for first in 0..workload.at_once {
        let (client, url) = (clients[first / STREAMS].clone(), format!("{base_url}/chat/completions"));
        workers.spawn(async move {
            for child in workload.share(first) {
                let mut body = opening(workload.is_streamed);
                for round in 0..workload.intents {
                    let intent = json!({ "role": "user", "content": workload.intent(child, round) });
                    history(&mut body).push(intent);
                    let reply = converse(&client, &url, &mut body, workload.is_streamed).await;
                    assert_eq!(reply["content"], workload.answer(child, round));
                    history(&mut body).push(reply);
                }
            }
        });
    }
    workers.join_all().await;
}

fn opening(is_streamed: bool) -> Value {
    let mut body = json!({
        "model": "m",
        "messages": [{ "role": "system", "content": "SYSTEM-worker" }],
        "tools": [{ "type": "function", "function": {
            "name": "echo",
            "description": "Returns the message.",
            "parameters": { "type": "object", "properties": { "message": { "type": "string" } } },
        } }],
    });
    if is_streamed {
        body["stream"] = true.into();
    }
    body
}

fn history(body: &mut Value) -> &mut Vec<Value> {
    body["messages"].as_array_mut().expect("the messages")
}

/// Returns the first reply that calls no tool.
async fn converse(client: &reqwest::Client, url: &str, body: &mut Value, is_streamed: bool) -> Value {
    loop {
        let response = client.post(url).json(body).send().await.expect("a response");
        assert_eq!(response.version(), reqwest::Version::HTTP_2);
        let reply = match is_streamed {
            true => join_deltas(&response.text().await.expect("a stream")),
            false => response.json::<Value>().await.expect("a completion")["choices"][0]["message"].take(),
        };
        let call = &reply["tool_calls"][0];
        let Some(arguments) = call["function"]["arguments"].as_str() else { return reply };
        let arguments: Value = serde_json::from_str(arguments).expect("the call's arguments");
        let echo = json!({ "role": "tool", "tool_call_id": call["id"], "content": arguments["message"] });
        history(body).extend([reply, echo]);
    }
}

/// It counts on a tool call coming in one piece.
fn join_deltas(stream: &str) -> Value {
    let mut text = String::new();
    for data in stream.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|data| *data != "[DONE]")
    {
        let chunk: Value = serde_json::from_str(data).expect("a chunk");
        let delta = &chunk["choices"][0]["delta"];
        if delta["tool_calls"].is_array() {
            return delta.clone();
        }
        text.extend(delta["content"].as_str());
    }
    json!({ "role": "assistant", "content": text })
}
