//! A bad input is refused with its line and its cause.

use crate::{options, read_with};

#[track_caller]
fn refused(name: &str, content: impl AsRef<[u8]>, line: Option<u64>, cause: &str) {
    let error = read_with(name, content, &options(None)).unwrap_err();
    assert_eq!(error.line(), line, "{error}");
    assert!(error.to_string().contains(name) && error.to_string().contains(cause), "{error}");
}

#[test]
fn tables() {
    refused("in.csv", "id,intent,id\n1,a,2\n", Some(1), "two columns are named `id`");
    refused("in.csv", "id,intent\n1,a\n\u{feff}id,intent\n2,b\n", Some(3), "header is repeated");
    refused("in.csv", "id,intent\n1,a\nID, Intent\n", Some(3), "header is repeated");
    refused("in.csv", "id,intent\n1,\"a\nb\"\n2,\"open\n3,c\n", Some(4), "quote");
    refused("in.csv", "id,intent\n1,\"open\n2,\"b, c\"\n", Some(2), "quote");
    refused("in.csv", "id,intent\r1,a\r2,b, c\r", Some(3), "3 cells");
    refused("in.csv", "id,intent\n1,\n2, \n", None, "no row has anything to ask");
    refused("in.csv", "id,long text\n1,a b\n", Some(2), "row[\"long text\"]");
    refused("in.csv", "id,intent\n", Some(1), "no rows");
}

#[test]
fn json() {
    let good = "{\"intent\": \"a\"}\n".repeat(9000);
    refused("in.jsonl", format!("{good}{{\"intent\": oops}}\n"), Some(9001), "expected value");
    refused("in.jsonl", format!("\"a\"\n{{\"intent\": \"b\"\n{good}"), Some(2), "on line 3");
    refused("in.jsonl", "\"a\"\n{\"intent\": \"cut\n\"b\"\n", Some(2), "inside a string");
    refused("in.jsonl", "{\"intent\": \"a\", \"intent\": \"b\"}", Some(1), "two columns");
    refused("in.jsonl", "{\"intent\": \"\\ud83d\"}", Some(1), "surrogate");
    refused("in.jsonl", "{'intent': 'a'}", Some(1), "Python");
    refused("in.json", "[\"a\",\n7]", Some(2), "object or a string");
    refused("in.json", "[\"a\",\n\"b\"", Some(2), "closing `]`");
    refused("in.json", "{\"data\": {\"all\": [\"a\"]}}", Some(1), "--rows");
}

#[test]
fn what_is_not_text() {
    refused("in.csv", "", None, "no rows");
    refused("in.json", "[]", None, "no rows");
    refused("in.xlsx", b"PK\x03\x04rest", None, "damaged");
    refused("in.parquet", b"PAR1\x15\x04", None, "Parquet");
    refused("in.csv.gz", b"\x1f\x8b\x08cut", None, "can't be read");
    refused("in.bin", b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0", Some(1), "binary");
    refused("in.txt", b"caf\xc3\xa9\nna\xc3\xafve\ncut \xc3\n", Some(3), "not valid UTF-8");
    refused("in.txt", b"caf\xc3\xa9\n\xe9 \xe8 \xe0\n", Some(2), "not valid UTF-8");
    refused("in.txt", b"\xe5e,g\x9e\x8an0\xc60\xad0\xb90\xc80\n\0", Some(1), "--encoding");
    refused("in.txt", b"ok\n\xef\xf0\xe8\xe2\xe5\xf2\n", Some(2), "--encoding");
}

#[test]
fn limits() {
    let huge = "x".repeat((16 << 20) + 1);
    refused("in.txt", format!("a\n{huge}"), Some(2), "16 MiB");
    refused("in.jsonl", format!("\"a\"\n\"{huge}\""), Some(2), "16 MiB");
    refused("in.jsonl", format!("{{\"a\":{}", "[".repeat(100_000)), Some(1), "64 levels");
    refused("in.jsonl", format!("{{{}", "\"a\":1,".repeat(16_001)), Some(1), "16000 columns");
    refused("in.csv", format!("a,intent\n{}\n", "x,".repeat(16_001)), Some(2), "16000 columns");
}
