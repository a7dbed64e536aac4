//! `--help`, and the command lines that are shown but can't be run here.

use std::process::Output;

use convoke_testkit::Project;

use super::page::pages;

fn help(arguments: &[String]) -> Output {
    Project::empty().command(env!("CARGO_BIN_EXE_convoke")).args(arguments).arg("--help").output().unwrap()
}

fn help_text(arguments: &[String]) -> String {
    String::from_utf8(help(arguments).stdout).unwrap()
}

/// The indented lines under the heading that begins with `heading`.
fn section<'a>(help: &'a str, heading: &str) -> Vec<&'a str> {
    let lines = help.lines().skip_while(|line| !line.starts_with(heading)).skip(1);
    lines.take_while(|line| !line.is_empty()).collect()
}

fn command_names() -> Vec<String> {
    let help = help_text(&[]);
    let entries = section(&help, "Commands:").into_iter().filter(|line| !line.starts_with("   "));
    let names = entries.map(|line| line.split_whitespace().next().unwrap().to_owned());
    let names: Vec<String> = names.filter(|name| name != "help").collect();
    assert!(names.contains(&"batch".to_owned()), "{help}");
    names
}

/// The arguments of each `convoke` in a line of shell.
fn invocations(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("this is not a whole line of shell: {line}"));
    let arguments = |command: &[String]| {
        let program = command.iter().position(|word| word == "convoke")?;
        let before = command[..program].last();
        let is_program = before.is_none_or(|word| word.contains('=') || word.ends_with(')'));
        let rest = command[program + 1..].iter().take_while(|word| !["<", ">"].contains(&word.as_str()));
        is_program.then(|| rest.cloned().collect())
    };
    words.split(|word| ["|", "&&", "&"].contains(&word.as_str())).filter_map(arguments).collect()
}

/// Flags are read in order, so a `--help` at the end is reached only if all before it are understood.
#[track_caller]
fn assert_understood(arguments: &[String], place: &str) {
    let output = help(arguments);
    assert!(output.status.success(), "{place}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_wrong_flag_or_value_is_noticed_before_help() {
    for line in ["convoke batch in.csv --templet x", "convoke prune --older-than soon", "convoke bach"] {
        assert!(!help(&invocations(line)[0]).status.success(), "{line}");
    }
}

#[test]
fn every_command_has_help_with_examples_that_are_understood() {
    for command in command_names().into_iter().map(|name| vec![name]).chain([vec![]]) {
        let help = help_text(&command);
        let examples: Vec<_> = section(&help, "Example").into_iter().flat_map(invocations).collect();
        assert!(examples.iter().any(|example| example.starts_with(&command)), "no example in:\n{help}");
        examples.iter().for_each(|example| assert_understood(example, &help));
    }
}

#[test]
fn the_commands_of_blocks_that_are_not_run_are_understood() {
    let blocks = pages().into_iter().flat_map(|page| page.blocks);
    for block in blocks.filter(|block| block.language == "sh" && !block.is_run) {
        for arguments in block.text.replace("\\\n", "").lines().flat_map(invocations) {
            assert_understood(&arguments, &block.place);
        }
    }
}
