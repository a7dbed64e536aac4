//! One `tools/call`: a tool is run, or a job is submitted and followed.

use std::time::Duration;

use convoke_domain::{Event, EventKind, RunResult, WaitSet};
use convoke_loom::ApprovalRequest;
use convoke_supervisor::{
    Events,
    jobs::{AwaitedRun, Terms},
};
use futures::{StreamExt, stream};
use rmcp::{
    RoleServer,
    model::{
        CallToolRequestParams, ClientResult, InputRequest, InputRequiredResult, ProgressNotificationParam,
        ProtocolVersion, ServerRequest,
    },
    service::{PeerRequestOptions, RequestContext},
};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{
    agents, elicitation,
    menu::Target,
    session::{Answer, Session},
    tasks::Tasks,
};

/// The longest that a call is silent, even during one long model call.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// The shortest time between two reports.
const REST: Duration = Duration::from_millis(200);
const DECIDER: &str = "an MCP client";

pub(super) struct Call<'a> {
    pub session: &'a Session,
    pub context: &'a RequestContext<RoleServer>,
    pub traceparent: Option<String>,
}

/// Why a call has no result to translate.
pub(super) enum Stop {
    Answer(Answer),
    /// The client is to fill in these forms, and call again.
    Input(Box<InputRequiredResult>),
}

impl<T: Into<Answer>> From<T> for Stop {
    fn from(answer: T) -> Self {
        Self::Answer(answer.into())
    }
}

