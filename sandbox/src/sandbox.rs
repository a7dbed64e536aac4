//! The async handle. Each run has a thread of its own, so runs that wait hold up nothing else.

use std::{
    fmt,
    sync::{Arc, mpsc::sync_channel},
    thread,
};

use serde_json::Value;
use tokio::sync::mpsc;

use crate::{
    Evaluation, Moment, Setup, Step,
    engine::Engine,
    host::{Event, Link, Reply, Run},
    meter::Cancel,
};

/// For native frames, which the engine's own stack limit doesn't cover.
const STACK_MARGIN: usize = 512 << 10;
/// Set in the `stopped_at_tick` of a run that the watchdog stopped. The other bits count its calls to the host,
/// which is all of it that a replay has to repeat.
const OVERRAN: u64 = 1 << 62;
const RESTARTED: &str = "[The sandbox was restarted, so the variables of earlier code are gone.]";

/// A JavaScript interpreter whose variables last from run to run, driven as a coroutine.
///
/// The same code, [`Moment`]s and results always lead to the same state. Dropping it, or one of its
/// futures, interrupts its code and frees its variables.
pub struct Sandbox {
    setup: Arc<Setup>,
    state: State,
}

enum State {
    New,
    Idle(Box<Engine>),
    Waiting(Running),
    Lost,
}

struct Running {
    events: mpsc::Receiver<Event>,
    replies: mpsc::Sender<Reply>,
    cancel: Cancel,
    /// How many times it has called the host.
    calls: u64,
    /// For the replay of a run that overran, how many times that had.
    overruns_after: Option<u64>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.cancel.set();
    }
}

impl Sandbox {
    /// A sandbox that has run nothing. The interpreter is made by the first run.
    pub fn new(setup: Setup) -> Self {
        Self { setup: Arc::new(setup), state: State::New }
    }

    /// Runs `code` until it calls the host or ends. Code that was still waiting is halted first.
    ///
    /// `stop_at_tick` replaces the time limit, so `Some(u64::MAX)` replays a run that ended in time
    /// however slow the machine is now.
    pub async fn run(&mut self, code: &str, moment: Moment, stop_at_tick: Option<u64>) -> Step {
        if matches!(self.state, State::Waiting(_)) {
            self.halt().await;
        }
        let limit = self.setup.limits.source_bytes;
        if code.len() > limit {
            return Step::Finished(Evaluation::failure(format!(
                "The code is {} bytes, over the limit of {limit}, and was not run. Send it in smaller parts.",
                code.len()
            )));
        }
        let overruns_after =
            stop_at_tick.filter(|tick| (OVERRAN..u64::MAX).contains(tick)).map(|tick| tick - OVERRAN);
        if overruns_after == Some(0) {
            return self.overran(0);
        }

        let (to_host, events) = mpsc::channel(1);
        let (replies, from_host) = mpsc::channel(1);
        let cancel = Cancel::default();
        let run = Run { code: code.to_owned(), moment, stop_at_tick, cancel: cancel.clone() };
        let link = Link { events: to_host, replies: from_host };
        // The engine is sent only once the thread exists, so that failing to start one loses nothing.
        let (hand_over, handed) = sync_channel(1);
        let setup = Arc::clone(&self.setup);
        let spawned = thread::Builder::new()
            .name("sandbox".to_owned())
            .stack_size(setup.limits.stack() + STACK_MARGIN)
            .spawn(move || handed.recv().map(|state| work(setup, state, &run, link)).is_ok());
        if let Err(error) = spawned {
            let text = format!("The code was not run, as no thread could be started: {error}. Try again.");
            return Step::Finished(Evaluation::failure(text));
        }
        let _ = hand_over.send(std::mem::replace(&mut self.state, State::Lost));
        self.follow(Running { events, replies, cancel, calls: 0, overruns_after }).await
    }

    /// Answers a [`Step::Call`]. An `Err` is thrown as an `Error` with that message.
    pub async fn resume(&mut self, result: Result<Value, String>, now_ms: u64) -> Step {
        self.reply(Reply::Result { result, now_ms }).await
    }

    /// Answers a [`Step::Call`] by ending the run, which the code can't catch. Its variables are kept.
    pub async fn halt(&mut self) -> Evaluation {
        loop {
            if let Step::Finished(evaluation) = self.reply(Reply::Halt).await {
                return evaluation;
            }
        }
    }

    async fn reply(&mut self, reply: Reply) -> Step {
        match std::mem::replace(&mut self.state, State::Lost) {
            State::Waiting(running) if running.overruns_after == Some(running.calls) => {
                self.overran(running.calls)
            }
            State::Waiting(running) => {
                // If the thread has gone, `follow` says so.
                let _ = running.replies.send(reply).await;
                self.follow(running).await
            }
            other => {
                self.state = other;
                Step::Finished(Evaluation::failure("No code is waiting for the result of a call."))
            }
        }
    }

    async fn follow(&mut self, mut running: Running) -> Step {
        match running.events.recv().await {
            Some(Event::Call { name, arguments }) => {
                running.calls += 1;
                self.state = State::Waiting(running);
                Step::Call { name, arguments }
            }
            Some(Event::Finished { evaluation, engine }) => {
                self.state = engine.map_or(State::New, State::Idle);
                Step::Finished(evaluation)
            }
            Some(Event::Overran) => self.overran(running.calls),
            None => Step::Finished(Evaluation::failure("The sandbox failed while running the code.")),
        }
    }

    fn overran(&mut self, calls: u64) -> Step {
        self.state = State::Lost;
        let text = format!(
            "Stopped at the limit of {} ms of computing time, inside a slow operation, so all variables are lost. \
             Work on less data at once.",
            self.setup.limits.computing_time.as_millis()
        );
        Step::Finished(Evaluation { text, is_error: true, stopped_at_tick: Some(OVERRAN + calls) })
    }
}

/// The life of a run's thread.
fn work(setup: Arc<Setup>, state: State, run: &Run, link: Link) {
    let events = link.events.clone();
    let is_first = matches!(state, State::New);
    let kept = match state {
        State::Idle(engine) => Some(engine).filter(|engine| engine.has_room()),
        _ => None,
    };
    let is_restarted = !is_first && kept.is_none();
    let engine = kept.map_or_else(|| Engine::new(&setup, run).map(Box::new), Ok);
    // A thread that the watchdog freezes keeps what it holds.
    drop(setup);
    let finished = match engine {
        Ok(mut engine) => engine.run(run, link).map_or(Event::Overran, |mut evaluation| {
            if is_restarted {
                evaluation.text = format!("{RESTARTED}\n{}", evaluation.text);
            }
            Event::Finished { evaluation, engine: Some(engine) }
        }),
        Err(reason) => Event::Finished {
            evaluation: Evaluation::failure(format!("The sandbox could not be set up: {reason}")),
            engine: None,
        },
    };
    let _ = events.blocking_send(finished);
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("limits", &self.setup.limits).finish_non_exhaustive()
    }
}
