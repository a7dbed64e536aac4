//! The code medium: the model writes JavaScript, in which each of its tools is a function.

mod binding;
mod capabilities;

use std::time::Duration;

use convoke_domain::{Moment, Step, ToolSpec, controls};
use convoke_tools::{Medium, Scene, Session, async_trait};
use serde_json::{Value, json};

use self::binding::Bindings;
use crate::{Sandbox, Setup};

/// The medium in which a model sees one tool, `js`, and its variables last from turn to turn.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CodeMedium {}

impl CodeMedium {
    /// The medium, under the `max_eval_ms` ward of whichever agent has it.
    pub fn new() -> Self {
        Self {}
    }
}

impl Medium for CodeMedium {
    fn tool(&self, tools: &[ToolSpec]) -> ToolSpec {
        let code = json!({ "type": "string", "description": "The JavaScript to run." });
        let parameters = json!({ "type": "object", "properties": { "code": code }, "required": ["code"] });
        ToolSpec::new("js", capabilities::describe(tools), parameters)
    }

    fn open(&self, scene: Scene<'_>) -> Box<dyn Session> {
        let bindings = Bindings::new(scene.tools);
        let mut setup = Setup { functions: bindings.names(), ..Setup::default() };
        setup.globals.push(("context".to_owned(), scene.context.clone()));
        setup.limits.computing_time = Duration::from_millis(scene.wards.max_eval_ms.into());
        Box::new(Code { sandbox: Sandbox::new(setup), bindings })
    }
}

struct Code {
    sandbox: Sandbox,
    bindings: Bindings,
}

impl Code {
    /// Passes a call on to the loop, or throws in the code at once if its arguments are invalid.
    async fn follow(&mut self, mut step: crate::Step, moment: Moment) -> Step {
        loop {
            match step {
                crate::Step::Call { name, arguments } => match self.bindings.bind(&name, arguments) {
                    Ok((name, arguments)) => return Step::Call { name, arguments },
                    Err(why) => step = self.sandbox.resume(Err(why), moment.now_ms).await,
                },
                crate::Step::Finished(ended) => {
                    let observation = if ended.is_error { Err(ended.text) } else { Ok(ended.text) };
                    return Step::Finished { observation, cut_at: ended.stopped_at_tick };
                }
            }
        }
    }
}

#[async_trait]
impl Session for Code {
    async fn begin(&mut self, arguments: &Value, moment: Moment, cut_at: Option<u64>) -> Step {
        let Some(code) = arguments["code"].as_str() else {
            let why = format!(
                "missing required argument `code`, a string of JavaScript that ends by calling {}",
                controls::DONE
            );
            return Step::Finished { observation: Err(why), cut_at: None };
        };
        let step =
            self.sandbox.run(code, crate::Moment { now_ms: moment.now_ms, seed: moment.seed }, cut_at).await;
        self.follow(step, moment).await
    }

    async fn resume(&mut self, result: Result<Value, String>, moment: Moment) -> Step {
        let step = self.sandbox.resume(result, moment.now_ms).await;
        self.follow(step, moment).await
    }

    async fn abandon(&mut self) {
        self.sandbox.halt().await;
    }
}
