//! Sending the outbox to the webhooks: at least once, and without holding any work up.

use std::{collections::HashMap, time::Duration};

use convoke_config::WebhookConfig;
use convoke_loom::Notification;
use futures::future::join_all;
use tokio_util::task::AbortOnDropHandle;

use super::{BatchView, RunView, Service, ServiceError};

const POLL: Duration = Duration::from_millis(250);
/// For each webhook.
const AT_ONCE: u32 = 16;
const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// With the pauses of [`pause_after`], about three days.
const MOST_ATTEMPTS: u32 = 84;

/// What a notification is about, as it stands when that is sent.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Subject {
    Run(Box<RunView>),
    Batch(Box<BatchView>),
}

impl Service {
    /// Gives every notification to `send` until that succeeds. It never returns.
    pub async fn notify<Sent>(
        self,
        send: impl Fn(Service, WebhookConfig, Notification, Subject) -> Sent + Clone + Send + Sync + 'static,
    ) where
        Sent: Future<Output = Result<(), String>> + Send + 'static,
    {
        let mut senders = HashMap::<String, AbortOnDropHandle<()>>::new();
        loop {
            senders.retain(|_, sender| !sender.is_finished());
            for webhook in self.latest().convoke().config().webhooks() {
                let sending = || self.clone().empty_outbox(webhook.name.clone(), send.clone());
                senders
                    .entry(webhook.name.clone())
                    .or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(sending())));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn empty_outbox<Sent>(
        self,
        name: String,
        send: impl Fn(Service, WebhookConfig, Notification, Subject) -> Sent,
    ) where
        Sent: Future<Output = Result<(), String>>,
    {
        loop {
            let service = self.latest();
            let Some(webhook) = service.convoke().config().webhooks().iter().find(|one| one.name == name)
            else {
                return;
            };
            let due = self
                .shared
                .loom
                .take_notifications(name.clone(), AT_ONCE, TIMEOUT + Duration::from_secs(5))
                .await;
            let Some(due) = due.ok().filter(|due| !due.is_empty()) else { return };
            let attempts = due.iter().map(|notification| async {
                let sent = match service.subject(notification).await {
                    Ok(subject) => {
                        let sending = send(service.clone(), webhook.clone(), notification.clone(), subject);
                        tokio::time::timeout(TIMEOUT, sending)
                            .await
                            .unwrap_or(Err("it did not answer in time".to_owned()))
                    }
                    // It has been pruned.
                    Err(ServiceError::NotFound { .. }) => Ok(()),
                    Err(error) => Err(error.to_string()),
                };
                let retry = sent.as_ref().err().and_then(|_| pause_after(notification.attempts));
                if let (Err(why), None) = (&sent, retry) {
                    tracing::warn!("the webhook `{name}` is never told of {}: {why}", notification.work);
                }
                let _ = self.shared.loom.settle_notification(notification.id.clone(), retry).await;
                sent.err()
            });
            let failure = join_all(Vec::from_iter(attempts)).await.into_iter().flatten().next();
            self.shared.notices.set(
                &format!("webhook {name}"),
                failure.map(|why| format!("the webhook `{name}` fails, and will be tried again: {why}")),
            );
        }
    }

    async fn subject(&self, notification: &Notification) -> Result<Subject, ServiceError> {
        match self.batch(&notification.work).await {
            Err(ServiceError::NotFound { .. }) => {
                Ok(Subject::Run(Box::new(self.run(&notification.work).await?)))
            }
            batch => Ok(Subject::Batch(Box::new(batch?))),
        }
    }
}

/// `None` once it is time to give up.
fn pause_after(earlier_attempts: u32) -> Option<Duration> {
    (earlier_attempts < MOST_ATTEMPTS)
        .then(|| Duration::from_secs(1 << earlier_attempts.min(20)).min(LONGEST_PAUSE))
}
