use crate::{AGENT, MODEL, assert_says, load, report};

const WARDS: &str = "[agents.a]\ndescription = 'd'\nsystem_message = 's'\n[agents.a.wards]\n";
const PROVIDER: &str = "[providers.ollama]\n";

/// Each case is a start of a file, a last line that is at fault, and what its error must say.
#[track_caller]
fn assert_refused(cases: &[(&str, &str, &str)]) {
    for (start, line, says) in cases {
        let error = load(&format!("{start}{line}\n")).expect_err(line);
        assert_says(&error, &[&format!("convoke.toml:{}:", start.lines().count() + 1), says]);
    }
}

#[test]
fn a_misplaced_key_is_sent_to_its_table() {
    assert_refused(&[
        (AGENT, "max_turns = 3", "move it under [agents.a.wards]"),
        (AGENT, "timeout = '1s'", "move it under [agents.a.wards]"),
        (AGENT, "max_turn = 3", "`max_turns`, which goes under [agents.a.wards]"),
        (AGENT, "temperature = 1", "under [models.NAME]"),
        (AGENT, "default_model = 'x'", "top of the file"),
        (WARDS, "enable_tools = []", "move it under [agents.a]"),
        (MODEL, "input = 1", "under [models.fast.price]"),
        (MODEL, "timeout = '1s'", "under [agents.NAME.wards]"),
        (PROVIDER, "max_tokens = 1", "under [models.NAME]"),
        ("", "max_turns = 3", "under [agents.NAME.wards]"),
        ("", "[wards]", "[agents.NAME.wards]"),
        ("[agents.wards]\n", "max_turns = 3", "under [agents.NAME.wards]"),
        ("[agents]\n", "description = 'd'", "[agents.NAME]"),
        ("", "[[agents]]", "[agents.NAME]"),
    ]);
}

#[test]
fn a_slip_gets_the_nearest_name() {
    assert_refused(&[
        (AGENT, "enable-tools = []", "did you mean `enable_tools`?"),
        (AGENT, "instructions = ''", "did you mean `system_message`?"),
        (AGENT, "zzz = 1", "choose from `description`"),
        (AGENT, "enable_tools = ['read_fiel']", "did you mean `read_file`?"),
        (AGENT, "disable_tools = ['grpe']", "did you mean `grep`?"),
        (AGENT, "delegates = ['b']", "choose from `a`"),
        (AGENT, "model = 'opnai/x'", "did you mean `openai`?"),
        (&format!("{MODEL}{AGENT}"), "model = 'fats'", "did you mean `fast`?"),
        ("[models.m]\nname = 'n'\n", "provider = 'olama'", "did you mean `ollama`?"),
        ("", "[agent.a]", "did you mean `agents`?"),
        ("", "default_model = 'gpt-6-luna'", "`openai/gpt-6-luna`"),
        ("", "[providers.opneai]", "did you mean `openai`?"),
    ]);
}

#[test]
fn a_bad_value_is_refused() {
    assert_refused(&[
        (WARDS, "max_turns = 0", "at least 1"),
        (WARDS, "max_depth = -1", "at least 0"),
        (WARDS, "max_turns = '3'", "a whole number, not text"),
        (WARDS, "max_turns = 5_000_000_000", "too large"),
        (WARDS, "require_done_tool = 'yes'", "true or false"),
        (WARDS, "timeout = 90", "timeout = \"90s\""),
        (WARDS, "timeout = 'soon'", "not a duration"),
        (WARDS, "timeout = '0s'", "more than 0"),
        (WARDS, "timeout = '9999999y'", "ten years"),
        (WARDS, "max_cost_usd = 0", "more than 0"),
        (MODEL, "price = { input = nan, output = 1 }", "finite"),
        (MODEL, "price = { input = 1, output = -1 }", "0 or more"),
        (MODEL, "price = { input = 1 }", "has no `output`"),
        (MODEL, "price = 1", "must be a table"),
        (AGENT, "enable_tools = 'all'", "a list"),
        (AGENT, "disable_tools = ['done']", "can't be disabled"),
        (AGENT, "delegates = ['a']", "no tool to call them with"),
        (AGENT, "description = 'again'", "duplicate"),
        (PROVIDER, "base_url = 'localhost:8080/v1'", "http://"),
        (PROVIDER, "base_url = 'http://localhost:99999'", "port"),
        (PROVIDER, "base_url = 'http://localhost/v1/chat/completions'", "remove /chat/completions"),
        (PROVIDER, "kind = 'gemeni'", "did you mean `gemini`"),
        (PROVIDER, "max_concurrency = 0", "at least 1"),
        ("[providers.s]\nkind = 'scripted'\n", "base_url = 'http://localhost'", "no effect"),
        ("", "[agents.a]", "has no `description`"),
        ("", "allowed_directories = ['absent']", "not a folder"),
        ("", "default_model = fast", "invalid TOML"),
    ]);
}

#[test]
fn a_report_shows_the_line_and_underlines_the_fault() {
    let error = load(&format!("\u{feff}{AGENT}  max_turns = 3\n").replace('\n', "\r\n")).unwrap_err();
    assert_says(&error, &["convoke.toml:4:3: "]);
    let report = report(&error);
    for part in ["[convoke.toml:4:3]", "4 |   max_turns = 3", "  :   ^^^^^^^^^\n"] {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn a_file_cut_anywhere_loads_or_is_reported() {
    let whole =
        format!("{MODEL}price = {{ input = 1.5, output = 0x2 }}\n{AGENT}\"é\t\" = ['日本', \"\"\"\n\"\"\"]");
    for error in whole.char_indices().filter_map(|(cut, _)| load(&whole[..cut]).err()) {
        assert!(report(&error).contains("[convoke.toml:"), "{}", report(&error));
    }
}
