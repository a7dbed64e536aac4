//! Trying a prompt: samples, labels, scores and comparisons.

use convoke_testkit::{MockProvider, Project, Request, agent, refuse, say};
use serde_json::json;

use super::convoke;

pub const LABELS: [&str; 3] = ["red", "green", "blue"];
pub const CLASSIFY: &str = "batch in.csv --template #{{id}} --labels red,green,blue";

pub fn row_of(request: &Request) -> usize {
    request.intent().trim_start_matches('#').parse().unwrap()
}

/// Row N's right answer is the Nth label, round and round.
pub fn labelled(mock: &MockProvider, rows: usize) -> Project {
    let project =
        Project::with_settings(mock, &agent("worker", "", ""), "", "price = { input = 1000, output = 2000 }");
    let rows: String = (0..rows).map(|n| format!("{n},{},open\n", LABELS[n % 3])).collect();
    project.write("in.csv", format!("id,colour,status\n{rows}"));
    project
}

/// `m` is always right. Any other model is wrong about the first `mistakes` rows.
fn scene(rows: usize, mistakes: usize) -> (MockProvider, Project) {
    let mock = MockProvider::start(move |request| {
        let row = row_of(request);
        say(LABELS[(row + usize::from(request.body()["model"] != "m" && row < mistakes)) % 3])
    });
    let project = labelled(&mock, rows);
    (mock, project)
}

#[test]
fn a_sample_counts_towards_the_whole_batch() {
    let (mock, project) = scene(60, 0);
    convoke(&project, &format!("{CLASSIFY} --where id>=30 --sample 10 --seed 3 -o out.jsonl"), 0);
    assert!(project.rows().iter().all(|row| row["line"].as_u64() >= Some(32)));
    assert_eq!((project.rows().len(), mock.count()), (10, 10));
    convoke(&project, &format!("{CLASSIFY} -o out.jsonl"), 0).says(&["10 already done"]);
    assert_eq!((project.rows().len(), mock.count()), (60, 60));
}

