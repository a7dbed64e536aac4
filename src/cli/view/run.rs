//! A run's growing tree, and its summary.

use std::pin::pin;

use convoke::{Convoke, Error, Events, Run, RunResult};

use super::{
    draft::Draft,
    screen::{self, Live},
    text,
    tree::Tree,
    waits::{self, Cadence},
};

/// Lines of the screen that the tree leaves to others.
const MARGIN: usize = 4;

/// Shows `run`'s progress until it ends.
pub async fn watch(convoke: &Convoke, run: Run, mut events: Events) -> Result<RunResult, Error> {
    let id = run.id().clone();
    let mut run = pin!(run);
    let (live, mut cadence, mut ticks) = (Live::new(), Cadence::new(), screen::ticks());
    let (mut tree, mut missed) = (Tree::default(), None);
    let mut draft = Draft::default();
    loop {
        tokio::select! {
                    biased;
                    result = &mut run => return result,
                    _ = ticks.tick() => {}
                    Some(event) = events.next() => {
                        if event.run_id == id {
         draft.hear(&event.kind);
        }
         tree.hear(event);
                        continue;
                    }
                }
        if live.is_none() && !cadence.is_due() {
            continue;
        }
        // Events tell nothing of what a resumed run did before, and some are lost in a flood.
        if missed.replace(events.missed()) != Some(events.missed()) {
            tree = convoke.tree(&id).await.map_or(tree, |runs| Tree::of(&runs));
        }
        let jobs = convoke.provider_jobs(&id).await.unwrap_or_default();
        let waits: Vec<String> = waits::lines(&convoke.waits()).chain(waits::jobs(&jobs)).collect();
        if let Some(live) = &live {
            let (height, width) = screen::size();
            let words = draft.lines(height / 2, width);
            let lines = tree.lines(height.saturating_sub(MARGIN + waits.len() + words.len()), width);
            live.draw(lines.into_iter().chain(words).chain(waits).collect());
        } else {
            let head = format!("running: {}", tree.totals());
            screen::note(
                [head].into_iter().chain(tree.children()).chain(waits).collect::<Vec<_>>().join("; "),
            );
        }
    }
}

/// Says on stderr how a run ended.
pub fn summary(result: &RunResult, tree: &Tree) {
    let children = tree.children();
    let mut lines = Vec::new();
    if screen::is_terminal() && children.is_some() {
        let (height, width) = screen::size();
        lines = tree.lines(height / 2, width);
    }
    let head = format!("run {} {}: {}", result.run_id, text::status(result), tree.totals());
    lines.push(text::faint(
        [head].into_iter().chain(children).chain(tool_errors(result)).collect::<Vec<_>>().join("; "),
    ));
    let cause = text::cause(result);
    lines.extend(tree.causes.lines("as in", result.error.as_deref()));
    lines.extend(cause.map(|cause| format!("{} {cause}", text::bad("The run stopped:"))));
    lines.extend(result.warning.as_deref().map(text::warning));
    screen::note(lines.join("\n"));
}

/// Such as `3 tool calls failed`.
pub fn tool_errors(result: &RunResult) -> Option<String> {
    (result.tool_errors > 0).then(|| format!("{} failed", text::counted(result.tool_errors, "tool call")))
}
