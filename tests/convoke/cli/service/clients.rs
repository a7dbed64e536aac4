//! Several clients of one service: what each may see and spend, webhooks, and a config that is read again.

use reqwest::{Method, header::HeaderMap};

use super::*;
use crate::cli::{Signal, convoke, signal};

const CLIENTS: &str = "[clients.blue]\ntoken_env = 'BLUE'\n[clients.red]\ntoken_env = 'RED'\n";

fn token(name: &str) -> String {
    format!("the-token-of-{name}-0123456789")
}

fn serve(project: &Project) -> Service {
    serve_with(project, "")
}

fn serve_with(project: &Project, flags: &str) -> Service {
    let mut command = command(project, &format!("serve --listen 0 {flags}"));
    command.envs([("CONVOKE_TOKEN", token("admin")), ("RED", token("red")), ("BLUE", token("blue"))]);
    command.env("HOOK", "whsec_YSBrZXkgZm9yIHNpZ25pbmcgdGVzdHMnIGhvb2tz");
    let mut service = Service::of(command);
    service.act_as("red");
    service
}

impl Service {
    fn act_as(&mut self, name: &str) {
        let headers = HeaderMap::from_iter([(
            reqwest::header::AUTHORIZATION,
            format!("Bearer {}", token(name)).parse().unwrap(),
        )]);
        self.client = Client::builder().no_proxy().default_headers(headers).build().unwrap();
    }
}

fn configure(project: &Project, more: &str) {
    project.write("convoke.toml", project.read("convoke.toml") + "\n" + more);
}

fn reload(service: &Service, project: &Project, from: &str, to: &str) {
    project.write("convoke.toml", project.read("convoke.toml").replace(from, to));
    signal(&service.process, Signal::HUP);
}

#[test]
fn no_route_shows_or_changes_another_clients_work() {
    let (mock, project) = cautious();
    configure(&project, CLIENTS);
    let mut service = serve(&project);
    let run = service.submit(json!({ "intent": "RED-PLAN", "metadata": { "k": "RED-NOTE" } }));
    let answer_path = question(&service);
    let batch =
        service.post("/v1/batches", json!({ "rows": [{ "intent": "RED-ROW" }] }), 202)["batch_id"].take();
    until("both to wait", || service.get("/v1/approvals")["approvals"].as_array().unwrap().len() == 2);
    let (calls, batch) = (service.get("/v1/approvals")["approvals"].take(), batch.as_str().unwrap());
    let (run, row) = (run.rsplit('/').next().unwrap(), calls[1]["run_id"].as_str().unwrap());

    service.act_as("blue");
    let spec = service.get("/openapi.json");
    let mut walked = 0;
    for (route, methods) in spec["paths"].as_object().unwrap() {
        let body = match route.rsplit('/').find(|part| !part.starts_with('{')).unwrap() {
            "approvals" if route.contains("{id}") => json!({ "approved": true }),
            "approvals" => json!({ "approved": true, "calls": calls }),
            "questions" => json!({ "answer": "yes" }),
            "messages" => json!({ "text": "stop" }),
            "fork" => json!({ "turn": 1 }),
            _ => json!({}),
        };
        for (method, id) in
            methods.as_object().unwrap().keys().flat_map(|method| [run, batch, row].map(|id| (method, id)))
        {
            let path = route.replace("{id}", id).replace("{call}", answer_path.rsplit('/').next().unwrap());
            let request = service.client.request(
                Method::from_bytes(method.to_uppercase().as_bytes()).unwrap(),
                format!("{}{path}", service.url),
            );
            let response = request.json(&body).send().unwrap();
            let (status, text) = (response.status(), response.text().unwrap());
            if route.contains("{id}") {
                assert_eq!(status, 404, "{method} {path}: {text}");
            } else {
                assert!(
                    ["RED-", run, batch, "note.txt"].iter().all(|own| !text.contains(own)),
                    "{method} {path}: {text}"
                );
            }
            walked += 1;
        }
    }
    assert!(walked > 80, "{walked}");
    service.post("/v1/approvals", json!({ "approved": true, "within": batch }), 404);
    expect(service.getting("/metrics"), 403);
    assert_eq!(
        (&service.get("/v1/usage")["usage"], &service.get("/v1/runs?client=red")["runs"]),
        (&json!([]), &json!([]))
    );
    assert_eq!(service.get("/v1/status")["open_batches"], 0);

    service.act_as("admin");
    assert_eq!((&service.get("/v1/approvals")["approvals"], mock.count()), (&calls, 2));
    assert_eq!(service.get(&format!("/v1/runs/{run}"))["client"], "red");
}

