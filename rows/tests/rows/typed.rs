//! Workbooks and Parquet files as output, and Parquet as input.

use std::{fs, io::Read, sync::Arc};

use convoke_domain::Outcome;
use convoke_rows::{Expression, Input, Output, OutputOptions, are_results};
use parquet::{
    data_type::Int64Type,
    file::{
        reader::{FileReader, SerializedFileReader},
        writer::SerializedFileWriter,
    },
    schema::{parser::parse_message_type, printer::print_schema},
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    inputs, intents, options,
    output::{only, written_with},
    read, read_with, write_all,
    xlsx::{Book, table},
};

/// `input`'s own `columns`, written as `name`.
fn copied(input: &Input, columns: &str, name: &str) -> Vec<u8> {
    written_with(name, input, &only(columns), vec![Outcome::terminated(json!("ok")); input.len()])
}

fn rows_of(name: &str, bytes: &[u8]) -> Vec<String> {
    inputs(&read(name, bytes, Some("x")))
}

fn sheet_xml(book: &[u8]) -> String {
    let (mut archive, mut xml) = (zip::ZipArchive::new(std::io::Cursor::new(book)).unwrap(), String::new());
    archive.by_name("xl/worksheets/sheet1.xml").unwrap().read_to_string(&mut xml).unwrap();
    xml
}

fn schema_of(parquet: &[u8]) -> String {
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, parquet).unwrap();
    let mut text = Vec::new();
    print_schema(&mut text, SerializedFileReader::new(file).unwrap().metadata().file_metadata().schema());
    String::from_utf8(text).unwrap()
}

/// A file of one leaf column of 64-bit integers.
fn parquet(schema: &str, values: &[i64], definitions: &[i16], repetitions: &[i16]) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {schema} }}")).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int64Type>().write_batch(values, Some(definitions), Some(repetitions)).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn formatted_book(settings: &'static str, day: u32) -> Input {
    let cells = format!(
        "<c s='1'><v>0.0449</v></c><c s='2'><v>501</v></c><c s='3'><v>{day}</v></c><c t='b'><v>1</v></c>"
    );
    let rows = table("rate|zip|day|paid") + &format!("<row>{cells}</row>");
    let formats = ["0%", "00000", "dd/mm/yyyy"].map(String::from).into();
    read("in.xlsx", Book { formats, settings, ..Book::of(rows) }.bytes(), Some("{{ rate }}"))
}

