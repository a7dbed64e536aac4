//! A run and its children as a tree, from the loom or from events.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
    time::{Duration, SystemTime},
};

use console::Alignment::{Left, Right};
use convoke::{Event, EventKind, RunId, RunResult, RunSummary, Status, Usage};

use super::{causes::Causes, text};

const INTENT_KEPT: usize = 200;
const STATE_WIDTH: usize = 16;
const LEAST_TITLE_WIDTH: usize = 24;

/// A run's place under each of its ancestors, which sorts parents before their children.
type Path = Vec<(u32, usize, usize)>;

#[derive(Debug, Default)]
pub struct Tree {
    nodes: BTreeMap<Path, Node>,
    /// Of the children, as the loom had them.
    pub causes: Causes,
}

#[derive(Debug)]
struct Node {
    title: String,
    status: Status,
    /// The status, or something more exact, such as the tool that is running.
    state: String,
    usage: Usage,
    started: Option<SystemTime>,
    ended: Option<SystemTime>,
}

impl Tree {
    /// Of runs in the loom, the top one first.
    pub fn of(runs: &[RunSummary]) -> Self {
        let mut tree = Self::default();
        for run in runs {
            if !tree.nodes.is_empty() {
                tree.causes.add(&run.result, || format!("“{}”", text::intent(&run.intent, 30)));
            }
            let mut node = Node::new(&run.agent, &run.intent, run.started_at);
            node.settle(&run.result, run.ended_at);
            if run.is_interrupted {
                (node.status, node.state, node.started) = (Status::Truncated, "interrupted".to_owned(), None);
            }
            tree.nodes.insert(path(&run.result.run_id), node);
        }
        tree
    }

    pub fn hear(&mut self, event: Event) {
        let (path, now) = (path(&event.run_id), Some(SystemTime::now()));
        match (event.kind, self.nodes.get_mut(&path)) {
            (EventKind::Started { agent, intent }, earlier) => {
                let usage = earlier.map(|node| node.usage).unwrap_or_default();
                self.nodes.insert(path, Node { usage, ..Node::new(&agent, &intent, now) });
            }
            (EventKind::Replied { usage, .. }, _) => {
                for depth in 0..=path.len() {
                    self.nodes.get_mut(&path[..depth]).into_iter().for_each(|node| node.usage += usage);
                }
            }
            (EventKind::ToolStarted { name, .. }, Some(node)) => node.state = text::line(&name, STATE_WIDTH),
            (EventKind::ToolEnded { .. }, Some(node)) => node.state = Status::Running.to_string(),
            (EventKind::AttemptFailed { .. }, Some(node)) => node.state = "retrying".to_owned(),
            (EventKind::Parked(_), Some(node)) => {
                (node.status, node.state) = (Status::Pending, "waiting".to_owned())
            }
            (EventKind::Ended(result), Some(node)) => node.settle(&result, now),
            _ => {}
        }
    }

    /// Such as `40 children: 38 done, 2 failed`. `None` when there are none.
    pub fn children(&self) -> Option<String> {
        let count = self.nodes.len().checked_sub(1).filter(|count| *count > 0)? as u64;
        let noun = if count == 1 { "child" } else { "children" };
        Some(format!("{} {noun}: {}", text::count(count), census(self.nodes.values().skip(1))))
    }

    /// The top run's usage and time.
    pub fn totals(&self) -> String {
        let top = self.nodes.values().next();
        top.map(|top| text::list([text::usage(&top.usage), text::unreported(&top.usage), top.time()]))
            .unwrap_or_default()
    }