#[test]
fn names_keys_retries_answers_and_sessions_are_each_clients_own() {
    let mock = MockProvider::start(echo);
    let project =
        Project::new(&mock, &format!("{}{}{CLIENTS}agents = ['worker']", worker(), agent("vip", "", "")));
    let mut service = serve(&project);
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } } });
    let mcp =
        |service: &Service| service.posting("/mcp").header("accept", "application/json, text/event-stream");
    let session = expect(mcp(&service).json(&hello), 200).headers()["mcp-session-id"].clone();
    let list = json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" });
    assert!(
        !expect(mcp(&service).header("mcp-session-id", &session).json(&list), 200)
            .text()
            .unwrap()
            .contains("vip")
    );
    service.post("/v1/runs", json!({ "agent": "vip", "intent": "x" }), 404);
    service.post(
        "/v1/chat/completions",
        json!({ "model": "vip", "messages": [{ "role": "user", "content": "x" }] }),
        404,
    );
    for name in ["red", "blue"] {
        service.act_as(name);
        let order = json!({ "agent": "worker", "intent": name, "conversation": "main", "wait": true });
        answer(service.posting("/v1/runs").header("idempotency-key", "k").json(&order), 200);
        assert!(!mock.requests().last().unwrap().contains("re: red"));
        service.ended(&service.submit_batch(1, json!({ "agent": "worker" })));
    }
    assert_eq!(mock.count(), 4);
    expect(mcp(&service).header("mcp-session-id", &session).json(&list), 404);
}

#[test]
fn an_allowance_holds_for_runs_and_batches_together_outlasts_pruning_and_can_be_raised() {
    let mock = MockProvider::start(echo);
    let project = Project::with_settings(
        &mock,
        &format!("{}{CLIENTS}max_total_tokens = 2000", worker()),
        "",
        "max_tokens = 10",
    );
    let service = serve(&project);
    let batch = service.submit_batch(100, json!({}));
    std::thread::scope(|threads| {
        for _ in 0..8 {
            let posts = [(); 8]
                .map(|()| service.posting("/v1/runs").json(&json!({ "intent": "task", "wait": true })));
            threads.spawn(move || posts.map(|post| post.send().unwrap().status()));
        }
    });
    assert_eq!(service.ended(&batch)["status"], "stopped");
    while service
        .posting("/v1/runs")
        .json(&json!({ "intent": "task", "wait": true }))
        .send()
        .unwrap()
        .status()
        == 200
    {}
    let spent = mock.count() * 25;
    assert!((1500..=2000).contains(&spent), "{spent}");
    drop(service);
    convoke(&project, "prune --older-than 0s", 0);

    let service = serve(&project);
    assert_eq!(
        service.post("/v1/runs", json!({ "intent": "task" }), 402)["error"]["code"],
        "budget_exhausted"
    );
    let line = service.get("/v1/usage?group_by=client")["usage"][0].take();
    assert_eq!(
        (&line["key"], &line["runs"], &line["input_tokens"]),
        (&json!("red"), &json!(spent / 25), &json!(spent / 25 * 20))
    );
    reload(&service, &project, "= 2000", "= 90000");
    until("room", || service.posting(&format!("{batch}/resume")).send().unwrap().status() == 202);
    assert_eq!(service.ended(&batch)["terminated"], 100);
}

#[test]
fn an_allowance_starts_again_in_the_next_period() {
    let mock = MockProvider::start(echo);
    let config = format!("{}{CLIENTS}max_total_tokens = 2000\nperiod = 'day'", worker());
    let project = Project::with_settings(&mock, &config, "", "max_tokens = 10");
    let service = serve(&project);
    let batch = service.submit_batch(100, json!({}));
    assert_eq!(service.ended(&batch)["status"], "stopped");
    let loom = rusqlite::Connection::open(project.path().join(".convoke/loom.db")).unwrap();
    loom.execute("UPDATE usage SET day = day - 1", []).unwrap();
    service.post(&format!("{batch}/resume"), json!({}), 202);
    assert_eq!(service.ended(&batch)["terminated"], 100);
    assert_eq!(service.get("/v1/usage?group_by=day")["usage"].as_array().unwrap().len(), 2);
}