#[test]
fn a_workbooks_cells_keep_their_values_and_their_formats() {
    for input in [formatted_book("", 45_351), formatted_book("<workbookPr date1904='1'/>", 43_889)] {
        let book = copied(&input, "rate,zip,day,paid", "out.xlsx");
        assert_eq!(
            rows_of("out.xlsx", &book),
            [r#"{"rate":"4%","zip":"00501","day":"29/02/2024","paid":"TRUE"}"#]
        );
        let xml = sheet_xml(&book);
        assert!(
            ["<v>0.0449</v>", "<v>45351</v>", r#"t="b""#, r#"state="frozen""#]
                .iter()
                .all(|part| xml.contains(part)),
            "{xml}"
        );

        let parquet = copied(&input, "rate,zip,day,paid", "out.parquet");
        assert_eq!(
            rows_of("out.parquet", &parquet),
            [r#"{"rate":0.0449,"zip":501,"day":"2024-02-29","paid":true}"#]
        );
        assert!(schema_of(&parquet).contains("INT32 day (DATE)"));
    }
}

#[test]
fn a_workbooks_empty_cell_is_null_and_leaves_its_columns_type() {
    let rows = table("rate|day|paid|note")
        + "<row><c><v>1.5</v></c><c s='1'><v>45351</v></c><c t='b'><v>1</v></c></row>\
           <row><c/><c/><c/><c><v>7</v></c></row>";
    let book = Book { formats: vec!["dd/mm/yyyy".into()], ..Book::of(rows) };
    let parquet =
        copied(&read("in.xlsx", book.bytes(), Some("{{ rate }}")), "rate,day,paid,note", "out.parquet");
    assert_eq!(
        rows_of("out.parquet", &parquet),
        [
            r#"{"rate":1.5,"day":"2024-02-29","paid":true,"note":null}"#,
            r#"{"rate":null,"day":null,"paid":null,"note":7}"#
        ]
    );
    assert!(schema_of(&parquet).contains("INT32 day (DATE)"));
}

#[test]
fn a_row_that_has_gained_a_column_still_computes_with_its_cells_values() {
    let row = formatted_book("", 45_351).inputs().next().unwrap().unwrap();
    let row = row.with([("tag", serde_json::value::RawValue::TRUE)]).unwrap();
    assert!(Expression::new("rate > 0.044 and day > '2024-02-28'").unwrap().is_true(&row).unwrap());
}

#[test]
fn what_a_sheet_would_change_is_text() {
    let row = r#"{"id":4111111111111111111,"code":"007","sum":"=1+1","huge":1e999,"n":7,"tags":["a"]}"#;
    let book = copied(&read("in.jsonl", row, Some("x")), "id,code,sum,huge,n,tags", "out.xlsx");
    let xml = sheet_xml(&book);
    assert_eq!(
        (xml.matches("<v>").count(), xml.contains("<v>7</v>"), xml.contains("<f>")),
        (1, true, false),
        "{xml}"
    );
    let wanted =
        r#"{"id":"4111111111111111111","code":"007","sum":"=1+1","huge":"1e999","n":"7","tags":"[\"a\"]"}"#;
    assert_eq!(rows_of("out.xlsx", &book), [wanted]);
}

#[test]
fn text_too_long_for_a_cell_goes_on_in_the_next_and_is_read_whole() {
    let long = format!("{}{}", "a".repeat(32_766), "😀".repeat(20_000));
    let input = read("in.txt", "one\ntwo", None);
    let outcomes = vec![Outcome::terminated(json!(long)), Outcome::terminated(json!("short"))];
    let book = written_with("out.xlsx", &input, &OutputOptions::default(), outcomes);
    assert!(sheet_xml(&book).contains("result 3 [continued]"));
    assert_eq!(intents(&read("out.xlsx", book, Some("{{ result }}"))), [&*long, "short"]);
}

#[test]
fn a_parquet_column_has_the_narrowest_type_that_is_exact() {
    let rows = [
        r#"{"n":1,"x":1,"id":123456789012345678901,"mixed":1,"tags":[["a",null],[]],"who":{"age":3},"none":null}"#,
        r#"{"n":null,"x":0.5,"id":-2,"mixed":"two","tags":null,"who":{"name":"Al"},"none":{}}"#,
    ];
    let parquet =
        copied(&read("in.jsonl", rows.join("\n"), Some("x")), "n,x,id,mixed,tags,who,none", "out.parquet");
    assert_eq!(
        rows_of("out.parquet", &parquet),
        [
            r#"{"n":1,"x":1.0,"id":123456789012345678901,"mixed":"1","tags":[["a",null],[]],"who":{"age":3,"name":null},"none":null}"#,
            r#"{"n":null,"x":0.5,"id":-2,"mixed":"two","tags":null,"who":{"age":null,"name":"Al"},"none":"{}"}"#,
        ]
    );
}

#[test]
fn a_parquet_files_types_go_through_to_the_output() {
    for (kind, value, json) in [
        ("TIMESTAMP(NANOS,false)", 1_709_164_800_000_000_001, r#""2024-02-29T00:00:00.000000001""#),
        ("TIMESTAMP(MICROS,true)", -1_500_000, r#""1969-12-31T23:59:58.5Z""#),
        ("TIME(NANOS,false)", 1, r#""00:00:00.000000001""#),
        ("DECIMAL(18,2)", -50, "-0.50"),
    ] {
        let input = read(
            "in.parquet",
            parquet(&format!("optional int64 v ({kind});"), &[value], &[1], &[0]),
            Some("x"),
        );
        let again = copied(&input, "v", "out.parquet");
        assert_eq!(inputs(&input), [format!(r#"{{"v":{json}}}"#)]);
        assert_eq!(rows_of("out.parquet", &again), inputs(&input));
        assert!(schema_of(&again).contains(&kind.replace("18", "38")), "{}", schema_of(&again));
    }
}

#[test]
fn lists_as_older_programs_write_them_are_lists() {
    for schema in ["repeated int64 v;", "required group v (LIST) { repeated int64 array; }"] {
        let file = parquet(schema, &[1, 2], &[1, 1, 0], &[0, 1, 0]);
        assert_eq!(rows_of("in.parquet", &file), [r#"{"v":[1,2]}"#, r#"{"v":[]}"#], "{schema}");
    }
}

#[test]
fn a_damaged_parquet_file_is_an_error() {
    let whole = copied(&read("in.jsonl", r#"{"a":"text","b":[1,2]}"#, Some("x")), "a,b", "out.parquet");
    for end in [0, 4, whole.len() / 2, whole.len() - 1] {
        let error = read_with("in.parquet", &whole[..end], &options(Some("x"))).unwrap_err();
        assert!(error.to_string().contains("not a whole, readable Parquet file"), "{error}");
    }
    let refused = (0..whole.len()).filter(|&at| {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x5a;
        read_with("in.parquet", damaged, &options(Some("x"))).is_err()
    });
    assert!(refused.count() > 0);
}

#[test]
fn results_are_told_from_other_workbooks_and_parquet_files() {
    let (folder, input) = (tempfile::tempdir().unwrap(), read("in.txt", "a", None));
    let others = [Book::of(table("a|b")).bytes(), parquet("required int64 v;", &[1], &[0], &[0])];
    for (name, other) in ["out.xlsx", "out.parquet"].into_iter().zip(others) {
        let path = folder.path().join(name);
        fs::write(&path, other).unwrap();
        assert!(!are_results(&path));
        let mut output = Output::create(Some(&path), &input, &OutputOptions::default()).unwrap();
        write_all(&mut output, &input, [Outcome::terminated(json!("A"))]);
        let _ = output.finish().unwrap();
        assert!(are_results(&path));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn text_is_exact(text in "(_x0041|_|x|[ \r\n\t\u{0}\u{1b}<&'=😀\u{fffe}\u{ffff}]){1,12}") {
        let input = read("in.jsonl", json!({"id": "a1", "text": text}).to_string(), Some("x"));
        for name in ["out.xlsx", "out.parquet", "out.parquet.gz"] {
            let rows = inputs(&read(name, copied(&input, "id,text", name), Some("{{ id }}")));
            prop_assert_eq!(&serde_json::from_str::<Value>(&rows[0]).unwrap()["text"], &text, "{}", name);
        }
    }
}
