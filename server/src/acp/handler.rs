//! Between ACP's methods and [`Dialogue`]s.

use std::{collections::HashMap, fmt::Display, ops::ControlFlow, path::Path, sync::Arc, time::Duration};

use agent_client_protocol::{
    Client, Error, ErrorCode, UntypedMessage,
    v1::{
        ConnectionTo, Responder,
        schema::{
            CancelNotification, CloseSessionRequest, InitializeRequest, LoadSessionRequest,
            LoadSessionResponse, McpServer, NewSessionRequest, NewSessionResponse, PromptResponse, SessionId,
            StopReason,
        },
    },
};
use convoke_actors::Agent;
use convoke_domain::{Decision, Reason, RunResult, text};
use convoke_supervisor::{
    Convoke,
    chat::{ChatUpdate, Dialogue, Exchange, Question, Verdict},
    jobs::ServiceError,
};
use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    prompt,
    setup::{self, introduction, is_ours, with_servers},
    transport::Backlog,
    updates::Teller,
};
use crate::stdin::LINGER;

const MAX_SESSIONS: usize = 256;
const MAX_REQUESTS: usize = 1024;
/// For the rest of a run whose question is left waiting. If it is still at work then, it is cancelled.
const TIME_TO_PARK: Duration = Duration::from_secs(5);

type Answer = Result<Value, Error>;

/// Answers one connection.
pub(super) struct Handler {
    convoke: Convoke,
    agent: Agent,
    backlog: Backlog,
    sessions: Mutex<HashMap<SessionId, Dialogue>>,
    /// The exchanges whose agents have asked a question. The protocol has no request for that, so the turn ends with the
    /// question, and the session's next prompt is the answer.
    asking: Mutex<HashMap<SessionId, (Exchange, Question)>>,
    requests: TaskTracker,
    abandoned: CancellationToken,
}

impl Handler {
    pub(super) fn new(convoke: Convoke, agent: Agent, backlog: Backlog) -> Self {
        let (requests, abandoned) = (TaskTracker::new(), CancellationToken::new());
        Self {
            convoke,
            agent,
            backlog,
            sessions: Mutex::default(),
            asking: Mutex::default(),
            requests,
            abandoned,
        }
    }

    /// Returns at once, since no other message is read until it has.
    pub(super) fn answer(
        self: &Arc<Self>,
        request: UntypedMessage,
        responder: Responder,
        client: ConnectionTo<Client>,
    ) -> Result<(), Error> {
        match Arc::clone(self).begin(request, client) {
            Ok(work) => {
                let work = self.abandoned.clone().run_until_cancelled_owned(work);
                let answer = work.map(|answer| answer.unwrap_or_else(|| Err(Error::request_cancelled())));
                self.requests.spawn(answer.map(|answer| responder.respond_with_result(answer)));
                Ok(())
            }
            Err(error) => responder.respond_with_error(error),
        }
    }

    pub(super) fn hear(&self, UntypedMessage { method, params, .. }: UntypedMessage) {
        if method == "session/cancel" {
            // A notification has no answer to carry an error.
            let _ = self.cancel(params);
        }
    }

    /// Resolves once every request has its answer.
    pub(super) async fn idle(&self) {
        self.requests.close();
        self.requests.wait().await;
    }

    /// Cancels every prompt, and waits until all is recorded.
    pub(super) async fn close(&self) -> Result<(), convoke_supervisor::Error> {
        let sessions = Vec::from_iter(self.sessions.lock().keys().cloned());
        join_all(sessions.iter().map(|id| self.end(id))).await;
        // A client that has stopped reading would hold them up for ever.
        let grace = self.convoke.shutdown_grace().unwrap_or_default();
        let _ = timeout(grace + LINGER, self.idle()).await;
        self.asking.lock().clear();
        self.abandoned.cancel();
        self.idle().await;
        self.convoke.flush().await
    }

