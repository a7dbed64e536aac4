//! A tool that runs a program.

use async_trait::async_trait;
use convoke_domain::{CommandArgument, CommandSettings, Fingerprint, text::of_value};
use serde_json::Value;

use crate::{Launcher, Tool, ToolContext, ToolError, ToolTraits, process::DEFAULT_TIMEOUT};

/// A tool that the config declares. A call's arguments reach its program as data, with no shell between.
#[derive(Debug)]
pub struct CommandTool {
    settings: CommandSettings,
    launcher: Launcher,
}

impl CommandTool {
    /// A tool whose processes `launcher` starts.
    pub fn new(settings: CommandSettings, launcher: Launcher) -> Self {
        Self { settings, launcher }
    }

    fn add_defaults(&self, given: &mut Value) {
        let Some(given) = given.as_object_mut() else { return };
        for (name, schema) in self.settings.spec.parameters["properties"].as_object().into_iter().flatten() {
            if let Some(default) = schema.get("default") {
                given.entry(name).or_insert_with(|| default.clone());
            }
        }
    }

    fn words(&self, given: &Value) -> Result<Vec<String>, ToolError> {
        let mut words = Vec::new();
        let mut options_are_over = false;
        for argument in &self.settings.arguments {
            match argument {
                CommandArgument::Literal(text) => {
                    options_are_over |= text == "--";
                    words.push(text.clone());
                }
                CommandArgument::Parameter(name) => {
                    let values = match given.get(name) {
                        None | Some(Value::Null) => &[],
                        Some(Value::Array(items)) => items.as_slice(),
                        Some(one) => std::slice::from_ref(one),
                    };
                    for word in values.iter().map(of_value) {
                        if word.starts_with('-') && !options_are_over {
                            return Err(ToolError(format!(
                                "`{name}` can't begin with `-`, since the program would take it for an \
                                 option; begin such a path with `./`"
                            )));
                        }
                        words.push(word.into_owned());
                    }
                }
            }
        }
        Ok(words)
    }
}

#[async_trait]
impl Tool for CommandTool {
    fn name(&self) -> &str {
        &self.settings.spec.name
    }

    fn description(&self) -> &str {
        &self.settings.spec.description
    }

    fn schema(&self) -> Value {
        self.settings.spec.parameters.clone()
    }

    async fn check(&self) -> Result<(), ToolError> {
        Ok(self.launcher.check(&self.settings.program).await?)
    }

    async fn execute(&self, mut arguments: Value, _: &ToolContext) -> Result<Value, ToolError> {
        let CommandSettings { program, timeout, .. } = &self.settings;
        self.add_defaults(&mut arguments);
        let mut command = self.launcher.command(program);
        command.args(self.words(&arguments)?);
        let input = format!("{arguments}\n");
        let run = self.launcher.run(command, Some(input.as_bytes()), timeout.unwrap_or(DEFAULT_TIMEOUT));
        let finished = run.await.map_err(|error| format!("can't run `{program}`: {error}"))?;
        if !finished.has_succeeded() {
            return Err(ToolError::new(finished));
        }
        let output = finished.stdout.text();
        Ok(if output.is_empty() { finished.to_string() } else { output }.into())
    }

    fn implementation(&self) -> Option<Fingerprint> {
        Some(Fingerprint::of(&(&self.settings.program, &self.settings.arguments)))
    }

    fn traits(&self) -> ToolTraits {
        match self.settings {
            CommandSettings { reads_content: true, .. } => ToolTraits::new().reads_content(),
            CommandSettings { read_only: true, .. } => ToolTraits::new().read_only(),
            _ => ToolTraits::new(),
        }
    }
}
