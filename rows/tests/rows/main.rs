//! A batch's files, read and written through the crate's public interface.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cells;
mod choosing;
mod doubts;
mod expressions;
mod folders;
mod fuzz;
mod headers;
mod json;
mod mistakes;
mod number_formats;
mod output;
mod properties;
mod reading;
#[cfg(unix)]
mod targets;
mod templates;
mod typed;
mod workbooks;
mod xlsx;

use std::fs;

use convoke_domain::{Outcome, RunId, RunResult};
use convoke_rows::{Input, InputError, Output, ReadOptions, Source};

fn options(template: Option<&str>) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.template = template.map(str::to_owned);
    options
}

fn read_with(name: &str, content: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Input, InputError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, content).unwrap();
    Input::read(Source::Path(path), options)
}

fn read(name: &str, content: impl AsRef<[u8]>, template: Option<&str>) -> Input {
    read_with(name, &content, &options(template))
        .unwrap_or_else(|error| panic!("{error}\nin {:?}", String::from_utf8_lossy(content.as_ref())))
}

/// A skipped row's is empty.
fn intents(input: &Input) -> Vec<String> {
    input.intents().map(|intent| intent.unwrap().unwrap_or_default()).collect()
}

fn lines(input: &Input) -> Vec<u64> {
    input.inputs().map(|row| row.unwrap().line().unwrap()).collect()
}

fn inputs(input: &Input) -> Vec<String> {
    input.inputs().map(|row| row.unwrap().as_json().to_owned()).collect()
}

fn write_all(output: &mut Output, input: &Input, outcomes: impl IntoIterator<Item = Outcome>) {
    for (index, (row, outcome)) in input.inputs().zip(outcomes).enumerate() {
        output.write(index, &row.unwrap(), &RunResult::new(run_id(), outcome)).unwrap();
    }
}

fn run_id() -> RunId {
    "0".repeat(26).parse().unwrap()
}
