//! The effect of asking the model: budgets and the journal around each attempt.

use std::sync::Arc;

use async_trait::async_trait;
use convoke_domain::{
    EventKind, Finish, Message, ModelSettings, Prompt, Record, Spend, Usage, Utterance, machine::Fold,
    prompt_cut,
};
use convoke_providers::{
    Answer, Attempts, Billing, Blame, CallError, Completion, ErrorKind, Flow, Holdup, ModelClient,
    ModelError, Stopped, TextListener,
};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    Halt, Launch, account::Reservation, clock::Working, entity::EntityContext, holdups::Held, metrics::Alive,
    spans,
};

/// Decides, between a request and a stop, which came first.
#[derive(Debug, Default)]
pub(crate) struct Gate(Mutex<GateState>);

#[derive(Debug, Default)]
struct GateState {
    is_shut: bool,
    in_flight: bool,
}

impl Gate {
    /// Lets no more requests through, and says whether one is out.
    pub(crate) fn shut(&self) -> bool {
        let mut state = self.0.lock();
        state.is_shut = true;
        state.in_flight
    }

    /// Notes that a request is out, or back. Returns false, with none out, once the gate is shut.
    pub(crate) fn set_in_flight(&self, in_flight: bool) -> bool {
        let mut state = self.0.lock();
        state.in_flight = in_flight && !state.is_shut;
        !state.is_shut
    }
}

/// Why there is no reply.
#[derive(Debug)]
pub(crate) enum NoReply {
    Failed(String),
    /// The request is too long for the model.
    Overflowed(String),
    /// It was refused in other words, once its history had grown.
    MayHaveOverflowed(String),
    /// Asking for this summary again would not help, and the run can go on without one.
    Refused(String),
    Halted(Halt),
    /// The reply will come later, with a signal.
    #[expect(dead_code, reason = "no model is asked that way yet")]
    Parked(convoke_domain::Waiting),
    /// The entity was told to stop.
    Stopped,
}

/// What asking came to.
#[derive(Debug)]
pub(crate) struct Asked {
    pub reply: Result<Utterance, NoReply>,
    /// Set when it was a summary that was asked for.
    pub fold: Option<Fold>,
    /// Reported for attempts that brought no usable reply, and already in the loom.
    pub wasted: Usage,
    /// The reply's reservation, to be dropped once its record is queued.
    pub settled: Option<Reservation>,
}

/// With a `fold`, the prompt asks for its summary. `cut_at` is the length at which the last reply was cut, or 0.
pub(crate) async fn ask(
    context: &EntityContext,
    mut prompt: Prompt,
    fold: Option<Fold>,
    cut_at: u32,
) -> Asked {
    context.launch.scope.runtime.redactor.redact_prompt(&mut prompt);
    let agent = &context.launch.agent;
    let model = if fold.is_some() { agent.summariser() } else { agent.model() };
    let span = spans::chat(&context.launch.span, model);
    let began = Instant::now();
    let mut meter = Meter {
        context,
        is_turn: fold.is_none(),
        cap: context.launch.scope.reply_caps.choose(agent.id(), cut_at),
        reservation: None,
        settled: None,
        departed: false,
        working: None,
        held: None,
        in_flight: None,
        wasted: Usage::default(),
        halt: None,
    };
    let earlier_intent = swap_long_intent(&context.launch, &prompt);
    let reply = match call(model, &prompt, &mut meter, cut_at).instrument(span.clone()).await {
        Ok(mut answer) => {
            let Completion { reply, usage, .. } = &mut answer.completion;
            if prompt_cut::was_cut(&answer.prompt, usage, earlier_intent.as_deref().unwrap_or_default()) {
                reply.finish = Finish::PromptCut;
            }
            spans::answered(&span, &answer);
            if context.launch.scope.runtime.traces_content {
                spans::content(&span, &prompt, &answer, &context.launch.scope.runtime.redactor);
            }
            let usage = answer.completion.usage;
            Ok(Utterance {
                reply: Arc::new(answer.completion.reply),
                model: answer.model.settings().name.clone(),
                is_fallback: answer.is_fallback,
                usage,
                reserved: meter.settle(usage.spend()).unwrap_or_default(),
                max_tokens: answer.max_tokens,
                duration_ms: (began.elapsed().as_millis() as u64).saturating_add(1),
            })
        }
        Err(CallError::Model(error)) => {
            spans::asked(&span, model);
            spans::failed(&span, error.kind().as_str());
            Err(match error.stops_batch() && context.launch.scope.is_batch {
                true => NoReply::Halted(match error.blame() {
                    Blame::Doubt => Halt::Outage(error.to_string()),
                    _ => Halt::Provider(error.to_string()),
                }),
                false if fold.is_some() && is_about_the_request(error.kind()) => {
                    NoReply::Refused(error.to_string())
                }
                false if fold.is_some() => NoReply::Failed(format!("while summarising old turns: {error}")),
                false if error.kind() == ErrorKind::ContextOverflow => NoReply::Overflowed(error.to_string()),
                false if error.blame() == Blame::Length => NoReply::MayHaveOverflowed(error.to_string()),
                false => NoReply::Failed(error.to_string()),
            })
        }
        Err(CallError::Stopped) => {
            spans::asked(&span, model);
            spans::failed(&span, "stopped");
            Err(meter.halt.take().map_or(NoReply::Stopped, NoReply::Halted))
        }
    };
    Asked { reply, fold, wasted: meter.wasted, settled: meter.settled }
}

