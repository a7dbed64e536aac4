//! Sheets of xlsx workbooks.

use convoke_rows::{Expression, Format, ReadOptions, RowInput, Template};

use crate::{
    inputs, intents, options, read, read_with,
    xlsx::{Book, table, text, zipped},
};

#[track_caller]
fn refused(bytes: Vec<u8>, options: &ReadOptions, words: &str) {
    let error = read_with("in.xlsx", bytes, options).unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

fn on_sheet(name: &str) -> ReadOptions {
    let mut options = options(None);
    options.sheet = Some(name.to_owned());
    options
}

#[test]
fn every_kind_of_cell_is_read_as_the_sheet_shows_it() {
    let cells = [
        ("<c t='s'><v>0</v></c>", "R&D\n"),
        ("<c t='s'><v>1</v></c>", "東京 to"),
        ("<c t='str'><f>A1</f><v>a &lt; b</v></c>", "a < b"),
        ("<x:c t='b'><x:v>1</x:v></x:c>", "TRUE"),
        ("<c t='e'><v>#N/A</v></c>", ""),
        ("<c><v>0.30000000000000004</v></c>", "0.3"),
        ("<c><v>12345678901234567891</v></c>", "12345678901234567891"),
        ("<c t='d' s='1'><v>2024-02-29T00:00:00Z</v></c>", "29/02/2024"),
        ("<c s='1'><v>1</v></c>", "02/01/1904"),
    ];
    let rows: String = cells.iter().map(|(cell, _)| format!("<row>{cell}</row>")).collect();
    let book = Book {
        strings: vec![
            "<t>R&amp;D_x000D_&#10;</t>".into(),
            "<r><rPr><b/></rPr><t>東京</t></r><r><t> to</t></r><rPh><t>トウキョウ</t></rPh>".into(),
        ],
        formats: vec!["dd/mm/yyyy".into()],
        settings: "<workbookPr date1904='1'/>",
        ..Book::of(table("intent") + &rows)
    };
    let input = read("no-extension", book.bytes(), None);
    assert_eq!(intents(&input), cells.map(|(_, shown)| shown));
    assert_eq!(input.notes(), ["a cell holds an error such as #N/A: A6"]);
}

#[test]
fn a_table_may_have_a_margin_a_title_gaps_and_a_stray_cell() {
    let rows = table("\n|March tickets\n\n|ID| Text \n|007|a\n\n|8\n|9|c||seen");
    for template in ["{{ id }}{{ text }}", "{{ row }}"] {
        let input = read("in.xlsx", Book::of(&rows).bytes(), Some(template));
        assert_eq!(
            inputs(&input),
            [
                r#"{"ID":"007","Text":"a"}"#,
                r#"{"ID":"8","Text":""}"#,
                r#"{"ID":"9","Text":"c","column_5":"seen"}"#
            ]
        );
        assert_eq!(input.notes()[0], "read with the header on row 4 (--header-line overrides)");
    }
    let sparse = table("a|b|intent") + "<row r='7'><c r='C7'><v>3</v></c></row>";
    assert_eq!(inputs(&read("in.xlsx", Book::of(sparse).bytes(), None)), [r#"{"a":"","b":"","intent":"3"}"#]);
}

#[test]
fn the_sheet_is_the_one_named_or_else_the_one_with_the_wanted_columns() {
    let book = Book::default()
        .with_sheet("name='Old' state='hidden'", table("intent\nold"))
        .with_sheet("name='Read me'", table("Notes\nSee the next sheet"))
        .with_sheet("name='Tickets'", table("intent\nnew"))
        .bytes();
    let guessed = read("in.xlsx", &book, None);
    assert_eq!(intents(&guessed), ["new"]);
    assert_eq!(guessed.notes(), ["read sheet `Tickets` and not `Old`, `Read me` (--sheet overrides)"]);
    for (name, first) in [("Old", "old"), ("tickets", "new"), ("1", "See the next sheet")] {
        let input = read_with("in.xlsx", &book, &on_sheet(name)).unwrap();
        assert_eq!((intents(&input), input.notes().len()), (vec![first.to_owned()], 0));
    }
    refused(book, &on_sheet("Nope"), "`Read me`, `Tickets`");
    refused(b"intent\na\n".into(), &on_sheet("1"), "--sheet is for");
}

#[test]
fn a_sheet_with_no_header_can_be_read_as_text() {
    let book = Book::of(table("What is the fee?\nHow long?")).bytes();
    let mut options = options(None);
    options.format = Some(Format::Text);
    assert_eq!(intents(&read_with("in.xlsx", &book, &options).unwrap()), ["What is the fee?", "How long?"]);
}

#[test]
fn a_formula_that_was_never_calculated_is_refused_where_it_is_used() {
    let book = Book::of(table("id|b") + &format!("<row>{}<c><f>A2</f><v/></c></row>", text("x"))).bytes();
    refused(book.clone(), &options(Some("{{ b }}")), "sheet `Data`, row 2: the formula in B2");
    refused(book.clone(), &options(Some("{{ row }}")), "the formula in B2");
    assert!(read("in.xlsx", book, Some("{{ id }}")).notes()[0].contains("no saved value"));
    let zero = Book::of(table("b") + "<row><c><f>1+1</f><v>0</v></c></row>");
    refused(
        Book { settings: "<calcPr fullCalcOnLoad='1'/>", ..zero }.bytes(),
        &options(None),
        "the formula in A2",
    );
}

#[test]
fn mistakes_are_named_with_their_sheet_and_row() {
    let none = options(None);
    refused(Book::of(table("id|intent|id\n1|a|2")).bytes(), &none, "`Data`, row 1: two columns");
    refused(Book::of(table("id|intent\n1|a\nid|intent")).bytes(), &none, "row 3: the header is repeated");
    refused(Book::of(table("intent") + "<row><c t='s'><v>5</v></c></row>").bytes(), &none, "damaged");
    refused(Book::of("").bytes(), &none, "no rows");
    refused(zipped([("content.xml".into(), String::new())]), &none, ".ods");
    refused(zipped([("a.txt".into(), String::new())]), &none, "a zip archive");
    refused(b"\xd0\xcf\x11\xe0\xa1\xb1".into(), &none, "password");
    refused(b"<html><table><tr><td>a".into(), &none, "HTML");
}

#[test]
fn limits() {
    let none = options(None);
    refused(Book::of(format!("<row>{}", "<a>".repeat(100))).bytes(), &none, "64 levels");
    refused(Book::of("<row><c r='XFD1'><v>1</v></c></row>").bytes(), &none, "16000 columns");
    let repeats = Book {
        strings: vec![format!("<t>{}</t>", "x".repeat(1 << 20))],
        ..Book::of(format!("<row>{}</row>", "<c t='s'><v>0</v></c>".repeat(17)))
    };
    refused(repeats.bytes(), &none, "16 MiB");

    // The archive's directory gives each part's size, and the sheet is its first entry.
    let book = Book::of(table("intent\na")).bytes();
    let size_at = book.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap() + 24;
    for (claimed, words) in [(1_u32 << 31, "limit of 1024 MiB"), (40, "damaged")] {
        let mut book = book.clone();
        book[size_at..][..4].copy_from_slice(&claimed.to_le_bytes());
        refused(book, &none, words);
    }
}

#[test]
fn a_merged_cell_fills_its_rows() {
    let rows = table("March\nteam|text\nBilling|a\n|b\n|c\n|d\nFraud|e\n|f");
    let merges = "<mergeCell ref='A7:A8'/><mergeCell ref='A1:B1'/><mergeCell ref='A3:A5'/>";
    let input = read("in.xlsx", Book { merges, ..Book::of(rows) }.bytes(), Some("{{ team }}:{{ text }}"));
    assert_eq!(intents(&input), ["Billing:a", "Billing:b", "Billing:c", ":d", "Fraud:e", "Fraud:f"]);
}

#[test]
fn several_sheets_with_the_wanted_columns_are_refused() {
    let book = Book::of(table("intent\na"))
        .with_sheet("name='Empty'", table("intent"))
        .with_sheet("name='More'", table("intent\nb"));
    for template in [None, Some("{{ row }}")] {
        refused(
            book.bytes(),
            &options(template),
            "`Data`, `More` could each be meant; choose one with --sheet",
        );
    }
}

#[test]
fn a_sheets_commas_group_thousands() {
    let book = Book {
        formats: vec!["#,##0".into()],
        ..Book::of(table("n") + "<row><c s='1'><v>1200</v></c></row>")
    };
    assert_eq!(intents(&read("in.xlsx", book.bytes(), Some("{{ n }} {{ n + 1 }}"))), ["1,200 1201"]);
}

#[test]
fn expressions_use_the_stored_value_and_print_the_shown_one() {
    let cells = [(1, 3.4), (1, 2.6), (1, 0.4), (2, 0.154), (3, 45352.0)];
    let row: String =
        cells.iter().map(|(style, value)| format!("<c s='{style}'><v>{value}</v></c>")).collect();
    let book = Book {
        formats: vec!["0".into(), "0%".into(), "mmmm d, yyyy".into()],
        merges: "<mergeCell ref='A2:A3'/>",
        ..Book::of(format!(
            "{}<row>{row}</row><row>{}</row>",
            table("a|b|c|rate|day"),
            row.replacen("<v>3.4</v>", "", 1)
        ))
    };
    for (template, wanted) in [
        ("{{ a }} {{ b }} {{ a > 3 }} {{ b >= 3 }} {{ a == b }} {{ a == '3' }}", "3 3 true false false true"),
        ("{% if c %}{{ c }}{% endif %} {{ a * 2 }} {{ [a, c] | sum }} {{ a | round(1) }}", "0 6.8 3.8 3.4"),
        ("{% macro m(n) %}{{ n > 3 }}{% endmacro %}{{ m(row.a) }} {{ [b, a] | max > 3 }}", "true true"),
        ("{{ rate }} {{ rate > 0.15 }} {{ rate | replace('%', '') > 10 }}", "15% true true"),
        ("{{ day }} {{ day >= '2025-01-01' }} {{ day == '2024-03-01' }}", "March 1, 2024 false true"),
        ("{{ row }}", r#"{"a":"3","b":"3","c":"0","rate":"15%","day":"March 1, 2024"}"#),
    ] {
        assert_eq!(intents(&read("in.xlsx", book.bytes(), Some(template))), [wanted; 2]);
    }
}

/// Amounts that show as `1`, and days of March 2024 and December 2023 that show with the day first.
fn formatted_rows() -> Vec<RowInput> {
    let row = |day| format!("<row><c s='1'><v>1.4</v></c><c s='2'><v>{day}</v></c></row>");
    let rows = table("amount|due") + &row(45352) + &row(45262);
    let book = Book { formats: vec!["0".into(), "dd/mm/yyyy".into()], ..Book::of(rows) };
    read("in.xlsx", book.bytes(), Some("{{ amount }}{{ due }}")).inputs().map(Result::unwrap).collect()
}

#[test]
fn a_groups_rows_and_keys_compute_with_stored_values() {
    let rows = formatted_rows();
    let keys = rows[0].select(&[("day", Expression::new("row['Due']").unwrap())]).unwrap();
    let source = "{{ day }} {{ day > '2024-01-01' }} {{ rows | sum(attribute='amount') }} \
                  {{ rows | sort(attribute='due') | map(attribute='due') | join(' ') }} {{ rows[0] }}";
    let members = Vec::from_iter(rows.iter().map(RowInput::to_member));
    let (_, text) = Template::new(Some(source)).unwrap().text_with_list(&keys, "rows", &members).unwrap();
    assert_eq!(text, r#"01/03/2024 true 2.8 02/12/2023 01/03/2024 {"amount":"1","due":"01/03/2024"}"#);
}

#[test]
fn a_formatted_cell_gives_its_stored_value() {
    let row = &formatted_rows()[0];
    assert_eq!([&row.unformatted("amount")[0], &row.unformatted("due")[0]], ["1.4", "2024-03-01"]);
}

#[test]
fn two_rows_share_only_the_stored_values_that_are_equal() {
    let rows = formatted_rows();
    let agreed = rows[0].agreeing_with(&rows[1]).unwrap();
    assert_eq!(Expression::new("amount * 2").unwrap().value(&agreed).unwrap().get(), "2.8");
    assert!(agreed.unformatted("due").is_empty());
}
