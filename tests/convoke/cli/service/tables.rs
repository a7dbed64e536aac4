//! Batches over rows, with a template or a pipeline, and their results in each format.

use super::*;

const PIPELINE: &str = "
[[pipelines.report.steps]]
where = 'n > 1'
[[pipelines.report.steps]]
id = 'said'
agent = 'worker'
template = '{{ city }}'
[[pipelines.files.steps]]
id = 'read'
agent = 'worker'
attach = 'city'
template = 'Read'
";

fn submit(service: &Service, mut order: Value) -> String {
    order["rows"] =
        json!([{ "n": 1, "city": "Köln" }, { "n": 2, "city": "=Malmö" }, { "n": 3, "city": "slow" }]);
    format!("/v1/batches/{}", service.post("/v1/batches", order, 202)["batch_id"].as_str().unwrap())
}

fn results_as(service: &Service, batch: &str, format: &str) -> String {
    expect(service.getting(&format!("{batch}/results?format={format}")), 200).text().unwrap()
}

#[test]
fn rows_keep_their_columns_in_every_format() {
    let (_mock, project, _gate) = gated(&worker(), |_| false);
    let service = Service::start(&project, "");
    let batch = submit(&service, json!({ "template": "To {{ city }}" }));
    service.ended(&batch);
    let first = &service.results(&batch)[0];
    assert_eq!(
        (&first["input"], &first["result"]),
        (&json!({ "n": 1, "city": "Köln" }), &json!("re: To Köln"))
    );
    assert!(results_as(&service, &batch, "csv").lines().nth(2).unwrap().contains("re: To =Malmö"));
    assert!(
        results_as(&service, &batch, "xlsx").starts_with("PK")
            && results_as(&service, &batch, "parquet").starts_with("PAR1")
    );
    expect(service.getting(&format!("{batch}/results?format=doc")), 400);

    let plain = service.submit_batch(2, json!({}));
    service.ended(&plain);
    assert!(results_as(&service, &plain, "tsv").contains("re: task-1"));
    let mistyped =
        service.post("/v1/batches", json!({ "rows": [{ "city": "Rome" }], "template": "{{ cty }}" }), 400);
    assert!(mistyped["error"]["message"].as_str().unwrap().contains("cty"));
    service.post("/v1/batches", json!({ "rows": ["Rome"] }), 400);
    service.post("/v1/batches", json!({ "intents": ["a"], "rows": [{ "intent": "b" }] }), 400);
}

#[test]
fn a_pipeline_goes_on_after_a_crash_and_one_that_attaches_files_is_refused() {
    let (mock, project, gate) = gated(&(worker() + PIPELINE), |request| request.contains("slow"));
    let service = Service::start(&project, "");
    service.post("/v1/batches", json!({ "rows": [{ "city": "convoke.toml" }], "pipeline": "files" }), 400);
    let batch = submit(&service, json!({ "pipeline": "report" }));
    until("one answer", || mock.count() == 2 && service.get(&batch)["terminated"] == 1);
    drop(service);
    gate.open();

    let service = Service::start(&project, "");
    assert_eq!(service.ended(&batch)["status"], "finished");
    let lines = Vec::from_iter(service.results(&batch).iter().map(Value::to_string));
    assert!(
        lines.len() == 2 && lines[0].contains("re: =Malmö") && lines[1].contains("re: slow"),
        "{lines:?}"
    );
    assert_eq!((results_as(&service, &batch, "csv").lines().count(), mock.count()), (3, 3));
    assert_eq!(service.get("/v1/batches")["batches"].as_array().unwrap().len(), 1);
}

#[test]
fn a_row_with_nothing_to_ask_is_skipped() {
    let (_mock, project, _gate) = gated(&worker(), |_| false);
    let service = Service::start(&project, "");
    let order = json!({ "rows": [{ "a": "" }, { "a": "x" }, { "a": "" }], "template": "{{ a }}" });
    let batch =
        format!("/v1/batches/{}", service.post("/v1/batches", order, 202)["batch_id"].as_str().unwrap());
    assert_eq!(service.ended(&batch)["skipped"], 2);
    assert_eq!(
        column(&service.results(&batch).into(), "status"),
        json!(["skipped", "terminated", "skipped"])
    );
}

#[test]
fn a_pipeline_over_rows_that_are_in_a_providers_job_is_refused_unless_it_is_fresh() {
    let mock = convoke_testkit::MockBatches::start(|_| say("yes"));
    mock.account().holds = true;
    let project = Project::with_settings(&mock, &(worker() + PIPELINE), "", "tier = 'batch'");
    let service = Service::start(&project, "");
    let mut order = json!({ "rows": [{ "n": 2, "city": "Rome" }], "pipeline": "report" });
    service.post("/v1/batches", order.clone(), 202);
    until("the job", || !mock.account().jobs.is_empty());
    let refusal = service.post("/v1/batches", order.clone(), 409);
    assert!(refusal["error"]["message"].as_str().unwrap().contains("fresh"), "{refusal}");
    order["fresh"] = json!(true);
    service.post("/v1/batches", order, 202);
}
