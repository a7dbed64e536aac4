//! Tools that run a program: `[tools.bash]`, and the commands declared under `[tools.NAME]`.

use convoke_domain::{CommandArgument, CommandSettings, Permissions, ToolSpec, controls, text::suggest};
use serde_json::{Value, json};

use crate::{
    agents::{ALL, Scope},
    environment::Environment,
    error::Result,
    file::{Tables, Text, ToolTable},
    repl,
    source::Span,
};

const BASH: &str = "bash";
/// Set by the Docker image, which is itself the boundary, and in which the system can't confine.
const IN_CONTAINER: &str = "CONVOKE_CONTAINED";
/// Programs that run an argument as code, and the letter of the option that has them do so.
const INTERPRETERS: [(&[&str], char); 2] =
    [(&["sh", "bash", "dash", "zsh", "ksh", "fish", "python"], 'c'), (&["node", "perl", "ruby", "bb"], 'e')];

/// What `bash` may reach when the config does not say.
pub(crate) fn default_for_bash(env: &Environment) -> Permissions {
    // A `.env` comes with a project, and may be a stranger's.
    let is_contained =
        env.real().any(|(name, value)| name == IN_CONTAINER && matches!(&**value, "1" | "true"));
    if is_contained { Permissions::unconfined() } else { Permissions::confined() }
}

/// What `bash` may reach.
pub(crate) fn bash(scope: &Scope<'_>, tables: &Tables<ToolTable>) -> Result<Permissions> {
    let default = default_for_bash(scope.env);
    let Some((_, table)) = tables.iter().find(|(name, _)| name.get_ref() == BASH) else { return Ok(default) };
    if let Some(key) = table.first_command_key.clone().or_else(|| agent_key(table)) {
        let fix = "remove this, or give a tool of your own another name";
        let problem = "there is already a tool called `bash`, which takes only `confine` and `pass_env`";
        return Err(scope.source.error(key, problem, fix));
    }
    Ok(passing(table.confine.clone().unwrap_or(default), &table.pass_env))
}

pub(crate) fn passing(permissions: Permissions, pass_env: &[Text]) -> Permissions {
    pass_env.iter().map(Text::get_ref).fold(permissions, Permissions::pass_env)
}

/// The span of a key that only a specialist takes, if there is one.
pub(crate) fn agent_key(table: &ToolTable) -> Option<Span> {
    table.model.as_ref().map(Text::span).or(table.memory_size.as_ref().map(|size| size.span()))
}

/// A tool for each table that is not for a built-in one. `scope` has the tools that there are without them.
pub(crate) fn declared(scope: &Scope<'_>, tables: &Tables<ToolTable>) -> Result<Vec<CommandSettings>> {
    let is_built_in = |name: &str| name == BASH || controls::SPECIALISTS.contains(&name);
    let commands =
        tables.iter().filter(|(name, table)| !is_built_in(name.get_ref()) && !repl::is_settings(name, table));
    commands.map(|(name, table)| command(scope, name, table)).collect()
}

fn command(scope: &Scope<'_>, name: &Text, table: &ToolTable) -> Result<CommandSettings> {
    let id = name.get_ref().as_str();
    let refuse = |problem: String, fix: &str| Err(scope.source.error(name.span(), problem, fix));
    let is_taken = id == ALL || controls::is_reserved(id) || scope.tools.contains(&id);
    let Some((program, arguments)) = table.command.split_first() else {
        if is_taken || table.first_command_key.is_none() {
            let fix = suggest(id, controls::SPECIALISTS.into_iter().chain([BASH, controls::CLOJURE_EVAL]));
            let fix = format!("{fix} (a tool of your own needs a new name and a `command`)");
            return refuse(format!("`{id}` is not a tool that has settings"), &fix);
        }
        return refuse(
            format!("tool `{id}` has no `command`"),
            r#"add a line such as `command = ["make", "test"]`"#,
        );
    };
    if is_taken {
        return refuse(format!("there is already a tool called `{id}`"), "give this one another name");
    }
    if !controls::is_valid_name(id) {
        let fix = "use up to 64 letters, digits, _ and -, starting with a letter or _";
        return refuse(format!("{id:?} can't name a tool"), fix);
    }
    let Some(description) = &table.description else {
        return refuse(
            format!("tool `{id}` has no `description`"),
            r#"add a line such as `description = "What it does."`"#,
        );
    };
    if let Some(span) = agent_key(table) {
        return Err(scope.source.error(
            span,
            format!("`{id}` runs a command, so this has no effect"),
            "remove it",
        ));
    }
    if let Some(read_only) = table.read_only.as_ref().filter(|flag| table.reads_content && !flag.get_ref()) {
        let problem = "a tool that `reads_content` is also `read_only`";
        return Err(scope.source.error(read_only.span(), problem, "remove one of the two"));
    }
    let parameters = parameters(scope, table)?;
    let line = Line { scope, words: &table.command, parameters: &parameters };
    if let CommandArgument::Parameter(_) = line.word(0, program)? {
        return Err(scope.source.error(program.span(), "a model can't choose the program", "write its name"));
    }
    let arguments =
        (1..).zip(arguments).map(|(place, word)| line.word(place, word)).collect::<Result<_>>()?;
    Ok(CommandSettings {
        program: program.get_ref().clone(),
        arguments,
        spec: ToolSpec::new(id, description.get_ref(), parameters),
        timeout: table.timeout,
        read_only: table.read_only.as_ref().is_some_and(|flag| *flag.get_ref()),
        reads_content: table.reads_content,
        permissions: passing(table.confine.clone().unwrap_or_default(), &table.pass_env),
    })
}