#[test]
fn a_pipelines_repeat_needs_no_allowance() {
    let mock = MockProvider::start(echo);
    let pipeline = "[[pipelines.p.steps]]\nid = 'a'\nagent = 'worker'\ntemplate = '{{ text }}'\n";
    let config = format!("{}{pipeline}{CLIENTS}max_total_tokens = 9000", worker());
    let project = Project::with_settings(&mock, &config, "", "max_tokens = 10");
    let service = serve(&project);
    let order = json!({ "rows": [{ "text": "go" }], "pipeline": "p" });
    let submit = |key| service.posting("/v1/batches").header("idempotency-key", key).json(&order);
    let first = answer(submit("k"), 202)["batch_id"].take();
    reload(&service, &project, "= 9000", "= 1");
    until("the refusal", || service.posting("/v1/batches").json(&order).send().unwrap().status() == 402);
    assert_eq!(answer(submit("k"), 202)["batch_id"], first);
}

#[test]
fn one_client_cannot_fill_the_queue() {
    let (_mock, project, _gate) = gated(&worker(), |_| true);
    configure(&project, CLIENTS);
    let mut service = serve_with(&project, "--max-queue 8");
    let accepted = |service: &Service| {
        let submit = || service.posting("/v1/runs").json(&json!({ "intent": "go" })).send().unwrap().status();
        std::iter::repeat_with(submit).take_while(|status| *status == 202).count()
    };
    assert_eq!(accepted(&service), 4);
    service.act_as("blue");
    assert_eq!(accepted(&service), 2);
}

fn results(service: &Service, batch: &Value, format: &str) -> String {
    let url =
        format!("{}/v1/batches/{}/results?format={format}", service.url, batch["batch_id"].as_str().unwrap());
    service.client.get(url).send().unwrap().text().unwrap().replace('"', "")
}

fn ended(service: &Service, batch: Value) -> Value {
    service.ended(&format!("/v1/batches/{}", batch["batch_id"].as_str().unwrap()))
}

#[test]
fn results_are_written_as_their_table_was_read_whatever_the_config_is_now() {
    let mock = MockProvider::start(echo);
    let pipeline = "[[pipelines.p.steps]]\nid = 'place'\nagent = 'worker'\ntemplate = '{{ city }}'\n";
    let project = Project::new(&mock, &format!("{}{pipeline}{CLIENTS}", worker()));
    let service = serve(&project);
    // `city`, `Paris` and `Rome`, one to a line.
    let file = "Y2l0eQpQYXJpcwpSb21lCg==";
    let batch =
        ended(&service, service.post("/v1/batches", json!({ "file": file, "template": "{{ city }}" }), 202));
    let written = results(&service, &batch, "csv");
    assert!(
        written.contains("Paris,terminated,re: Paris") && written.contains("Rome,terminated,re: Rome"),
        "{written}"
    );

    let order = json!({ "file": file, "pipeline": "p" });
    let batch = ended(&service, service.post("/v1/batches", order.clone(), 202));
    let written = results(&service, &batch, "csv");
    reload(&service, &project, "pipelines.p.steps]]\nid = 'place'", "pipelines.q.steps]]\nid = 'other'");
    until("the reload", || service.posting("/v1/batches").json(&order).send().unwrap().status() == 400);
    assert!(written.contains("Rome,re: Rome") && results(&service, &batch, "csv") == written, "{written}");
}

#[test]
fn an_allowance_binds_work_under_way_from_when_it_is_added_and_after_its_client_is_removed() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    configure(&project, CLIENTS);
    let mut service = serve(&project);
    let batch = service.submit_batch(50, json!({ "concurrency": 2 }));
    until("two calls", || mock.count() == 2);
    reload(&service, &project, "'RED'\n", "'RED'\nmax_total_tokens = 10\n");
    let ask = || service.posting("/v1/batches").json(&json!({ "intents": [" "] })).send().unwrap().status();
    until("the allowance", || is_spent(&service));
    reload(&service, &project, "[clients.red]\ntoken_env = 'RED'\nmax_total_tokens = 10\n", "");
    until("the removal", || ask() == 401);
    let calls = mock.count();
    gate.open();
    service.act_as("admin");
    assert_eq!((&service.ended(&batch)["status"], mock.count() < calls + 10), (&json!("stopped"), true));
}

