use convoke::Convoke;
use convoke_testkit::{MockProvider, Project, Request, agent, call, say};
use serde_json::json;

/// Has a lead call each of `tools` in turn, in two casts, and returns the specialists' requests.
async fn consult(tools: &'static [&str], settings: &str, wards: &str) -> Vec<Request> {
    let mock = MockProvider::start(|request| match tools.get(request.results().len()) {
        Some(tool) if request.contains("SYSTEM-lead") => {
            call(tool, json!({ "prompt": format!("ask {}", request.results().len()) }))
        }
        _ => say("found"),
    });
    let project = Project::new(&mock, &(agent("lead", "enable_tools = ['all']", wards) + settings));
    let convoke = Convoke::builder()
        .directory(project.path())
        .environment([("CONVOKE_CONTAINED", "1")])
        .build()
        .await
        .unwrap();
    for _ in 0..2 {
        assert!(convoke.cast(&convoke.agent("lead").await.unwrap(), "go").await.unwrap().is_terminated());
    }
    mock.requests().into_iter().filter(|request| !request.contains("SYSTEM-lead")).collect()
}

fn held(requests: &[Request]) -> Vec<usize> {
    requests.iter().map(|request| request.said("user").len()).collect()
}

#[tokio::test]
async fn only_dispatch_agent_remembers_and_only_for_its_caller() {
    let requests = consult(&["dispatch_agent", "architect", "architect", "dispatch_agent"], "", "").await;
    assert_eq!(held(&requests), [1, 1, 1, 2, 1, 1, 1, 2]);
    assert_eq!(requests[3].said("user"), ["ask 0", "ask 3"]);
    let reading = ["done", "read_file", "grep", "glob_files", "ls", "inspect_project"];
    assert!(
        requests[0].tools().contains("grep") && requests[0].tools().iter().all(|tool| reading.contains(tool))
    );
}

#[tokio::test]
async fn a_specialists_model_and_memory_can_be_set() {
    let settings = "[tools.dispatch_agent]\nmemory_size = false\n[tools.code_critique]\nmodel = 'p/critic'";
    let requests = consult(&["dispatch_agent", "dispatch_agent", "code_critique"], settings, "").await;
    assert_eq!(held(&requests), [1; 6]);
    assert_eq!([&requests[1].body()["model"], &requests[2].body()["model"]], ["m", "critic"]);
}

#[tokio::test]
async fn specialists_are_children_under_the_callers_wards() {
    assert!(consult(&["architect"], "", "max_depth = 0").await.is_empty());
}