/// Calls `model`. A raised cap may be more than the model allows, so it is halved for as long as that is still a rise.
async fn call(
    model: &ModelClient,
    prompt: &Prompt,
    meter: &mut Meter<'_>,
    cut_at: u32,
) -> Result<Answer, CallError> {
    loop {
        let called = model.call(prompt, meter).await;
        let Some(cap) = meter.cap.filter(|_| model.settings().max_tokens.is_none()) else { return called };
        match &called {
            Ok(answer) if cut_at > 0 && answer.completion.reply.finish.is_complete() => {
                let Launch { scope, agent, .. } = &*meter.context.launch;
                scope.reply_caps.learn(&agent.definition().id, cap);
            }
            Err(CallError::Model(error))
                if is_about_the_request(error.kind())
                    && cap / 2 > cut_at.max(ModelSettings::DEFAULT_MAX_TOKENS - 1) =>
            {
                meter.cap = Some(cap / 2);
                continue;
            }
            _ => {}
        }
        return called;
    }
}

/// Notes the intent of `prompt` if it is long, and returns the one that was noted before it.
fn swap_long_intent(launch: &Launch, prompt: &Prompt) -> Option<Arc<str>> {
    match prompt.messages.last()? {
        Message::User(intent) if prompt_cut::is_long(&intent.text) => {
            launch.scope.long_intent.lock().replace(Arc::clone(&intent.text))
        }
        _ => None,
    }
}

fn is_about_the_request(kind: ErrorKind) -> bool {
    use ErrorKind::{ContentFilter, ContextOverflow, InvalidReply, InvalidRequest, RequestTooLarge};
    matches!(kind, ContentFilter | ContextOverflow | InvalidReply | InvalidRequest | RequestTooLarge)
}

struct Meter<'a> {
    context: &'a EntityContext,
    /// As against a summary, which no one is waiting to read.
    is_turn: bool,
    cap: Option<u32>,
    reservation: Option<Reservation>,
    /// Kept until its cost is on its way to the loom. A worker that gave its slice back any sooner could
    /// have the call recounted from the journal at its whole reservation.
    settled: Option<Reservation>,
    /// Whether the loom has been told of the reservation.
    departed: bool,
    working: Option<Working>,
    held: Option<Held<'a>>,
    in_flight: Option<Alive>,
    wasted: Usage,
    halt: Option<Halt>,
}

impl Meter<'_> {
    /// Charges `cost` in place of the reservation, and returns what the loom has as reserved.
    fn settle(&mut self, cost: Spend) -> Option<Spend> {
        let reservation = self.settled.insert(self.reservation.take()?);
        reservation.charge(cost);
        std::mem::take(&mut self.departed).then(|| reservation.bound())
    }

    async fn record(&mut self, record: Record) -> Result<(), Stopped> {
        let launch = &self.context.launch;
        let written = launch.scope.runtime.loom.append(launch.run.clone(), vec![record]).await;
        written.map_err(|error| self.halt(Halt::Loom(error)))
    }

    async fn stored_text(&mut self, file: &str) -> Result<Option<String>, Stopped> {
        let text = self.context.launch.scope.runtime.loom.file_text(file.to_owned()).await;
        text.map_err(|error| self.halt(Halt::Loom(error)))
    }

    fn halt(&mut self, halt: Halt) -> Stopped {
        self.halt = Some(halt);
        Stopped
    }
}

