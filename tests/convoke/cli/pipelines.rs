use std::time::Duration;

use convoke_testkit::{hang, refuse, until};

use super::*;

const RUN: &str = "batch in.csv --pipeline p --output out.jsonl";
const SCHEMA: &str = "output_schema = { type = 'object', properties = { team = { type = 'string' }, severity = { type = 'integer' } } }";
const TAG: &str = "id = 'tag'\nagent = 'tagger'\ntemplate = '{{ text }}'";
const SEVERE: &str = "where = 'tag.severity >= 3'";
const NOTE: &str = "id = 'note'\nagent = 'writer'\ntemplate = 'note {{ id }}'";
const SUMMARY: &str = "id = 'summary'\ngroup_by = { team = 'tag.team' }\nagent = 'writer'\n\
                       template = '{{ team }}:{% for row in rows %} {{ row.id }}{% endfor %}'";

/// The tagger reads `TEAM SEVERITY …`, and the writer repeats its intent.
fn model(request: &Request) -> Response {
    let words: Vec<&str> = request.intent().split(' ').collect();
    match request.contains("SYSTEM-tagger") {
        true => say(format!(r#"{{"team": "{}", "severity": {}}}"#, words[0], words[1])),
        false => say(request.intent()),
    }
}

fn config(steps: &[&str]) -> String {
    let steps: String = steps.iter().map(|step| format!("[[pipelines.p.steps]]\n{step}\n")).collect();
    agent("tagger", SCHEMA, "") + &agent("writer", "", "") + &steps
}

/// Ticket `n` is red or blue in turn, and has the severity `n % 5`.
fn tickets(
    rows: usize,
    steps: &[&str],
    answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (MockProvider, Project) {
    let mock = MockProvider::start(answer);
    let project = Project::new(&mock, &config(steps));
    let lines = (0..rows).map(|n| format!("{n},{} {} {n}\n", ["red", "blue"][n % 2], n % 5));
    project.write("in.csv", format!("id,text\n{}", lines.collect::<String>()));
    (mock, project)
}

fn column(project: &Project, name: &str) -> Vec<Value> {
    let done = project.rows().into_iter().filter(|line| line["status"] == "terminated");
    done.map(|line| line["row"][name].clone()).collect()
}

/// The status and the step of each row that has no answer.
fn stopped(project: &Project) -> Vec<String> {
    let stopped = project.rows().into_iter().filter(|line| line["status"] != "terminated");
    stopped
        .map(|line| format!("{} at {}", line["status"].as_str().unwrap(), line["step"].as_str().unwrap()))
        .collect()
}

fn edit_input(project: &Project, old: &str, new: &str) {
    project.write("in.csv", project.read("in.csv").replace(old, new));
}

#[test]
fn a_changed_row_pays_for_itself_and_the_groups_that_it_changes() {
    let (mock, project) = tickets(10, &[TAG, SEVERE, NOTE, SUMMARY], model);
    let calls = |flags: &str| {
        let before = mock.count();
        convoke(&project, &format!("{RUN} {flags}"), 0);
        mock.count() - before
    };
    assert_eq!((calls("--dry-run"), calls(""), calls("")), (0, 16, 0));
    assert_eq!(column(&project, "summary"), ["blue: 3 9", "red: 4 8"]);
    edit_input(&project, "red 4 4", "red 3 4");
    assert_eq!(calls(""), 1);
    edit_input(&project, "red 0 0", "red 4 0");
    assert_eq!(calls(""), 3);
    assert_eq!(column(&project, "summary"), ["red: 0 4 8", "blue: 3 9"]);
    assert_eq!((calls("--step note"), column(&project, "note").len()), (0, 5));
    assert_eq!((calls("--redo 1"), calls("--step tag --redo-where tag.severity==1")), (1, 2));
    edit_config(&project, "note {{ id }}", "mark {{ id }}");
    convoke(&project, RUN, 0).says(&["`note`", "5 finished rows will be paid for again", "the template"]);
    assert_eq!(calls("--fresh"), 17);
    assert_eq!(convoke(&project, "runs --json", 0).out.matches("pipeline p").count(), 2);
    convoke(&project, "prune --older-than 0s", 0);
    assert_eq!(calls(""), 17);
}

#[test]
fn a_later_step_begins_while_an_earlier_one_is_at_work_and_a_kill_repeats_no_answered_call() {
    let is_stuck = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let stuck = std::sync::Arc::clone(&is_stuck);
    let (mock, project) = tickets(20, &[TAG, NOTE], move |request| match request.intent() {
        "blue 4 19" if stuck.load(std::sync::atomic::Ordering::SeqCst) => hang(),
        _ => model(request),
    });
    let mut child = start(&project, "batch in.csv --pipeline p");
    let lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    assert_eq!(lines.take(19).filter(|line| line.as_ref().unwrap().contains(r#""note":"note "#)).count(), 19);
    child.kill().unwrap();
    child.wait().unwrap();
    is_stuck.store(false, std::sync::atomic::Ordering::SeqCst);
    assert_eq!((convoke(&project, "resume", 0).out.lines().count(), mock.count()), (20, 41));
    convoke(&project, "resume", 0).says(&["no unfinished"]);
}

#[test]
fn a_fresh_start_that_was_killed_takes_no_earlier_answer_in_any_step() {
    let is_stuck = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let stuck = std::sync::Arc::clone(&is_stuck);
    let (mock, project) = tickets(2, &[TAG, NOTE], move |request| {
        if stuck.load(std::sync::atomic::Ordering::SeqCst) { hang() } else { model(request) }
    });
    convoke(&project, RUN, 0);
    is_stuck.store(true, std::sync::atomic::Ordering::SeqCst);
    let mut child = start(&project, &format!("{RUN} --fresh"));
    until("the first step", || mock.count() == 6);
    child.kill().unwrap();
    child.wait().unwrap();
    is_stuck.store(false, std::sync::atomic::Ordering::SeqCst);
    convoke(&project, "resume", 0);
    assert_eq!(mock.count(), 10);
}

#[test]
fn rows_with_one_intent_are_each_asked_however_they_arrive() {
    let same = "id = 'note'\nagent = 'writer'\ntemplate = 'note {{ tag.team }}'";
    let slow = |request: &Request| model(request).after(Duration::from_millis(30));
    let (mock, project) = tickets(24, &[TAG, same], slow);
    for _ in 0..2 {
        convoke(&project, &format!("{RUN} --concurrency 3"), 0);
        assert_eq!((mock.count(), column(&project, "note").len()), (48, 24));
    }
    assert!(mock.peak() <= 3, "{}", mock.peak());
}

#[test]
fn a_new_row_that_streams_in_first_takes_no_other_rows_answer() {
    let same = "id = 'note'\nagent = 'writer'\ntemplate = 'note {{ tag.team }}'";
    let notes = std::sync::atomic::AtomicUsize::new(0);
    let (mock, project) = tickets(6, &[TAG, same], move |request| match request.contains("SYSTEM-writer") {
        true => say(format!("note {}", notes.fetch_add(1, std::sync::atomic::Ordering::Relaxed))),
        false if request.intent() == "blue 1 9" => model(request).after(Duration::from_millis(300)),
        false => model(request),
    });
    convoke(&project, RUN, 0);
    convoke(&project, &format!("{RUN} --where id==4 --redo 0"), 0);
    convoke(&project, RUN, 0);
    let before = column(&project, "note");
    assert_eq!(before[4], "note 6");
    // The second row's answer is slow enough for the first to reach the next step alone.
    edit_input(&project, "id,text\n", "id,text\n8,red 1 8\n9,blue 1 9\n");
    convoke(&project, RUN, 0);
    assert_eq!((&column(&project, "note")[2..], mock.count()), (&before[..], 17));

    // Every row's `tag` changes in a field that the next step does not use, and the rows are reversed.
    let mut notes = column(&project, "note");
    let input = project.read("in.csv");
    project.write("in.csv", format!("id,text\n{}\n", Vec::from_iter(input.lines().rev().take(8)).join("\n")));
    edit_config(&project, "'{{ text }}'", r#"'{{ text | replace(" ", " 1") }}'"#);
    convoke(&project, RUN, 0);
    notes.reverse();
    assert_eq!((column(&project, "note"), mock.count()), (notes, 25));
}

#[test]
fn a_group_waits_for_a_failed_row_unless_it_may_go_without() {
    let answer = |request: &Request| {
        if request.intent() == "red 4 4" { refuse(400, "bad row") } else { model(request) }
    };
    let (mock, project) = tickets(10, &[TAG, SEVERE, SUMMARY], answer);
    convoke(&project, RUN, 1).says(&["bad row", "`summary`", "--allow-failed 1"]);
    assert_eq!(stopped(&project), ["pending at summary", "pending at summary", "failed at tag"]);
    assert!(!mock.requests().iter().any(|request| request.contains("SYSTEM-writer")));
    convoke(&project, "batch in.csv --pipeline p --output out.csv --allow-failed 1", 1);
    let table = project.read("out.csv").replace('"', "");
    let lines: Vec<&str> = table.trim_start_matches('\u{feff}').lines().collect();
    assert_eq!(
        lines[..3],
        [
            "team,summary,id,text,status,step,error",
            "blue,blue: 3 9,,,terminated,,",
            "red,red: 8,,,terminated,,"
        ]
    );
    assert!(lines[3].starts_with(",,4,red 4 4,failed,tag,") && lines[3].contains("bad row"), "{table}");
}

#[test]
fn a_row_that_waits_for_approval_holds_its_group_until_it_is_answered() {
    let (mock, project) = tickets(4, &[TAG, NOTE, SUMMARY], |request| match request.intent() {
        "note 2" if request.results().is_empty() => call("echo", json!({ "message": "hm" })),
        _ => model(request),
    });
    edit_config(
        &project,
        "SYSTEM-writer\"",
        "SYSTEM-writer\"\nenable_tools = ['echo']\nrequire_approval = ['echo']",
    );
    convoke(&project, &format!("{RUN} --allow-failed 9"), 1).says(&["1 waiting", "convoke approve"]);
    assert_eq!(stopped(&project), ["pending at summary", "pending at summary", "running at note"]);
    let waiting = project.rows()[2]["run_id"].as_str().unwrap().to_owned();
    convoke(&project, &format!("approve {} --all", &waiting[..26]), 0);
    convoke(&project, "resume", 0);
    assert_eq!(
        (column(&project, "summary"), mock.count()),
        (vec![json!("red: 0 2"), json!("blue: 1 3")], 11)
    );
}

#[test]
fn all_steps_spend_one_budget() {
    let (mock, project) = tickets(30, &[TAG, NOTE], |request| model(request).usage(100, 10));
    let run = |tokens, status| {
        convoke(&project, &format!("{RUN} --max-tokens 20 --max-total-tokens {tokens}"), status)
    };
    run(5_000, 1).says(&["larger budget"]);
    assert!((31..=45).contains(&mock.count()), "{}", mock.count());
    assert_eq!(project.rows().len(), 30);
    run(10_000, 0).says(&["6,600 tokens by the batch in all"]);
    assert_eq!(mock.count(), 60);
}

#[test]
fn a_step_that_no_row_gets_through_stops_the_steps_before_it() {
    let (mock, project) = tickets(2_000, &[TAG, NOTE], |request| match request.contains("SYSTEM-writer") {
        true => refuse(400, "no notes"),
        false => model(request).after(Duration::from_millis(20)),
    });
    convoke(&project, &format!("{RUN} --concurrency 4"), 1).says(&["no notes", "stopped"]);
    assert!(mock.count() < 1_000 && project.rows().len() == 2_000, "{}", mock.count());
}

#[test]
fn a_cancellation_from_another_process_stops_every_step_and_loses_no_row() {
    let (mock, project) = tickets(6, &[TAG, NOTE, SUMMARY], |request| match request.intent() {
        "blue 0 5" | "note 1" => hang(),
        _ => model(request),
    });
    let child = start(&project, RUN);
    until("both steps to be stuck", || mock.count() == 11 && mock.in_flight() == 2);
    let id =
        convoke(&project, "runs", 0).out.split_whitespace().find(|word| word.len() == 26).unwrap().to_owned();
    convoke(&project, &format!("cancel {id}"), 0);
    finish(child, 1);
    assert_eq!(
        stopped(&project),
        ["pending at summary", "pending at summary", "pending at note", "pending at tag"]
    );
}

#[test]
fn when_and_explode_shape_rows_and_a_row_that_does_not_fit_fails_alone() {
    let steps = [
        "id = 'word'\nexplode = 'words'",
        "id = 'loud'\nwhen = 'word != \"b\"'\nagent = 'writer'\ntemplate = '{{ word | upper }}'",
        "where = 'loud is none or loud == \"A\" or loud > 3'",
    ];
    let (mock, project) = tickets(0, &steps, model);
    project.write(
        "in.jsonl",
        "{\"words\": [\"a\", \"b\", \"\", \"x\", \"2\"]}\n{\"words\": []}\n{\"words\": [\"7\"]}\n",
    );
    convoke(&project, "batch in.jsonl --pipeline p --output out.jsonl", 1);
    assert_eq!((column(&project, "loud"), mock.count()), (vec![json!("A"), Value::Null, json!("7")], 4));
    assert_eq!(stopped(&project), ["skipped at loud", "failed at 3"]);
}

#[test]
fn a_step_attaches_files_and_one_that_cannot_be_read_fails_its_own_row() {
    let look = "id = 'seen'\nagent = 'writer'\ntemplate = 'What is {{ id }}?'\nattach = 'file'";
    let (mock, project) = tickets(0, &[NOTE, look], model);
    project.write("in.csv", "id,file\n1,menu.html\n2,gone.html\n");
    project.write("menu.html", "<p>Fish &amp; chips");
    convoke(&project, RUN, 1).says(&["gone.html"]);
    assert!(column(&project, "seen")[0].as_str().unwrap().contains("Fish & chips"));
    assert_eq!((stopped(&project), mock.count()), (vec!["failed at seen".to_owned()], 3));

    let (mock, project) = tickets(0, &["id = 'piece'\nsplit = { column = 'content', tokens = 99 }"], model);
    project.write("docs/a.html", "<p>Fish");
    project.write("docs/b.pdf", "%PDF-1.7 torn");
    convoke(&project, "batch docs --pipeline p --output out.jsonl", 1).says(&["b.pdf"]);
    assert_eq!((column(&project, "piece").len(), stopped(&project).len(), mock.count()), (1, 1, 0));
}

#[test]
fn a_filter_that_keeps_nothing_leaves_no_stale_results() {
    let (_mock, project) = tickets(5, &[TAG, SEVERE, SUMMARY], model);
    convoke(&project, RUN, 0);
    edit_config(&project, ">= 3", ">= 9");
    convoke(&project, RUN, 0);
    assert_eq!(project.read("out.jsonl"), "");
}

#[test]
fn cells_keep_their_files_reading_in_later_steps() {
    let list = "id = 'all'\ngroup_by = {}\nagent = 'writer'\ntemplate = '{% for row in rows %}{{ row.text }}.{% endfor %}'";
    let (_mock, project) = tickets(0, &[list], model);
    project.write("in.txt", "one\ntwo\n");
    assert_eq!(convoke(&project, "batch in.txt --pipeline p", 0).json()["row"]["all"], "one.two.");

    // Where semicolons part the cells, 1.200 may be twelve hundred.
    let (_mock, project) = tickets(0, &[NOTE, "where = 'price > 100'"], model);
    project.write("in.csv", "id;price\n1;1.200\n2;150,5\n");
    convoke(&project, RUN, 1);
    assert_eq!(
        (column(&project, "id"), stopped(&project)),
        (vec![json!("2")], vec!["failed at 2".to_owned()])
    );
}

#[test]
fn a_long_text_is_split_and_merged_whether_or_not_the_window_is_known() {
    let steps = [
        "id = 'piece'\nsplit = { column = 'text', tokens = 200 }",
        "id = 'total'\ngroup_by = {}\nagent = 'writer'\ntemplate = 'Count:{% for row in rows %} {{ row.piece }}{% endfor %}'",
    ];
    for window in ["context_window = 1000\nmax_tokens = 50", ""] {
        let mock = MockProvider::start(|request| match request.intent() {
            long if long.len() > 4_000 => {
                refuse(400, "maximum context length is 1000").code("context_length_exceeded")
            }
            part if part.starts_with("Count:") => say(part.matches("needle").count().to_string()),
            merge => say(merge.lines().filter_map(|line| line.parse::<u64>().ok()).sum::<u64>().to_string()),
        });
        let project = Project::with_settings(&mock, &config(&steps), "", window);
        let hay: String = (0..6_000).map(|n| format!("Hay {n} lies here. So does a needle. ")).collect();
        project.write("in.csv", format!("id,text\n1,{hay}\n"));
        convoke(&project, RUN, 0);
        assert_eq!(column(&project, "total"), ["6000"]);
        convoke(&project, "batch in.csv --agent writer --template {{text}}", 1).says(&["`split`"]);
        if !window.is_empty() {
            let before = mock.count();
            // Of the same length, so that one piece changes and no cut moves.
            edit_input(&project, "Hay 70 lies here", "Hay 70 is needle");
            convoke(&project, RUN, 0);
            assert_eq!(column(&project, "total"), ["6001"]);
            assert!(before > 70 && mock.count() - before <= 8, "{before}, then {}", mock.count() - before);
        }
    }
}

#[test]
fn a_mistake_in_any_step_is_found_before_any_call() {
    for (old, new, said) in [
        (
            "tag.severity",
            "tga.severity",
            "step 2 of the pipeline `p`: there is no column `tga`; did you mean `tag`?",
        ),
        ("tag.severity", "tag.sevrity", "did you mean `severity`?"),
        (">= 3", ">= ", "not a valid expression"),
        ("row.id", "row.txet", "`rows` has no field `txet`"),
        ("{{ team }}", "{{ team | uper }}", "no filter `uper`"),
        ("{% for row in rows %} {{ row.id }}{% endfor %}", "", "does not use `rows`"),
        ("id = 'tag'", "id = 'text'", "already have a column `text`"),
        ("id = 'summary'", "id = 'tag'", "the same id"),
        ("{{ text }}", "{{ text + 1 }}", "for the row on line 2"),
        ("agent = 'writer'", "agent = 'wrier'", "did you mean `writer`?"),
        ("id = 'tag'", "id = 'tag'\nwhere = 'id'", "can't have `where`"),
        ("id = 'summary'", "", "needs `id`"),
    ] {
        let (mock, project) = tickets(3, &[TAG, SEVERE, SUMMARY], model);
        edit_config(&project, old, new);
        convoke(&project, RUN, 2).says(&[said]);
        assert_eq!(mock.count(), 0);
    }
    let (_mock, project) = tickets(3, &[TAG, SEVERE, SUMMARY], model);
    convoke(&project, "batch in.csv --pipeline q", 2).says(&["unknown pipeline `q`"]);
    convoke(&project, &format!("{RUN} --step tga"), 2).says(&["did you mean `tag`?"]);
    convoke(&project, &format!("{RUN} --max-cost 1"), 2).says(&["price"]);
    convoke(&project, &format!("{RUN} --template x"), 2).says(&["cannot be used with"]);
    edit_config(&project, ">= 3", ">= ");
    convoke(&project, "check", 2).says(&["not a valid expression"]);
}

#[test]
fn a_condition_on_an_answer_depends_on_that_row_alone() {
    let echo = "id = 'a'\nagent = 'writer'\ntemplate = '{{ text }}'";
    let again = "id = 'b'\nagent = 'writer'\nwhen = 'a'\ntemplate = 'x{{ id }}'";
    let branch = "id = 'c'\nagent = 'writer'\ntemplate = '{{ id }}{% if a %}!{% endif %}'";
    let (_mock, project) = tickets(0, &[echo, again, branch, "where = 'a'"], model);
    project.write("in.csv", "id,text\n1,yes\n2,No\n3,No.\n4,Perhaps\n5,**False**\n6,Yes.\n");
    convoke(&project, RUN, 0);
    assert_eq!(column(&project, "c"), ["1!", "4!", "6!"]);

    project
        .write("convoke.toml", project.read("convoke.toml").replace("id = 'a'", "id = 'a'\nwhen = 'text'"));
    convoke(&project, RUN, 2).says(&["`text` is used as a condition"]);
}

#[test]
fn a_filter_that_leaves_no_rows_says_so_and_leaves_no_stale_output() {
    let (_mock, project) = tickets(5, &[TAG, SEVERE], model);
    convoke(&project, RUN, 0);
    convoke(&project, &format!("{RUN} --limit 2"), 0)
        .says(&["No rows are left", "out.jsonl now has no rows"]);
    assert_eq!(project.read("out.jsonl"), "");
}

#[test]
fn a_step_is_scored_on_every_row_that_it_answered() {
    let (mock, project) = tickets(0, &[TAG, NOTE, SEVERE], |request| match request.intent() {
        "note 1" => refuse(400, "no"),
        _ => model(request),
    });
    project.write("in.csv", "id,text,gold\n1,red 5,red\n2,red 1,blue\n3,red 1,blue\n");
    convoke(&project, &format!("{RUN} --expect tag.team=gold"), 2).says(&["--step tag"]);
    convoke(&project, &format!("{RUN} --expect gold"), 2).says(&["--step note"]);
    assert_eq!(mock.count(), 0);
    convoke(&project, &format!("{RUN} --expect tag.team=gold --step tag"), 0).says(&["1 of 3 right"]);
    convoke(&project, &format!("{RUN} --expect tag.team=gold --step note"), 1).says(&["1 of 3 right"]);
    assert_eq!(mock.count(), 6);
}

#[test]
fn a_group_skips_a_line_of_totals() {
    let sum = "id = 'sum'\ngroup_by = {}\nagent = 'writer'\ntemplate = '{{ rows | sum(attribute=\"n\") }}'";
    for (steps, wanted) in [(&[sum][..], "35"), (&["where = 'n > 5'", NOTE, sum][..], "30")] {
        let (_mock, project) = tickets(0, steps, model);
        project.write("in.csv", "id,text,n\n1,a,10\n2,b,20\n3,c,5\nTotal,,35\n");
        convoke(&project, RUN, 0);
        assert_eq!(column(&project, "sum"), [wanted]);
        assert_eq!(stopped(&project), ["skipped at sum"]);
    }
}

#[test]
fn a_row_that_when_passes_over_has_null_fields_and_is_not_scored() {
    let (_mock, project) = tickets(0, &[&format!("{TAG}\nwhen = 'id > 0'"), SUMMARY], model);
    project.write("in.csv", "id,text,team\n0,red 1,red\n1,blue 1,blue\n");
    convoke(&project, RUN, 0);
    assert_eq!(column(&project, "summary"), [": 0", "blue: 1"]);
    for expect in ["team", "tag.team=team"] {
        convoke(&project, &format!("{RUN} --step tag --expect {expect}"), 0)
            .says(&["1 of 1 right", "Not scored: 1 row"]);
    }
}
