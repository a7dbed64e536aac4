//! `ask_user`: a question that waits for a person's answer.

use convoke_domain::controls::ASK_USER;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{FnTool, ToolError, ToolTraits};

const DESCRIPTION: &str = "Asks the person that you work for, and returns the answer. That may take long, so ask only \
    what you can't find out yourself.";

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Arguments {
    /// The whole question, with all that is needed to answer it.
    question: String,
    /// Answers to choose from.
    options: Option<Vec<String>>,
}

pub(crate) fn tool() -> FnTool {
    let refuse = |_: Arguments| async { Err::<String, _>(ToolError::new("only an agent can ask a person")) };
    let traits = ToolTraits { asks_person: true, ..ToolTraits::new().read_only() };
    FnTool::new(ASK_USER, DESCRIPTION, refuse).with_traits(traits)
}
