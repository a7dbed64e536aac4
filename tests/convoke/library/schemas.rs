use convoke::{
    Agent, BuildError, Reason, Reply, Status,
    model::{ModelClient, ModelSettings, ToolChoice},
};
use serde_json::{Value, json};

use super::support::{agent, cast, script};

fn count() -> Value {
    json!({ "type": "object", "required": ["n"], "properties": { "n": { "type": "integer" } } })
}

#[tokio::test]
async fn json_counts_however_it_is_wrapped() {
    let replies = [
        Reply::done(json!({ "n": 3 })),
        Reply::done(r#"{"n": 3}"#),
        Reply::say(r#" {"n": 3} "#),
        Reply::say("Here:\n```json\n{\"n\": 3}\n```\nDone."),
        Reply::say("```\n{\"n\": 3}```"),
    ];
    for reply in replies {
        let result = cast(agent("a", &script([reply.clone()])).output_schema(count()), "go").await;
        assert_eq!(result.result, json!({ "n": 3 }), "{reply:?}");
    }
}

#[tokio::test]
async fn a_bare_word_counts_for_a_schema_of_strings() {
    for word in ["red", "\"red\"", "red\n"] {
        let worker =
            agent("a", &script([Reply::say(word)])).output_schema(json!({ "enum": ["red", "green"] }));
        assert_eq!(cast(worker, "go").await.result, "red");
    }
}

#[tokio::test]
async fn a_wrong_answer_goes_back_with_what_is_wrong_and_the_third_fails_the_run() {
    let model = script([Reply::done(json!({ "n": "three" })), Reply::say("{}"), Reply::say("three")]);
    let result = cast(agent("a", &model).output_schema(count()), "go").await;
    assert_eq!((result.status, result.turns, &result.result), (Status::Failed, 3, &Value::Null));
    assert!(result.error.unwrap().contains("is not of type \"object\""));
    let last = model.prompts().pop().unwrap();
    assert!(last.messages[2].text().contains("at /n"), "{last:?}");
    assert!(last.messages[4].text().contains("missing required property \"n\""), "{last:?}");
}

#[tokio::test]
async fn done_carries_the_schema_with_its_references_intact() {
    let schema = json!({
        "$defs": { "name": { "type": "string" } },
        "properties": { "name": { "$ref": "#/$defs/name" }, "next": { "$ref": "#" } },
    });
    let built = agent("a", &script([])).output_schema(schema).build().unwrap();
    let done = convoke_domain::Schema::new(built.tools()[0].parameters.clone()).unwrap();
    assert!(done.check(&json!({ "answer": { "next": { "name": "x" } } })).is_ok());
    assert!(done.check(&json!({ "answer": { "next": { "name": 1 } } })).is_err());
}

#[test]
fn a_schema_that_does_not_compile_is_refused() {
    let built = agent("a", &script([])).output_schema(json!({ "type": "objet" })).build();
    assert!(matches!(built, Err(BuildError::InvalidSchema(_))));
}

#[tokio::test]
async fn a_required_tool_choice_is_simulated_where_it_is_ignored() {
    let mut settings = ModelSettings::new("m");
    settings.tool_choice = Some(ToolChoice::Required);
    let model = ModelClient::new(script([Reply::say("prose"), Reply::done("called")]), settings);
    let result = cast(Agent::builder("a").model(model), "go").await;
    assert_eq!((result.result, result.turns), (json!("called"), 2));
}

#[tokio::test]
async fn a_refused_answer_is_not_the_result_of_a_run_out_of_turns() {
    let result =
        cast(agent("a", &script([Reply::say("three")])).output_schema(count()).max_turns(1), "go").await;
    assert_eq!((result.reason, result.result), (Some(Reason::MaxTurns), Value::Null));
}

#[tokio::test]
async fn a_format_is_asserted() {
    let model = script([Reply::done("next Tuesday"), Reply::done("2027-02-30"), Reply::done("2027-01-05")]);
    let result =
        cast(agent("a", &model).output_schema(json!({ "type": "string", "format": "date" })), "go").await;
    assert_eq!((result.result, result.turns), (json!("2027-01-05"), 3));
}

#[test]
fn an_example_of_an_answer_is_refused_as_a_schema() {
    let model = convoke::model::ScriptedModel::from_fn(|_| Ok(convoke::Reply::done("")));
    let built = convoke::Agent::builder("a").model(model).output_schema(json!({ "total": "number" })).build();
    assert!(built.unwrap_err().to_string().contains("would accept any answer"));
}
