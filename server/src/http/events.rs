//! `/v1/runs/{id}/events`.

use std::convert::Infallible;

use axum::{
    http::{HeaderMap, StatusCode},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use convoke_domain::{Record, StreamRedactor};
use convoke_loom::{StoredEvent, StoredEventKind};
use convoke_supervisor::jobs::{Follower, JobEvent};
use futures::stream;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    app::{App, Caller},
    error::ApiError,
    extract::{Id, Params},
    shapes::{self, Approval, Outcome, Question, Time, Usage},
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(follow_run))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct After {
    /// In place of the header.
    after: Option<String>,
}

/// Follow a run's tree
///
/// Server-sent events, from the beginning or from after `Last-Event-ID`, until the run's own `ended`. `started`,
/// `replied`, `observed`, `message`, `folded` and `ended` have ids and can be replayed; `approval`, `question`, `text`, `text_end` and
/// `text_void` are of the moment.
#[utoipa::path(get, path = "/v1/runs/{id}/events",
    params(("id" = String, Path), ("Last-Event-ID" = Option<String>, Header), After),
    responses((status = 200, description = "The events", content_type = "text/event-stream", body = String),
              (status = 204, description = "The run had ended by that event")))]
async fn follow_run(
    app: Caller,
    Id(id): Id,
    headers: HeaderMap,
    Params(After { after }): Params<After>,
) -> Result<Response, ApiError> {
    let after = match headers.get("last-event-id") {
        Some(last) => shapes::point_of("Last-Event-ID", Some(&String::from_utf8_lossy(last.as_bytes())))?,
        None => shapes::point_of("after", after.as_deref())?,
    };
    let Some(feed) = app.service().feed(id, after).await? else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let teller = Teller { text: app.service().convoke().redactor().stream(), app, feed, held: None };
    let events =
        stream::unfold(teller, async |mut teller| Some((Ok::<_, Infallible>(teller.next().await?), teller)));
    // The header keeps nginx from holding events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}

struct Teller {
    app: Caller,
    feed: Follower,
    text: StreamRedactor,
    /// The second of two events that one piece of news gave.
    held: Option<Event>,
}

impl Teller {
    /// An error ends the stream short of the run's `ended`, and the client asks on from its last id.
    async fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.held.take() {
                return Some(event);
            }
            let event = match self.feed.next().await.ok()?? {
                JobEvent::Happened(happening) => self.happened(happening),
                JobEvent::Asked(asked) if asked.question().is_some() => {
                    Some(named("question", self.app.text(&Question::from(asked))))
                }
                JobEvent::Asked(question) => {
                    Some(named("approval", self.app.text(&Approval::from(question))))
                }
                JobEvent::Text(delta) => text(self.text.push(&delta)),
                JobEvent::TextEnd => {
                    self.held = Some(named("text_end", "{}".to_owned()));
                    text(self.text.finish())
                }
                JobEvent::TextVoid => {
                    self.text.finish();
                    Some(named("text_void", "{}".to_owned()))
                }
            };
            if event.is_some() {
                return event;
            }
        }
    }

    fn happened(&self, StoredEvent { at, run, what }: StoredEvent) -> Option<Event> {
        let (name, fields) = match what {
            StoredEventKind::Began { agent, intent } => {
                ("started", json!({ "agent": agent, "intent": intent }))
            }
            StoredEventKind::Recorded(Record::Replied(said)) => {
                let (reply, usage) = (&said.reply, Usage::from(said.usage));
                (
                    "replied",
                    json!({ "text": reply.text, "calls": reply.calls, "model": said.model, "usage": usage }),
                )
            }
            StoredEventKind::Recorded(Record::Observed { call, text, is_error, .. }) => {
                ("observed", json!({ "call": call, "result": text, "is_error": is_error }))
            }
            StoredEventKind::Recorded(Record::Folded { summary, .. }) => {
                ("folded", json!({ "summary": summary }))
            }
            StoredEventKind::Recorded(Record::Received { message, .. }) => {
                ("message", json!({ "from": message.from, "text": message.text }))
            }
            StoredEventKind::Recorded(_) => return None,
            StoredEventKind::Ended(result) => ("ended", json!(Outcome::from(*result))),
        };
        let mut data = json!({ "run_id": run, "parent_id": run.parent(), "at": Time::from(at) });
        if let (Value::Object(data), Value::Object(fields)) = (&mut data, fields) {
            data.extend(fields);
        }
        let data = if name == "ended" { self.app.text(&data) } else { self.app.record_text(&data) };
        Some(named(name, data).id(shapes::cursor(at)))
    }
}

fn text(delta: String) -> Option<Event> {
    (!delta.is_empty()).then(|| named("text", json!({ "delta": delta }).to_string()))
}

fn named(name: &str, data: String) -> Event {
    Event::default().event(name).data(data)
}