#[test]
fn a_label_may_come_in_any_wrapper_and_nothing_else_passes() {
    let replies = [r#"{"label": "red"}"#, "**Green.**", r#"{"answer": "blue"}"#, "purple"];
    let mock = MockProvider::start(move |request| say(replies[row_of(request)]));
    let project = labelled(&mock, 4);
    project.write("labels.json", r#"{"red": "Like blood", "green": "", "blue": ""}"#);
    convoke(&project, "batch in.csv --template #{{id}} --labels labels.json -o out.jsonl", 1);
    let results = Vec::from_iter(project.rows().iter().map(|row| row["result"].clone()));
    assert_eq!((json!(results), mock.count()), (json!(["red", "green", "blue", null]), 6));
    assert!(mock.requests()[0].contains("red: Like blood"));

    convoke(&project, "batch in.csv --template #{{id}} --labels labels.json -o labels.json", 2);
    convoke(&project, "batch in.csv --labels lables.json", 2).says(&["lables.json"]);
    convoke(&project, "batch in.csv --labels red", 2).says(&["two or more labels"]);
}

#[test]
fn a_score_counts_rows_with_no_answer_as_wrong_and_names_them() {
    let mock = MockProvider::start(|request| match row_of(request) {
        3 => refuse(400, "no"),
        0 | 1 | 6 => say("blue"),
        row => say(LABELS[row % 3]),
    });
    let project = labelled(&mock, 20);
    project.write("in.csv", project.read("in.csv") + "20,,open\n");
    convoke(&project, &format!("{CLASSIFY} --expect Colour -o out.jsonl"), 1).says(&[
        "80.0% (16 of 20 right; 95% interval 58.4% to 91.9%)",
        "each right answer: $0.0356",
        "1 row with no answer (index 3)",
        "Not scored: 1 row",
        "2 ×  expected red, answered blue\n    1 ×  expected green, answered blue",
    ]);
    assert_eq!(json!([2, 3, 20].map(|at| project.rows()[at]["correct"].clone())), json!([true, false, null]));
}

#[test]
fn one_field_of_an_answer_is_scored_and_mistakes_cost_nothing() {
    let mock = MockProvider::start(|_| say(r#"{"shade": "red", "sure": true}"#));
    let project = labelled(&mock, 4);
    project.write("schema.json", r#"{"type": "object", "properties": {"shade": {}, "sure": {}}}"#);
    let batch = |expect| {
        format!("batch in.csv --template #{{{{id}}}} --schema schema.json -o out.csv --expect {expect}")
    };
    for (expect, said) in
        [("shade=color", "`colour`"), ("shad=colour", "`shade`"), ("colour", "shade=colour")]
    {
        convoke(&project, &batch(expect), 2).says(&[said]);
    }
    assert_eq!(mock.count(), 0);
    convoke(&project, &batch("shade=colour"), 0).says(&["50.0%"]);
    assert!(project.read("out.csv").contains(r#""result","correct","shade""#));
}

#[test]
fn a_template_that_gives_the_right_answer_away_is_pointed_out() {
    let (_mock, project) = scene(3, 0);
    for (template, is_shown) in [("{{row}}", true), ("{{Colour}}", true), ("{{id}}", false)] {
        let said = convoke(&project, &format!("batch in.csv -t {template} --expect colour --dry-run"), 0).err;
        assert_eq!(said.contains("shows the model `colour`"), is_shown, "{template}");
    }
}

#[test]
fn outputs_are_compared_by_their_inputs_in_any_format_and_order() {
    let (_mock, project) = scene(40, 8);
    convoke(&project, &format!("{CLASSIFY} --expect colour -o a.jsonl"), 0);
    let (header, rows) =
        project.read("in.csv").split_once('\n').map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
    project.write("in.csv", rows.lines().rev().skip(1).fold(header, |file, row| format!("{file}\n{row}")));
    for name in ["b.csv", "b.xlsx", "b.parquet", "b.json.gz"] {
        convoke(&project, &format!("{CLASSIFY} --expect colour --model p/other --yes -o {name}"), 0);
        let found = convoke(&project, &format!("compare a.jsonl {name} --json -o out.jsonl"), 0).json();
        let figures =
            ["/rows", "/agree", "/differ", "/a/unmatched", "/a/correct", "/b/correct", "/could_be_chance"];
        assert_eq!(
            json!(figures.map(|at| found.pointer(at))),
            json!([39, 31, 8, 1, 39, 31, false]),
            "{name}"
        );
        let first = &project.rows()[0];
        assert_eq!(
            json!([first["input"]["status"], first["result_a"], first["result_b"]]),
            json!(["open", "red", "green"])
        );
    }
    let said = convoke(&project, "compare b.xlsx a.jsonl -o differ.csv", 0).out;
    assert!(
        said.contains("unlikely to be chance (p = 0.008): a.jsonl is better") && said.contains("cost $1.17"),
        "{said}"
    );
    assert_eq!(project.read("differ.csv").lines().count(), 9);
}

#[test]
fn a_small_gap_could_be_chance_and_outputs_can_be_scored_afterwards() {
    let (_mock, project) = scene(30, 3);
    convoke(&project, &format!("{CLASSIFY} -o a.csv"), 0);
    convoke(&project, &format!("{CLASSIFY} --model p/other --yes --columns id,result -o b.csv"), 0);
    assert!(convoke(&project, "compare a.csv b.csv", 0).out.contains("--expect"));
    assert!(
        convoke(&project, "compare a.csv b.csv --expect colour", 0)
            .out
            .contains("could be chance (p = 0.250)")
    );

    convoke(&project, "compare a.csv in.csv", 2).says(&["in.csv", "not a batch's output"]);
    convoke(&project, "compare a.csv b.csv -o b.csv", 2).says(&["another file"]);
    project.write("c.csv", "id,result\n99,red\n");
    convoke(&project, "compare a.csv c.csv", 2).says(&["no input row in common"]);
}

#[test]
fn a_workbooks_formatted_cells_are_matched_across_formats() {
    let (_mock, project) = scene(0, 0);
    // A sheet shows neither number as Parquet spells it.
    project
        .write("in.jsonl", r#"{"id":0,"size":1e21} {"id":0,"size":0.30000000000000004}"#.replace(' ', "\n"));
    convoke(&project, "batch in.jsonl -t #{{id}} --columns id,size -o in.xlsx", 0);
    for name in ["a.csv", "a.jsonl", "a.xlsx", "a.parquet"] {
        convoke(&project, &format!("batch in.xlsx -t #{{{{id}}}} -o {name}"), 0);
    }
    for name in ["a.csv", "a.jsonl", "a.xlsx"] {
        assert_eq!(
            convoke(&project, &format!("compare {name} a.parquet --json"), 0).json()["rows"],
            2,
            "{name}"
        );
    }
    convoke(&project, "batch in.xlsx -t #{{id}} --where size<1 -o last.csv", 0);
    convoke(&project, "batch in.xlsx -t #{{id}} --where size>1 -o first.parquet", 0);
    convoke(&project, "compare last.csv first.parquet", 2).says(&["no input row in common"]);
}

#[test]
fn labels_that_spell_one_number_are_told_apart() {
    let mock =
        MockProvider::start(|request| say(if request.intent().starts_with('a') { "1.10" } else { "1.1" }));
    let project = labelled(&mock, 0);
    project.write("in.csv", "id,section\n0,1.1\n1,1.10\n");
    for name in ["a", "b"] {
        let batch = format!(
            "batch in.csv -t {name}{{{{id}}}} --labels 1.1,1.10 --expect section -o {name}.csv --yes"
        );
        convoke(&project, &batch, 0).says(&["1 of 2 right"]);
    }
    let found = convoke(&project, "compare a.csv b.csv --expect section --json", 0).json();
    assert_eq!(json!([found["agree"], found["a"]["correct"]]), json!([0, 1]));
}

#[test]
fn an_expected_number_may_be_formatted() {
    let mock = MockProvider::start(|request| say(request.intent()));
    let project = labelled(&mock, 0);
    project
        .write("in.csv", "a,e\n12.5,$12.50\n1200.5,\"1,200.50\"\n0.144,14.4%\n1.10,1.1\n12,$12.50\n7,007\n");
    convoke(&project, "batch in.csv -t {{a}} --expect e -o out.jsonl", 0);
    let correct = Vec::from_iter(project.rows().iter().map(|row| row["correct"].clone()));
    assert_eq!(correct, [true, true, true, true, false, false]);
}
