//! Sound inputs, damaged at random, give rows or an error on one line, and never a panic.

use convoke_rows::{Quote, ReadOptions};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use serde_json::Value;

use crate::{
    inputs, options, read_with,
    xlsx::{Book, table, zipped},
};

const TEXTS: [(&str, &str); 7] = [
    ("in.csv", "Title\n\nid,text\n1,\"a, \"\"b\"\"\nc\"\n2,é\n\"\"\n"),
    ("in.tsv", "\"result\"\t\"text\"\r\n\"'=1\"\t\"b\"\r\n"),
    ("in.md", "```\n| id | text |\n|---|---|\n| 1 | a \\| b |\n```\n"),
    ("in.jsonl", "{\"text\": \"a\\u00e9\", \"n\": NaN}\n// note\n\"b\"\n"),
    ("in.json", "{\"n\": 1, \"data\": [{\"text\": \"é\", \"l\": [1.5, {}]}, null], \"z\": {\"y\": true}}"),
    ("in.json", "{\"id\": {\"0\": 1, \"1\": 2}, \"text\": {\"0\": \"a\", \"1\": \"b\"}}"),
    ("in.json", "{\"columns\": [\"text\"], \"data\": [[\"a\"], [\"b\"]]}"),
];
const NOISE: &str =
    r#"([",;|:{}\[\]<>/'&\\ \r\n\t0é\x00\x1a\u{feff}]|NaN|-Infinity|sep=|---|99999999999|A1:|XFD){0,3}"#;
const OPERAND: &str = r#"(n|text|e|l|o|row|nope|l\[0\]|0|-1|1e308|9223372036854775807|'%d %s'|'é'|none|true|\[n, e\]|range\(n\))"#;
const FILTER: &str = "(upper|trim|replace|split|indent|length|reverse|first|last|string|e|round|abs|int|float|bool|\
                      default|format|join|sum|sort|min|max|unique|groupby|dictsort|select|selectattr|map|batch|tojson)";

/// At each place, some bytes are cut and the noise is put in.
fn damages() -> impl Strategy<Value = Vec<(Index, usize, String)>> {
    vec((any::<Index>(), 0..4_usize, NOISE), 1..4)
}

fn damaged(text: &str, damages: &[(Index, usize, String)]) -> Vec<u8> {
    damages.iter().fold(text.as_bytes().to_vec(), |mut bytes, (at, cut, noise)| {
        let at = at.index(bytes.len() + 1);
        bytes.splice(at..bytes.len().min(at + cut), noise.bytes());
        bytes
    })
}

fn expression() -> impl Strategy<Value = String> {
    OPERAND.prop_recursive(3, 12, 2, |inner| {
        let operator = select(&["+", "-", "*", "/", "//", "%", "**", "~", "<", "==", "in", "and", "or", "< n <", "if n else"][..]);
        prop_oneof![
            (inner.clone(), operator, inner.clone()).prop_map(|(a, operator, b)| format!("({a} {operator} {b})")),
            (inner.clone(), FILTER, vec(inner.clone(), 0..3)).prop_map(|(a, filter, rest)| format!("({a} | {filter}({}))", rest.join(", "))),
            (inner.clone(), select(&["", ":", "::"][..]), inner).prop_map(|(a, colons, b)| format!("({a})[{colons}{b}]")),
        ]
    })
}

fn survives(name: &str, bytes: &[u8], options: &ReadOptions) -> Result<(), TestCaseError> {
    match read_with(name, bytes, options) {
        Ok(input) => prop_assert!(
            inputs(&input)
                .iter()
                .all(|row| serde_json::from_str::<Value>(row).is_ok_and(|row| row.is_object()))
        ),
        Err(error) => prop_assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn tables_and_json((name, text) in select(&TEXTS[..]), damages in damages(), flag in 0..6) {
        let mut options = options(Some(if flag % 2 == 0 { "{{ text }}" } else { "{{ row }}" }));
        options.no_header = flag == 3;
        options.quote = (flag == 4).then_some(Quote::None);
        options.rows = (flag == 5).then(|| "data".to_owned());
        survives(name, &damaged(text, &damages), &options)?;
    }

    #[test]
    fn workbooks(part: Index, damages in damages()) {
        let rows = table("id|text\n1|a") + "<row r='3'><c r='A3' s='1'><f>A2</f><v>1.5</v></c><c t='s'><v>0</v></c></row>";
        let book = Book {
            strings: vec!["<r><t>b_x000D_</t></r>".into()],
            formats: vec!["[<0]#,##0.0E+0;d/m/yy h:mm;# ?/?".into()],
            merges: "<mergeCell ref='A2:A3'/>",
            ..Book::of(rows)
        };
        let mut parts = book.parts();
        let (_, xml) = part.get_mut(&mut parts);
        *xml = String::from_utf8_lossy(&damaged(xml, &damages)).into_owned();
        survives("in.xlsx", &zipped(parts), &options(Some("{{ text }}")))?;
    }

    #[test]
    fn templates(expression in expression(), damages in prop::option::weighted(0.2, damages())) {
        let template = format!("{{% if {expression} %}}{{{{ {expression} }}}}{{% endif %}}");
        let template = damaged(&template, &damages.unwrap_or_default());
        let row = r#"{"n":"3","text":"1,200 é","e":null,"l":["10",9.50,"x"],"o":{"a":"1"}}"#;
        survives("in.jsonl", row.as_bytes(), &options(Some(&String::from_utf8_lossy(&template))))?;
    }
}
