//! The effect of moving a medium on, after rebuilding it by replay if need be.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use convoke_domain::{EventKind, Moment, Move, RunResult, Step, ToolCall, machine::Act};
use convoke_tools::{Medium, Scene, Session, ToolContext};
use parking_lot::Mutex;
use serde_json::json;
use tracing::Span;

use crate::{Launch, entity::EntityContext, spans};

const LOST: &str = "This was interrupted, and could not be taken up where it stopped. Check what it did before you repeat it.";

const DIVERGED: &str = "[Earlier code could not be replayed as it first ran, perhaps because your tools have changed. Some of its variables may be missing.]";

/// An entity's session between steps. A step takes it out, so one that is cut short leaves nothing half done.
#[derive(Default)]
struct Shelf(Mutex<Option<Live>>);

struct Live {
    session: Box<dyn Session>,
    /// How many of the entity's moves it has made.
    moves: usize,
    is_waiting: bool,
    /// Of the model's call that it is in.
    span: Span,
    call: Option<ToolCall>,
    /// Whether its replay went another way than the first time, and the model has yet to be told.
    has_diverged: bool,
}

/// `made` is all that the medium has done so far, by the loom's account.
pub(crate) async fn act(
    context: &EntityContext,
    medium: &dyn Medium,
    made: &[Move],
    Act { call, result }: Act,
) -> (Moment, Step) {
    let launch = &context.launch;
    let _working = context.clock.as_ref().map(|clock| clock.work());
    let shelf = shelf(launch);
    let kept = shelf.0.lock().take().filter(|live| live.moves == made.len());
    let mut live = match kept {
        Some(live) => live,
        None => rebuild(launch, medium, made, result.is_some()).await,
    };
    let moment = now();
    live.call = Some(call.clone());
    let mut step = match result {
        Some(result) => live.make(&Move::Resume { result: Arc::new(result), moment }).await,
        None => {
            live.span = spans::tool(&launch.span, &call.name, &call.id);
            launch.scope.emit(&launch.run, || EventKind::ToolStarted {
                call_id: call.id.clone(),
                name: call.name.clone(),
                arguments: call.arguments.clone(),
            });
            live.make(&Move::Begin { arguments: call.arguments.as_str().into(), moment, cut_at: None }).await
        }
    };
    if let Step::Finished { observation, .. } = &mut step {
        if let (true, Ok(text) | Err(text)) = (std::mem::take(&mut live.has_diverged), &mut *observation) {
            *text = format!("{DIVERGED}\n{text}");
        }
        let observation = &*observation;
        let span = std::mem::replace(&mut live.span, Span::none());
        if observation.is_err() {
            spans::failed(&span, "tool_error");
        }
        count_call(launch, observation.is_err());
        let (Ok(text) | Err(text)) = observation;
        launch.scope.emit(&launch.run, || EventKind::ToolEnded {
            call_id: call.id,
            name: call.name,
            text: text.clone(),
            is_error: observation.is_err(),
        });
    }
    *shelf.0.lock() = Some(live);
    (moment, step)
}

/// Ends what the medium was in the middle of, now that its run has. A replay does the same at the next beginning.
pub(crate) async fn rest(launch: &Launch, result: &RunResult) {
    let shelf = shelf(launch);
    let live = shelf.0.lock().take();
    // One that was stopped may be resumed, from the loom.
    if let Some(mut live) = live.filter(|live| result.is_terminated() || !live.is_waiting) {
        // It is waiting on `done`, which ends the model's call too.
        if let Some(ToolCall { id, name, .. }) = live.call.take().filter(|_| live.is_waiting) {
            count_call(launch, false);
            launch.scope.emit(&launch.run, || EventKind::ToolEnded {
                call_id: id,
                name,
                text: result.text().into_owned(),
                is_error: false,
            });
        }
        live.abandon().await;
        live.span = Span::none();
        *shelf.0.lock() = Some(live);
    }
}

async fn rebuild(launch: &Launch, medium: &dyn Medium, made: &[Move], is_mid_call: bool) -> Live {
    let scene = Scene::new(&launch.agent.toolset(&launch.wards).functions, &launch.past.given, launch.wards);
    let mut live = Live {
        session: medium.open(scene),
        moves: 0,
        is_waiting: false,
        span: Span::none(),
        call: None,
        has_diverged: false,
    };
    let open_call = made.iter().rposition(|earlier| is_mid_call && matches!(earlier, Move::Begin { .. }));
    for (at, mut earlier) in made.iter().cloned().enumerate() {
        // What ended in time must not run out of it on a slower day. What has yet to end keeps its limit.
        if let Move::Begin { cut_at: cut_at @ None, .. } = &mut earlier
            && Some(at) != open_call
        {
            *cut_at = Some(u64::MAX);
        }
        live.has_diverged |= matches!(earlier, Move::Resume { .. }) && !live.is_waiting;
        live.make(&earlier).await;
    }
    live
}

impl Live {
    async fn make(&mut self, next: &Move) -> Step {
        let step = match next {
            Move::Begin { arguments, moment, cut_at } => {
                self.abandon().await;
                self.session
                    .begin(&serde_json::from_str(arguments).unwrap_or(json!({})), *moment, *cut_at)
                    .await
            }
            Move::Resume { result, moment } if self.is_waiting => {
                self.session.resume((**result).clone(), *moment).await
            }
            Move::Resume { .. } => Step::Finished { observation: Err(LOST.to_owned()), cut_at: None },
        };
        self.moves += 1;
        self.is_waiting = matches!(step, Step::Call { .. });
        step
    }

    async fn abandon(&mut self) {
        if std::mem::take(&mut self.is_waiting) {
            self.session.abandon().await;
        }
    }
}

fn count_call(launch: &Launch, is_error: bool) {
    if let Some(tool) = &launch.agent.toolset(&launch.wards).medium {
        launch.scope.runtime.metrics.tool_returned(tool, is_error);
    }
}

fn shelf(launch: &Launch) -> Arc<Shelf> {
    ToolContext::of_entity(launch.run.clone(), launch.past.tool_state.clone()).state()
}

fn now() -> Moment {
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64);
    Moment::new(now_ms, RandomState::new().hash_one(now_ms))
}
