//! What went wrong, grouped by cause, in bounded memory.

use std::{cmp::Reverse, collections::BTreeMap};

use convoke::{Reason, RunResult, text::gist};

use super::text;

const GROUPS_KEPT: usize = 100;
const GROUPS_SHOWN: usize = 5;
const EXAMPLES: usize = 3;

#[derive(Debug, Default)]
pub struct Causes {
    groups: Vec<Group>,
    /// Those that came once there was no room for another group.
    ungrouped: u64,
    reasons: Vec<Reason>,
    /// Of those that have an answer: how many have each kind of trouble below them.
    with_tool_errors: u64,
    with_unanswered_children: u64,
    /// How many each model answered.
    models: BTreeMap<String, u64>,
}

#[derive(Debug)]
struct Group {
    key: String,
    /// As the first of them had it.
    cause: String,
    reason: Option<Reason>,
    count: u64,
    examples: Vec<String>,
}

impl Causes {
    /// Counts `result`. `example` names it if it has no answer.
    pub fn add(&mut self, result: &RunResult, example: impl FnOnce() -> String) {
        if result.is_terminated() {
            self.with_tool_errors += u64::from(result.tool_errors > 0);
            self.with_unanswered_children +=
                u64::from(result.descendants.failed + result.descendants.truncated > 0);
            result.model.iter().for_each(|model| *self.models.entry(model.clone()).or_default() += 1);
        }
        let Some(cause) = text::cause(result) else { return };
        let reason = result.reason;
        self.reasons.extend(reason.filter(|reason| !self.reasons.contains(reason)));
        let key = reason.map_or_else(|| gist(&cause), |reason| reason.to_string());
        if let Some(group) = self.groups.iter_mut().find(|group| group.key == key) {
            group.count += 1;
            group.examples.extend((group.examples.len() < EXAMPLES).then(example));
        } else if self.groups.len() < GROUPS_KEPT {
            self.groups.push(Group { key, cause, reason, count: 1, examples: vec![example()] });
        } else {
            self.ungrouped += 1;
        }
    }

    /// What a reader of the answers should know: failures below them, and which models gave them if several did.
    pub fn below_answers(&self) -> impl Iterator<Item = String> {
        let rows = |count, what| {
            (count > 0).then(|| format!("  {} had {what}", text::counted(count, "finished row")))
        };
        let models = self
            .models
            .iter()
            .map(|(model, rows)| format!("{} ({})", text::line(model, 80), text::count(*rows)));
        let models = (self.models.len() > 1).then(|| format!("  Answered by: {}", text::list(models)));
        (rows(self.with_unanswered_children, "children that failed or did not finish").into_iter())
            .chain(rows(self.with_tool_errors, "tool calls that failed"))
            .chain(models)
    }

    /// Everything that truncated any of them.
    pub fn reasons(&self) -> &[Reason] {
        &self.reasons
    }

    /// The commonest causes, leaving out a cancellation and whatever `stop` already says.
    pub fn lines(&self, examples_are: &str, stop: Option<&str>) -> Vec<String> {
        let stop = stop.map(|stop| gist(&text::line(stop, 500)));
        let is_told = |group: &Group| {
            group.reason == Some(Reason::Cancelled)
                || stop.as_ref().is_some_and(|stop| gist(&group.cause).contains(stop))
        };
        let mut groups: Vec<&Group> = self.groups.iter().filter(|group| !is_told(group)).collect();
        groups.sort_by_key(|group| Reverse(group.count));
        let others = self.ungrouped + groups.iter().skip(GROUPS_SHOWN).map(|group| group.count).sum::<u64>();
        let shown = groups.iter().take(GROUPS_SHOWN).map(|group| {
            let more = if group.count > EXAMPLES as u64 { ", …" } else { "" };
            let examples = text::faint(format!("({examples_are} {}{more})", group.examples.join(", ")));
            format!("  {} × {} {examples}", text::count(group.count), group.cause)
        });
        shown.chain((others > 0).then(|| format!("  {} × other causes", text::count(others)))).collect()
    }
}
