//! Whoever follows a recipe gets what it promises.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};

use super::{page::Page, reader::Reader};

fn recipe(name: &str) -> Page {
    Page::read(&format!("docs/recipes/{name}.md"))
}

#[test]
fn a_spreadsheet_gains_columns_and_no_row_is_paid_for_twice() {
    let page = recipe("classify");
    let reader = Reader::follow(&page);
    let (routed, shown) = (reader.read("routed.csv").replace('"', ""), &page.blocks.last().unwrap().text);
    let lines: Vec<&str> = routed.trim_start_matches('\u{feff}').lines().collect();
    assert_eq!(Some(lines[0]), shown.lines().next());
    let account = reader.mock.account();
    assert_eq!((lines.len(), account.direct, account.batched), (4, 2, 1), "{routed}");
    assert!(lines[1..].iter().all(|line| line.contains(",billing,true,")), "{routed}");
    assert!(lines[1].contains(",true,billing,") && lines[2].contains(",false,billing,"), "{routed}");
}

#[test]
fn a_large_spreadsheet_goes_from_a_sample_to_a_cascade_at_half_price() {
    let mut page = recipe("classify");
    page.blocks[0].text.extend((0..800).map(|row| format!("{row},Ticket number {row},billing\n")));
    let reader = Reader::follow(&page);
    let routed = reader.read("routed.csv");
    let answered_by = |model: &str| routed.lines().filter(|line| line.contains(model)).count();
    assert_eq!(
        (answered_by("gpt-6-luna") + answered_by("gpt-6.2-sol"), reader.mock.account().direct),
        (803, 200)
    );
    assert!(
        answered_by("gpt-6-luna") > 250,
        "{} rows were left to the cheap model",
        answered_by("gpt-6-luna")
    );
}

#[test]
fn each_invoice_reaches_the_model_once() {
    let requests = Reader::follow(&recipe("invoices")).mock.requests();
    let carrying = |mark| requests.iter().filter(|request| request.contains(mark)).count();
    assert_eq!((requests.len(), carrying("Total 1200.00"), carrying("data:image/png")), (2, 1, 1));
}

#[test]
fn tickets_become_a_report_and_each_step_is_paid_for_once() {
    let page = recipe("ticket-report");
    let reader = Reader::follow(&page);
    let report: Value = reader.read("report.json").parse().unwrap();
    assert_eq!((&report[0]["row"], reader.mock.count()), (&json!({ "report": "an answer" }), 5));
    let tagged = reader.read("tagged.csv").replace(['"', '\u{feff}'], "");
    assert_eq!(tagged.lines().next(), page.blocks.last().unwrap().text.lines().next());
}

#[test]
fn each_file_gets_a_review() {
    let reader = Reader::follow(&recipe("review"));
    let rows: Vec<Value> = reader.read("review.jsonl").lines().map(|row| row.parse().unwrap()).collect();
    assert_eq!(
        rows.iter().map(|row| &row["input"]["path"]).collect::<Vec<_>>(),
        ["src/main.rs", "src/tool.py"]
    );
    assert!(rows.iter().all(|row| row["result"]["findings"][0]["severity"] == "high"), "{rows:?}");
    assert!(reader.mock.requests()[0].tools().contains("grep"));
}

#[test]
fn the_coordinator_hands_its_parts_to_researchers() {
    let reader = Reader::follow(&recipe("research"));
    let requests = reader.mock.requests();
    let part = requests.iter().find(|request| request.intent() == "Part two").unwrap();
    assert!(part.tools().contains("read_file") && !part.tools().contains("call_agent_batch"));
    assert_eq!(reader.read("report.md"), "an answer\n");
}

#[test]
fn an_editor_can_call_the_specialists() {
    let page = recipe("editor");
    let reader = Reader::follow(&page);
    let settings = page.blocks.iter().find(|block| block.text.contains("mcpServers")).unwrap();
    let mut server = reader.editor_command(&settings.text).unwrap();
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut ask = |id: &str, method: &str, params: Value| {
        writeln!(input, "{}", json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
            .unwrap();
        output.next().unwrap().unwrap().parse::<Value>().unwrap()
    };
    let client = json!({ "name": "editor", "version": "1" });
    ask(
        "hello",
        "initialize",
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
    );
    for name in ["explainer", "test_writer"] {
        let reply =
            ask(name, "tools/call", json!({ "name": name, "arguments": { "prompt": "src/main.rs" } }));
        assert_eq!(reply["result"]["content"][0]["text"], "an answer", "{reply}");
    }
    drop(input);
    assert!(server.wait().unwrap().success());
}
