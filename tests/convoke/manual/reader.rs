//! Follows a page from top to bottom as its reader would, in a scratch folder and with the mock for OpenAI.

use std::process::Command;

use convoke_domain::Schema;
use convoke_testkit::{MockBatches, Project, Request, Response, agent, call, pdf, png, say};
use serde_json::{Value, json};

use super::page::{Block, Page};

const BINARY: &str = env!("CARGO_BIN_EXE_convoke");

/// What the pages take to be the reader's own.
const FILES: &[(&str, &str)] = &[
    ("tickets.csv", "id,text\n1,Where is my card?\n2,I was charged twice\n"),
    ("questions.txt", "Why is the sky blue?\n"),
    ("src/main.rs", "fn main() {}\n"),
    ("src/tool.py", "print(1)\n"),
    ("docs/a.md", "# A\n"),
    ("../data/.keep", ""),
    (".clojure-mcp/config.edn", r#"{:allowed-directories ["."]}"#),
];

pub struct Reader {
    pub mock: MockBatches,
    project: Project,
}

impl Reader {
    /// The README and the recipes start with no config. Other pages start with a `lead`, and a price.
    pub fn follow(page: &Page) -> Self {
        let reader = Self { mock: MockBatches::start(answer), project: Project::empty() };
        FILES.iter().for_each(|(name, content)| reader.write(name, content));
        reader.project.write("work/invoices/march.pdf", pdf(&["Total 1200.00"]));
        reader.project.write("work/invoices/taxi.png", png(64, b""));
        if page.name != "README.md" && !page.name.starts_with("docs/recipes/") {
            let model = "[models.m]\nprovider = 'openai'\nname = 'm'\nprice = { input = 1, output = 1 }\n";
            reader.write("convoke.toml", &format!("{model}{}", agent("lead", "", "")));
        }
        page.blocks.iter().filter(|block| block.is_run).for_each(|block| reader.take(block));
        reader
    }

    pub fn read(&self, name: &str) -> String {
        self.project.read(&format!("work/{name}"))
    }

    /// The command that an editor's settings start, if they start one.
    pub fn editor_command(&self, settings: &str) -> Option<Command> {
        let settings: Value = serde_json::from_str(settings).unwrap();
        let server = settings.get("mcpServers").or(settings.get("agent_servers"))?;
        let arguments = server["convoke"]["args"].as_array()?.iter();
        let mut command = self.command(BINARY);
        command.args(arguments.map(|argument| argument.as_str().unwrap().replace("/path/to/", "")));
        Some(command)
    }

    fn take(&self, block: &Block) {
        let Block { place, text, .. } = block;
        match (block.language.as_str(), &block.file) {
            (_, Some(name)) => self.write(name, text),
            ("sh", _) => self.shell(place, text),
            ("toml", _) => {
                let schema = Schema::new(serde_json::from_str(convoke_config::SCHEMA).unwrap()).unwrap();
                assert_eq!(schema.check(&toml::from_str(text).unwrap()), Ok(()), "{place}");
                self.write("convoke.toml", text);
                self.shell(place, "convoke check");
            }
            ("dotenv", _) => {
                self.write(".env", &self.filled_in(text));
                self.shell(place, "convoke check --connect");
            }
            ("json", _) => {
                assert!(serde_json::from_str::<Value>(text).is_ok(), "{place} is not JSON");
                self.editor_command(text).into_iter().for_each(|mut command| drop(run(place, &mut command)));
            }
            // Diagrams and messages; and doctests, which `blocks` makes sure of.
            ("text" | "rust", _) => {}
            // interop/tests/test_python_install.py runs these.
            ("python", _) => {}
            (other, _) => panic!("{place}: nothing runs `{other}`; put <!-- not run: WHY --> above it"),
        }
    }

    fn shell(&self, place: &str, script: &str) {
        let mut script = self.filled_in(script);
        if script.contains("RUN") {
            let printed =
                run(place, self.command(BINARY).args(["run", "Wander", "--agent", "lead", "--json"]));
            let id = serde_json::from_str::<Value>(&printed).unwrap()["run_id"].take();
            script = script.replace("RUN", id.as_str().unwrap());
        }
        let script = format!("{}{script}", include_str!("prelude.sh"));
        run(place, self.command("bash").env("CONVOKE", BINARY).args(["-c", &script]));
    }

    /// `text` with a key where the reader would put one, and the mock for a collector of traces.
    fn filled_in(&self, text: &str) -> String {
        text.replace("=…", "=the-readers-key").replace("http://localhost:4318", &self.mock.root())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.project.command(program);
        command.current_dir(self.project.path().join("work")).env("OPENAI_BASE_URL", self.mock.base_url());
        command
    }

    fn write(&self, name: &str, content: &str) {
        self.project.write(&format!("work/{name}"), content);
    }
}

fn run(place: &str, command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{place}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A model that delegates once if it can, takes three turns when told to wander, and answers in the shape asked for.
fn answer(request: &Request) -> Response {
    let parameters = |name: &str| {
        let mut tools =
            request.body()["tools"].as_array().into_iter().flatten().map(|tool| &tool["function"]);
        tools.find(|tool| tool["name"] == name).map(|tool| &tool["parameters"])
    };
    let (turns, format) = (request.said("assistant").len(), &request.body()["response_format"]);
    match (parameters("call_agent_batch"), parameters("done")) {
        _ if request.intent() == "Wander" && turns < 2 => call("wander", json!({})),
        (Some(batch), _) if turns == 0 => {
            let agent = &batch["properties"]["tasks"]["items"]["properties"]["agent"]["enum"][0];
            let tasks = ["Part one", "Part two"].map(|intent| json!({ "agent": agent, "intent": intent }));
            call("call_agent_batch", json!({ "tasks": tasks }))
        }
        _ if format.is_object() => say(instance(&format["json_schema"]["schema"]).to_string()),
        (_, Some(done)) => call("done", instance(done)),
        _ => say("an answer"),
    }
}

/// A value that matches `schema`.
fn instance(schema: &Value) -> Value {
    let kind = schema["type"].as_str().or(schema["type"][0].as_str());
    match (schema["enum"].get(0), schema["properties"].as_object(), kind) {
        (Some(first), ..) => first.clone(),
        (_, Some(fields), _) => fields.iter().map(|(name, field)| (name, instance(field))).collect(),
        (.., Some("array")) => json!([instance(&schema["items"])]),
        (.., Some("integer" | "number")) => json!(1),
        (.., Some("boolean")) => json!(true),
        _ => json!("an answer"),
    }
}
