//! Notifications as the Standard Webhooks specification has them.

use std::time::SystemTime;

use base64::{Engine, prelude::BASE64_STANDARD};
use convoke_config::{Config, WebhookConfig};
use convoke_loom::Notification;
use convoke_supervisor::jobs::{Service, Subject};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use super::{
    app::redacted,
    batches::Batch,
    shapes::{Run, Time},
};

pub(super) async fn send_all(service: Service) {
    // Built when first needed, since loading the system's certificates takes time.
    let client = std::sync::Arc::new(std::sync::OnceLock::new());
    service
        .notify(move |service, webhook, notification, subject| {
            let build = || {
                reqwest::Client::builder()
                    .redirect(reqwest::redirect::Policy::none())
                    .build()
                    .map_err(|error| error.to_string())
            };
            let client = client.get_or_init(build).clone();
            async move { send(&client?, &service, &webhook, notification, subject).await }
        })
        .await;
}

pub(super) fn check_keys(config: &Config) -> Result<(), String> {
    config.webhooks().iter().try_for_each(|webhook| signer(config, webhook).map(drop))
}

async fn send(
    client: &reqwest::Client,
    service: &Service,
    webhook: &WebhookConfig,
    notification: Notification,
    subject: Subject,
) -> Result<(), String> {
    let (convoke, Notification { id, event, at, .. }) = (service.convoke(), notification);
    let data = match subject {
        Subject::Run(run) => json!(Run::from(*run)),
        Subject::Batch(batch) => json!(Batch::from(*batch)),
    };
    let body = redacted(
        &convoke.redactor().without_shapes(),
        &json!({ "type": event, "timestamp": Time::from(at), "data": data }),
    );
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let signature =
        signer(convoke.config(), webhook)?.chain_update(format!("{id}.{now}.{body}")).finalize().into_bytes();
    let request = client
        .post(webhook.url.clone())
        .header("content-type", "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", now)
        .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
    let status = request.body(body).send().await.map_err(|error| error.without_url().to_string())?.status();
    if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
}

fn signer(
    config: &Config,
    WebhookConfig { name, secret_env, .. }: &WebhookConfig,
) -> Result<Hmac<Sha256>, String> {
    let written =
        config.var(secret_env).map(str::trim).map(|secret| secret.strip_prefix("whsec_").unwrap_or(secret));
    let key = written.and_then(|key| BASE64_STANDARD.decode(key).ok()).filter(|key| !key.is_empty());
    key.and_then(|key| Hmac::new_from_slice(&key).ok()).ok_or_else(|| {
        format!("the webhook `{name}` needs a key in {secret_env}: `whsec_`, and then what `openssl rand -base64 32` prints")
    })
}
