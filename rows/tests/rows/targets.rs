//! Files, links and pipes.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use convoke_domain::{Outcome, RunResult};
use convoke_rows::{Input, Output, OutputError, Source, Written};

use crate::{options, read, run_id, write_all};

fn begun(path: &Path) -> Output {
    let input = read("in.txt", "a\n", None);
    let mut output = Output::create(Some(path), &input, &Default::default()).unwrap();
    write_all(&mut output, &input, [Outcome::terminated("new".into())]);
    output
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn descriptor(pipe: &impl AsRawFd) -> PathBuf {
    format!("/dev/fd/{}", pipe.as_raw_fd()).into()
}

#[test]
fn a_file_is_replaced_only_on_finish_and_keeps_its_permissions() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.jsonl");
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    let output = begun(&path);
    assert_eq!((fs::read_to_string(&path).unwrap(), names(folder.path()).len()), ("old".to_owned(), 1));
    assert_eq!(output.finish().unwrap(), Written::Whole);
    assert!(fs::read_to_string(&path).unwrap().contains("new"));
    assert_eq!((mode(&path), names(folder.path()).len()), (0o640, 1));
}

#[test]
fn a_new_file_behind_a_link_is_an_ordinary_file() {
    let folder = tempfile::tempdir().unwrap();
    let [link, real, ordinary] = ["link", "real", "ordinary"].map(|name| folder.path().join(name));
    symlink("real", &link).unwrap();
    fs::write(&ordinary, "").unwrap();
    assert_eq!(begun(&link).finish().unwrap(), Written::Whole);
    assert!(link.is_symlink() && fs::read_to_string(&real).unwrap().contains("new"));
    assert_eq!(mode(&real), mode(&ordinary));
}

#[test]
fn a_crashed_writers_draft_is_removed_and_a_live_ones_is_not() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(".out.convoke-dead00"), "half").unwrap();
    let live = File::create(folder.path().join(".out.convoke-live00")).unwrap();
    live.lock().unwrap();
    assert_eq!(begun(&folder.path().join("out")).finish().unwrap(), Written::Whole);
    assert_eq!(names(folder.path()), [".out.convoke-live00", "out"]);
}

#[test]
fn the_input_and_unwritable_paths_are_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::write(at("in.txt"), "a\n").unwrap();
    symlink("in.txt", at("soft")).unwrap();
    symlink("loop", at("loop")).unwrap();
    fs::hard_link(at("in.txt"), at("hard")).unwrap();
    let input = Input::read(Source::Path(at("in.txt")), &options(None)).unwrap();
    let refusal = |name| Output::create(Some(&at(name)), &input, &Default::default()).unwrap_err();
    for name in ["in.txt", "soft", "hard"] {
        assert!(matches!(refusal(name), OutputError::IsInput(_)), "{name}");
    }
    for name in [".", "new/", "missing/out", "in.txt/out", "loop"] {
        assert!(matches!(refusal(name), OutputError::Unwritable { .. }), "{name}");
    }
    assert_eq!(fs::read_to_string(at("in.txt")).unwrap(), "a\n");
}

#[test]
fn a_named_pipe_gets_lines_as_they_come_until_it_is_closed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let (mut output, line) = thread::scope(|scope| {
        let reader = scope.spawn(|| BufReader::new(File::open(&path).unwrap()).lines().next());
        (begun(&path), reader.join().unwrap().unwrap().unwrap())
    });
    assert!(line.contains("new"));
    let row = read("in.txt", "b\n", None).inputs().next().unwrap().unwrap();
    let closed = output.write(1, &row, &RunResult::new(run_id(), Outcome::failed("late")));
    assert!(matches!(closed, Err(OutputError::Closed)), "{closed:?}");
}

#[test]
fn a_file_that_the_shell_opened_is_appended_to() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(b"before\n").unwrap();
    assert_eq!(begun(&descriptor(&file)).finish().unwrap(), Written::Whole);
    assert!(fs::read_to_string(file.path()).unwrap().starts_with("before\n{\"index\":0"));
}

#[test]
fn a_pipes_digest_covers_all_of_it_whatever_the_limit() {
    let digest = |last: &str, limit| {
        let (reader, mut writer) = io::pipe().unwrap();
        let content = format!("{}{last}", format!("{}\n", "word ".repeat(200)).repeat(400));
        thread::spawn(move || writer.write_all(content.as_bytes()));
        let mut options = options(None);
        options.limit = limit;
        Input::read(Source::Path(descriptor(&reader)), &options).unwrap().digest().unwrap().to_owned()
    };
    assert_eq!(digest("a", Some(1)), digest("a", None));
    assert_ne!(digest("a", Some(1)), digest("b", Some(1)));
}
