//! What a run can wait on, and what a person can say to it.

use serde::{Deserialize, Serialize};

/// What keeps a running run from going on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Waiting {
    /// The kind of thing that it, or an entity below it, waits on.
    pub on: WaitingOn,
    /// More about that, for a person.
    pub detail: String,
}

impl Waiting {
    /// A wait `on` something.
    pub fn new(on: WaitingOn, detail: impl Into<String>) -> Self {
        Self { on, detail: detail.into() }
    }

    /// A wait for a person, about a call of `tool`.
    pub fn for_person(on: WaitingOn, tool: &str) -> Self {
        let need = if on == WaitingOn::Question { "an answer" } else { "approval" };
        Self::new(on, format!("a call of `{tool}` needs {need}"))
    }
}

/// What a run can wait on. Those that need a person sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitingOn {
    /// A person's yes to a tool call.
    Approval,
    /// A person's answer to `ask_user`.
    Question,
    /// A provider that is failing or refusing calls.
    Provider,
    /// A job at a provider's batch API.
    ProviderBatch,
    /// A message from its parent.
    Message,
}

impl WaitingOn {
    /// The name that JSON uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Approval => "approval",
            Self::Question => "question",
            Self::Provider => "provider",
            Self::ProviderBatch => "provider_batch",
            Self::Message => "message",
        }
    }

    /// Whether a person must act.
    pub fn is_person(self) -> bool {
        WaitSet::PERSON.meets(self.into())
    }
}

/// A set of [`WaitingOn`]s. A tree can wait on several kinds at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WaitSet(u8);

impl WaitSet {
    /// Nothing.
    pub const NONE: Self = Self(0);
    /// Approvals and questions.
    pub const PERSON: Self = Self(1 << WaitingOn::Approval as u8 | 1 << WaitingOn::Question as u8);

    /// Those in either.
    #[must_use]
    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Those that are not in `other`.
    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether some kind is in both.
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl From<WaitingOn> for WaitSet {
    fn from(on: WaitingOn) -> Self {
        Self(1 << on as u8)
    }
}

/// What a person says to a call that waits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// The call may be made.
    Approve,
    /// The call is not made, or the question is not answered. The model is told any reason.
    Deny(Option<String>),
    /// The answer to a question.
    Answer(String),
}

impl Decision {
    /// The waits that it can settle.
    pub fn settles(&self) -> WaitSet {
        match self {
            Self::Approve => WaitingOn::Approval.into(),
            Self::Deny(_) => WaitSet::PERSON,
            Self::Answer(_) => WaitingOn::Question.into(),
        }
    }
}

impl From<bool> for Decision {
    fn from(is_approved: bool) -> Self {
        if is_approved { Self::Approve } else { Self::Deny(None) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_yes_answers_no_question_and_an_answer_approves_no_call() {
        let (approval, question) = (WaitingOn::Approval.into(), WaitingOn::Question.into());
        assert!(Decision::Approve.settles().meets(approval) && !Decision::Approve.settles().meets(question));
        assert!(!Decision::Answer("yes".into()).settles().meets(approval));
        assert_eq!(Decision::Deny(None).settles().without(approval), question);
        assert!(!WaitingOn::ProviderBatch.is_person());
    }
}
