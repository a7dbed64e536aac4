//! One client's connection.

use std::{fmt, sync::Arc};

use convoke_documents::Document;
use convoke_domain::RunId;
use convoke_supervisor::jobs::{Service, ServiceError};
use convoke_tools::ToolContext;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::menu::Menu;

/// What one client keeps from call to call. Cheap to clone.
#[derive(Clone, Debug)]
pub(super) struct Session {
    pub jobs: Service,
    pub menu: Menu,
    pub tools: ToolContext,
    /// The name of its conversation with each persistent agent.
    pub conversation: Arc<str>,
    /// Its calls under way, and its siblings'.
    pub calls: TaskTracker,
    pub closing: CancellationToken,
}

/// What a call came to.
#[derive(Debug)]
pub(super) struct Answer {
    /// The result, or what went wrong.
    pub text: String,
    /// Whether it did not do what was asked.
    pub is_error: bool,
    /// The files that a tool shows.
    pub shown: Vec<Document>,
}

impl Session {
    pub(super) fn new(jobs: Service, menu: Menu) -> Self {
        let conversation = format!("mcp-{}", RunId::generate()).into();
        Self {
            jobs,
            menu,
            tools: ToolContext::direct(),
            conversation,
            calls: TaskTracker::new(),
            closing: CancellationToken::new(),
        }
    }

    /// Another client of the same menu, which keeps nothing of this one's. They share the limit on calls, and close together.
    pub(super) fn sibling(&self) -> Self {
        Self {
            calls: self.calls.clone(),
            closing: self.closing.clone(),
            ..Self::new(self.jobs.clone(), self.menu.clone())
        }
    }

    /// The same session, with the service's latest config.
    pub(super) fn latest(&self) -> Self {
        let jobs = self.jobs.latest();
        let menu = if jobs.has_config_of(&self.jobs) { self.menu.clone() } else { Menu::of_caller(&jobs) };
        Self { jobs, menu, ..self.clone() }
    }

    /// Waits until no call is under way.
    pub(super) async fn idle(&self) {
        self.calls.close();
        self.calls.wait().await;
    }

    /// Cancels every call, and waits until each has its answer.
    pub(super) async fn close(&self) {
        self.closing.cancel();
        self.idle().await;
    }
}

impl Answer {
    pub(super) fn error(why: impl fmt::Display) -> Self {
        Self { text: why.to_string(), is_error: true, shown: Vec::new() }
    }
}

impl From<ServiceError> for Answer {
    fn from(error: ServiceError) -> Self {
        Self::error(error)
    }
}
