//! One intent.

use std::{path::PathBuf, sync::Arc};

use convoke::{Budget, Cast, Content, Convoke, EventKind, Events, RunId, RunSummary};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    agent::Description,
    error::Failure,
    work::{Link, TICK},
};

#[derive(Debug, Deserialize)]
pub struct Request {
    agent: Description,
    intent: String,
    attach: Vec<PathBuf>,
    conversation: Option<String>,
    /// The run to go on with, in place of a new one.
    resume: Option<RunId>,
    yes: bool,
}

impl Request {
    pub async fn carry_out(
        self,
        convoke: &Convoke,
        link: &Arc<Link>,
        budget: Budget,
    ) -> Result<Value, Failure> {
        let mut cast = link.unless_interrupted(self.cast(convoke, link)).await?;
        let events = cast.subscribe();
        let run = cast.budget(budget).stream(false).start().await?;
        link.outbox.send("started", run.id());
        let result = tokio::select! {
            result = link.stopping(run.canceller(), run) => result?,
            never = report_progress(convoke, link, events) => never,
        };
        convoke.flush().await?;
        let tree = Vec::from_iter(convoke.tree(&result.run_id).await?.iter().map(node));
        Ok(json!({ "result": result, "tree": tree }))
    }

    async fn cast(&self, convoke: &Convoke, link: &Arc<Link>) -> Result<Cast, Failure> {
        let agent = self.agent.agent(convoke, link).await?;
        if let Some(run) = &self.resume {
            return Ok(convoke.resume_with(&agent, run).accept_changes(self.yes));
        }
        let mut intent = Content::from(self.intent.clone());
        for path in &self.attach {
            intent.attachments.push(convoke.attach(path).await?);
        }
        Ok(match &self.conversation {
            Some(name) => convoke.conversation(&agent, name).send(intent),
            None => convoke.cast(&agent, intent),
        })
    }
}

async fn report_progress(convoke: &Convoke, link: &Link, mut events: Events) -> ! {
    let (mut ticks, mut started, mut ended) = (tokio::time::interval(TICK * 5), 0_u64, 0_u64);
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                let waits = crate::report::waits(convoke);
                link.outbox.send("entities", json!({ "started": started, "ended": ended, "waits": waits }));
            }
            Some(event) = events.next() => {
                started += u64::from(matches!(event.kind, EventKind::Started { .. }));
                ended += u64::from(matches!(event.kind, EventKind::Ended(_)));
            }
        }
    }
}

fn node(run: &RunSummary) -> Value {
    let time = run.started_at.zip(run.ended_at).and_then(|(start, end)| end.duration_since(start).ok());
    json!({
        "parent": run.result.run_id.parent(),
        "agent": run.agent,
        "intent": Content::parse(run.intent.as_str()).text,
        "seconds": time.map(|time| time.as_secs_f64()),
        "result": run.result,
    })
}
