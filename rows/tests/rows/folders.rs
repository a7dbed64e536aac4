//! A folder or a glob, with a row for each file.

use std::{fs, path::Path};

use convoke_domain::Outcome;
use convoke_rows::{Input, InputError, Output, OutputError, Source, Written};
use tempfile::TempDir;

use crate::{intents, options, write_all};

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn read(folder: &Path, glob: &str) -> Result<Input, InputError> {
    let mut options = options(Some("{{ path }}={{ content }}"));
    options.loom = Some(folder.join("work.db"));
    Input::read(Source::Path(folder.join(glob)), &options)
}

fn rows(folder: &TempDir, glob: &str) -> Vec<String> {
    let prefix = format!("{}/", folder.path().display());
    intents(&read(folder.path(), glob).unwrap()).iter().map(|row| row.replace(&prefix, "")).collect()
}

#[test]
fn each_text_file_is_a_row_in_the_order_of_their_names() {
    let folder = folder(&[
        ("b.md", b"\xef\xbb\xbfone\r\ntwo"),
        ("a/z.rs", b"\xff\xfez\0"),
        ("c.rs", "café".as_bytes()),
        ("[1].md", b"line"),
    ]);
    assert_eq!(rows(&folder, ""), ["[1].md=line", "a/z.rs=z", "b.md=one\ntwo", "c.rs=café"]);
    assert_eq!(rows(&folder, "*.rs"), ["c.rs=café"]);
    assert_eq!(rows(&folder, "**/*.{rs,py}"), ["a/z.rs=z", "c.rs=café"]);
    let mut options = options(None);
    options.limit = Some(1);
    assert_eq!(
        intents(&Input::read(Source::Path(folder.path().join("[1].md")), &options).unwrap()),
        ["line"]
    );
}

#[test]
fn what_is_left_out_is_named() {
    let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n", "A".repeat(64));
    let folder = folder(&[
        ("a.txt", b"a"),
        (".env", b"KEY=1"),
        ("id", key.as_bytes()),
        (".github/ci.yml", b"ci"),
        (".git/config", b"git"),
        ("work.db", b"loom"),
        ("work.db-wal", b"loom"),
        ("logo.png", b"\x89PNG\r\n"),
        ("data.bin", b"ab\0cd"),
        ("empty.txt", b" \n"),
    ]);
    assert_eq!(rows(&folder, ""), ["a.txt=a"]);
    let notes = read(folder.path(), "").unwrap().notes().join("\n");
    for words in ["as secret", "as hidden", "as not text", "as empty"] {
        assert!(notes.contains(words), "{notes}");
    }
    assert_eq!(rows(&folder, "**/.*/*"), [".github/ci.yml=ci"]);
    assert!(read(folder.path(), ".e*").unwrap_err().to_string().contains("as secret"));
    assert!(read(folder.path(), "*.nope").unwrap_err().to_string().contains("no text file"));
    assert!(read(folder.path(), "[a").unwrap_err().to_string().contains("not a valid glob"));
}

#[cfg(unix)]
#[test]
fn links_are_not_followed() {
    let (outside, folder) = (folder(&[("private.txt", b"p")]), folder(&[("a.txt", b"a")]));
    std::os::unix::fs::symlink(outside.path(), folder.path().join("folder")).unwrap();
    std::os::unix::fs::symlink(outside.path().join("private.txt"), folder.path().join("file")).unwrap();
    assert_eq!(rows(&folder, ""), ["a.txt=a"]);
}

#[test]
fn what_git_ignores_is_left_out_unless_nothing_else_was_asked_for() {
    let folder = folder(&[(".gitignore", b"*.log\n"), ("a.txt", b"a"), ("b.log", b"b")]);
    assert_eq!(rows(&folder, ""), ["a.txt=a"]);
    assert_eq!(rows(&folder, "*.log"), ["b.log=b"]);
}

#[test]
fn results_in_the_folder_replace_no_input_and_become_none() {
    let folder = folder(&[("a.csv", b"a")]);
    for name in
        ["out.csv", "out.jsonl", "out.tsv", "out.json", "out.csv.gz", "out.csv", "out.json", "out.csv.gz"]
    {
        let input = read(folder.path(), "").unwrap();
        assert_eq!(input.len(), 1);
        let refused = Output::create(Some(&folder.path().join("a.csv")), &input, &Default::default());
        assert!(matches!(refused, Err(OutputError::IsInput(_))));
        let mut output =
            Output::create(Some(&folder.path().join(name)), &input, &Default::default()).unwrap();
        write_all(&mut output, &input, [Outcome::terminated("fine".into())]);
        assert_eq!(output.finish().unwrap(), Written::Whole);
    }
}

#[test]
fn a_folder_with_brackets_in_its_name_is_no_wildcard() {
    let folder = folder(&[("d/[id]/page.tsx", b"a"), ("d/i/page.tsx", b"b")]);
    assert_eq!(rows(&folder, "d/[id]/*.tsx"), ["d/[id]/page.tsx=a"]);
    assert_eq!(rows(&folder, "d/[ij]/*.tsx"), ["d/i/page.tsx=b"]);
}

#[test]
fn a_file_in_another_encoding_is_refused_and_its_flag_spares_the_others() {
    let folder = folder(&[("a.txt", "café".as_bytes()), ("b.txt", b"ok\ncaf\xe9")]);
    let error = read(folder.path(), "").unwrap_err().to_string();
    assert!(error.contains("b.txt, line 2") && error.contains("--encoding"), "{error}");
    let mut options = options(Some("{{ content }}"));
    options.encoding = Some("windows-1252".parse().unwrap());
    assert_eq!(
        intents(&Input::read(Source::Path(folder.path().into()), &options).unwrap()),
        ["café", "ok\ncafé"]
    );
}
