//! A tree's events for one reader. They are read from the loom as the reader asks, so one who stops reading costs nothing.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::{Duration, SystemTime},
};

use convoke_domain::{EventKind, Reason, RunId, Status, WaitSet};
use convoke_loom::{ApprovalRequest, StoredEvent, StoredEventKind};
use moka::future::Cache;
use tokio::time::Instant;

use super::{BatchPhase, RunView, Service, ServiceError};
use crate::{Events, waits::Commits};

const PAUSE: Duration = Duration::from_millis(100);
/// A reader of a large tree takes no more than about a tenth of the loom's time.
const PAUSE_PER_READ: u32 = 10;

/// By tree, cursor and the loom's version.
pub(super) type Pages = Cache<(RunId, SystemTime, i64), Vec<StoredEvent>>;

pub(super) fn pages() -> Pages {
    Cache::builder().max_capacity(16).time_to_live(PAUSE * 5).build()
}

/// Something for a reader of a tree.
#[derive(Clone, Debug)]
pub enum JobEvent {
    /// It is in the loom, and a reader can ask for what came after it.
    Happened(StoredEvent),
    /// A call waits for a person.
    Asked(ApprovalRequest),
    /// More of a reply that is being written.
    Text(String),
    /// That reply is whole.
    TextEnd,
    /// The text so far is void, since its request failed or the reader fell behind.
    TextVoid,
}

/// The news of one tree, ending with its root's end.
#[derive(Debug)]
pub struct Follower {
    service: Service,
    run: RunId,
    after: SystemTime,
    queue: VecDeque<JobEvent>,
    asked: HashSet<String>,
    live: Option<Events>,
    /// Whether the text that is coming may have begun before this reader did.
    is_mid_reply: bool,
    due: Instant,
    /// Whether the last read found nothing, so that the next needs a commit first.
    is_caught_up: bool,
    commits: Commits,
    is_over: bool,
}

impl Service {
    /// What happens in the tree of `run` after the time `after`. `None` if it had ended by then.
    pub async fn feed(&self, run: RunId, after: SystemTime) -> Result<Option<Follower>, ServiceError> {
        self.loom_for("run", &run).await?;
        let whole = self.listen(&run);
        let (is_mid_reply, live) = (whole.is_none(), whole.or_else(|| self.tracked(&run)?.listen_from_now()));
        let view = self.run(&run).await?;
        let is_news = self.goes_on(&view).await? || end_of(&view) > after;
        let (queue, asked, due) = (VecDeque::new(), HashSet::new(), Instant::now());
        Ok(is_news.then(|| Follower {
            service: self.clone(),
            run,
            after,
            queue,
            asked,
            live,
            is_mid_reply,
            due,
            is_caught_up: false,
            commits: self.commits(),
            is_over: false,
        }))
    }

    /// The events of a run that was submitted to stream and is running here. Only the first to ask gets them.
    fn listen(&self, run: &RunId) -> Option<Events> {
        self.tracked(run)?.listen_from_start()
    }

    /// Whether it is running, or is a row that its batch has yet to reach.
    async fn goes_on(&self, run: &RunView) -> Result<bool, ServiceError> {
        Ok(match (run.result.status, run.result.run_id.batch()) {
            (Status::Pending, Some(batch)) => {
                self.batch(&(&batch).into()).await?.phase == BatchPhase::Running
            }
            (status, _) => status == Status::Running,
        })
    }
}

impl Follower {
    /// The next news, or `None` once the run has ended or the service has stopped.
    pub async fn next(&mut self) -> Result<Option<JobEvent>, ServiceError> {
        loop {
            if let Some(news) = self.queue.pop_front() {
                return Ok(Some(news));
            } else if self.is_over {
                return Ok(None);
            }
            match self.live_text().await {
                Some(text) => return Ok(Some(text)),
                None => self.read().await?,
            }
        }
    }

