//! The library's warnings, on their way to Python's `logging`.

use std::{
    fmt::{Debug, Write},
    sync::{Arc, Once, Weak},
};

use parking_lot::Mutex;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, layer::SubscriberExt};

use crate::work::Link;

static LINKS: Mutex<Vec<Weak<Link>>> = Mutex::new(Vec::new());

/// Warnings go to the newest work that is still under way.
pub fn send_to(link: &Arc<Link>) {
    static SUBSCRIBED: Once = Once::new();
    SUBSCRIBED.call_once(|| {
        // Dependencies are silent, since theirs may quote bodies or keys.
        let own = Targets::new().with_target("convoke", Level::WARN);
        let _ =
            tracing::subscriber::set_global_default(tracing_subscriber::registry().with(own).with(Warnings));
    });
    let mut links = LINKS.lock();
    links.retain(|link| link.strong_count() > 0);
    links.push(Arc::downgrade(link));
}

struct Warnings;

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(link) = LINKS.lock().iter().rev().find_map(Weak::upgrade) else { return };
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?} "),
                name => write!(line, "{name}={value:?} "),
            };
        });
        link.outbox.send("warning", crate::runtime::redact(line.trim_end()));
    }
}
