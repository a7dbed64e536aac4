//! A streamed reply's way from a worker to the service that has its reader. Nothing here is recorded or sent again.

use std::sync::Arc;

use convoke_domain::{Event, EventKind, Reply, RunId, Usage};
use futures::{StreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use super::WorkQueue;

/// Sent with its number, from 0.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Piece {
    Text(String),
    Failed(String),
    Replied(u32, Arc<Reply>, Usage),
}

/// Sends what the first entity of `run` writes, until its events end or get ahead.
pub(crate) async fn send(queue: &dyn WorkQueue, run: &RunId, mut events: broadcast::Receiver<Arc<Event>>) {
    let mut number = 0u64;
    while let Ok(Event { run_id, kind, .. }) = events.recv().await.map(Arc::unwrap_or_clone) {
        let piece = match kind {
            _ if run_id != *run => continue,
            EventKind::Text { delta } => Piece::Text(delta),
            EventKind::AttemptFailed { error } => Piece::Failed(error),
            EventKind::Replied { turn, reply, usage } => Piece::Replied(turn, reply, usage),
            _ => continue,
        };
        queue.tell(run, serde_json::to_vec(&(number, piece)).unwrap_or_default()).await;
        number += 1;
    }
}

/// Passes pieces on until one is missing, as when another worker takes over. The text so far is then void.
pub(crate) async fn receive(
    pieces: BoxStream<'static, Vec<u8>>,
    run: &RunId,
    events: &broadcast::Sender<Arc<Event>>,
) {
    let mut pieces = pieces.zip(futures::stream::iter(0u64..));
    let emit = |kind| drop(events.send(Arc::new(Event::new(run.clone(), kind))));
    while let Some((piece, expected)) = pieces.next().await {
        emit(
            match serde_json::from_slice::<(u64, Piece)>(&piece)
                .ok()
                .filter(|(number, _)| *number == expected)
            {
                Some((_, Piece::Text(delta))) => EventKind::Text { delta },
                Some((_, Piece::Failed(error))) => EventKind::AttemptFailed { error },
                Some((_, Piece::Replied(turn, reply, usage))) => EventKind::Replied { turn, reply, usage },
                None => {
                    return emit(EventKind::AttemptFailed {
                        error: "the worker's stream broke off".to_owned(),
                    });
                }
            },
        );
    }
}
