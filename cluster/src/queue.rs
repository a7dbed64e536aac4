//! One work-queue stream for each loom, with a durable consumer for runs and one for rows. NATS 2.9 has all that this uses.

use std::{error::Error, fmt, sync::atomic::Ordering::Relaxed, time::Duration};

use async_nats::{
    Client,
    connection::State,
    jetstream::{
        self, AckKind,
        consumer::{AckPolicy, PullConsumer, pull},
        message::PublishMessage,
        stream::{self, DiscardPolicy, RetentionPolicy},
    },
};
use async_trait::async_trait;
use convoke_domain::RunId;
use convoke_supervisor::cluster::{Delivery, Lane, QueueError, QueueMessage, REDELIVERY, Survey, WorkQueue};
use futures::{StreamExt, stream::BoxStream};

/// Far more than submitters' windows add up to.
const MOST_MESSAGES: i64 = 1_000_000;
/// Covers a post that is tried again, and is short since a lost message can't be replaced within it.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(20);
const PULL_TIME: Duration = Duration::from_secs(1);
/// The client's buffer is bounded, and while it is full a send waits.
const SEND_PATIENCE: Duration = Duration::from_secs(5);

type Cause = Box<dyn Error + Send + Sync>;

pub(crate) struct JetStream {
    client: Client,
    context: jetstream::Context,
    server: String,
    cluster: String,
    runs: PullConsumer,
    rows: PullConsumer,
}

struct Message(QueueMessage, jetstream::Message);

impl JetStream {
    pub(crate) async fn open(client: Client, server: String, cluster: &str) -> Result<Self, String> {
        let context = jetstream::new(client.clone());
        let (_, [runs, rows]) = set_up(&context, cluster).await.map_err(|cause| cause.to_string())?;
        Ok(Self { client, context, server, cluster: cluster.to_owned(), runs, rows })
    }

    async fn attempt<T>(&self, work: impl Future<Output = Result<T, Cause>>) -> Result<T, QueueError> {
        let trouble = |what: &dyn fmt::Display| QueueError(format!("NATS at {} {what}", self.server));
        if self.client.connection_state() != State::Connected {
            return Err(trouble(&"can't be reached"));
        }
        match tokio::time::timeout(SEND_PATIENCE, work).await {
            Ok(done) => done.map_err(|cause| trouble(&format_args!("can't be used ({cause})"))),
            Err(_) => Err(trouble(&"does not answer")),
        }
    }

    fn live_subject(&self, run: &RunId) -> String {
        format!("convoke.{}.live.{run}", self.cluster)
    }
}

/// A stream that exists is left as it is, so that an operator can give it replicas.
async fn set_up(
    context: &jetstream::Context,
    cluster: &str,
) -> Result<(stream::Stream, [PullConsumer; 2]), Cause> {
    let stream = stream::Config {
        name: format!("convoke-{cluster}"),
        subjects: [Lane::Runs, Lane::Rows].map(|lane| subject(cluster, lane)).into(),
        retention: RetentionPolicy::WorkQueue,
        max_messages: MOST_MESSAGES,
        discard: DiscardPolicy::New,
        duplicate_window: DUPLICATE_WINDOW,
        ..stream::Config::default()
    };
    let stream = context.get_or_create_stream(stream).await?;
    let consumer = |lane| {
        let config = pull::Config {
            durable_name: Some(name(lane).to_owned()),
            filter_subject: subject(cluster, lane),
            ack_policy: AckPolicy::Explicit,
            ack_wait: REDELIVERY,
            max_ack_pending: MOST_MESSAGES,
            max_waiting: 10_000,
            ..pull::Config::default()
        };
        stream.get_or_create_consumer(name(lane), config)
    };
    let consumers = [consumer(Lane::Runs).await?, consumer(Lane::Rows).await?];
    Ok((stream, consumers))
}

fn name(lane: Lane) -> &'static str {
    match lane {
        Lane::Runs => "runs",
        Lane::Rows => "rows",
    }
}

fn subject(cluster: &str, lane: Lane) -> String {
    format!("convoke.{cluster}.{}", name(lane))
}

#[async_trait]
impl WorkQueue for JetStream {
    async fn post(&self, message: &QueueMessage) -> Result<(), QueueError> {
        self.attempt(async {
            let publish = PublishMessage::build()
                .message_id(format!("{} {}", message.run, message.ticket))
                .payload(serde_json::to_vec(message)?.into());
            self.context.send_publish(subject(&self.cluster, message.lane()), publish).await?.await?;
            Ok(())
        })
        .await
    }

    async fn pull(
        &self,
        lane: Lane,
        most: usize,
    ) -> Result<BoxStream<'static, Box<dyn Delivery>>, QueueError> {
        let consumer = if lane == Lane::Runs { &self.runs } else { &self.rows };
        let messages = self.attempt(async {
            let mut messages = consumer.batch().max_messages(most).expires(PULL_TIME).messages().await?;
            // A consumer that is gone shows as a first message that is an error.
            let first =
                tokio::time::timeout(PULL_TIME * 2, messages.next()).await.unwrap_or_default().transpose()?;
            let has_more = first.is_some();
            Ok(futures::stream::iter(first.map(Ok)).chain(messages.take(if has_more { most } else { 0 })))
        });
        let deliveries = messages.await?.filter_map(async |message| {
            let message = message.ok()?;
            match serde_json::from_slice(&message.payload) {
                Ok(content) => Some(Box::new(Message(content, message)) as Box<dyn Delivery>),
                Err(_) => {
                    let _ = message.ack_with(AckKind::Term).await;
                    None
                }
            }
        });
        Ok(deliveries.boxed())
    }

    async fn survey(&self) -> Result<Survey, QueueError> {
        let (stream, _) = self.attempt(set_up(&self.context, &self.cluster)).await?;
        let connections = self.client.statistics().connects.load(Relaxed);
        Ok(Survey { is_empty: stream.cached_info().state.messages == 0, connections })
    }

    async fn tell(&self, run: &RunId, message: Vec<u8>) {
        // The listener notices a gap.
        let _ = self
            .attempt(async { Ok(self.client.publish(self.live_subject(run), message.into()).await?) })
            .await;
    }

    async fn listen(&self, run: &RunId) -> Result<BoxStream<'static, Vec<u8>>, QueueError> {
        let messages =
            self.attempt(async { Ok(self.client.subscribe(self.live_subject(run)).await?) }).await?;
        Ok(messages.map(|message| message.payload.to_vec()).boxed())
    }
}

impl Message {
    async fn answer(&self, answer: AckKind) {
        let _ = tokio::time::timeout(SEND_PATIENCE, self.1.ack_with(answer)).await;
    }
}

#[async_trait]
impl Delivery for Message {
    fn message(&self) -> &QueueMessage {
        &self.0
    }

    async fn touch(&self) {
        self.answer(AckKind::Progress).await;
    }

    async fn done(&self) {
        self.answer(AckKind::Ack).await;
    }

    async fn again(&self, delay: Duration) {
        self.answer(AckKind::Nak(Some(delay).filter(|delay| !delay.is_zero()))).await;
    }
}

impl fmt::Debug for JetStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JetStream")
            .field("server", &self.server)
            .field("cluster", &self.cluster)
            .finish_non_exhaustive()
    }
}
