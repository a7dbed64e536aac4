use convoke::{Agent, AgentBuilder, BuildError, Error};

use super::support::*;

fn plain() -> AgentBuilder {
    agent("a", &script([]))
}

#[test]
fn an_agent_needs_an_id_and_a_model() {
    assert!(matches!(agent(" ", &script([])).build(), Err(BuildError::NoId)));
    assert!(matches!(Agent::builder("a").build(), Err(BuildError::NoModel(id)) if id == "a"));
}

#[test]
fn every_agent_has_done_and_a_ward_that_ends_it() {
    let agent = Agent::builder("a").model(script([])).build().unwrap();
    assert_eq!(agent.tools().iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["done"]);
    assert_eq!(agent.wards().max_turns, 25);
}

#[test]
fn a_count_of_zero_is_refused_by_name() {
    for (ward, builder) in [
        ("max_turns", plain().max_turns(0)),
        ("max_batch_size", plain().max_batch_size(0)),
        ("max_concurrent_children", plain().max_concurrent_children(0)),
        ("max_child_calls_per_turn", plain().max_child_calls_per_turn(0)),
    ] {
        assert!(matches!(builder.build(), Err(BuildError::ZeroWard(named)) if named == ward));
    }
}

#[test]
fn a_tool_needs_a_valid_name_of_its_own() {
    for name in ["shout", "done", "call_agent", "call_agent_batch", "read_result"] {
        assert!(
            matches!(plain().tool(tool(name)).build(), Err(BuildError::ToolNameTaken(taken)) if taken == name)
        );
    }
    assert!(matches!(plain().tool(tool("two words")).build(), Err(BuildError::InvalidTool(_))));
}

#[test]
fn a_tool_that_needs_approval_must_exist() {
    let built = plain().tool(tool("send_mail")).require_approval(["sendmail"]).build();
    assert!(built.unwrap_err().to_string().ends_with("did you mean `send_mail`?"));
}

#[test]
fn delegates_need_ids_of_their_own() {
    let worker = Worker::default().agent();
    let built = plain().delegate(&worker).delegate(&worker).build();
    assert!(matches!(built, Err(BuildError::DelegateIdTaken(id)) if id == "worker"));
}

#[tokio::test]
async fn a_blank_intent_is_refused_and_leaves_no_run() {
    let convoke = runtime().await;
    let refused = convoke.cast(&plain().build().unwrap(), " \n").await;
    assert!(matches!(refused, Err(Error::EmptyIntent { row: None })));
    assert!(convoke.recent(1).await.unwrap().is_empty());
}

#[test]
fn controls_are_exactly_those_named_and_must_include_done() {
    let agent = plain().delegation().controls(["call_agent", "done"]).build().unwrap();
    let names: Vec<_> = agent.tools().iter().map(|tool| &tool.name).collect();
    assert_eq!(names, ["done", "shout", "call_agent", "read_result"]);
    assert!(matches!(plain().controls(["call_agent"]).build(), Err(BuildError::NoDone(_))));
    for name in ["shout", "architect"] {
        let built = plain().controls(["done", name]).build();
        assert!(matches!(built, Err(BuildError::UnknownControl(unknown)) if unknown == name));
    }
}

#[test]
fn open_ended_wards_need_one_that_ends_the_agent() {
    let open = || plain().wards(convoke::Wards::open_ended());
    assert!(matches!(open().max_depth(0).build(), Err(BuildError::NoEndingWard(_))));
    assert!(open().max_turns(3).build().is_ok());
    assert!(open().timeout(std::time::Duration::from_secs(1)).build().is_ok());
}

#[tokio::test]
async fn permissions_take_the_place_of_the_configs() {
    use convoke::tool::{Permissions, ToolContext};
    let variables = [("PATH", "/usr/bin:/bin"), ("GH_TOKEN", "DUMMY-github"), ("NPM_TOKEN", "DUMMY-npm")];
    let builder = convoke::Convoke::builder().without_config().loom_in_memory().environment(variables);
    let permissions = Permissions::unconfined().pass_env("GH_TOKEN");
    assert!(builder.clone().permissions("ls", permissions.clone()).build().await.is_err());
    let convoke = builder.permissions("bash", permissions).build().await.unwrap();
    let (bash, caller) = (convoke.tools(["bash"]).unwrap(), ToolContext::new(convoke::RunId::generate()));
    let told = bash[0].run(serde_json::json!({ "command": "env" }), &caller).await.unwrap().text;
    assert!(told.contains("DUMMY-github") && !told.contains("DUMMY-npm"), "{told}");
}
