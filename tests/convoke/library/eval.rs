use convoke::Convoke;
use convoke_testkit::{MockProvider, Project, agent, call, say};
use serde_json::json;

#[tokio::test]
async fn eval_is_enabled_by_name_or_by_all_and_keeps_variables() {
    for tools in ["enable_tools = ['eval']", "enable_tools = ['all']"] {
        let mock = MockProvider::in_turn([
            call("eval", json!({ "code": "const word = 'kept'; oops()" })),
            call("eval", json!({ "code": "word.toUpperCase()" })),
            say("ok"),
        ]);
        let project = Project::new(&mock, &agent("lead", tools, ""));
        let builder = Convoke::builder().directory(project.path()).environment([("CONVOKE_CONTAINED", "1")]);
        let convoke = builder.build().await.unwrap();
        assert!(convoke.cast(&convoke.agent("lead").await.unwrap(), "go").await.unwrap().is_terminated());
        let last = &mock.requests()[2];
        assert!(last.contains("oops is not defined") && last.contains("KEPT"));
    }
}
