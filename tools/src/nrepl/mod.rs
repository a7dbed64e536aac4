//! `clojure_eval`: Clojure, evaluated by the user's running nREPL server.

mod session;
mod wire;

use std::{
    fmt::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use convoke_domain::{controls::CLOJURE_EVAL, saved};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

use self::session::{Ending, Session};
use crate::{FnTool, ToolContext, ToolError, process::DEFAULT_TIMEOUT};

const DESCRIPTION: &str = "Evaluates Clojure in the user's running REPL, and returns what it prints and the value of \
    each form. The current namespace and *1 last between your calls. After changing a file, load it again with \
    (require 'its.ns :reload).";

const PORT_FILE: &str = ".nrepl-port";
const MAX_PORT_FILE_BYTES: u64 = 64;
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
const HOW_TO_START: &str = "Ask the user to start one in the project, such as with `lein repl`, or to set `port` \
    under [tools.clojure_eval]";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// One or more forms
    code: String,
    /// Seconds after which it is interrupted
    timeout: Option<f64>,
}

struct Server {
    port: Option<u16>,
    port_file: PathBuf,
    timeout: Option<Duration>,
}

/// An entity's session. Dropping the entity's state closes it.
#[derive(Default)]
struct EntitySession(Mutex<Option<Session>>);

/// The tool `clojure_eval`, for the server on loopback at `port`, or else at the port that `.nrepl-port` in
/// `directory` names. No call takes longer than `timeout`.
pub fn clojure_eval(directory: &Path, port: Option<u16>, timeout: Option<Duration>) -> FnTool {
    let server = Arc::new(Server { port, port_file: directory.join(PORT_FILE), timeout });
    FnTool::with_context(CLOJURE_EVAL, DESCRIPTION, move |arguments, caller| {
        let (server, caller) = (Arc::clone(&server), caller.clone());
        async move { server.evaluate(arguments, &caller).await }
    })
}

impl Server {
    async fn evaluate(&self, arguments: Arguments, caller: &ToolContext) -> Result<String, ToolError> {
        let limit = self.limit(arguments.timeout)?;
        let state = caller.state::<EntitySession>();
        let mut kept = state.0.lock().await;
        let last_namespace = caller.notes::<String>(CLOJURE_EVAL).pop();
        let had_session = kept.is_some() || last_namespace.is_some();
        let mut text = String::new();
        // The call owns the session, so that cancelling the call closes it and stops the code.
        let mut session = match kept.take().and_then(Session::if_connected) {
            Some(session) => session,
            None => {
                let session = self.connect(last_namespace.as_deref()).await?;
                if had_session {
                    text += "[This is a new session: *1, *e and set! values are gone. So are definitions, if the \
                             REPL was restarted.]\n";
                }
                session
            }
        };
        let evaluation = session.evaluate(&arguments.code, limit).await;
        text += &evaluation.transcript.text();
        if last_namespace.as_ref() != Some(&session.namespace) {
            caller.note(CLOJURE_EVAL, &session.namespace);
        }
        if !matches!(evaluation.ending, Ending::Unstopped | Ending::Lost(_)) {
            *kept = Some(session);
        }
        match evaluation.ending {
            Ending::Done if text.is_empty() => return Ok("[There was no form to evaluate.]".to_owned()),
            Ending::Done => return Ok(text.trim_end().to_owned()),
            Ending::Failed => {}
            Ending::Interrupted => write!(text, "\nTimed out after {limit:?}, and was interrupted.")?,
            Ending::Unstopped => write!(
                text,
                "\nTimed out after {limit:?}. The server did not confirm the interrupt, so it may still be running."
            )?,
            Ending::Lost(why) => {
                write!(text, "\nThe connection to the nREPL server ended: {why}. The code may have run.")?;
            }
        }
        Err(text.trim().into())
    }

    fn limit(&self, seconds: Option<f64>) -> Result<Duration, ToolError> {
        let Some(seconds) = seconds else { return Ok(self.timeout.unwrap_or(DEFAULT_TIMEOUT)) };
        let asked = Duration::try_from_secs_f64(seconds).ok().filter(|asked| !asked.is_zero());
        Ok(asked.ok_or("`timeout` is in seconds, and more than 0")?.min(self.timeout.unwrap_or(MAX_TIMEOUT)))
    }

    async fn connect(&self, namespace: Option<&str>) -> Result<Session, ToolError> {
        let port = match self.port {
            Some(port) => port,
            None => self.port_in_file().await?,
        };
        let opened = Session::open(port, namespace).await;
        Ok(opened.map_err(|why| format!("no nREPL server answers on port {port}: {why}. {HOW_TO_START}"))?)
    }

    /// An error never quotes the file, which may be a link to a secret.
    async fn port_in_file(&self) -> Result<u16, ToolError> {
        let Ok(file) = tokio::fs::metadata(&self.port_file).await else {
            return Err(
                format!("no nREPL server was found: there is no `{PORT_FILE}`. {HOW_TO_START}").into()
            );
        };
        let is_plausible = file.is_file() && file.len() <= MAX_PORT_FILE_BYTES;
        let bytes = if is_plausible { tokio::fs::read(&self.port_file).await.ok() } else { None };
        let port = bytes.and_then(|bytes| saved::text(&bytes).ok()?.trim().parse().ok());
        Ok(port
            .ok_or_else(|| format!("`{PORT_FILE}` does not hold an nREPL server's port. {HOW_TO_START}"))?)
    }
}