fn is_spent(service: &Service) -> bool {
    service.posting("/v1/runs").json(&json!({ "intent": "probe" })).send().unwrap().status() == 402
}

#[test]
fn rows_that_a_changed_agent_answers_after_a_restart_are_not_lent_to_the_old_one() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    configure(&project, CLIENTS);
    let service = serve(&project);
    let batch = service.submit_batch(3, json!({ "concurrency": 1 }));
    until("a call", || mock.count() == 1);
    drop(service);
    gate.open();
    crate::cli::edit_config(&project, "SYSTEM-worker", "SYSTEM-changed");
    let service = serve(&project);
    service.ended(&batch);
    let last = service.get(&format!("{batch}/rows"))["rows"][2]["run_id"].take();
    drop(service);
    let exported = convoke(&project, &format!("export {}", last.as_str().unwrap()), 0).out;
    assert!(exported.contains("SYSTEM-changed"), "{exported}");
    crate::cli::edit_config(&project, "SYSTEM-changed", "SYSTEM-worker");
    let (service, calls) = (serve(&project), mock.count());
    service.ended(&service.submit_batch(3, json!({})));
    assert_eq!(mock.count(), calls + 3);
}

#[test]
fn it_does_not_start_while_a_dollar_allowance_could_be_spent_on_a_model_with_no_price() {
    let project = Project::new(&MockProvider::start(echo), &format!("{}{CLIENTS}max_cost_usd = 1", worker()));
    convoke(&project, "check", 2).says(&["the client `red`", "`m` has no price"]);
}

#[test]
fn a_clients_batch_leaves_a_slot_for_runs_within_a_limit_that_a_reload_can_raise() {
    let (mock, project, _gate) = gated(&worker(), |_| true);
    crate::cli::edit_config(&project, "kind = ", "max_concurrency = 4\nkind = ");
    configure(&project, CLIENTS);
    let mut service = serve(&project);
    service.submit_batch(20, json!({}));
    until("the batch's calls", || mock.count() == 3);
    service.act_as("blue");
    service.submit(json!({ "intent": "urgent" }));
    until("the run's call", || mock.requests().iter().any(|request| request.intent() == "urgent"));
    reload(&service, &project, "max_concurrency = 4", "max_concurrency = 8");
    until("seven calls of the batch beside the run's", || mock.count() == 8);
}

#[test]
fn lists_are_filtered_here_and_on_the_command_line() {
    let mock = MockProvider::start(|request| {
        if request.intent() == "bad" { convoke_testkit::refuse(400, "no") } else { echo(request) }
    });
    let project = Project::new(&mock, &(worker() + CLIENTS));
    let service = serve(&project);
    for (intent, team) in [("100% Sure", "a"), ("bad", "a"), ("surely Ärger", "b")] {
        service.post(
            "/v1/runs",
            json!({ "intent": intent, "metadata": { "team": team }, "wait": true }),
            200,
        );
    }
    for (query, found) in [
        ("status=failed", json!(["bad"])),
        ("q=SURE", json!(["surely Ärger", "100% Sure"])),
        ("q=ärger", json!(["surely Ärger"])),
        ("q=%25", json!(["100% Sure"])),
        ("metadata.team=a&status=terminated&agent=worker", json!(["100% Sure"])),
        ("agent=other", json!([])),
    ] {
        assert_eq!(column(&service.get(&format!("/v1/runs?{query}"))["runs"], "intent"), found, "{query}");
    }
    let next = service.get("/v1/runs?metadata.team=a&limit=1")["next"].take();
    assert_eq!(
        service.get(&format!("/v1/runs?metadata.team=a&before={}", next.as_str().unwrap()))["runs"][0]["metadata"],
        json!({ "team": "a" })
    );
    for query in ["stauts=failed", "status=lost", "q=a&q=b"] {
        expect(service.getting(&format!("/v1/runs?{query}")), 400);
    }
    service.post("/v1/runs", json!({ "intent": "x", "metadata": { "k": "v".repeat(513) } }), 400);
    assert_eq!(
        column(
            &convoke(&project, "runs --client red --metadata team=b --search SURE --json", 0).json(),
            "intent"
        ),
        json!(["surely Ärger"])
    );
    assert_eq!(
        column(&convoke(&project, "runs --usage agent --json", 0).json(), "output_tokens"),
        json!([10])
    );
}

