//! What makes a finished row out of date, and what running it again takes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use convoke_testkit::{MockProvider, Project, call, refuse, say};
use serde_json::json;

use super::{BATCH, convoke, count_with_status, echo, edit_config, relay, scene, team, with_script};

fn results(project: &Project) -> Vec<String> {
    project.rows().iter().map(|row| row["result"].as_str().unwrap().trim().to_owned()).collect()
}

/// Three rows, each of which adds a line to sent.log.
fn mailer() -> (MockProvider, Project) {
    let mock = MockProvider::start(relay("lookup", json!({})));
    let project = with_script(&mock, "'lookup'", "");
    project.write("lookup.sh", "echo sent | tee -a sent.log");
    project.write("in.txt", "a\nb\nb\n");
    (mock, project)
}

fn sent(project: &Project) -> usize {
    project.read("sent.log").lines().count()
}

#[test]
fn rows_with_one_intent_keep_their_own_answers_however_they_are_chosen() {
    let calls = AtomicUsize::new(0);
    let (mock, project) = scene(0, move |_| say(calls.fetch_add(1, Ordering::Relaxed).to_string()));
    project.write("in.csv", "id,text\n1,same\n2,same\n3,same\n4,same\n");
    let batch = |file: &str, flags: &str| {
        convoke(&project, &format!("batch {file} -t {{{{text}}}} -o out.jsonl --concurrency 1 {flags}"), 0);
        results(&project).join(" ")
    };
    assert_eq!([3, 2, 3].map(|id| batch("in.csv", &format!("--where id=={id}"))), ["0", "1", "0"]);
    assert_eq!(batch("in.csv", ""), "2 1 0 3");
    assert_eq!(batch("in.csv", "--where id==4 --redo 0"), "4");
    for seed in 0..4 {
        let answer = batch("in.csv", &format!("--sample 1 --seed {seed}"));
        let id: usize = project.rows()[0]["input"]["id"].as_str().unwrap().parse().unwrap();
        assert_eq!(answer, ["2", "1", "0", "4"][id - 1]);
    }
    project.write("copy.csv", project.read("in.csv"));
    assert_eq!([batch("in.csv", ""), batch("copy.csv", "")], ["2 1 0 4"; 2]);
    project.write("in.csv", project.read("in.csv").replace('\n', ",x\n"));
    assert_eq!(batch("in.csv", ""), "2 1 0 4");
    project.write("in.csv", "id,text,x\n5,same,x\n4,same,x\n3,same,x\n2,same,x\n1,same,x\n");
    assert_eq!(batch("in.csv", "--limit 1"), "5");
    assert_eq!((batch("in.csv", "").as_str(), mock.count()), ("5 4 0 1 2", 6));
}

#[test]
fn rows_with_one_file_and_rows_of_a_later_step_leave_unchosen_rows_their_answers() {
    let steps = "[[pipelines.p.steps]]\nid = 'one'\nagent = 'worker'\ntemplate = 'x'\n\
                 [[pipelines.p.steps]]\nid = 'two'\nagent = 'worker'\ntemplate = 'note {{ one }}'\n";
    for (flags, calls_a_row) in [("-t read --attach file", 1), ("--pipeline p", 2)] {
        let mock = MockProvider::start(|_| say("same"));
        let project = Project::new(&mock, &(convoke_testkit::agent("worker", "", "") + steps));
        project.write("in.csv", "id,file\n1,a.txt\n2,a.txt\n");
        project.write("a.txt", "text");
        for (choice, rows) in [("--where id==1", 1), ("--where id==2", 2), ("", 2)] {
            convoke(&project, &format!("batch in.csv {flags} {choice}"), 0);
            assert_eq!(mock.count(), rows * calls_a_row, "{flags} {choice}");
        }
    }
}

