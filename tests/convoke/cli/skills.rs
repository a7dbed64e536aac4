//! Skills and the REPL, as a config names them.

use super::*;

const SKILL: &str = "---\nname: refunds\ndescription: WHEN-TO-USE\n---\nTHE-STEPS\n";

#[test]
fn a_changed_skill_outdates_a_batchs_answers() {
    let mock = MockProvider::start(relay("skill", json!({ "name": "refunds" })));
    let project = Project::new(&mock, &agent("worker", "skills = ['skills']", ""));
    project.intents(1);
    project.write("skills/refunds/SKILL.md", SKILL);
    let calls_after_writing = |name: &str, content: &str| {
        project.write(&format!("skills/refunds/{name}"), content);
        convoke(&project, BATCH, 0);
        mock.requests().len()
    };
    assert_eq!(calls_after_writing("SKILL.md", SKILL), 2);
    assert!(mock.requests()[0].contains("WHEN-TO-USE") && !mock.requests()[0].contains("THE-STEPS"));
    assert_eq!(calls_after_writing("__pycache__/a.pyc", "made by a script"), 2);
    assert_eq!(calls_after_writing("SKILL.md", &SKILL.replace("THE-", "NEW-")), 4);
    assert_eq!(project.rows()[0]["result"], "NEW-STEPS");
    assert_eq!(calls_after_writing("rules.md", "one"), 6);
    assert_eq!(calls_after_writing("rules.md", "two"), 8);
}

#[test]
fn check_lists_skills_and_names_a_broken_one() {
    let mock = MockProvider::start(echo);
    let project =
        Project::new(&mock, &agent("worker", "skills = ['skills']\nrequire_approval = ['skill']", ""));
    convoke(&project, "check", 2).says(&["is not a folder"]);
    project.write("skills/broken/SKILL.md", "No front matter.");
    convoke(&project, "check", 2).says(&["skills/broken/SKILL.md"]);
    project.write("skills/refunds/SKILL.md", SKILL);
    assert!(
        convoke(&project, "check", 0).says(&["skills/broken/SKILL.md"]).out.contains("skills     refunds\n")
    );
}

#[test]
fn the_repl_must_be_named_and_is_refused_to_a_reader() {
    let mock = MockProvider::start(relay("clojure_eval", json!({ "code": "1" })));
    let told = |tools: &str, wards: &str| {
        let project = Project::new(&mock, &agent("worker", &format!("enable_tools = [{tools}]"), wards));
        convoke(&project, "run go", 0).out
    };
    assert!(told("'all', 'clojure_eval'", "").contains("no nREPL server"));
    assert!(!told("'all'", "").contains("nREPL"));
    assert!(!told("'clojure_eval'", "read_only = true").contains("nREPL"));
}

#[test]
fn only_the_repl_has_a_port_and_a_command_may_take_its_name() {
    let mock = MockProvider::start(relay("clojure_eval", json!({})));
    let with =
        |table: &str| Project::new(&mock, &(agent("worker", "enable_tools = ['clojure_eval']", "") + table));
    let listed = convoke(&with("[tools.clojure_eval]\nport = 7888\ntimeout = '5s'"), "check", 0).out;
    assert!(listed.contains("the REPL on port 7888"), "{listed}");
    convoke(&with("[tools.clojure_eval]\nconfine = true"), "check", 2).says(&["only `port` and `timeout`"]);
    convoke(&with("[tools.bash]\nport = 1"), "check", 2).says(&["has a `port`"]);
    let own = with("[tools.clojure_eval]\ndescription = 'd'\ncommand = ['echo', 'MINE']");
    assert!(convoke(&own, "run go", 0).out.contains("MINE"));
}
