//! Files as people really save them.

use std::io::Read;

use convoke_rows::Format;
use flate2::{Compression, read::GzEncoder};

use crate::{inputs, intents, options, read, read_with};

const CLEAN: &str = "id,text\n007,Où est-elle ?\n2,\"Refund, please\"\n";
const TABS: &str = "id\ttext\r\n007\tOù est-elle ?\r\n2\tRefund, please\r\n";
const OBJECTS: [&str; 2] =
    [r#"{"id":"007","text":"Où est-elle ?"}"#, r#"{"id":"2","text":"Refund, please"}"#];

fn gzip(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzEncoder::new(text.as_bytes(), Compression::fast()).read_to_end(&mut bytes).unwrap();
    bytes
}

fn utf_16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn saved_another_way_reads_the_same() {
    let forms: Vec<(&str, Vec<u8>)> = vec![
        ("in.csv", CLEAN.into()),
        ("in.csv", format!("\u{feff}{CLEAN}").into()),
        ("in.csv", CLEAN.replace('\n', "\r").into()),
        ("in.csv", CLEAN.replace('\n', "\r\r\n").into()),
        ("in.csv", CLEAN.replace('\n', ",,\n").into()),
        ("in.csv", CLEAN.replace(",\"", ", \"").into()),
        ("in.csv", "id, text\n007, Où est-elle ?\n2, \"Refund, please\"\n".into()),
        ("in.csv", "id, text\n007, Où est-elle ?\n2,\"Refund, please\"\n".into()),
        ("in.csv", format!("{CLEAN}\u{1a}").into()),
        ("in.csv", format!("```csv\n{CLEAN}```\n").into()),
        ("in.csv", format!("Tickets for March,\n,\n{CLEAN},\n\n").into()),
        ("in.csv", format!("Tickets, March 2024\n{CLEAN}").into()),
        ("in.csv", format!("By,Anna\n{CLEAN}").into()),
        ("in.md", "|id|text|\n|---|:--|\n|007|Où est-elle ?|\n|2|Refund, please|\n".into()),
        ("in.csv", format!("Exported,today\nBy,the help desk\n\n{CLEAN}").into()),
        ("in.csv", TABS.replace('\t', ";").into()),
        ("in.csv", format!("sep=^\r\n{}", TABS.replace('\t', "^")).into()),
        ("in.csv.gz", gzip(CLEAN)),
        ("in.jsonl.GZ", [gzip(OBJECTS[0]), gzip(OBJECTS[1])].concat()),
        ("in.tsv", TABS.into()),
        ("in.txt", utf_16(&format!("\u{feff}{TABS}"), u16::to_le_bytes)),
        ("in.txt", utf_16(&format!("\u{feff}{TABS}"), u16::to_be_bytes)),
        ("in", CLEAN.into()),
        ("in", format!("// exported\n{}", OBJECTS.join("\n")).into()),
        ("in.jsonl", OBJECTS.join("\r\n\r\n").into()),
        ("in.json", format!("```json\n[\n{}\n]\n```", OBJECTS.join(",").replace(",\"", ",\n  \"")).into()),
    ];
    for (name, content) in forms {
        let input = read(name, &content, Some("{{ id }} {{ text }}"));
        let shown = String::from_utf8_lossy(&content);
        assert_eq!(inputs(&input), OBJECTS, "{shown:?}");
        assert_eq!(intents(&input), ["007 Où est-elle ?", "2 Refund, please"], "{shown:?}");
    }
}

#[test]
fn each_guess_is_noted_with_the_flag_that_overrides_it() {
    assert!(read("in.csv", CLEAN, Some("{{ text }}")).notes().is_empty());
    let content = "Tickets\nid;text\n1;Où\n";
    let input = read("in.txt", content, Some("{{ text }}"));
    let [notes] = input.notes() else { panic!("not one line: {:?}", input.notes()) };
    for flag in ["--format", "--delimiter", "--header-line"] {
        assert!(notes.contains(flag), "{notes}");
    }
    assert!(read("in.csv", "question\nWhere is my new card?", None).notes().is_empty());
}

#[test]
fn flags_override_the_guesses() {
    let mut options = options(Some("{{ b }}"));
    options.delimiter = Some(":".parse().unwrap());
    options.encoding = Some("cp1251".parse().unwrap());
    options.header_line = Some(2);
    let input = read_with("in.txt", b"a:b\na:b\n1:\xe4\xe0\n", &options).unwrap();
    assert_eq!((intents(&input), input.notes().len()), (vec!["да".to_owned()], 0));

    let mut options = crate::options(None);
    options.format = Some(Format::Text);
    assert_eq!(intents(&read_with("in.csv", "a,b\n1,2\n", &options).unwrap()), ["a,b", "1,2"]);
}

#[test]
fn prose_is_not_taken_for_a_table_or_json() {
    for prose in ["Hello, world\nBye, now", "[urgent] call me\n{{ 7*7 }}", "\"Quoted\" start\nintent\nlast"] {
        assert_eq!(intents(&read("in.txt", prose, None)), prose.lines().collect::<Vec<_>>());
    }
}

#[test]
fn one_column_keeps_its_commas_and_may_have_a_title() {
    for above in ["intent", "question", "# from the help desk\nquestion", "March questions\n\nquestion"] {
        let input = read("in.csv", format!("{above}\n\"Refund, please\"\nLost\n"), None);
        assert_eq!(intents(&input), ["Refund, please", "Lost"]);
    }
    assert_eq!(intents(&read("in.csv", "q\nHello, world\nBye, now\n", None)), ["Hello, world", "Bye, now"]);
}

#[test]
fn cells_stay_as_written() {
    let content = ",a, B \n0, 1.50 ,\"x\r\n\"\"y\"\"\"\n1,\"Hi\" she said\n2,5\" disk,nul\0\n";
    assert_eq!(
        inputs(&read("in.csv", content, Some("{{ a }}{{ b }}"))),
        [
            r#"{"column_1":"0","a":" 1.50 ","B":"x\r\n\"y\""}"#,
            r#"{"column_1":"1","a":"\"Hi\" she said","B":""}"#,
            r#"{"column_1":"2","a":"5\" disk","B":"nul\u0000"}"#,
        ]
    );
}

#[test]
fn a_title_is_told_from_a_header_though_either_may_hold_a_columns_name() {
    for table in ["Text\nid,text\n1,a\n", "Tickets, March\nid,text\n1,a\n"] {
        assert_eq!(intents(&read("in.csv", table, Some("{{ text }}"))), ["a"], "{table}");
    }
    assert!(read_with("in.csv", "name,kind\nnotes,text\nlogo,png\n", &options(Some("{{ text }}"))).is_err());
}

#[test]
fn an_intent_does_not_depend_on_a_tables_line_ends() {
    for end in ["\n", "\r\n", "\r"] {
        assert_eq!(intents(&read("in.csv", "id,intent\n1,\"a\nb\"\n".replace('\n', end), None)), ["a\nb"]);
    }
}

#[test]
fn json_keeps_its_order_and_its_numbers() {
    let content =
        "{\"z\": 1.10, \"a\": [1e3,\n {\"k\": \"a b\"}], \"intent\": 123456789012345678901234567890}";
    let input = read("in.json", content, None);
    assert_eq!(
        inputs(&input),
        [r#"{"z":1.10,"a":[1e3,{"k":"a b"}],"intent":123456789012345678901234567890}"#]
    );
    assert_eq!(intents(&input), ["123456789012345678901234567890"]);
}

#[test]
fn a_character_may_straddle_two_blocks_and_a_fault_may_come_late() {
    let mut content = "é€\n".repeat(30_000).into_bytes();
    assert!(intents(&read("in.txt", &content, None)).iter().all(|intent| intent == "é€"));
    content.extend(b"caf\xe9");
    assert_eq!(read_with("in.txt", content, &options(None)).unwrap_err().line(), Some(30_001));
}

#[test]
fn a_limit_stops_before_a_later_mistake() {
    let mut options = options(None);
    options.limit = Some(2);
    let input = read_with("in.jsonl", "\"a\"\n\"b\"\noops\n", &options).unwrap();
    assert_eq!((input.len(), intents(&input)), (2, vec!["a".to_owned(), "b".to_owned()]));
}

#[test]
fn iterators_are_independent_and_outlive_the_input() {
    let lines: Vec<String> = (0..20_000).map(|n| format!("task {n}")).collect();
    let input = read("in.txt", lines.join("\n"), None);
    let both = input.intents().zip(input.intents());
    drop(input);
    let both = std::thread::spawn(|| {
        both.map(|(a, b)| [a.unwrap().unwrap(), b.unwrap().unwrap()]).collect::<Vec<_>>()
    });
    assert!(both.join().unwrap().into_iter().eq(lines.into_iter().map(|line| [line.clone(), line])));
}
