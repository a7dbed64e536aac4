//! The effect of asking the model.

use std::{sync::Arc, time::Duration};

use convoke_domain::{
    Finish, Message, ModelSettings, Prompt, Tier, Usage, Utterance, Waiting, machine::Fold, prompt_cut,
};
use convoke_providers::{Answer, Attempts, Blame, CallError, Completion, ErrorKind, ModelClient};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    Halt, Launch,
    account::Reservation,
    entity::EntityContext,
    meter::Meter,
    spans,
    tickets::{self, Standing, SummaryKey},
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
    Parked(Waiting),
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
    let summary_of = fold.is_some().then(|| tickets::summary_of(&prompt));
    let mut meter =
        Meter::new(context, summary_of, context.launch.scope.reply_caps.choose(agent.id(), cut_at));
    // Only an entity that has been rebuilt can have a ticket, whatever its tier is now.
    if context.launch.has_begun || model.chain().any(|model| model.settings().tier == Tier::Batch) {
        let taken = Box::pin(take_ticket(model, &mut meter, summary_of)).await;
        if let Err(no_reply) = taken {
            return Asked { reply: Err(no_reply), fold, wasted: Usage::default(), settled: None };
        }
    }
    let span = spans::chat(&context.launch.span, model);
    let (began, waited) =
        (Instant::now(), meter.arrival.as_ref().map_or(Duration::ZERO, |arrival| arrival.waited));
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
                tier: answer.completion.tier,
                usage,
                reserved: meter.settle(usage.spend()).unwrap_or_default(),
                max_tokens: answer.max_tokens,
                duration_ms: ((waited + began.elapsed()).as_millis() as u64).saturating_add(1),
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
        Err(CallError::Stopped) if let Some(waiting) = meter.waiting.take() => {
            spans::asked(&span, model);
            Err(NoReply::Parked(waiting))
        }
        Err(CallError::Stopped) => {
            spans::asked(&span, model);
            spans::failed(&span, "stopped");
            Err(meter.halt.take().map_or(NoReply::Stopped, NoReply::Halted))
        }
    };
    Asked { reply, fold, wasted: meter.wasted, settled: meter.settled }
}

/// Gives `meter` what the entity's ticket holds, unless the call can't be made yet.
async fn take_ticket(
    model: &ModelClient,
    meter: &mut Meter<'_>,
    summary_of: Option<SummaryKey>,
) -> Result<(), NoReply> {
    let launch = &meter.context.launch;
    match tickets::standing(launch, model, summary_of)
        .await
        .map_err(|error| NoReply::Halted(Halt::Loom(error)))?
    {
        Standing::New => {}
        Standing::Held(since) => {
            meter.held_since = since;
            launch.scope.reply_caps.note_budget_is_short();
        }
        Standing::Waiting(waiting) => return Err(NoReply::Parked(waiting)),
        Standing::Overflowed => {
            return Err(NoReply::Overflowed("the request is too long for the model".to_owned()));
        }
        Standing::Returned(arrival) => {
            if model.settings().max_tokens.is_none() {
                meter.cap = arrival.returned.terms.max_tokens();
            }
            meter.arrival = Some(arrival);
        }
    }
    Ok(())
}

/// Calls `model`. A raised cap may be more than the model allows, so it is halved for as long as that is still a rise.
/// In the batch tier, a cap that is convoke's own choice is lowered to fit a budget.
async fn call(
    model: &ModelClient,
    prompt: &Prompt,
    meter: &mut Meter<'_>,
    cut_at: u32,
) -> Result<Answer, CallError> {
    let Launch { scope, agent, .. } = &*meter.context.launch;
    let (caps, id, settings) = (&scope.reply_caps, &agent.definition().id, model.settings());
    // A model that is told to reason may refuse a cap below its allowance for that.
    let is_cap_free =
        settings.tier == Tier::Batch && settings.max_tokens.is_none() && settings.reasoning.is_none();
    let is_cap_free = is_cap_free && meter.is_budgeted() && meter.is_turn();
    if is_cap_free && meter.cap.is_none() {
        meter.cap = caps.tight(id);
        meter.may_tighten = meter.cap.is_none();
    }
    loop {
        let called = model.call(prompt, meter).await;
        if let (true, Ok(answer)) = (is_cap_free, &called) {
            caps.note_reply(id, answer.completion.usage.output_tokens);
        }
        if std::mem::take(&mut meter.may_tighten)
            && meter.halt.take_if(|halt| matches!(halt, Halt::Budget { .. })).is_some()
        {
            caps.note_budget_is_short();
            meter.cap = caps.tight(id);
            continue;
        }
        let Some(cap) = meter.cap.filter(|_| model.settings().max_tokens.is_none()) else { return called };
        match &called {
            Ok(answer) if cut_at > 0 && answer.completion.reply.finish.is_complete() => {
                caps.learn(id, cap);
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
