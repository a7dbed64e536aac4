//! The shapes in which JSON holds rows.

use convoke_rows::ReadOptions;

use crate::{inputs, intents, lines, options, read, read_with};

const TEXT: Option<&str> = Some("{{ text }}");

fn under(key: &str) -> ReadOptions {
    let mut options = options(TEXT);
    options.rows = Some(key.to_owned());
    options
}

#[test]
fn the_only_list_of_objects_and_pandas_shapes_are_rows() {
    for json in [
        r#"{"count":2,"tags":["x"],"data":[{"id":1,"text":"a"},{"id":2,"text":"b"}],"next":null}"#,
        r#"{"id":{"0":1,"1":2},"text":{"0":"a","1":"b"}}"#,
        r#"{"id":{"x":1,"y":2},"text":{"x":"a","y":"b"}}"#,
        r#"{"id":[1,2],"text":["a","b"]}"#,
        r#"{"0":{"id":1,"text":"a"},"1":{"id":2,"text":"b"}}"#,
        r#"{"columns":["id","text"],"index":[0,1],"data":[[1,"a"],[2,"b"]]}"#,
    ] {
        for template in [TEXT, Some("{{ row }}")] {
            assert_eq!(
                inputs(&read("in.json", json, template)),
                [r#"{"id":1,"text":"a"}"#, r#"{"id":2,"text":"b"}"#],
                "{json}"
            );
        }
    }
    assert_eq!(
        lines(&read("in.json", "{\n\"data\": [\n{\"text\":\"a\"},\n{\"text\":\"b\"}\n]}", TEXT)),
        [3, 4]
    );
}

#[test]
fn an_object_that_is_a_row_stays_one() {
    let row = r#"{"text":"a","replies":[{"by":"x"},{"by":"y"}]}"#;
    assert_eq!(inputs(&read("in.json", row, TEXT)), [row]);
    assert_eq!(inputs(&read("in.jsonl", row, Some("{{ row }}"))), [row]);
    assert_eq!(read("in.json", r#"[{"text":["a","b"]}]"#, TEXT).len(), 1);
}

#[test]
fn several_lists_are_refused_until_one_is_named() {
    let json = r#"{"a":[{"text":"a"}],"b":[{"text":"b"}],"c":{"n":1,"d":["d"]}}"#;
    assert!(read_with("in.json", json, &options(TEXT)).unwrap_err().to_string().contains("--rows"));
    assert_eq!(intents(&read_with("in.json", json, &under("b")).unwrap()), ["b"]);
    assert_eq!(intents(&read_with("pages", format!("{json}\n{json}"), &under("c.d")).unwrap()), ["d", "d"]);
    assert!(read_with("in.json", json, &under("e")).unwrap_err().to_string().contains("`a`, `b`, `c`"));
}

#[test]
fn a_list_under_a_key_may_be_longer_than_a_row() {
    let rows = vec![format!("{{\"text\":\"a\",\"more\":\"{}\"}}", "x".repeat(1 << 20)); 17].join(",\n");
    let input = read("in.json", format!("{{\"n\":17,\"data\":[{rows}],\"end\":true}}"), TEXT);
    assert_eq!(lines(&input), (1..=17).collect::<Vec<_>>());
}

#[test]
fn pythons_nan_is_null() {
    let input = read("in.jsonl", r#"{"text": "NaN", "a": NaN, "b": [-Infinity, NaN]}"#, TEXT);
    assert_eq!(inputs(&input), [r#"{"text":"NaN","a":null,"b":["-Infinity",null]}"#]);
}

#[test]
fn one_pandas_column_may_have_a_text_index() {
    let ids = r#"{"text":{"T-1":"a","T-2":"b"}}"#;
    let names = r#"{"text":{"ann":"a","bob":"b"}}"#;
    for (json, template) in [(ids, TEXT), (ids, None), (ids, Some("{{ row }}")), (names, TEXT), (names, None)]
    {
        assert_eq!(inputs(&read("in.json", json, template)), [r#"{"text":"a"}"#, r#"{"text":"b"}"#]);
    }
    for template in ["{{ text.ann }}", "{{ text['bob'] }}", "{{ row }}"] {
        assert_eq!(inputs(&read("in.json", names, Some(template))), [names]);
    }
}