#[async_trait]
impl Attempts for Meter<'_> {
    fn is_budgeted(&self) -> bool {
        self.context.account.is_some()
    }

    fn cap(&self) -> Option<u32> {
        self.cap
    }

    fn listener(&self) -> Option<TextListener> {
        let Launch { scope, run, .. } = &*self.context.launch;
        (self.is_turn && scope.streams && run.parent().is_none()).then(|| {
            let (scope, run) = (Arc::clone(scope), run.clone());
            TextListener::new(move |delta| scope.emit(&run, || EventKind::Text { delta: delta.to_owned() }))
        })
    }

    fn flow(&self) -> Flow {
        self.context.launch.scope.flow
    }

    async fn file_text(&mut self, id: &str) -> Result<Option<String>, Stopped> {
        let redactor = &self.context.launch.scope.runtime.redactor;
        Ok(self.stored_text(id).await?.map(|text| redactor.for_model(&text).into_owned()))
    }

    async fn file_holds_secret(&mut self, id: &str) -> Result<bool, Stopped> {
        let redactor = &self.context.launch.scope.runtime.redactor;
        Ok(self.stored_text(id).await?.is_some_and(|text| redactor.for_model(&text) != text))
    }

    async fn file(&mut self, id: &str) -> Result<Option<Vec<u8>>, Stopped> {
        let file = self.context.launch.scope.runtime.loom.file(id.to_owned()).await;
        file.map_err(|error| self.halt(Halt::Loom(error)))
    }

    async fn reserve(&mut self, bound: Spend) -> Result<(), Stopped> {
        if let Some(account) = &self.context.account {
            let reserved = account.reserve(bound).await;
            self.reservation = Some(reserved.map_err(|halt| self.halt(halt))?);
        }
        Ok(())
    }

    fn held(&mut self, holdup: Holdup) {
        let Launch { scope, run, .. } = &*self.context.launch;
        // The earlier entry goes first, or dropping it would remove this one.
        self.held = None;
        self.held = Some(Held::new(&scope.runtime, run, holdup));
    }

    async fn depart(&mut self) -> Result<(), Stopped> {
        self.held = None;
        // No reply is paid for while it could not be recorded.
        let runtime = &self.context.launch.scope.runtime;
        runtime.loom.writable().await.map_err(|error| self.halt(Halt::Loom(error)))?;
        if self.context.launch.scope.is_closed() || !self.context.gate.set_in_flight(true) {
            return Err(Stopped);
        }
        if let Some(reservation) = &mut self.reservation {
            let amount = reservation.bound();
            // From here it may be billed, so if it is never settled it counts in full, here and in the loom.
            reservation.charge(amount);
            self.departed = true;
            self.record(Record::Reserved { amount }).await?;
        }
        self.in_flight = Some(runtime.metrics.call_sent());
        self.working = self.context.clock.as_ref().map(|clock| clock.work());
        Ok(())
    }

    async fn failed(&mut self, error: &ModelError, billing: Billing) -> Result<(), Stopped> {
        (self.working, self.in_flight) = (None, None);
        let launch = &self.context.launch;
        launch.scope.emit(&launch.run, || EventKind::AttemptFailed { error: error.to_string() });
        let known = match billing {
            Billing::Free => Some(Usage::default()),
            Billing::Reported(usage) => Some(usage),
            Billing::Unknown => None,
        };
        if let Some(usage) = known {
            let reserved = self.settle(usage.spend());
            self.wasted += usage;
            if reserved.is_some() || usage != Usage::default() {
                self.record(Record::Settled { reserved: reserved.unwrap_or_default(), usage }).await?;
            }
        }
        if known.is_none() {
            let usage = Usage::unreported();
            self.wasted += usage;
            self.record(Record::Settled { reserved: Spend::default(), usage }).await?;
        }
        (self.reservation, self.settled, self.departed) = (None, None, false);
        if self.context.gate.set_in_flight(false) { Ok(()) } else { Err(Stopped) }
    }
}
