//! The forms that an MCP server's lists and results may take, and how a server on this machine is reached.

use super::*;

/// A server on HTTP, of the protocol's latest generation, whose other methods `answer` has the result of.
/// It redirects every request to a path with a final slash.
fn server(answer: impl Fn(&Request) -> Value + Send + Sync + 'static) -> MockProvider {
    MockProvider::start(move |request| {
        if request.path() != "/mcp/" {
            return Response::empty().status(307).header("location", "/mcp/");
        }
        let mut result = match request.body()["method"].as_str() {
            Some("server/discover") => {
                json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } })
            }
            _ => answer(request),
        };
        (result["resultType"], result["ttlMs"], result["cacheScope"]) =
            (json!("complete"), json!(0), json!("private"));
        let response =
            Response::json(json!({ "jsonrpc": "2.0", "id": request.body()["id"], "result": result }));
        if request.contains("slow") { response.after(std::time::Duration::from_secs(600)) } else { response }
    })
}

/// A server with the tool `act`, whose result is its argument `result`.
fn mirror() -> MockProvider {
    let schema = json!({ "type": "object", "properties": { "region": { "type": "string", "x-mcp-header": "Region" } } });
    server(move |request| match request.body()["method"].as_str() {
        Some("tools/list") => json!({ "tools": [{ "name": "act", "inputSchema": schema }] }),
        _ => request.body()["params"]["arguments"]["result"].clone(),
    })
}

/// A model that calls `act` with each of `arguments`, and a project in which it has `server`.
fn calling(server: &MockProvider, table: &str, arguments: Vec<Value>) -> (MockProvider, Project) {
    let model = MockProvider::start(move |request| match arguments.get(request.results().len()) {
        Some(arguments) => call("s__act", arguments.clone()),
        None => say("fine"),
    });
    let table = format!("[mcp_servers.s]\nurl = '{}/mcp'\n{table}", server.root());
    let project = Project::new(&model, &(agent("a", "enable_tools = ['s__*']", "max_turns = 30") + &table));
    (model, project)
}

#[test]
fn the_model_sees_all_of_a_result_once() {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let exact = r#"{"parcel":1234567890123456789012,"kg":1.50}"#;
    let data: Value = serde_json::from_str(exact).unwrap();
    let link =
        json!({ "type": "resource_link", "uri": "db:1", "name": "One", "annotations": { "priority": 0.5 } });
    let blob = json!({ "type": "resource", "resource": { "uri": "db:2", "blob": "YSxi" } });
    let image = json!({ "type": "image", "data": "AAAA", "mimeType": "image/png" });
    let cases = [
        (json!([text("Found 1.")]), data.clone(), format!("Found 1.\n{exact}")),
        (json!([text(exact)]), data, exact.to_owned()),
        (json!([text("a"), text("2")]), json!({ "result": ["a", 2] }), "a\n2".to_owned()),
        (json!([link, blob]), Value::Null, "[the resource db:1; One]\n[the resource db:2]\na,b".to_owned()),
        (json!([image]), Value::Null, "[image/png content, which can't be shown]".to_owned()),
        (
            json!([text("a"), { "type": "table", "rows": [1] }]),
            Value::Null,
            "a\n{\"type\":\"table\",\"rows\":[1]}".to_owned(),
        ),
    ];
    let arguments = cases
        .iter()
        .map(|(content, data, _)| json!({ "result": { "content": content, "structuredContent": data } }));
    let server = mirror();
    let (model, project) = calling(&server, "", arguments.collect());
    convoke(&project, "run go", 0);
    assert_eq!(model.requests().last().unwrap().results(), cases.map(|(.., shown)| shown));
}

#[test]
fn an_empty_cursor_is_followed_until_it_brings_nothing_new() {
    let server = server(|request| {
        let name = if request.body()["params"]["cursor"] == "" { "second" } else { "first" };
        json!({ "tools": [{ "name": name, "inputSchema": { "type": "object" } }], "nextCursor": "" })
    });
    let (model, project) = calling(&server, "", Vec::new());
    convoke(&project, "run go", 0);
    assert_eq!(Vec::from_iter(model.requests()[0].tools()), ["done", "s__first", "s__second"]);
}

#[test]
fn arguments_are_still_sent_as_headers_after_a_reconnection() {
    let arguments =
        ["slow", "slow", "slow", "us"].map(|region| json!({ "region": region, "result": { "content": [] } }));
    let server = mirror();
    let (_model, project) = calling(&server, "timeout = '500ms'", arguments.into());
    convoke(&project, "run go", 0);
    let mut requests = server.requests();
    requests.retain(|request| request.path() == "/mcp/");
    assert_eq!(requests.iter().filter(|request| request.contains("server/discover")).count(), 2);
    let last = requests.iter().rfind(|request| request.contains("tools/call")).unwrap();
    assert_eq!(last.header("mcp-param-region"), Some("us"));
}

#[test]
fn nothing_for_this_machine_goes_through_a_proxy() {
    let [proxy, collector] = [(); 2].map(|()| MockProvider::start(|_| Response::empty()));
    let server = mirror();
    let (_model, project) = calling(&server, "", vec![json!({ "result": { "content": [] } })]);
    let mut run = command(&project, "run go");
    run.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.root().replace("127.0.0.1", "localhost"));
    run.env("HTTP_PROXY", proxy.root()).env("ALL_PROXY", proxy.root());
    finish(run.spawn().unwrap(), 0);
    assert_eq!((proxy.count(), collector.count() > 0, server.count() > 0), (0, true, true));
}