    /// At most `height` lines. Where that leaves runs out, those at work and those in trouble stay.
    pub fn lines(&self, height: usize, width: usize) -> Vec<String> {
        let shown = self.chosen(height);
        let top = self.nodes.keys().next().map_or(0, Vec::len);
        // From the bottom up: whether, at each depth, a later sibling has been seen.
        let mut continues: Vec<bool> = Vec::new();
        let mut rows = Vec::new();
        for (path, node) in self.nodes.iter().rev().filter(|(path, _)| shown.contains(path.as_slice())) {
            continues.resize(path.len().saturating_sub(top), false);
            let mut branches = String::new();
            if let Some((own, above)) = continues.split_last_mut() {
                branches.extend(above.iter().map(|&goes_on| if goes_on { "│  " } else { "   " }));
                branches.push_str(if std::mem::replace(own, true) { "├─ " } else { "└─ " });
            }
            rows.push(node.cells(&branches));
        }
        rows.reverse();
        let widest = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max();
        let figures: usize =
            (1..5).filter_map(widest).filter(|width| *width > 0).map(|width| width + 2).sum();
        let room = width.saturating_sub(figures + 1).max(LEAST_TITLE_WIDTH);
        for [title, ..] in &mut rows {
            *title = console::truncate_str(title, room, "…").into_owned();
        }
        let mut lines = text::columns(&rows, [Left, Left, Right, Right, Right]);
        if let hidden @ 1.. = self.nodes.len().saturating_sub(shown.len()) {
            let rest = self.nodes.iter().filter(|(path, _)| !shown.contains(path.as_slice()));
            let census = census(rest.map(|(_, node)| node));
            lines.push(text::faint(format!("   … and {} more: {census}", text::count(hidden as u64))));
        }
        lines
    }

    fn chosen(&self, height: usize) -> BTreeSet<&[(u32, usize, usize)]> {
        let room = if self.nodes.len() <= height { height } else { height.saturating_sub(1).max(1) };
        let mut ranked: Vec<_> = self.nodes.iter().collect();
        ranked.sort_by_key(|(path, node)| {
            (node.status != Status::Running, node.status == Status::Terminated, path.len())
        });
        // Each after its ancestors, so that no branch hangs in the air.
        let lineages = ranked.into_iter().flat_map(|(path, _)| (0..=path.len()).map(|depth| &path[..depth]));
        let mut chosen = BTreeSet::new();
        for path in lineages.filter(|path| self.nodes.contains_key(*path)) {
            if chosen.len() == room {
                break;
            }
            chosen.insert(path);
        }
        chosen
    }
}

impl Node {
    fn new(agent: &str, intent: &str, started: Option<SystemTime>) -> Self {
        let title = format!("{} {}", text::strong(text::line(agent, 40)), text::intent(intent, INTENT_KEPT));
        let status = Status::Running;
        Self { title, status, state: status.to_string(), usage: Usage::default(), started, ended: None }
    }

    fn settle(&mut self, result: &RunResult, ended: Option<SystemTime>) {
        self.state = result.reason.map_or(text::status(result), |reason| reason.as_str()).to_owned();
        // A node that waits is not at work, and has not stopped.
        let status = if result.waiting.is_some() { Status::Pending } else { result.status };
        (self.status, self.usage) = (status, result.usage);
        self.ended = ended.filter(|_| result.status != Status::Running);
    }

    fn time(&self) -> String {
        let until = self.ended.unwrap_or_else(SystemTime::now);
        let time = self.started.map(|started| until.duration_since(started).unwrap_or(Duration::ZERO));
        time.map(text::time).unwrap_or_default()
    }

    fn cells(&self, branches: &str) -> [String; 5] {
        let (mark, colour): (_, fn(String) -> String) = match self.status {
            Status::Terminated => ("✓", text::good),
            Status::Failed => ("✗", text::bad),
            Status::Running => ("•", text::busy),
            _ => ("!", text::wary),
        };

        [
            format!("{}{} {}", text::faint(branches), colour(mark.to_owned()), self.title),
            colour(self.state.clone()),
            format!("{} tokens", text::tokens(&self.usage)),
            text::cost(&self.usage),
            self.time(),
        ]
    }
}

fn census<'a>(nodes: impl Iterator<Item = &'a Node> + Clone) -> String {
    let kinds = [
        (Status::Terminated, "done"),
        (Status::Running, "at work"),
        (Status::Pending, "waiting"),
        (Status::Failed, "failed"),
        (Status::Truncated, "stopped"),
    ];
    let count = |status| nodes.clone().filter(|node| node.status == status).count() as u64;
    text::list(kinds.map(|(status, word)| text::if_any(count(status), word)))
}

fn path(run: &RunId) -> Path {
    let mut path: Path =
        iter::successors(Some(run.clone()), RunId::parent).filter_map(|run| run.place()).collect();
    path.reverse();
    path
}
