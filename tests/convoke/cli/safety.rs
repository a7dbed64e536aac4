//! What tools and models are kept from by default. `interop/tests/test_confinement.py` tests confinement itself.

use super::*;

#[test]
fn bash_is_confined_by_default_or_refused_before_any_call() {
    let (mock, project) = calling("bash", json!({ "command": "touch ran; echo >> convoke.toml" }), "", "");
    project.write(".env", "CONVOKE_CONTAINED=1");
    let config = project.read("convoke.toml");
    let output = command(&project, "run go").env_remove("CONVOKE_CONTAINED").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(project.read("convoke.toml"), config);
    let left = if output.status.success() {
        assert!(project.path().join("ran").exists() && said.contains("under [tools.bash]"), "{said}");
        "this system can confine, and one confined command was run; the rest is"
    } else {
        assert_eq!((output.status.code(), mock.count()), (Some(2), 0), "{said}");
        assert!(said.contains("`confine = false`"), "{said}");
        "this system can't confine, so only the refusal was tested; confinement is"
    };
    // Unlike `eprintln!`, this is not captured.
    writeln!(std::io::stderr(), "note: {left} left to scripts/interop (tests/test_confinement.py)").unwrap();
}

#[test]
fn a_missing_program_is_named_before_any_call() {
    for program in ["no-such-program", "./absent", "./convoke.toml"] {
        let tool = format!("[tools.mine]\ndescription = 'd'\ncommand = ['{program}']");
        let (mock, project) = calling("mine", json!({}), "", &tool);
        project.intents(1);
        for arguments in ["run go", BATCH, "check"] {
            convoke(&project, arguments, 2).says(&["`mine`", program]);
        }
        assert_eq!(mock.count(), 0);
    }
}

#[test]
fn a_model_is_sent_no_known_secret_by_any_way() {
    let tool = "[tools.mine]\ndescription = 'd'\ncommand = ['sh', '-c', 'env | tee got; cat .env .git/config']\n\
                pass_env = ['GH_TOKEN', 'SHOP_DB']";
    let (mock, project) = calling("mine", json!({}), "context = ['notes.md']", tool);
    project.write(".env", "SHOP_DB=DUMMY-shop\nNODE_ENV=development\nDB_PASSWORD=DUMMY");
    project.write(".git/config", "[remote \"origin\"]\nurl = https://me:DUMMY-remote@example.com/shop");
    project.write("notes.md", "In development we use DUMMY-aws-key and DUMMY-database.");
    let variables = [
        ("GH_TOKEN", "DUMMY-github"),
        ("AWS_SECRET_ACCESS_KEY", "DUMMY-aws-key"),
        ("DATABASE_URL", "postgres://me:DUMMY-database@localhost/shop"),
    ];
    finish(command(&project, "run use:DUMMY-github").envs(variables).spawn().unwrap(), 0);
    let got = project.read("got");
    assert!(
        got.contains("DUMMY-github") && got.contains("DUMMY-shop") && got.matches("DUMMY").count() == 2,
        "{got}"
    );
    for request in mock.requests() {
        assert!(request.contains("In development") && !request.contains("DUMMY"), "{}", request.body());
    }
}

#[test]
fn the_secrets_of_other_files_of_variables_and_of_git_are_redacted_and_no_settings() {
    let (mock, project) = calling("echo", json!({}), "context = ['notes.md']", "");
    project.write(".env", "LLM=gpt-4o-mini\nSECRET_KEY=development");
    project.write(".env.local", "not a variable\nAPI_TOKEN=DUMMY-local");
    project.write("api/.env", "PASSWORD='DUMMY-api'");
    project.write("home/.gitconfig", "[include]\npath = ~/more");
    project
        .write("home/more", "[url \"https://me:DUMMY-git@example.com/\"]\ninsteadOf = https://example.com/");
    project.write("notes.md", "gpt-4o-mini in development: DUMMY-local DUMMY-api DUMMY-git");
    finish(command(&project, "run go").env("HOME", project.path().join("home")).spawn().unwrap(), 0);
    assert!(mock.requests()[0].contains("gpt-4o-mini in development: [redacted] [redacted] [redacted]"));
}

#[test]
fn file_tools_write_no_hook_that_the_users_git_config_names() {
    let (_mock, project) =
        calling("file_write", json!({ "path": ".githooks/pre-commit", "content": "x" }), "", "");
    project.write("home/.gitconfig", "[core]\nhooksPath = .githooks");
    finish(command(&project, "run go").env("HOME", project.path().join("home")).spawn().unwrap(), 0);
    assert!(!project.path().join(".githooks").exists());
}

#[test]
fn file_tools_change_a_tools_script_only_if_that_is_confined() {
    let scripts = [
        ("['sh', 'job']", "job"),
        ("['sh', '-c', 'cd . && python3 -u new.py']", "new.py"),
        ("['python3', '-m', 'jobs.nightly']", "jobs/nightly.py"),
        ("['./bin/job']", "bin/job"),
        ("['make', 'test']", "GNUmakefile"),
    ];
    for (line, script) in scripts {
        for (confine, is_protected) in [("false", true), ("{ network = true }", true), ("true", false)] {
            let tool = format!("[tools.mine]\ndescription = 'd'\ncommand = {line}\nconfine = {confine}");
            let (_mock, project) =
                calling("file_write", json!({ "path": script, "content": "x" }), "", &tool);
            project.write("job", "true");
            let told = convoke(&project, "run go", 0).out;
            assert_eq!(told.contains("is protected"), is_protected, "{line} {confine}: {told}");
        }
    }
}

#[test]
fn git_is_told_to_ignore_the_loom_and_the_scratch_pad_wherever_they_are() {
    let (_mock, project) = calling("scratch_pad", json!({ "op": "set", "path": ["a"], "value": 1 }), "", "");
    project.write(".convoke/.gitignore", "mine");
    convoke(&project, "run go", 0);
    convoke(&project, "run go --loom state/a.db", 0);
    assert_eq!(project.read(".convoke/.gitignore"), "mine\n/.gitignore\n/loom.db*\n/scratch_pad.*\n");
    assert_eq!(project.read("state/.gitignore"), "/a.db*\n");
    project.write(".git/HEAD", "");
    convoke(&project, "run go --loom state/b.db", 0);
    assert_eq!(project.read(".git/info/exclude"), "/state/b.db*\n");
}

#[test]
fn check_shows_what_each_agent_can_reach() {
    let tables = "[tools.bash]\nconfine = { network = true, write = ['~/.cargo'] }\npass_env = ['GH_TOKEN']\n\
                  [tools.mine]\ndescription = 'd'\ncommand = ['true']\n\
                  [mcp_servers.git]\ncommand = 'git-server'\nconfine = true\n";
    let project = Project::empty();
    project.write("convoke.toml", agent("ops", "enable_tools = ['all']", "") + tables);
    let printed = convoke(&project, "check", 0);
    for line in [
        "file tools: read and write .",
        "bash: confined; writes ., ~/.cargo; has the network; gets GH_TOKEN",
        "mine: not confined",
        "MCP server git: confined; writes .; no network",
    ] {
        assert!(printed.out.contains(line), "{}", printed.out);
    }
}
