//! What the results look like.

use std::{fs, io};

use convoke_domain::{Outcome, Reason, Status};
use convoke_rows::{Input, Output, OutputFormat, OutputOptions, Written};
use serde_json::{Value, json};

use crate::{intents, read, run_id, write_all};

pub fn written_with(name: &str, input: &Input, options: &OutputOptions, outcomes: Vec<Outcome>) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let mut output = Output::create(Some(&path), input, options).unwrap();
    write_all(&mut output, input, outcomes);
    assert_eq!(output.finish().unwrap(), Written::Whole);
    fs::read(path).unwrap()
}

fn written(name: &str, input: &Input, outcomes: Vec<Outcome>) -> String {
    String::from_utf8(written_with(name, input, &OutputOptions::default(), outcomes)).unwrap()
}

pub fn only(columns: &str) -> OutputOptions {
    let mut options = OutputOptions::default();
    options.columns = Some(columns.split(',').map(str::to_owned).collect());
    options
}

fn cells(sheet: &str) -> Vec<Vec<String>> {
    let text = sheet.strip_prefix('\u{feff}').unwrap();
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

#[test]
fn json_lines_put_each_result_beside_its_input() {
    let input = read("in.jsonl", "{\"n\": 1.0, \"intent\": \"a\"}\n\"b\"\n\"c\"\n", None);
    let cut = Outcome::truncated(Reason::MaxTurns, Value::Null);
    let text =
        written("out", &input, vec![Outcome::terminated(json!("A")), cut, Outcome::open(Status::Pending)]);
    assert!(text.starts_with(
        r#"{"index":0,"input":{"n":1.0,"intent":"a"},"line":1,"status":"terminated","result":"A","#
    ));
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let picked: Vec<Value> = (lines.iter())
        .map(|line| {
            json!([line["index"], line["input"]["intent"], line["status"], line["reason"], line["run_id"]])
        })
        .collect();
    assert_eq!(
        picked[1..],
        [json!([1, "b", "truncated", "max_turns", run_id()]), json!([2, "c", "pending", null, null])]
    );
}

#[test]
fn csv_has_a_column_for_every_field_and_no_clash() {
    let rows =
        "{\"intent\":\"a\",\"status\":\"open\"}\n{\"intent\":\"b\"}\n{\"intent\":\"c\",\"input_status\":1}";
    let outcomes = vec![
        Outcome::failed("no"),
        Outcome::terminated(json!({"intent": "x"})),
        Outcome::terminated(json!({"score": [1], "intent": "y"})),
    ];
    let sheet = cells(&written("OUT.CSV", &read("in.jsonl", rows, None), outcomes));
    let lines: Vec<String> = sheet.iter().map(|row| row[..10].join("|")).collect();
    assert_eq!(
        lines,
        [
            "intent|input_input_status|input_status|status|result|result_intent|score|line|reason|error",
            "a|open||failed||||1||no",
            r#"b|||terminated|{"intent":"x"}|x||2||"#,
            r#"c||1|terminated|{"score":[1],"intent":"y"}|y|[1]|3||"#,
        ]
    );
    assert_eq!(sheet[0][10..14], ["input_tokens", "output_tokens", "cost_usd", "run_id"]);
}

#[test]
fn no_cell_runs_as_a_formula() {
    let input = read("in.csv", "=head,intent\n@cell,-1.5\n", None);
    let outcome = Outcome::terminated(json!({"a": "\t=1+1", "b": "-A1+1", "c": "x;=1"}));
    let text = written("out.csv", &input, vec![outcome]);
    let sheet = cells(&text);
    assert_eq!([&sheet[0][0], &sheet[1][0], &sheet[1][1]], ["'=head", "'@cell", "-1.5"]);
    assert_eq!(sheet[1][4..6], ["'\t=1+1", "'-A1+1"]);
    assert!(text.contains(",\"x;=1\","), "{text}");
}

#[test]
fn a_table_keeps_long_cells_and_phone_numbers() {
    let (phone, long) = ("+44 (20) 7946-0958", "😀".repeat(20_000));
    let sheet =
        cells(&written("out.csv", &read("in.txt", phone, None), vec![Outcome::terminated(json!(long))]));
    assert_eq!([&sheet[1][0], &sheet[1][2]], [phone, &long]);
}

#[test]
fn the_guard_is_undone_in_convokes_own_table_and_in_no_other() {
    let texts = ["- first point", "=1+1", "'=1+1", "''@a", "'tis", "+44 20", "'+44 20", " -a\n1,b\n2,c"];
    let input = read("in.json", json!(texts).to_string(), None);
    for (name, options) in [("out.csv", OutputOptions::default()), ("out.tsv", only("intent"))] {
        let table =
            written_with(name, &input, &options, texts.map(|text| Outcome::terminated(json!(text))).into());
        assert_eq!(intents(&read(name, &table, None)), texts);
    }
    for theirs in ["\u{feff}status,result\r\nok,'=1+1\r\n", "\"result\"\r\n\"'=1+1\"\r\n"] {
        assert_eq!(intents(&read("in.csv", theirs, Some("{{ result }}"))), ["'=1+1"]);
    }
    let saved_again = "status,result,output_tokens,run_id\nterminated,'- a,1,x\n";
    assert_eq!(intents(&read("in.csv", saved_again, Some("{{ result }}"))), ["- a"]);
}

#[test]
fn a_file_is_what_its_name_or_the_format_says() {
    let (input, outcomes) = (read("in.txt", "a\nb", None), || vec![Outcome::failed("no"); 2]);
    assert!(written("out.tsv", &input, outcomes()).contains("\"a\"\t\"failed\"\t"));
    let array: Vec<Value> = serde_json::from_str(&written("out.json", &input, outcomes())).unwrap();
    assert_eq!(array[1]["input"]["intent"], "b");
    let mut options = OutputOptions::default();
    let packed = written_with("out.csv.gz", &input, &options, outcomes());
    let table = written("out.csv", &input, outcomes());
    assert_eq!(io::read_to_string(flate2::read::GzDecoder::new(&*packed)).unwrap(), table);
    options.format = Some(OutputFormat::Csv);
    assert_eq!(written_with("out.txt", &input, &options, outcomes()), table.as_bytes());

    let folder = tempfile::tempdir().unwrap();
    for name in ["out.xlsx", "out.PARQUET", "out.jsonl.zst"] {
        let error =
            Output::create(Some(&folder.path().join(name)), &input, &options).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(".csv"), "{error}");
    }
}