    /// Does what must be done in the order of the messages, and returns the rest.
    fn begin(
        self: Arc<Self>,
        UntypedMessage { method, params, .. }: UntypedMessage,
        client: ConnectionTo<Client>,
    ) -> Result<BoxFuture<'static, Answer>, Error> {
        if self.requests.len() >= MAX_REQUESTS {
            return Err(self.failed(format!("{MAX_REQUESTS} requests are under way; wait for one to end")));
        }
        let answer = match method.as_str() {
            "initialize" => self.read(params).map(|_: InitializeRequest| json!(introduction()))?,
            "session/new" => return Ok(self.create(params).boxed()),
            "session/load" => return Ok(self.load(params, client).boxed()),
            "session/prompt" => {
                let id =
                    params["sessionId"].as_str().ok_or_else(|| self.invalid("`sessionId` is missing"))?;
                let id = SessionId::new(id);
                let (intent, files) = prompt::intent(&params).map_err(|problem| self.invalid(problem))?;
                let dialogue = self.session(&id)?;
                if !files.is_empty()
                    && self.asking.lock().get(&id).is_some_and(|(_, question)| question.is_open())
                {
                    return Err(self.invalid("the agent is waiting for an answer, which can only be text"));
                }
                let exchange = match self.asking.lock().remove(&id).filter(|(_, question)| question.is_open())
                {
                    Some((exchange, question)) => {
                        question
                            .put_to(async { Some(Verdict::Once(Decision::Answer(intent))) })
                            .now_or_never();
                        exchange
                    }
                    None => dialogue.ask(intent, files),
                };
                let teller = Teller::new(client, id.clone(), self.backlog.clone());
                return Ok(self.follow(id, exchange, teller).boxed());
            }
            "session/cancel" => self.cancel(params).map(|()| json!({}))?,
            "session/close" => {
                let id = self.read::<CloseSessionRequest>(params)?.session_id;
                self.session(&id)?;
                return Ok(self.end(&id).map(|()| Ok(json!({}))).boxed());
            }
            _ => return Err(Error::method_not_found()),
        };
        Ok(async { Ok(answer) }.boxed())
    }

    async fn create(self: Arc<Self>, params: Value) -> Answer {
        let NewSessionRequest { cwd, mcp_servers, .. } = self.read(with_servers(params))?;
        let id = setup::new_id();
        let dialogue = self.open(&id, &cwd, mcp_servers).await?;
        self.keep(&id, dialogue)?;
        Ok(json!(NewSessionResponse::new(id)))
    }

    async fn load(self: Arc<Self>, params: Value, client: ConnectionTo<Client>) -> Answer {
        let LoadSessionRequest { session_id: id, cwd, mcp_servers, .. } = self.read(with_servers(params))?;
        let dialogue = self.open(&id, &cwd, mcp_servers).await?;
        self.end(&id).await;
        let past = dialogue.history().await.map_err(|error| self.failed(error))?;
        if past.is_empty() && !is_ours(&id) {
            return Err(self.unknown(&id));
        }
        let mut teller = Teller::new(client, id.clone(), self.backlog.clone());
        for update in past {
            teller.tell(update).await;
        }
        let unanswered = dialogue.unanswered().await.map_err(|error| self.failed(error))?;
        self.keep(&id, dialogue)?;
        if let Some(exchange) = unanswered {
            // If it can't go on, as after a change to the agent, the session still loads.
            let _ = self.follow(id, exchange, teller).await;
        }
        Ok(json!(LoadSessionResponse::new()))
    }

    async fn open(&self, id: &SessionId, cwd: &Path, servers: Vec<McpServer>) -> Result<Dialogue, Error> {
        if !cwd.is_absolute() || !cwd.is_dir() {
            return Err(
                self.invalid(format!("`cwd` must be the absolute path of a folder, which {cwd:?} is not"))
            );
        }
        let servers = servers.into_iter().map(|server| setup::server(server, cwd)).collect::<Option<_>>();
        let servers = servers.ok_or_else(|| self.invalid("an MCP server must be of type stdio or http"))?;
        let moved = self.convoke.relocate(&self.agent, cwd, servers).await;
        let (convoke, agent) = moved.map_err(|error| self.failed(error))?;
        Ok(Dialogue::new(&convoke, &agent, Some(&id.0), "an editor"))
    }

    fn keep(&self, id: &SessionId, dialogue: Dialogue) -> Result<(), Error> {
        let mut sessions = self.sessions.lock();
        if sessions.len() >= MAX_SESSIONS && !sessions.contains_key(id) {
            return Err(self.failed(format!("{MAX_SESSIONS} sessions are open; close one first")));
        }
        sessions.insert(id.clone(), dialogue).inspect(Dialogue::cancel);
        Ok(())
    }

    /// Cancels a session's prompts. Its question is left waiting in the loom, for when the session is loaded again.
    fn end(&self, id: &SessionId) -> impl Future<Output = ()> + use<> {
        let dialogue = self.sessions.lock().remove(id);
        let asking = self.asking.lock().remove(id);
        async move {
            if let Some((mut exchange, question)) = asking {
                drop(question);
                let _ = timeout(TIME_TO_PARK, async { while exchange.next().await.is_continue() {} }).await;
            }
            dialogue.inspect(Dialogue::cancel);
        }
    }

    async fn follow(self: Arc<Self>, id: SessionId, mut exchange: Exchange, mut teller: Teller) -> Answer {
        let ending = loop {
            match exchange.next().await {
                ControlFlow::Continue(ChatUpdate::Question(question))
                    if let Some(asked) = question.request.question() =>
                {
                    let options = asked.options.iter().flatten().map(|option| format!("\n- {option}"));
                    let text =
                        self.convoke.redact(&(asked.question + &options.collect::<String>())).into_owned();
                    teller.tell(ChatUpdate::Said { message: question.request.id.clone(), text }).await;
                    self.asking.lock().insert(id, (exchange, question));
                    return Ok(json!(PromptResponse::new(StopReason::EndTurn)));
                }
                ControlFlow::Continue(update) => teller.tell(update).await,
                ControlFlow::Break(ending) => break ending,
            }
        };
        let result = match ending {
            Ok(Some(result)) => result,
            Ok(None) => return Ok(json!(PromptResponse::new(StopReason::Cancelled))),
            Err(error @ ServiceError::Invalid { .. }) => return Err(self.invalid(error)),
            Err(error) => return Err(self.failed(error)),
        };
        if let Some(error) = &result.error {
            return Err(self.failed(error).data(json!({ "runId": result.run_id })));
        }
        // Several wards share a stop reason, and few clients show one.
        if let Some(reason) = result.reason {
            let detail = result.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
            let text =
                self.convoke.redact(&format!("[Stopped before the end ({reason}){detail}]")).into_owned();
            teller.tell(ChatUpdate::Said { message: result.run_id.to_string(), text }).await;
        }
        if let Some(warning) = &result.warning {
            let text = self.convoke.redact(&format!("[Not to be trusted: {warning}]")).into_owned();
            teller.tell(ChatUpdate::Said { message: result.run_id.to_string(), text }).await;
        }
        let mut response = json!(PromptResponse::new(stop_reason(&result)));
        response["_meta"] = json!({ "convoke": { "runId": result.run_id, "usage": result.usage } });
        Ok(response)
    }

    fn cancel(&self, params: Value) -> Result<(), Error> {
        self.session(&self.read::<CancelNotification>(params)?.session_id).map(|dialogue| dialogue.cancel())
    }

    fn session(&self, id: &SessionId) -> Result<Dialogue, Error> {
        self.sessions.lock().get(id).cloned().ok_or_else(|| self.unknown(id))
    }

    fn read<T: DeserializeOwned>(&self, params: Value) -> Result<T, Error> {
        serde_json::from_value(params).map_err(|error| self.invalid(error))
    }

    fn unknown(&self, id: &SessionId) -> Error {
        let id = text::one_line(&id.0, 80);
        self.error(
            ErrorCode::RESOURCE_NOT_FOUND,
            format!("there is no session {id:?}; begin one with session/new"),
        )
    }

    fn invalid(&self, problem: impl Display) -> Error {
        self.error(ErrorCode::INVALID_PARAMS, problem)
    }

    fn failed(&self, problem: impl Display) -> Error {
        self.error(ErrorCode::INTERNAL_ERROR, problem)
    }

    fn error(&self, code: ErrorCode, problem: impl Display) -> Error {
        Error::new(code, self.convoke.redact(&problem.to_string()))
    }
}

fn stop_reason(result: &RunResult) -> StopReason {
    match result.reason {
        None => StopReason::EndTurn,
        Some(Reason::Length | Reason::PromptCut | Reason::MaxTotalTokens | Reason::MaxCostUsd) => {
            StopReason::MaxTokens
        }
        Some(Reason::ContentFilter) => StopReason::Refusal,
        Some(Reason::Cancelled) => StopReason::Cancelled,
        Some(_) => StopReason::MaxTurnRequests,
    }
}
