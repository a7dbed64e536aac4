//! `convoke import`.

use super::*;

fn import(edn: &str, status: i32) -> (Project, Printed) {
    let project = Project::empty();
    project.write("config.edn", edn);
    let printed = convoke(&project, "import config.edn", status);
    (project, printed)
}

/// What `edn` becomes, which `check` has passed.
fn imported(edn: &str) -> (Project, Printed) {
    let (project, printed) = import(edn, 0);
    project.write("convoke.toml", &printed.out);
    convoke(&project, "check", 0);
    (project, printed)
}

#[track_caller]
fn assert_has(text: &str, pieces: &[&str]) {
    pieces.iter().for_each(|piece| assert!(text.contains(piece), "no {piece:?} in: {text}"));
}

#[test]
fn agents_tools_and_settings_carry_over() {
    let (_, printed) = imported(
        r#"; mine
        {:allowed-directories ["."] :cljfmt false :prompts {} :enable-tools [:bash :grep]
         :tools-config {:dispatch_agent {:model :google/flash :memory-size 40} :bash {:default-timeout-ms 5}}
         :agents [{:id :smith :name "the smith" :description "d" :system-message "s" :context ["config.edn"]
                   :memory-size false :track-file-changes false :colour :red :disable-tools nil
                   :enable-tools [:LS "clojure-eval" :clojure_edit :clojure_edit_replace_sexp
                                  :clojure_inspect_project :think]}
                  {:id :the_smith :model :nowhere/m :enable-tools :all :disable-tools [:LS]}]} ; the end"#,
    );
    assert_has(
        &printed.out,
        &[
            r#"enable_tools = ["ls", "clojure_eval", "code_edit", "code_replace", "inspect_project"]"#,
            "[mcp]\nenable_tools = [\"bash\"]",
            "[tools.dispatch_agent]\nmodel = \"gemini/flash\"\nmemory_size = 40",
            "memory_size = false\ntrack_file_changes = false",
            "name = \"the_smith-2\"",
            "enable_tools = [\"all\", \"clojure_eval\"]\ndisable_tools = [\"ls\"]",
        ],
    );
    printed.says(&[
        ":cljfmt",
        ":prompts",
        ":default-timeout-ms",
        ":colour",
        ":think",
        "JavaScript",
        ":nowhere/m",
    ]);
}

#[test]
fn models_get_providers_and_no_key_is_copied() {
    let (_, printed) = imported(
        r#"{:models {:openai/plain {:model-name "p" :api-key [:env "OPENAI_API_KEY"] :temperature 1/2 :top-p 0.9}
                     :anthropic/own {:model-name "o" :api-key "hunter2" :timeout 1500
                                     :thinking {:enabled true :budget-tokens 2000}}
                     :work/far {:provider :openai :model-name [:env "NAME"] :base-url [:env "URL"]}
                     :openai/leaky {:model-name "l" :base-url "http://me:hunter2@127.0.0.1/v1"}
                     :other/lost {:model-name "x" :api-key "hunter2"}}}"#,
    );
    assert_has(
        &printed.out,
        &[
            "provider = \"openai\"\nname = \"p\"\ntemperature = 0.5",
            "top_p = 0.9",
            "timeout = \"1500ms\"\nkind = \"anthropic\"\napi_key_env = \"ANTHROPIC_OWN_API_KEY\"",
            "budget_tokens = 2000",
            "[providers.openai-far]\nbase_url = \"https://fill-this-in.invalid/v1\"",
        ],
    );
    printed.says(&["set ANTHROPIC_OWN_API_KEY", "comes from URL", ":other/lost is left out"]);
    assert!(!format!("{}{}", printed.out, printed.err).contains("hunter2"));
}

#[test]
fn text_arrives_as_it_was_written() {
    let text = "a \"\"\" b \x27\x27\x27 \\n\n[agents.x]\t é 🙂 \u{1b}[31m \\";
    let edn = text.replace('\\', "\\\\").replace('"', "\\\"");
    let (project, _) =
        imported(&format!(r#"{{:agents [{{:id :a.b/c :description "d" :system-message "{edn}"}}]}}"#));
    let config = convoke::Convoke::builder().directory(project.path()).environment([("A", "")]).read_config();
    assert_eq!(config.unwrap().agent("a.b/c").unwrap().system_message.as_deref(), Some(text));
}

#[test]
fn a_path_that_is_not_there_is_kept_with_a_warning() {
    let (_, printed) = import(r#"{:allowed-directories ["." "lib"]}"#, 0);
    assert_has(&printed.says(&["`lib`, which this folder lacks"]).out, &[r#"[".", "lib"]"#]);
}

#[test]
fn bad_input_is_a_clear_error() {
    let deep = "[".repeat(200_000);
    let closed = format!("{{:agents {deep}{}}}", "]".repeat(200_000));
    let cases = [
        ("", "ends too soon"),
        ("{:agents [\n", "ends too soon"),
        (&deep, "invalid EDN"),
        (&closed, "must be a map"),
        ("{:a 1\n :api-key \"hunter2\" ]}", "config.edn:2:"),
        ("{:a 1} :agents []}", "more after the map"),
        ("[1]", "the file must be a map"),
        ("{:agents [{:id :a} {:id :a}]}", "agent number 2 has no :id of its own"),
        ("{:agents [{:id :a :memory-size -1}]}", "agent :a :memory-size must be a whole number"),
    ];
    for (edn, words) in cases {
        let (_, printed) = import(edn, 2);
        assert!(printed.says(&[words]).out.is_empty() && !printed.err.contains("hunter2"));
    }
    convoke(&Project::empty(), "import none.edn", 2).says(&["can't read"]);
}