#[test]
fn a_renamed_input_has_the_redone_answer_although_a_copy_has_the_old_one() {
    let (_mock, project) = scene(2, echo);
    for copy in ["copy.jsonl", "renamed.jsonl"] {
        project.write(copy, project.read("in.jsonl"));
    }
    convoke(&project, BATCH, 0);
    convoke(&project, "batch copy.jsonl", 0);
    convoke(&project, &format!("{BATCH} -t again --redo 1"), 0);
    convoke(&project, "batch renamed.jsonl -o out.jsonl", 0);
    assert_eq!(results(&project), ["re: task-0", "re: again"]);
}

#[test]
fn an_agent_with_tools_keeps_its_answers_under_both_names_of_an_input() {
    let mock = MockProvider::start(echo);
    let project = with_script(&mock, "'read_file'", "");
    project.intents(3);
    project.write("copy.jsonl", project.read("in.jsonl"));
    for command in [BATCH, "batch copy.jsonl --keep", BATCH, "batch copy.jsonl"] {
        convoke(&project, command, 0);
        assert_eq!(mock.count(), 3, "{command}");
    }
    convoke(&project, "batch copy.jsonl --name other --keep -t other:{{intent}}", 0);
    convoke(&project, &format!("{BATCH} --fresh"), 0);
    convoke(&project, BATCH, 0);
    assert_eq!(mock.count(), 9);
}

#[test]
fn keeping_after_a_move_repeats_no_side_effect_under_shared_answers_or_a_new_template() {
    for (first, then, mails) in [("--dedupe", "", 2), ("", "-t send:{{intent}}", 3)] {
        let (_mock, project) = mailer();
        convoke(&project, &format!("batch in.txt {first}"), 0);
        std::fs::rename(project.path().join("in.txt"), project.path().join("new.txt")).unwrap();
        convoke(&project, &format!("batch new.txt --keep {then}"), 0);
        assert_eq!(sent(&project), mails);
    }
}

#[test]
fn a_redo_takes_over_no_other_task_on_the_same_file() {
    let pipeline = |name: &str| {
        let step = |id, template| {
            format!("[[pipelines.{name}.steps]]\nid = '{id}'\nagent = 'worker'\ntemplate = '{template}'\n")
        };
        step("one", "{{ intent }}".to_owned()) + &step("two", format!("{name} {{{{ one }}}}"))
    };
    let mock = MockProvider::start(echo);
    let project = Project::new(
        &mock,
        &(convoke_testkit::agent("worker", "enable_tools = ['echo']", "") + &pipeline("p") + &pipeline("q")),
    );
    project.intents(3);
    for (first, other) in [("--name a", "--name b -t other:{{intent}}"), ("--pipeline p", "--pipeline q")] {
        convoke(&project, &format!("{BATCH} {first}"), 0);
        let answers = project.read("out.jsonl");
        convoke(&project, &format!("batch in.jsonl {other} --redo 0"), 1);
        convoke(&project, &format!("{BATCH} {first}"), 0);
        assert_eq!(project.read("out.jsonl"), answers);
    }
}

#[test]
fn sharing_answers_that_were_each_paid_for_saves_nothing() {
    let mock = MockProvider::start(echo);
    let project = Project::with_settings(
        &mock,
        &convoke_testkit::agent("worker", "", ""),
        "",
        "price = { input = 1000, output = 2000 }",
    );
    project.write("in.txt", "a\na\na\n");
    convoke(&project, "batch in.txt --name shared --dedupe", 0).says(&["Saved: $0.06"]);
    convoke(&project, "batch in.txt --fresh", 0);
    let said = convoke(&project, "batch in.txt --dedupe", 0).err;
    assert!(!said.contains("Saved: $"), "{said}");
}

#[test]
fn a_sample_does_not_take_the_answers_of_rows_that_it_leaves_out() {
    let (mock, project) = scene(0, echo);
    project
        .write("in.csv", format!("id,text\n{}", String::from_iter((0..50).map(|id| format!("{id},same\n")))));
    let mut ids = std::collections::HashSet::new();
    for seed in 0..3 {
        convoke(&project, &format!("batch in.csv -t {{{{text}}}} -o out.jsonl --sample 5 --seed {seed}"), 0);
        ids.extend(project.rows().iter().map(|row| row["input"]["id"].to_string()));
    }
    assert!(ids.len() > 5 && mock.count() == ids.len(), "{} calls for {ids:?}", mock.count());
}

