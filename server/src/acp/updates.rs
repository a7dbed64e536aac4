//! A dialogue's updates, as ACP's updates and permission requests.

use agent_client_protocol::{
    Client,
    v1::{
        ConnectionTo,
        schema::{
            ContentChunk, Diff, PermissionOption, PermissionOptionKind, RequestPermissionOutcome,
            RequestPermissionRequest, SessionId, SessionNotification, SessionUpdate, ToolCall,
            ToolCallLocation, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
        },
    },
};
use convoke_domain::Decision;
use convoke_supervisor::chat::{Activity, ChatUpdate, Purpose, Question, Verdict};

use super::transport::Backlog;

const RETRACTED: &str = "\n\n[That reply was broken off.]";
const REJECT: Verdict = Verdict::Once(Decision::Deny(None));
const OPTIONS: [(&str, &str, PermissionOptionKind, Verdict); 4] = [
    ("allow_once", "Allow", PermissionOptionKind::AllowOnce, Verdict::Once(Decision::Approve)),
    ("allow_always", "Always allow", PermissionOptionKind::AllowAlways, Verdict::Always(Decision::Approve)),
    ("reject_once", "Reject", PermissionOptionKind::RejectOnce, REJECT),
    (
        "reject_always",
        "Always reject",
        PermissionOptionKind::RejectAlways,
        Verdict::Always(Decision::Deny(None)),
    ),
];

/// Tells a client of one exchange.
pub(super) struct Teller {
    client: ConnectionTo<Client>,
    session: SessionId,
    backlog: Backlog,
    /// The message that the latest update was a part of.
    message: Option<String>,
    /// The calls that show a diff, which their results are not to replace.
    edits: Vec<String>,
}

impl Teller {
    pub(super) fn new(client: ConnectionTo<Client>, session: SessionId, backlog: Backlog) -> Self {
        Self { client, session, backlog, message: None, edits: Vec::new() }
    }

    pub(super) async fn tell(&mut self, update: ChatUpdate) {
        let earlier = self.message.take();
        let update = match update {
            ChatUpdate::Asked(text) => SessionUpdate::UserMessageChunk(ContentChunk::new(text.into())),
            ChatUpdate::Said { message, text } => {
                // Clients join neighbouring chunks into one text.
                let gap = if earlier.is_some_and(|earlier| earlier != message) { "\n\n" } else { "" };
                self.message = Some(message);
                SessionUpdate::AgentMessageChunk(ContentChunk::new(format!("{gap}{text}").into()))
            }
            ChatUpdate::Retracted => {
                self.message = earlier;
                SessionUpdate::AgentMessageChunk(ContentChunk::new(RETRACTED.into()))
            }
            ChatUpdate::Planned(activity) => {
                self.edits.extend(diff(&activity).map(|_| activity.id.clone()));
                SessionUpdate::ToolCall(tool_call(activity))
            }
            ChatUpdate::Began(id) => {
                progress(id, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress))
            }
            ChatUpdate::Settled { id, text, is_error } => {
                let shows_diff = self.edits.extract_if(.., |edit| *edit == id).count() > 0 && !is_error;
                let status = if is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
                let fields = ToolCallUpdateFields::new().status(status);
                progress(id, if shows_diff { fields } else { fields.content(vec![text.into()]) })
            }
            ChatUpdate::Question(question) => return self.ask(question),
        };
        self.backlog.admit().await;
        // A client that is gone is noticed by the connection.
        let _ = self.client.send_notification(SessionNotification::new(self.session.clone(), update));
    }

    fn ask(&self, question: Question) {
        let options = OPTIONS.map(|(id, verb, kind, _)| {
            PermissionOption::new(id, format!("{verb} {}", question.request.call.name), kind)
        });
        let call = tool_call(question.activity.clone()).into();
        let asked = self.client.send_request(RequestPermissionRequest::new(
            self.session.clone(),
            call,
            options.into(),
        ));
        tokio::spawn(question.put_to(async {
            let Ok(RequestPermissionOutcome::Selected(chosen)) =
                asked.block_task().await.map(|answer| answer.outcome)
            else {
                return Some(REJECT);
            };
            let option = OPTIONS.into_iter().find(|(id, ..)| **id == *chosen.option_id.0);
            Some(option.map_or(REJECT, |(.., verdict)| verdict))
        }));
    }
}

fn progress(id: String, fields: ToolCallUpdateFields) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields))
}

fn tool_call(activity: Activity) -> ToolCall {
    let kind = match activity.purpose {
        Purpose::Read => ToolKind::Read,
        Purpose::Search => ToolKind::Search,
        Purpose::Edit => ToolKind::Edit,
        Purpose::Execute => ToolKind::Execute,
        Purpose::Delegate => ToolKind::Think,
        Purpose::Other => ToolKind::Other,
    };
    let content = diff(&activity).map(Into::into).into_iter().collect();
    ToolCall::new(activity.id, activity.title)
        .kind(kind)
        .content(content)
        .locations(activity.path.map(ToolCallLocation::new).into_iter().collect())
        .raw_input(activity.arguments)
}

fn diff(Activity { purpose, path, arguments, .. }: &Activity) -> Option<Diff> {
    let path = path.as_ref().filter(|_| *purpose == Purpose::Edit)?;
    let old = arguments["old_string"].as_str()?;
    Some(Diff::new(path, arguments["new_string"].as_str()?).old_text(old.to_owned()))
}
