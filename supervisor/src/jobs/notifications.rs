//! Sending the outbox to the webhooks: at least once, and without holding any work up.

use std::{collections::HashMap, time::Duration};

use convoke_config::WebhookConfig;
use convoke_loom::Notification;
use futures::{StreamExt, stream::FuturesUnordered};
use tokio_util::task::AbortOnDropHandle;

use super::{BatchView, RunView, Service, ServiceError};

const POLL: Duration = Duration::from_millis(250);
/// For each webhook.
const AT_ONCE: u32 = 16;
const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// How long a notification is tried again.
pub(super) const LIFE: Duration = Duration::from_hours(72);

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
        send: impl Fn(Service, WebhookConfig, Notification, Subject) -> Sent + Sync,
    ) where
        Sent: Future<Output = Result<(), String>>,
    {
        let (mut sending, topic) = (FuturesUnordered::new(), format!("webhook {name}"));
        loop {
            let service = self.latest();
            let Some(webhook) = service.convoke().config().webhooks().iter().find(|one| one.name == name)
            else {
                return self.shared.notices.set(&topic, None);
            };
            let (free, lease) = (AT_ONCE - sending.len() as u32, TIMEOUT + Duration::from_secs(5));
            let due =
                self.shared.loom.take_notifications(name.clone(), free, lease).await.unwrap_or_default();
            sending.extend(due.into_iter().map(|one| service.clone().attempt(webhook.clone(), one, &send)));
            if let Ok(sent) = tokio::time::timeout(POLL, sending.next()).await {
                let failure = match sent {
                    Some(sent) => sent.err(),
                    None => {
                        tokio::time::sleep(POLL).await;
                        continue;
                    }
                };
                let notice =
                    failure.map(|why| format!("the webhook `{name}` fails, and will be tried again: {why}"));
                self.shared.notices.set(&topic, notice);
            }
        }
    }

    async fn attempt<Sent>(
        self,
        webhook: WebhookConfig,
        notification: Notification,
        send: &impl Fn(Service, WebhookConfig, Notification, Subject) -> Sent,
    ) -> Result<(), String>
    where
        Sent: Future<Output = Result<(), String>>,
    {
        let (loom, Notification { id, work, at, attempts, .. }) = (&self.shared.loom, notification.clone());
        if at + LIFE < loom.now() && attempts > 0 {
            tracing::warn!(
                "the webhook `{}` is never told of {work}: it has failed for three days",
                webhook.name
            );
            return loom.settle_notification(id, None).await.map_err(|error| error.to_string());
        }
        let sent = match self.subject(&notification).await {
            Ok(subject) => tokio::time::timeout(TIMEOUT, send(self.clone(), webhook, notification, subject))
                .await
                .unwrap_or(Err("it did not answer in time".to_owned())),
            Err(error) => Err(error.to_string()),
        };
        let pause = Duration::from_secs(1 << attempts.min(20)).min(LONGEST_PAUSE);
        let _ = loom.settle_notification(id, sent.is_err().then_some(pause)).await;
        sent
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