#[test]
fn another_server_does_not_inherit_answers_and_the_first_keeps_its_own() {
    let ((first, project), second) = (scene(2, echo), MockProvider::start(|_| say("second")));
    convoke(&project, BATCH, 0);
    edit_config(&project, &first.base_url(), &second.base_url());
    convoke(&project, BATCH, 0).says(&["2 finished rows will be paid for again", "the model's server"]);
    assert_eq!(results(&project), ["second"; 2]);
    edit_config(&project, &second.base_url(), &format!("{}/", first.base_url()));
    convoke(&project, BATCH, 0);
    assert_eq!((results(&project)[0].as_str(), first.count()), ("re: task-0", 2));
}

#[test]
fn a_changed_script_outdates_answers_unless_they_are_kept() {
    let mock = MockProvider::start(relay("lookup", json!({})));
    let project = with_script(&mock, "'lookup'", "read_only = true");
    project.intents(2);
    project.write("lookup.sh", "echo old");
    convoke(&project, BATCH, 0);
    project.write("lookup.sh", "echo new");
    convoke(&project, &format!("{BATCH} --keep"), 0).says(&["2 finished rows will be kept"]);
    assert_eq!(results(&project), ["old"; 2]);
    convoke(&project, BATCH, 0).says(&["2 finished rows will be paid for again", "the file lookup.sh"]);
    convoke(&project, BATCH, 0);
    assert_eq!((results(&project), mock.count()), (vec!["new".to_owned(); 2], 8));
}

#[test]
fn only_the_rows_that_read_a_changed_or_a_new_file_are_run_again() {
    let mock =
        MockProvider::start(|request| relay("read_file", json!({ "path": request.intent() }))(request));
    let project = with_script(&mock, "'read_file'", "");
    project.write("in.txt", "a.md\n./b.md\nc.md\n");
    project.write("a.md", "A");
    project.write("b.md", "B");
    convoke(&project, "batch in.txt -o out.jsonl", 0);
    project.write("a.md", "A");
    project.write("b.md", "B2");
    project.write("c.md", "C");
    convoke(&project, "batch in.txt -o out.jsonl", 0)
        .says(&["2 finished rows", "the file b.md and the file c.md"]);
    assert_eq!((results(&project).join(" "), mock.count()), ("A B2 C".to_owned(), 10));
}

#[test]
fn a_search_is_outdated_by_what_it_would_find_and_not_by_the_output() {
    for (tool, arguments) in [("grep", json!({ "pattern": "refund" })), ("ls", json!({}))] {
        let mock = MockProvider::start(relay(tool, arguments));
        let project = with_script(&mock, &format!("'{tool}'"), "");
        project.intents(2);
        project.write("a.md", "No refund.");
        convoke(&project, BATCH, 0);
        convoke(&project, BATCH, 0);
        assert_eq!(mock.count(), 4, "{tool}");
        project.write("b.md", "A full refund.");
        convoke(&project, BATCH, 0).says(&[&format!("the files that `{tool}` finds")]);
        assert!(results(&project).iter().all(|result| result.contains("b.md")), "{tool}");
    }
}

#[test]
fn files_that_the_batch_changed_itself_outdate_nothing() {
    let mock = MockProvider::start(|request| match (request.results().len(), request.intent()) {
        (0, _) => call("ls", json!({})),
        (1, _) => call("read_file", json!({ "path": "notes" })),
        (2, "task-1") => call("lookup", json!({})),
        (2, "task-2") => call("file_write", json!({ "path": "new", "content": "x" })),
        _ => say("over"),
    });
    let project = with_script(&mock, "'ls', 'read_file', 'file_write', 'lookup'", "");
    edit_config(&project, "'lookup.sh']", "'lookup.sh', 'sent.log']");
    project.intents(3);
    project.write("notes", "first\n");
    project.write("lookup.sh", "echo more | tee -a notes $1");
    convoke(&project, &format!("{BATCH} --concurrency 1"), 0);
    let calls = mock.count();
    assert!(!convoke(&project, BATCH, 0).err.contains("again"));
    assert_eq!((mock.count(), sent(&project)), (calls, 1));
}

