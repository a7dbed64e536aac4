//! The command line and the Python package are built on the public API alone.

use std::{fs, path::PathBuf};

#[test]
fn neither_front_end_names_an_inner_crate() {
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    let (mut paths, mut files) = (vec![root.join("src/cli"), root.join("python/src")], 0);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let source = fs::read_to_string(&path).unwrap();
        let is_inner = |rest: &str| rest.trim_start_matches(char::is_alphabetic).starts_with("::");
        assert!(!source.split("convoke_").skip(1).any(is_inner), "{}", path.display());
        files += 1;
    }
    assert!(files > 50);
}