#[test]
fn a_webhook_hears_of_waiting_and_of_the_end_although_it_fails_and_another_is_dead() {
    let (_mock, project) = cautious();
    let tries = std::sync::atomic::AtomicU32::new(0);
    let receiver = MockProvider::start(move |_| {
        let is_first = tries.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 0;
        convoke_testkit::Response::empty().status(if is_first { 503 } else { 200 })
    });
    let dead = MockProvider::start(|_| convoke_testkit::Response::empty().after(Duration::from_secs(600)));
    let hook = |name: &str, url: String, more: &str| {
        format!("[webhooks.{name}]\nurl = '{url}'\nsecret_env = 'HOOK'\n{more}\n")
    };
    configure(
        &project,
        &[
            CLIENTS.to_owned(),
            hook("dead", dead.root(), ""),
            hook("ops", receiver.root(), "clients = ['red']"),
            hook("blue", receiver.root(), "clients = ['blue']"),
        ]
        .concat(),
    );
    let service = serve(&project);
    service.submit(json!({ "intent": "write" }));
    until("a second try", || receiver.count() == 2);
    service.post(&question(&service), json!({ "approved": true }), 200);
    until("the end", || receiver.count() == 3);
    let told = Vec::from_iter(receiver.requests().iter().map(|request| request.body().clone()));
    assert_eq!(column(&told.clone().into(), "type"), json!(["waiting", "waiting", "ended"]));
    assert_eq!(
        (&told[1]["data"]["waiting"]["on"], &told[2]["data"]["result"]),
        (&json!("approval"), &json!("over"))
    );
}

#[test]
fn parked_work_keeps_its_definition_through_a_reload_and_the_loom_says_when_it_could_not() {
    let (mock, project) = cautious();
    configure(&project, CLIENTS);
    let service = serve(&project);
    let system = || mock.requests().last().unwrap().body()["messages"][0]["content"].clone();
    let waiting = |service: &Service| service.get("/v1/approvals")["approvals"].as_array().unwrap().len();
    let runs = [1, 2].map(|count| {
        let run = service.submit(json!({ "intent": "write" }));
        until("it to park", || waiting(&service) == count && service.get("/v1/status")["open_runs"] == 0);
        run
    });
    let before = system();
    let description = |service: &Service| service.get("/v1/agents")["agents"][0]["description"].take();
    let described = description(&service);
    project.write(
        "convoke.toml",
        project
            .read("convoke.toml")
            .replace("system_message = \"", "system_message = \"NEW ")
            .replace("system_message = '", "system_message = 'NEW "),
    );
    reload(&service, &project, described.as_str().unwrap(), "Reworded");
    until("the new config", || description(&service) == "Reworded");
    service.post(&question(&service), json!({ "approved": true }), 200);
    service.ended(&runs[0]);
    assert_eq!(system(), before);

    drop(service);
    let service = serve(&project);
    service.post(&question(&service), json!({ "approved": true }), 200);
    service.ended(&runs[1]);
    let turns = service.get(&format!("{}/turns", runs[1]))["turns"].take();
    assert!(system().as_str().unwrap().starts_with("NEW "));
    assert_eq!((&turns[0]["identity"]["system_message"], &turns[1]["identity"]), (&before, &Value::Null));
}

#[test]
fn it_does_not_start_while_a_token_is_missing_or_shared() {
    let (_mock, project) = cautious();
    configure(&project, CLIENTS);
    convoke(&project, "serve --listen 0", 2).says(&["`blue`", "BLUE", "is not set"]);
    project.write(".env", "RED=the-same-token-for-both\nBLUE=the-same-token-for-both");
    convoke(&project, "serve --listen 0", 2).says(&["`red`", "someone else's"]);
}
