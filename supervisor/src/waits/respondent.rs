//! Whoever answers for the calls that wait.

use std::fmt;

use async_trait::async_trait;
use convoke_domain::{Decision, WaitingOn};
use convoke_loom::ApprovalRequest;

/// Decides on calls of the tools that need approval, from any depth of a tree.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Whether the call may be made. Several may be asked about at once, and a question whose run
    /// ends is dropped. The wait does not count towards a timeout.
    async fn approve(&self, request: &ApprovalRequest) -> bool;
}

/// An [`Approver`] that can also give reasons, answer `ask_user`, and leave.
#[async_trait]
pub trait Respondent: Send + Sync + 'static {
    /// The decision. After a `None`, it is asked about no more calls of that kind, and they wait in the loom.
    async fn respond(&self, request: &ApprovalRequest) -> Option<Decision>;

    /// Who the loom says decided.
    fn name(&self) -> String {
        "the program".to_owned()
    }
}

#[async_trait]
impl<F: Fn(&ApprovalRequest) -> bool + Send + Sync + 'static> Approver for F {
    async fn approve(&self, request: &ApprovalRequest) -> bool {
        self(request)
    }
}

#[async_trait]
impl<A: Approver> Respondent for A {
    async fn respond(&self, request: &ApprovalRequest) -> Option<Decision> {
        match request.on {
            WaitingOn::Approval => Some(self.approve(request).await.into()),
            _ => None,
        }
    }
}

#[async_trait]
impl Respondent for std::sync::Arc<dyn Respondent> {
    async fn respond(&self, request: &ApprovalRequest) -> Option<Decision> {
        (**self).respond(request).await
    }

    fn name(&self) -> String {
        (**self).name()
    }
}

impl fmt::Debug for dyn Respondent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Respondent")
    }
}
