//! A completion as server-sent events.
//!
//! The protocol can't take text back. So only an agent with no tools has its `content` sent as it is written; any
//! other's waits for the run's end, and what is written meanwhile goes out as `reasoning_content`.

use std::{convert::Infallible, time::Duration};

use axum::http::StatusCode;
use axum::response::{
    IntoResponse, Response,
    sse::{KeepAlive, Sse},
};
use convoke_domain::Redactor;
use convoke_supervisor::{
    Convoke,
    jobs::{AwaitedRun, RunOrder},
};
use futures::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    answer_text::AnswerText,
    commentary::Commentary,
    reply::{Ending, Reply},
};
use crate::http::error::ApiError;

/// A run that ends this soon with nothing to show can still be given the status of its error.
const QUIET: Duration = Duration::from_secs(2);
const KEEP_ALIVE: Duration = Duration::from_secs(5);

enum Live {
    Answer(Box<AnswerText>),
    Commentary(Box<Commentary>),
}

impl Live {
    async fn next(&mut self) -> Value {
        match self {
            Self::Answer(typing) => json!({ "content": typing.next().await }),
            Self::Commentary(commentary) => json!({ "reasoning_content": commentary.next().await }),
        }
    }

    /// `ending`, less what has been sent of it.
    fn rest(self, ending: Ending) -> Result<Ending, ApiError> {
        let Self::Answer(typing) = self else { return Ok(ending) };
        let broken = || {
            let message = "the reply broke off, and the model has since given another; /v1/runs has that one";
            ApiError::new(StatusCode::BAD_GATEWAY, "stream_broken", message)
        };
        Ok(Ending { content: typing.rest(&ending.content).ok_or_else(broken)?, ..ending })
    }
}

/// Whether the agent's first reply is nearly sure to be its answer.
pub(super) fn only_talks(convoke: &Convoke, order: &RunOrder) -> bool {
    convoke.config().choose_agent(order.agent.as_deref()).is_ok_and(|agent| {
        agent.tools.is_empty()
            && agent.output_schema.is_none()
            && order.output_schema.is_none()
            && !agent.writes_code
            && !agent.wards.require_done_tool
    })
}

pub(super) async fn respond(
    reply: Reply,
    mut run: AwaitedRun,
    redactor: &Redactor,
    only_talks: bool,
    includes_usage: bool,
) -> Result<Response, ApiError> {
    let mut live = match only_talks {
        true => Live::Answer(AnswerText::new(run.events(), redactor.without_shapes()).into()),
        false => Live::Commentary(Commentary::new(run.run().clone(), run.events(), redactor.stream()).into()),
    };
    let mut opening = vec![reply.delta(json!({ "role": "assistant", "content": "" }))];

    let ended = tokio::select! {
        biased;
        ended = run.end() => Some(Ending::of(ended)?),
        first = live.next(), if matches!(live, Live::Answer(_)) => {
            opening.push(reply.delta(first));
            None
        }
        () = sleep(QUIET) => None,
    };
    run.answer_has_begun();
    let ending = async move { Ending::of(run.end().await) }.boxed();
    let rest = match ended {
        Some(ending) => stream::iter(reply.last_events(Ok(ending), includes_usage)).boxed(),
        None => stream::unfold(Some((reply, live, ending)), move |state| async move {
            let (reply, mut live, mut ending) = state?;
            Some(tokio::select! {
                biased;
                ending = &mut ending => {
                    (reply.last_events(ending.and_then(|ending| live.rest(ending)), includes_usage), None)
                }
                said = live.next() => (vec![reply.delta(said)], Some((reply, live, ending))),
            })
        })
        .flat_map(stream::iter)
        .boxed(),
    };
    let events = stream::iter(opening).chain(rest).map(Ok::<_, Infallible>);
    let events = Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    // The header keeps nginx from holding events back.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}
