use super::*;

#[test]
fn init_writes_a_config_that_works_and_never_overwrites() {
    let project = Project::empty();
    convoke(&project, "check", 2).says(&["convoke init"]);
    convoke(&project, "init", 0);
    convoke(&project, "check", 0);
    assert!(convoke(&project, "run hello --agent lead", 0).out.contains("scripted"));
    assert!(project.read(".convoke/.gitignore").contains("/loom.db*"));
    project.write("convoke.toml", "# mine");
    convoke(&project, "init", 2).says(&["already there"]);
    assert_eq!(project.read("convoke.toml"), "# mine");
}

#[test]
fn check_lists_agents_and_only_warns_of_a_missing_key() {
    let mock = MockProvider::start(echo);
    let worker = agent("worker", "enable_tools = ['grep']", "max_turns = 7\ntimeout = '90s'");
    let project = Project::with_settings(&mock, &worker, "api_key_env = 'ABSENT_KEY'", "");
    let printed = convoke(&project, "check", 0);
    printed.says(&["warning", "ABSENT_KEY"]);
    for part in ["worker", &mock.base_url(), "done, grep", "max_turns = 7", "1m 30s"] {
        assert!(printed.out.contains(part), "no {part:?} in:\n{}", printed.out);
    }
    assert!(!project.path().join(".convoke").exists());
}

#[test]
fn the_demo_ignores_the_config_and_leaves_nothing() {
    let project = Project::empty();
    project.write("convoke.toml", "not toml");
    let out = finish(command(&project, "demo").env("TMPDIR", project.path()).spawn().unwrap(), 0).out;
    assert_eq!(out.matches("✓ triager").count(), 8, "{out}");
    for part in ["scripted", "--model", "Billing refunds the second charge", "No rule covers this"] {
        assert!(out.contains(part), "no {part:?} in:\n{out}");
    }
    assert_eq!(project.path().read_dir().unwrap().count(), 1);
}

#[test]
fn the_demo_takes_a_real_model() {
    let (mock, project) = scene(0, |_| say("All triaged."));
    let out = convoke(&project, "demo --model m", 0).out;
    assert!(out.contains("All triaged.") && !out.contains("scripted"), "{out}");
    assert!(mock.requests()[0].tools().contains("call_agent_batch"));
}

#[test]
fn init_puts_the_schema_where_its_config_says() {
    let project = Project::empty();
    project.write("team/.keep", "");
    convoke(&project, "init --config team/agents.toml", 0).says(&["convoke.schema.json"]);
    let config = project.read("team/agents.toml");
    let schema = format!("team/{}", config.lines().next().unwrap().strip_prefix("#:schema ").unwrap());
    assert_eq!(project.read(&schema), convoke(&project, "schema", 0).out);
    project.write(&schema, "mine");
    convoke(&project, "init --config team/more.toml", 0);
    assert_eq!(project.read(&schema), "mine");
}

#[test]
fn it_says_its_version() {
    let version = convoke(&Project::empty(), "--version", 0).out;
    assert_eq!(version, format!("convoke {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let project = Project::empty();
    project.write("convoke.toml", "not toml");
    project.write("script", convoke(&project, "completions bash", 0).out);
    let complete = r#"source ./script; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _convoke convoke "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}""#;
    for (typed, completed) in
        [("ba", "batch"), ("batch --temp", "--template --template-file"), ("run --log-format j", "json")]
    {
        let mut bash = project.command("bash");
        bash.args(["-c", complete, "bash", "convoke"]).args(typed.split(' ')).stdout(Stdio::piped());
        assert_eq!(finish(bash.spawn().unwrap(), 0).out.trim_end(), completed);
    }
}

#[test]
fn other_shells_get_a_script_too() {
    let project = Project::empty();
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(convoke(&project, &format!("completions {shell}"), 0).out.contains("max-cost"), "{shell}");
    }
    convoke(&project, "completions csh", 2).says(&["bash", "zsh"]);
}

#[test]
fn check_shows_the_wards_that_a_delegate_gets_under_each_lead() {
    let calls = |id: &str| format!("enable_tools = ['call_agent']\ndelegates = ['{id}']");
    let agents = [
        agent("boss", &calls("lead"), "max_depth = 2\nread_only = true"),
        agent("shallow", &calls("lead"), ""),
        agent("lead", &calls("worker"), "max_turns = 5"),
        agent("worker", "", "max_turns = 100\nmax_depth = 0"),
    ];
    let listed = convoke(&Project::new(&MockProvider::start(echo), &agents.concat()), "check", 0).out;
    for line in [
        "under      lead: max_turns = 5\n",
        "boss > lead: max_turns = 5, read_only = true\n",
        "shallow > lead: never called",
    ] {
        assert!(listed.contains(line), "no {line:?} in: {listed}");
    }
}
