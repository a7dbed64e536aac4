//! A group of calls that each spawn children and wait for them, such as `call_agent_batch`.

use std::collections::HashMap;

use convoke_domain::{EventKind, Outcome, RunId, Status, machine::Delegation};
use tracing::Span;

use super::{Start, Team, assign::Assignment};
use crate::{Launch, spans};

#[derive(Debug)]
pub(crate) struct Calls {
    calls: Vec<OpenCall>,
    outcomes: Vec<(RunId, Outcome)>,
    /// For each child that has not ended, its place in `outcomes` and its call's in `calls`.
    unended: HashMap<RunId, (usize, usize)>,
}

#[derive(Debug)]
struct OpenCall {
    id: String,
    tool: &'static str,
    span: Span,
    children: usize,
    unfinished: usize,
    terminated: usize,
}

impl Calls {
    /// Adds the group's children to `team`, each to `start` under its call's span.
    pub(crate) fn begin(
        parent: &Launch,
        team: &mut Team,
        group: Vec<Delegation>,
        assignments: Vec<Assignment>,
        start: &Start,
    ) -> Self {
        let calls = group.into_iter().map(|Delegation { call_id, tool, tasks, .. }| {
            parent.scope.emit(&parent.run, || EventKind::ToolStarted {
                call_id: call_id.clone(),
                name: tool.to_owned(),
                arguments: serde_json::json!({ "tasks": tasks.len() }).to_string(),
            });
            let span = spans::tool(&parent.span, tool, &call_id);
            OpenCall {
                id: call_id,
                tool,
                span,
                children: tasks.len(),
                unfinished: tasks.len(),
                terminated: 0,
            }
        });
        let mut all = Self { calls: calls.collect(), outcomes: Vec::new(), unended: HashMap::new() };
        for (place, Assignment { run, call, child }) in assignments.into_iter().enumerate() {
            all.outcomes.push((run.clone(), Outcome::open(Status::Pending)));
            all.unended.insert(run.clone(), (place, call));
            match child {
                Ok(child) => team.add(
                    run,
                    Some(child),
                    Start { span: all.calls[call].span.id(), ..start.clone() },
                    None,
                ),
                Err(why) => all.settle(parent, &run, Outcome::failed(why)),
            }
        }
        all
    }

    pub(crate) fn settle(&mut self, parent: &Launch, child: &RunId, outcome: Outcome) {
        let Some((place, call)) = self.unended.remove(child) else { return };
        let call = &mut self.calls[call];
        call.unfinished -= 1;
        call.terminated += usize::from(outcome.status == Status::Terminated);
        if call.unfinished == 0 {
            call.end(parent);
        }
        self.outcomes[place].1 = outcome;
    }

    pub(crate) fn is_over(&self) -> bool {
        self.unended.is_empty()
    }

    pub(crate) fn finish(&mut self, parent: &Launch) -> Vec<(RunId, Outcome)> {
        self.calls
            .iter_mut()
            .filter(|call| call.unfinished > 0 || call.children == 0)
            .for_each(|call| call.end(parent));
        std::mem::take(&mut self.outcomes)
    }
}

impl OpenCall {
    fn end(&mut self, parent: &Launch) {
        self.span = Span::none();
        parent.scope.emit(&parent.run, || EventKind::ToolEnded {
            call_id: self.id.clone(),
            name: self.tool.to_owned(),
            text: format!("{} of {} finished", self.terminated, self.children),
            is_error: self.terminated == 0 && self.children > 0,
        });
    }
}