impl Call<'_> {
    pub(super) async fn make(
        &self,
        target: Target,
        mut request: CallToolRequestParams,
    ) -> Result<Answer, Stop> {
        let Session { jobs, tools, conversation, closing, .. } = self.session;
        let arguments = Value::Object(request.arguments.take().unwrap_or_default());
        let terms = Terms {
            traceparent: self.traceparent.clone(),
            is_observed: self.context.meta.get_progress_token().is_some(),
            allows_specialists: true,
            reads_project: self.session.menu.has_tools,
            ..Terms::default()
        };
        match target {
            Target::Tool(tool) => {
                let ran = self.reporting(None, closing.run_until_cancelled(tool.run(arguments, tools))).await;
                let output =
                    ran.ok_or_else(|| Answer::error("the call was cancelled"))?.map_err(Answer::error)?;
                Ok(Answer { text: output.text, is_error: false, shown: output.shown })
            }
            Target::Agent(id) => {
                let order = agents::order(jobs.convoke().config(), &id, arguments, conversation)?;
                let job = match self.earlier_job(request).await? {
                    Some(job) => job,
                    None => jobs.ask(order, terms).await?,
                };
                let held_up = job.held_up();
                tokio::select! {
                    biased;
                    ended = self.follow(job) => Ok(agents::answer(&id, &ended?)),
                    earlier = held_up => Err(not_begun(&earlier?).into()),
                }
            }
            Target::FanOut => {
                let tasks = Tasks::read(jobs, arguments).await?;
                let ended = match (self.earlier_job(request).await?, tasks.order()) {
                    (Some(job), _) => Some(self.follow(job).await?),
                    (None, Some(order)) => Some(
                        self.follow(jobs.ask_tasks(order, Terms { budget: tasks.budget, ..terms }).await?)
                            .await?,
                    ),
                    (None, None) => None,
                };
                Ok(tasks.answer(jobs, ended.as_ref()).await?)
            }
        }
    }

    /// For a call that comes again with the forms that it was given: its job, once that has their answers.
    async fn earlier_job(&self, request: CallToolRequestParams) -> Result<Option<AwaitedRun>, Stop> {
        let (jobs, Some(state)) = (&self.session.jobs, request.request_state) else { return Ok(None) };
        let run = state.parse().map_err(Answer::error)?;
        let mut responses = request.input_responses.unwrap_or_default();
        for asked in jobs.requests(WaitSet::PERSON, Some(Clone::clone(&run))).await? {
            let Some(response) = responses.remove(&asked.id) else { continue };
            let decision = serde_json::from_value(response)
                .ok()
                .and_then(|result| elicitation::decision(&asked, result));
            let decision = decision.ok_or_else(|| left_waiting(&asked))?;
            jobs.decide(asked.run_id, asked.id, decision, DECIDER).await?;
        }
        Ok(Some(jobs.await_again(run)))
    }

    /// The job's end. Whenever it parks for a person, the client is asked if it can be.
    async fn follow(&self, mut job: AwaitedRun) -> Result<RunResult, Stop> {
        let (Session { jobs, closing, .. }, run, events) = (self.session, job.run().clone(), job.events());
        let following = async {
            loop {
                let Some(view) = closing.run_until_cancelled(job.end_or_wait()).await.transpose()? else {
                    return Ok(job.cancel().await?.result);
                };
                if !view.is_parked || jobs.is_draining() {
                    return Ok(view.result);
                }
                let requests = jobs.requests(WaitSet::PERSON, Some(run.clone())).await?;
                let asked = closing.run_until_cancelled(self.ask(&requests)).await.unwrap_or(Ok(()));
                if let Err(stop) = asked {
                    job.detach();
                    return Err(stop);
                }
            }
        };
        self.reporting(events, following).await
    }

    async fn ask(&self, requests: &[ApprovalRequest]) -> Result<(), Stop> {
        let (jobs, Some(first)) = (&self.session.jobs, requests.first()) else { return Ok(()) };
        let form = |request| elicitation::form(request, jobs.convoke().redactor());
        let offered = self.context.client_capabilities().and_then(|client| client.elicitation);
        if !offered.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) {
            return Err(left_waiting(first).into());
        }
        if self.context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28) {
            let forms = requests
                .iter()
                .filter_map(|request| Some((request.id.clone(), InputRequest::Elicitation(form(request)?))));
            return Err(Stop::Input(Box::new(InputRequiredResult::new(
                Some(forms.collect()),
                Some(first.run_id.work().to_string()),
            ))));
        }
        let form = form(first).ok_or_else(|| left_waiting(first))?;
        let peer = &self.context.peer;
        let sent = peer
            .send_cancellable_request(ServerRequest::ElicitRequest(form), PeerRequestOptions::no_options())
            .await;
        let mut form = sent.map_err(|_| left_waiting(first))?;
        let response = tokio::select! {
            response = &mut form.rx => response,
            settled = jobs.settled(first) => {
                let _ = form.cancel(Some("it was answered elsewhere".to_owned())).await;
                return Ok(settled?);
            }
        };
        let decision = match response {
            Ok(Ok(ClientResult::ElicitResult(result))) => elicitation::decision(first, result),
            _ => None,
        };
        let decision = decision.ok_or_else(|| left_waiting(first))?;
        jobs.decide_each([(first.run_id.clone(), first.id.clone())].into_iter(), decision, DECIDER).await?;
        Ok(())
    }

    /// Waits for `work`, and passes its progress on if the client asked for that.
    async fn reporting<T>(&self, events: Option<Events>, work: impl Future<Output = T>) -> T {
        let Some(token) = self.context.meta.get_progress_token() else { return work.await };
        let events =
            stream::unfold(events, async |mut events| Some((events.as_mut()?.next().await?, events)));
        let mut news =
            events.filter_map(async |event| doing(event)).chain(stream::pending()).ready_chunks(1024).boxed();
        let reports = async {
            let (began, mut doing, mut count) = (Instant::now(), "working".to_owned(), 0.0);
            loop {
                let latest =
                    timeout(HEARTBEAT - REST, news.next()).await.ok().flatten().and_then(|mut all| all.pop());
                (doing, count) = (latest.unwrap_or(doing), count + 1.0);
                let message = format!("{doing} ({} s)", began.elapsed().as_secs());
                // A client that is gone is noticed by the transport.
                let _ = self
                    .context
                    .peer
                    .notify_progress(
                        ProgressNotificationParam::new(token.clone(), count).with_message(message),
                    )
                    .await;
                sleep(REST).await;
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = reports => never,
        }
    }
}

fn left_waiting(request: &ApprovalRequest) -> Answer {
    Answer::error(format!(
        "Not finished: {}, and `convoke show {}` then has the answer. Calling again would start a second run.",
        what_waits(request),
        request.run_id.work()
    ))
}

fn not_begun(earlier: &ApprovalRequest) -> Answer {
    Answer::error(format!(
        "Not begun, since this agent has not finished an earlier task: {}.",
        what_waits(earlier)
    ))
}

fn what_waits(ApprovalRequest { run_id, on, call, .. }: &ApprovalRequest) -> String {
    let (need, command) = match on {
        convoke_domain::WaitingOn::Question => ("an answer", format!("answer {run_id} TEXT")),
        _ => ("approval", format!("approve {run_id}")),
    };
    format!(
        "a call of `{}` needs {need}, and waits for a person. It goes on after `convoke {command}`",
        call.name
    )
}

/// Names only: a client may log its progress, so prompts and arguments stay out of it.
fn doing(event: Event) -> Option<String> {
    match event.kind {
        EventKind::Started { agent, .. } => Some(format!("{agent} is working")),
        EventKind::ToolStarted { name, .. } => Some(format!("running {name}")),
        EventKind::ToolEnded { name, .. } => Some(format!("waiting for the model, after {name}")),
        EventKind::AttemptFailed { .. } => Some("a model call failed, and may be tried again".to_owned()),
        _ => None,
    }
}
