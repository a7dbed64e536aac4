//! Tools that an agent is given like any other, and whose calls the loop itself carries out.

use serde_json::json;

use crate::ToolSpec;

/// One such tool. A tool of the user's own may have the same name, and is then used in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// Asks a person, and waits for the answer.
    AskUser,
    /// Sends a message to a child or to the parent.
    SendMessage,
    /// Waits for spawned children, or for a message.
    WaitAgent,
    /// Stops a spawned child.
    InterruptAgent,
    /// Lists the spawned children.
    ListAgents,
}

impl Control {
    /// Those for working with other entities.
    pub const TEAM: [Self; 4] = [Self::SendMessage, Self::WaitAgent, Self::InterruptAgent, Self::ListAgents];
    /// Every one.
    pub const ALL: [Self; 5] =
        [Self::AskUser, Self::SendMessage, Self::WaitAgent, Self::InterruptAgent, Self::ListAgents];

    /// What models and configs call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::AskUser => "ask_user",
            Self::SendMessage => "send_message",
            Self::WaitAgent => "wait_agent",
            Self::InterruptAgent => "interrupt_agent",
            Self::ListAgents => "list_agents",
        }
    }

    /// As the model sees it.
    pub fn spec(self) -> ToolSpec {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let texts = |description: &str| json!({ "type": "array", "items": { "type": "string" }, "description": description });
        let (description, properties, required) = match self {
            Self::AskUser => (
                "Asks the person that you work for, and returns the answer. That may take long, so ask only what you \
                 can't find out yourself.",
                json!({
                    "question": text("The whole question, with all that is needed to answer it."),
                    "options": texts("Answers to choose from."),
                }),
                &["question"][..],
            ),
            Self::SendMessage => (
                "Send a message to a child that you spawned, or to your parent. It is read before their next step. A child \
                 that has ended starts again, and remembers its work.",
                json!({ "target": text("A child's id or name, or \"parent\"."), "message": text("What to say.") }),
                &["target", "message"][..],
            ),
            Self::WaitAgent => (
                "Wait until a child that you spawned ends, or a message comes for you. Returns the children that have ended \
                 since you were last told of them.",
                json!({
                    "targets": texts("The ids or names to wait for. Default: all your children."),
                    "all": { "type": "boolean", "description": "Wait for the last of them, and not the first." },
                    "timeout": { "type": "number", "description": "The most seconds to wait." },
                }),
                &[][..],
            ),
            Self::InterruptAgent => (
                "Stop a child that you spawned, and all below it.",
                json!({ "target": text("Its id or name.") }),
                &["target"][..],
            ),
            Self::ListAgents => {
                ("List the children that you spawned, and where each stands.", json!({}), &[][..])
            }
        };
        ToolSpec::new(
            self.name(),
            description,
            json!({ "type": "object", "properties": properties, "required": required }),
        )
    }
}