#[test]
fn side_effects_are_repeated_only_with_yes_whatever_has_changed() {
    type Change = fn(&Project);
    let changes: [(&str, &str, Change); 3] = [
        ("system message", "", |project| edit_config(project, "SYSTEM-worker", "SYSTEM-worker.")),
        ("lookup.sh", "", |project| drop(project.write("lookup.sh", "echo SENT | tee -a sent.log"))),
        ("the template", "-t {{intent}}!", |_| {}),
    ];
    for (cause, flags, change) in changes {
        let (_mock, project) = mailer();
        convoke(&project, "batch in.txt --yes", 0);
        change(&project);
        let again = format!("batch in.txt {flags}");
        convoke(&project, &again, 2).says(&["3 rows", cause, "--yes", "--keep"]);
        convoke(&project, &format!("{again} --keep"), 0);
        assert_eq!(sent(&project), 3, "{cause}");
        convoke(&project, &format!("{again} --limit 1 --yes"), 0);
        convoke(&project, &again, 2).says(&["2 rows"]);
        convoke(&project, &format!("{again} --yes"), 0);
        convoke(&project, &again, 0);
        assert_eq!(sent(&project), 6, "{cause}");
    }
}

#[test]
fn a_fresh_start_or_a_redo_repeats_side_effects_only_with_yes() {
    for (flags, rows) in [("--fresh", 3), ("--fresh -t {{intent}}!", 3), ("--redo 0,2", 2)] {
        let (_mock, project) = mailer();
        convoke(&project, "batch in.txt", 0);
        convoke(&project, &format!("batch in.txt {flags}"), 2).says(&[&format!("{rows} rows"), "--yes"]);
        convoke(&project, &format!("batch in.txt {flags} --yes"), 0);
        assert_eq!(sent(&project), 3 + rows, "{flags}");
    }
}

#[test]
fn a_moved_input_or_a_renamed_agent_repeats_no_side_effect_and_can_go_on() {
    for (input, agent) in [("moved/in.txt", "agents.worker"), ("in.txt", "agents.mailer")] {
        let (_mock, project) = mailer();
        convoke(&project, "batch in.txt --limit 2", 0);
        project.write(input, project.read("in.txt"));
        edit_config(&project, "agents.worker", agent);
        convoke(&project, &format!("batch {input}"), 2).says(&["2 rows", "(in.txt)", "--keep", "--yes"]);
        convoke(&project, &format!("batch {input} --keep"), 0).says(&["3 of 3"]);
        assert_eq!(sent(&project), 3, "{input}");
    }
}

#[test]
fn new_rows_at_the_same_path_are_no_repeat() {
    let (_mock, project) = mailer();
    convoke(&project, "batch in.txt", 0);
    project.write("in.txt", "c\nb\nb\nb\n");
    convoke(&project, "batch in.txt", 0);
    assert_eq!(sent(&project), 5);
}

#[test]
fn an_unfinished_row_does_not_repeat_its_side_effect_after_a_change() {
    let mock = MockProvider::start(|request| match (request.results().len(), request.contains("REWORDED")) {
        (0, _) => call("lookup", json!({})),
        (_, false) => refuse(400, "not so"),
        (_, true) => say("over"),
    });
    let project = with_script(&mock, "'lookup'", "");
    project.write("lookup.sh", "echo sent | tee -a sent.log");
    project.intents(2);
    convoke(&project, &format!("{BATCH} --yes"), 1);
    edit_config(&project, "SYSTEM-worker", "REWORDED");
    convoke(&project, "resume", 2).says(&["2 rows", "side effects"]);
    convoke(&project, &format!("{BATCH} --keep"), 0);
    assert_eq!((results(&project), sent(&project)), (vec!["over".to_owned(); 2], 2));
}