    /// Waits for text until the loom is due to be read.
    async fn live_text(&mut self) -> Option<JobEvent> {
        let Self { service, run, live, is_mid_reply, due, is_caught_up, commits, .. } = self;
        let heard = async {
            while let Some(events) = live {
                let missed = events.missed();
                match events.next().await.map(|event| (event.run_id == *run, event.kind)) {
                    Some(_) if events.missed() > missed => {
                        *is_mid_reply = true;
                        return Some(JobEvent::TextVoid);
                    }
                    Some((true, kind)) if *is_mid_reply => {
                        *is_mid_reply =
                            !matches!(kind, EventKind::Replied { .. } | EventKind::AttemptFailed { .. });
                    }
                    Some((true, EventKind::Text { delta })) => return Some(JobEvent::Text(delta)),
                    Some((true, EventKind::Replied { .. })) => return Some(JobEvent::TextEnd),
                    Some((true, EventKind::AttemptFailed { .. })) => return Some(JobEvent::TextVoid),
                    Some(_) => {}
                    None => *live = None,
                }
            }
            if let Some(tracked) = service.tracked(run) {
                tracked.over.cancelled().await;
                return None;
            }
            std::future::pending().await
        };
        let is_due = async {
            tokio::time::sleep_until(*due).await;
            if *is_caught_up {
                service.shared.drained.run_until_cancelled(commits.next()).await;
            }
        };
        tokio::select! {
            biased;
            text = heard => text,
            () = is_due => None,
        }
    }

    async fn read(&mut self) -> Result<(), ServiceError> {
        let (service, began) = (&self.service, Instant::now());
        let is_last = service.shared.drained.is_cancelled();
        // The root first: if it has ended, the page that follows lacks nothing.
        let root = service.run(&self.run).await?;
        let goes_on = service.goes_on(&root).await?;
        let loom = &service.shared.loom;
        let mut page = match goes_on {
            true => {
                let key = (self.run.clone(), self.after, service.convoke().0.feed.version());
                let read =
                    service.shared.pages.try_get_with(key, loom.events_after(self.run.clone(), self.after));
                read.await.map_err(Arc::unwrap_or_clone)?
            }
            false => loom.events_after(self.run.clone(), self.after).await?,
        };
        self.is_caught_up = page.is_empty();
        if let Some(last) = page.last() {
            self.after = last.at;
            page.retain(|one| one.run != self.run || !matches!(one.what, StoredEventKind::Ended(_)));
            // A drain stops work as a cancellation does, but that work goes on.
            if page.iter().any(is_cancellation) {
                let promise = self.run.batch().map_or_else(|| self.run.root(), |batch| (&batch).into());
                if loom.submission(promise).await?.is_some_and(|work| work.is_open && !work.is_cancelled) {
                    page.retain(|one| !is_cancellation(one));
                }
            }
            self.queue.extend(page.into_iter().map(JobEvent::Happened));
        } else if !goes_on {
            let (at, run) = (end_of(&root), self.run.clone());
            self.queue.push_back(JobEvent::Happened(StoredEvent {
                at,
                run,
                what: StoredEventKind::Ended(root.result.into()),
            }));
            self.is_over = true;
            return Ok(());
        } else {
            let questions = service.requests(WaitSet::PERSON, Some(self.run.clone())).await?;
            let asked =
                std::mem::replace(&mut self.asked, questions.iter().map(|one| one.id.clone()).collect());
            self.queue
                .extend(questions.into_iter().filter(|one| !asked.contains(&one.id)).map(JobEvent::Asked));
            self.is_over = is_last;
            self.due = Instant::now() + PAUSE;
        }
        if goes_on {
            self.due = self.due.max(began + began.elapsed() * PAUSE_PER_READ);
        }
        Ok(())
    }
}

/// A run that never began has no times, and its end is its first event.
fn end_of(run: &RunView) -> SystemTime {
    run.ended_at.unwrap_or(SystemTime::UNIX_EPOCH + Duration::from_micros(1))
}

fn is_cancellation(happening: &StoredEvent) -> bool {
    matches!(&happening.what, StoredEventKind::Ended(result) if result.reason == Some(Reason::Cancelled))
}