fn parameters(scope: &Scope<'_>, table: &ToolTable) -> Result<Value> {
    let Some(written) = &table.parameters else { return Ok(json!({ "type": "object" })) };
    let schema = scope.schema(written, "`parameters`")?;
    // Parameters written outside `properties` would make a valid schema that constrains nothing.
    let is_bare = schema.get("properties").is_none()
        && schema.as_object().is_some_and(|keys| keys.values().any(|value| value.get("type").is_some()))
        && schema.get("additionalProperties").is_none();
    if is_bare || schema.get("type").is_some_and(|kind| kind != "object") {
        let fix = r#"write it like `{ properties.path = { type = "string" }, required = ["path"] }`"#;
        return Err(scope.source.error(written.span(), "`parameters` must be the schema of an object", fix));
    }
    Ok(schema)
}

/// A command's words, and the parameters that they may stand for.
struct Line<'a> {
    scope: &'a Scope<'a>,
    words: &'a [Text],
    parameters: &'a Value,
}

impl Line<'_> {
    fn word(&self, place: usize, word: &Text) -> Result<CommandArgument> {
        let text = word.get_ref();
        let refuse = |problem: String, fix: &str| Err(self.scope.source.error(word.span(), problem, fix));
        let is_name = |name: &&str| {
            let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
            (is_plain && name.starts_with(|c: char| c.is_alphabetic() || c == '_'))
                || self.names().any(|n| n == *name)
        };
        let Some(name) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).filter(is_name)
        else {
            return match self.names().find(|name| mentions(text, name)) {
                Some(name) => refuse(
                    format!("`{name}` can't be put inside an argument"),
                    &format!(
                        r#"make "{{{name}}}" an argument by itself; a shell script then reads it as "$1""#
                    ),
                ),
                None => Ok(CommandArgument::Literal(text.clone())),
            };
        };
        let Some(schema) = self.parameters["properties"].get(name) else {
            return refuse(
                format!("`{name}` is not one of the tool's `parameters`"),
                &suggest(name, self.names()),
            );
        };
        if self.is_code(place) {
            let fix = format!(r#"pass it as data: ["sh", "-c", 'program "$1"', "sh", "{{{name}}}"]"#);
            return refuse(format!("`{name}` would be run as code"), &fix);
        }
        let is_required =
            self.parameters["required"].as_array().is_some_and(|all| all.iter().any(|n| n == name));
        if !is_required && schema.get("default").is_none() && place + 1 < self.words.len() {
            let problem = format!("when `{name}` is left out, the next argument would take its place");
            return refuse(problem, "list it in `required`, give it a `default`, or put it last");
        }
        Ok(CommandArgument::Parameter(name.to_owned()))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.parameters["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str())
    }

    /// Whether the word at `place` is where a well-known interpreter expects its script.
    fn is_code(&self, place: usize) -> bool {
        let before = || self.words.iter().take(place).map(|word| word.get_ref().as_str());
        let options = || before().rev().take_while(|word| word.starts_with('-'));
        INTERPRETERS.iter().any(|(programs, letter)| {
            let mut names = before().filter_map(|word| word.rsplit('/').next());
            names.any(|name| {
                programs.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
            }) && options().any(|option| !option.starts_with("--") && option.contains(*letter))
        })
    }
}

/// Whether `text` seems meant to have `name` filled in. `${name}` within a script is the shell's own.
fn mentions(text: &str, name: &str) -> bool {
    let variable = format!("${{{name}}}");
    text == variable
        || text.replace(&variable, "").contains(&format!("{{{name}}}"))
        || text.contains(&format!("{{{{ {name} }}}}"))
}
