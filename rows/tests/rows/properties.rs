//! The readers against independent writers, and against noise.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::{
    inputs,
    number_formats::shown,
    options, read, read_with,
    xlsx::{Book, table, text},
};

const CELL: &str = "[a-c ,;\t|\"\\\\\r\n{}\\[\\]é😀]{0,8}";

fn parsed(lines: &[String]) -> Vec<Value> {
    lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_a_csv_writer_writes_is_read_back(
        rows in vec((CELL, CELL), 1..8),
        delimiter in select(&b",;\t|"[..]),
        end in select(vec![csv::Terminator::CRLF, csv::Terminator::Any(b'\n'), csv::Terminator::Any(b'\r')]),
        utf_16: bool,
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).terminator(end).from_writer(vec![]);
        writer.write_record(["a", "id", "b"]).unwrap();
        for (a, b) in &rows {
            writer.write_record([a, "7", b]).unwrap();
        }
        let mut bytes = writer.into_inner().unwrap();
        if utf_16 {
            let text = format!("\u{feff}{}", String::from_utf8(bytes).unwrap());
            bytes = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        }
        let wanted: Vec<Value> = rows.iter().map(|(a, b)| json!({"a": a, "id": "7", "b": b})).collect();
        for template in ["{{ id }}", "no column"] {
            let mut options = options(Some(template));
            options.quote = Some(convoke_rows::Quote::Double);
            prop_assert_eq!(&parsed(&inputs(&read_with("in.csv", &bytes, &options).unwrap())), &wanted);
        }
    }

    #[test]
    fn json_is_read_back_across_a_block_boundary(
        rows in vec((CELL, CELL, any::<i64>()), 1..5),
        shift in 0..120_usize,
        as_array: bool,
    ) {
        let rows: Vec<Value> = rows.iter().map(|(a, b, n)| json!({a: [b, {b: n}], "text": a})).collect();
        let text = if as_array {
            serde_json::to_string_pretty(&rows).unwrap()
        } else {
            rows.iter().map(|row| format!("{row}\r\n")).collect()
        };
        let padded = format!("\u{feff}{}{text}", " ".repeat((64 << 10) - shift));
        let lines = inputs(&read("in.json", padded, Some("{{ row }}")));
        prop_assert_eq!(lines, rows.iter().map(Value::to_string).collect::<Vec<_>>());
    }

    #[test]
    fn a_sheets_text_is_read_back(rows in vec((CELL, CELL), 1..8)) {
        let shared = |cell: &String| format!("<t>{}</t>", quick_xml::escape::escape(cell.replace('\r', "_x000D_")));
        let xml = rows.iter().enumerate().map(|(n, (a, _))| {
            format!("<row>{}<c><v>7</v></c><c t='s'><v>{n}</v></c></row>", text(&a.replace('\r', "_x000D_")))
        });
        let book = Book {
            strings: rows.iter().map(|(_, b)| shared(b)).collect(),
            ..Book::of(table("a|id|b") + &xml.collect::<String>())
        };
        let wanted: Vec<Value> = rows.iter().map(|(a, b)| json!({"a": a, "id": "7", "b": b})).collect();
        prop_assert_eq!(parsed(&inputs(&read("in.xlsx", book.bytes(), Some("{{ id }}")))), wanted);
    }

    #[test]
    fn thousandths_round_to_cents_as_they_do_on_paper(thousandths in vec(0..100_000_000_000_u64, 20)) {
        let cents = thousandths.iter().map(|n| (n + 5) / 10);
        let wanted: Vec<String> = cents.map(|cents| format!("{}.{:02}", cents / 100, cents % 100)).collect();
        prop_assert_eq!(shown(thousandths.iter().map(|&n| ("0.00", n as f64 / 1000.0))), wanted);
    }

    #[test]
    fn any_format_code_shows_any_number_briefly(
        cells in vec((
            r#"([0#?.,%/;@_*\\" \[\]<=$ymdhsé-]|E\+|AM/PM|General|\[h\]|\[<1\]){0,12}"#,
            prop_oneof![prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL | prop::num::f64::ZERO, -1e5..4e6],
        ), 20),
    ) {
        let shown = shown(cells.iter().map(|(code, value)| (code.as_str(), *value)));
        prop_assert!(shown.len() == cells.len() && shown.iter().all(|text| text.len() < 1000), "{shown:?}");
    }

    #[test]
    fn a_damaged_archive_gives_the_same_rows_or_an_error(at: prop::sample::Index, byte: u8, is_cut: bool) {
        let mut bytes = Book::of(table("id|intent\n1|a\n2|b")).bytes();
        let at = 4 + at.index(bytes.len() - 4);
        bytes[at] = byte;
        bytes.truncate(if is_cut { at } else { usize::MAX });
        if let Ok(input) = read_with("in.xlsx", bytes, &options(None)) {
            prop_assert_eq!(crate::intents(&input), ["a", "b"]);
        }
    }

    #[test]
    fn noise_gives_rows_or_an_error_on_one_line(
        pieces in vec(select(vec![
            &b"\""[..], b",", b";", b"\r", b"\n", b"{", b"}", b"[", b"]", b":", b"\\", b" ", b"a", b"intent",
            b"sep=", b"\xff\xfe", b"\xc3\xa9", b"\xe9", b"\0", b"\x1a", b"#", b"```",
        ]), 0..30),
    ) {
        for name in ["in.csv", "in.json", "in.txt"] {
            match read_with(name, pieces.concat(), &options(None)) {
                Ok(input) => prop_assert!(!input.is_empty() && parsed(&inputs(&input)).iter().all(Value::is_object)),
                Err(error) => prop_assert!(!error.to_string().contains(char::is_control), "{error:?}"),
            }
        }
    }
}