#[test]
fn a_run_goes_on_under_a_changed_agent_or_delegate_only_with_yes() {
    for changed in ["lead", "worker"] {
        let (mock, project) = team(echo);
        edit_config(&project, "[agents.lead.wards]", "[agents.lead.wards]\nmax_turns = 1");
        convoke(&project, "run go --agent lead", 1);
        let id = convoke(&project, "runs --json", 0).json()[0]["run_id"].as_str().unwrap().to_owned();
        edit_config(&project, "max_turns = 1", "");
        edit_config(&project, &format!("SYSTEM-{changed}"), &format!("SYSTEM-{changed}!"));
        convoke(&project, &format!("resume {id}"), 2)
            .says(&[&format!("system message of `{changed}`"), "--yes"]);
        assert_eq!(mock.count(), 4);
        assert_eq!(convoke(&project, &format!("resume {id} --yes"), 0).out, "merged\n");
    }
}

#[test]
fn a_run_with_no_reply_yet_goes_on_under_a_mended_agent() {
    let is_first = AtomicBool::new(true);
    let (_mock, project) =
        scene(
            0,
            move |request| {
                if is_first.swap(false, Ordering::SeqCst) { refuse(400, "no") } else { echo(request) }
            },
        );
    convoke(&project, "run go", 1);
    edit_config(&project, "SYSTEM-worker", "MENDED");
    convoke(&project, "resume", 0);
}

#[test]
fn a_new_column_in_a_new_template_does_not_repeat_side_effects() {
    let (_mock, project) = mailer();
    project.write("in.csv", "text,id\na,1\nb,2\n");
    convoke(&project, "batch in.csv -t {{text}}", 0);
    project.write("in.csv", "text,id,name\na,1,Ada\nb,2,Bo\n");
    for flags in ["", "--keep"] {
        convoke(&project, &format!("batch in.csv -t {{{{text}}}}{{{{name}}}} {flags}"), 2)
            .says(&["2 rows", "Undo"]);
    }
    assert_eq!(sent(&project), 2);
}

#[test]
fn undoing_a_change_does_not_repeat_what_was_done_under_it() {
    let (_mock, project) = mailer();
    convoke(&project, "batch in.txt --max-total-tokens 1", 1);
    convoke(&project, "batch in.txt --max-total-tokens 1000000 --system B", 0);
    convoke(&project, "batch in.txt", 2).says(&["3 rows"]);
    assert_eq!(sent(&project), 3);
}

#[test]
fn a_file_that_one_row_wrote_still_outdates_its_readers_when_a_person_changes_it() {
    let mock = MockProvider::start(|request| match (request.results().len(), request.intent()) {
        (0, _) => call("read_file", json!({ "path": "rules" })),
        (1, "task-0") => call("file_write", json!({ "path": "rules", "content": "tidy" })),
        _ => say(request.results()[0]),
    });
    let project = with_script(&mock, "'read_file', 'file_write'", "");
    project.intents(2);
    project.write("rules", "messy");
    convoke(&project, &format!("{BATCH} --concurrency 1"), 0);
    project.write("rules", "new");
    convoke(&project, BATCH, 0).says(&["1 finished row"]);
    assert_eq!(results(&project), ["messy", "new"]);
}

#[test]
fn a_link_that_is_pointed_elsewhere_is_a_change() {
    let mock = MockProvider::start(relay("read_file", json!({ "path": "current" })));
    let project = with_script(&mock, "'read_file'", "");
    project.intents(1);
    for version in ["one", "two"] {
        let link = project.path().join("current");
        drop(std::fs::remove_file(&link));
        std::os::unix::fs::symlink(project.write(version, version), link).unwrap();
        convoke(&project, BATCH, 0);
        assert_eq!(results(&project), [version]);
    }
}

#[test]
fn a_redo_keeps_the_answers_that_rows_share() {
    let (mock, project) = scene(0, echo);
    project.write("in.jsonl", "\"a\"\n\"b\"\n".repeat(3));
    convoke(&project, &format!("{BATCH} --dedupe"), 0);
    convoke(&project, &format!("{BATCH} --redo 0"), 0);
    assert_eq!((count_with_status(&project, "terminated"), mock.count()), (6, 3));
}