#[test]
fn only_the_chosen_columns_are_written() {
    let input = read("in.csv", "ID,intent,status\n007,a,open\n", None);
    let outcomes = || vec![Outcome::terminated(json!({"team": "x", "n": 1}))];
    let mut options = only("team,id,input_status,status,line,index");
    let text = |name| String::from_utf8(written_with(name, &input, &options, outcomes())).unwrap();
    assert_eq!(
        text("out.jsonl"),
        "{\"team\":\"x\",\"ID\":\"007\",\"input_status\":\"open\",\"status\":\"terminated\",\"line\":2,\"index\":0}\n"
    );
    assert_eq!(cells(&text("out.csv"))[1], ["x", "007", "open", "terminated", "2", "0"]);
    options.answer_fields = Some(vec!["teams".to_owned()]);
    assert!(Output::create(None, &input, &options).unwrap_err().to_string().contains("did you mean `teams`"));
}

#[test]
fn rows_with_no_answer_replace_no_file() {
    let (folder, input) = (tempfile::tempdir().unwrap(), read("in.txt", "a", None));
    let path = folder.path().join("out.csv");
    for (before, wanted) in [("answers", Written::NotAtAll), ("", Written::Whole)] {
        fs::write(&path, before).unwrap();
        let mut output = Output::create(Some(&path), &input, &OutputOptions::default()).unwrap();
        write_all(&mut output, &input, [Outcome::failed("no such model")]);
        assert_eq!(output.finish().unwrap(), wanted);
        assert_eq!(fs::read_to_string(&path).unwrap() == before, wanted == Written::NotAtAll);
    }
}
