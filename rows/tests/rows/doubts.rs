//! No text is lost or garbled without a word.

use convoke_rows::Quote;
use encoding_rs::{SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252, WINDOWS_1254};

use crate::{intents, lines, options, read, read_with};

const TEXT: Option<&str> = Some("{{ text }}");

#[test]
fn text_after_the_last_named_column_is_refused_or_noted() {
    for content in [
        "id,text,\n2,b,\n1,hello, world\n",
        "id,text,\n2,b\n1,Pay 1,000\n",
        "| id | text |\n|---|---|\n| 1 | a | b |\n",
    ] {
        assert_eq!(read_with("in.csv", content, &options(TEXT)).unwrap_err().line(), Some(3));
    }
    let input = read("in.csv", "id,text,\n1,a,\n2,b,seen\n3,c,seen\n", TEXT);
    let [note] = input.notes() else { panic!("{:?}", input.notes()) };
    assert!(note.contains("last named column") && note.ends_with("line 3 and 1 more"), "{note}");
}

#[test]
fn a_markdown_table_has_escaped_bars_and_no_quoting() {
    let table = "| a \\| b | text |\n|---|---|\n| 1 | a \\| b |\n| 2 | \"Hi |\n| 3 | bye\" |\n";
    assert_eq!(intents(&read("in.md", table, TEXT)), ["a | b", "\"Hi", "bye\""]);
    assert_eq!(intents(&read("in.csv", "text|id\nC:\\|1\n", TEXT)), ["C:\\"]);
}

#[test]
fn rows_that_stray_quotes_would_join_are_refused_until_a_flag_says_which() {
    for (name, content, texts) in [
        (
            "in.tsv",
            "id\ttext\n1\t\"Hello\n2\tworld\n3\the said hi\"\n",
            &["\"Hello", "world", "he said hi\""][..],
        ),
        ("in.csv", "text,id\n\"Hello,1\nscreen 15\",2\n", &["\"Hello", "screen 15\""]),
    ] {
        let mut options = options(TEXT);
        let error = read_with(name, content, &options).unwrap_err();
        assert!(error.line() == Some(2) && error.to_string().contains("--quote none"), "{error}");
        options.quote = Some(Quote::None);
        assert_eq!(intents(&read_with(name, content, &options).unwrap()), texts);
        options.quote = Some(Quote::Double);
        assert_eq!(read_with(name, content, &options).unwrap().len(), 1);
    }
    for sound in ["id,text\n1,\"Hello,\nPay 1,000.\nThanks, Bob\"\n", "\"id\",\"text\"\n1,\"a\n2,b\"\n"] {
        assert_eq!(read("in.csv", sound, TEXT).len(), 1);
    }
}

#[test]
fn other_encodings_are_refused_until_they_are_named() {
    for (encoding, text) in [
        (WINDOWS_1252, "“I’m fine”, l’été"),
        (WINDOWS_1250, "A fűtés nem működik"),
        (WINDOWS_1254, "Kartım çalışmıyor"),
        (WINDOWS_1251, "Да"),
        (SHIFT_JIS, "日本語"),
    ] {
        let content = format!("id,text\n1,\"{text}\"\n");
        let (bytes, mut options) = (encoding.encode(&content).0, options(TEXT));
        let error = read_with("in.csv", &bytes, &options).expect_err(text);
        assert!(error.line() == Some(2) && error.to_string().contains("--encoding windows-1252"), "{error}");
        options.encoding = Some(encoding.name().parse().unwrap());
        assert_eq!(intents(&read_with("in.csv", &bytes, &options).unwrap()), [text]);
        assert_eq!(intents(&read_with("in.csv", format!("\u{feff}{content}"), &options).unwrap()), [text]);
    }
}

#[test]
fn what_a_named_encoding_lacks_is_refused() {
    for name in ["shift_jis", "utf-8"] {
        let mut options = options(None);
        options.encoding = Some(name.parse().unwrap());
        assert_eq!(read_with("in.txt", b"a\nb\x81\n", &options).unwrap_err().line(), Some(2));
    }
}

#[test]
fn every_row_of_one_column_keeps_its_place() {
    let input = read("in.csv", "text\na\n\"\"\n\n---\n```\n#N/A\n\"b\nc\"\nd\n", TEXT);
    assert_eq!(intents(&input), ["a", "", "---", "```", "", "b\nc", "d"]);
    assert_eq!((lines(&input), input.skipped()), (vec![2, 3, 5, 6, 7, 8, 10], 2));
}

#[test]
fn stray_quotes_in_one_column_are_refused_where_the_file_shows_them() {
    for rows in
        ["\"Great phone\nbad battery\nthe screen is 6\"\nfine", "\"Hello\nhe said hi\"\na \"fine\" day"]
    {
        let (content, mut options) = (format!("text\n{rows}\n"), options(TEXT));
        let error = read_with("in.csv", &content, &options).unwrap_err();
        assert!(error.line() == Some(2) && error.to_string().contains("--quote none"), "{error}");
        options.quote = Some(Quote::None);
        assert_eq!(
            intents(&read_with("in.csv", &content, &options).unwrap()),
            rows.lines().collect::<Vec<_>>()
        );
    }
    for sound in [
        "text\n\"line 1\nline 2\"\nfine, thanks\n",
        "text\n\"Hello,\nI am 42\"\nfine\n",
        "text\n\"Main Street\nFlat 4\"\n\"High Street\nLeeds\"\n",
        "text\r\n\"Main Street\nFlat 4\"\r\nfine\r\n",
    ] {
        assert_eq!(read("in.csv", sound, TEXT).len(), 2);
    }
}
