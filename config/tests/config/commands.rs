//! Command tools.

use crate::{AGENT, assert_says, load};

const TOOL: &str = "[tools.count]\ndescription = 'd'\n";
const PATH: &str = "parameters = { properties.path = { type = 'string' }, required = ['path'] }";

#[test]
fn agents_get_one_by_name_and_by_all() {
    for name in ["count", "all"] {
        let config = load(&format!("{AGENT}enable_tools = ['{name}']\n{TOOL}command = ['wc']")).unwrap();
        assert!(config.agent("a").unwrap().tools.contains(&"count".to_owned()));
    }
    let error = load(&format!("{AGENT}enable_tools = ['cuont']\n{TOOL}command = ['wc', '-l']"));
    assert_says(&error.unwrap_err(), &["`count`"]);
}

#[test]
fn a_bad_command_is_refused_at_its_line() {
    for (command, problem) in [
        ("'wc -l'", "must be a list"),
        ("[]", "must be a list"),
        ("['{path}']", "can't choose the program"),
        ("['wc', '{paht}']", "not one of the tool's `parameters`"),
        ("['wc', '--from={path}']", "inside an argument"),
        ("['wc', '{{ path }}']", "inside an argument"),
        ("['sh', '-c', 'wc {path}']", "inside an argument"),
        ("['/bin/bash', '-ec', '{path}']", "run as code"),
        ("['env', 'python3', '-c', '{path}']", "run as code"),
    ] {
        let error = load(&format!("{TOOL}command = {command}\n{PATH}")).unwrap_err();
        assert_says(&error, &["convoke.toml:3", problem]);
    }
}

#[test]
fn braces_that_name_no_parameter_are_text() {
    for command in
        ["['find', '{}']", "['awk', '{print $1}']", "['sh', '-c', 'path=$1; ls ${path}', '', '{path}']"]
    {
        load(&format!("{TOOL}command = {command}\n{PATH}")).unwrap();
    }
}

#[test]
fn a_bad_table_is_refused() {
    let optional = "parameters.properties.n.type = 'integer'";
    for (toml, problem) in [
        (TOOL.to_owned(), "has no `command`"),
        ("[tools.count]\ncommand = ['wc']".to_owned(), "has no `description`"),
        ("[tools.grep]\ncommand = ['rg']".to_owned(), "already a tool"),
        ("[tools.'a b']\ncommand = ['wc']".to_owned(), "can't name a tool"),
        ("[tools.architect]\ntimeout = '1s'".to_owned(), "is for a command"),
        (format!("{TOOL}command = ['wc']\nmemory_size = 20"), "no effect"),
        (format!("{TOOL}command = ['wc']\nreads_content = true\nread_only = false"), "also `read_only`"),
        (format!("{TOOL}command = ['wc']\nparameters.type = 'string'"), "schema of an object"),
        (format!("{TOOL}command = ['wc']\nparameters.path.type = 'string'"), "`path` is no keyword"),
        (format!("{TOOL}command = ['head', '-n', '{{n}}', 'log']\n{optional}"), "take its place"),
    ] {
        assert_says(&load(&toml).unwrap_err(), &[problem]);
    }
}
