//! The intents for a group: one if it fits the model's window, and otherwise one for each part.

use std::{io, ops::Range};

use convoke_domain::Fingerprint;
use convoke_rows::{JinjaError, RowInput, Template};
use serde_json::value::to_raw_value;
use tokio::task::coop::consume_budget;

use crate::{
    Grouping,
    parts::{self, MAX_BYTES, MAX_MEMBERS, Member},
    tokens::weight,
};

/// What a group's template calls its rows.
pub(crate) const ROWS: &str = "rows";
/// What a template for merging calls the parts' answers.
pub(crate) const ANSWERS: &str = "answers";
/// What it calls the text of the group's own template, made with no rows.
pub(crate) const REQUEST: &str = "request";

const MERGE_TEMPLATE: &str = "\
A request had too many rows for one reply, so each part of its rows was answered separately. \
Combine those answers into the single answer that the request would have had with all its rows. \
Give only that answer, in the same form.
{% if request %}
The request, without its rows:
{{ request }}
{% endif %}{% for answer in answers %}
The answer for part {{ loop.index }}:
{{ answer }}
{% endfor %}";

/// What a group's members are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Rows,
    Answers,
}

impl Level {
    /// Answers are merged at least in pairs, so that every round leaves fewer.
    pub(crate) fn least_in_part(self) -> usize {
        if self == Self::Rows { 1 } else { 2 }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Template(#[from] JinjaError),
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

/// A step's two templates.
pub(crate) struct GroupIntents<'a> {
    of_rows: Template<'a>,
    of_answers: Template<'a>,
}

/// One group, whose `member` gives each of its `count` members, as [`Template::text_with_list`] takes them.
pub(crate) struct OneGroup<'a, M> {
    template: &'a Template<'a>,
    /// What the template has besides the members.
    scope: RowInput,
    level: Level,
    count: usize,
    member: M,
}

impl<'a> GroupIntents<'a> {
    pub(crate) fn new(grouping: &'a Grouping) -> Result<Self, JinjaError> {
        Ok(Self {
            of_rows: Template::new(grouping.step.template.as_deref())?,
            of_answers: Template::new(Some(grouping.merge_template.as_deref().unwrap_or(MERGE_TEMPLATE)))?,
        })
    }

    /// A large row without the columns that the template does not name, if that makes the same intent. So a group
    /// of long documents is not divided when only their summaries are used.
    pub(crate) fn trimmed(&self, keys: &RowInput, row: &RowInput) -> Option<RowInput> {
        let is_large = row.as_json().len() > MAX_BYTES / MAX_MEMBERS;
        let trimmed = is_large.then(|| self.of_rows.mentioned_in(row))?.ok()?;
        let intent = |row: &RowInput| {
            self.of_rows.text_with_list(keys, ROWS, &[row.to_member()]).ok().map(|(_, intent)| intent)
        };
        (intent(&trimmed)? == intent(row)?).then_some(trimmed)
    }

    pub(crate) fn of<M>(&self, keys: &RowInput, level: Level, count: usize, member: M) -> OneGroup<'_, M> {
        if level == Level::Rows {
            return OneGroup { template: &self.of_rows, scope: keys.clone(), level, count, member };
        }
        let request =
            self.of_rows.text_with_list(keys, ROWS, &[]).map(|(_, request)| request).unwrap_or_default();
        let scope = to_raw_value(&request).ok().and_then(|request| keys.with([(REQUEST, &*request)]).ok());
        OneGroup {
            template: &self.of_answers,
            scope: scope.unwrap_or_else(|| keys.clone()),
            level,
            count,
            member,
        }
    }
}

impl<M: Fn(usize) -> io::Result<String>> OneGroup<'_, M> {
    /// Its members, in parts whose intents weigh at most `room` unless they can't be divided.
    pub(crate) async fn divide(&self, room: usize) -> Result<Vec<Range<usize>>, Fault> {
        let (whole, least) = (0..self.count, self.level.least_in_part());
        if self.count <= least || (self.count <= MAX_MEMBERS && self.fits(whole.clone(), room)?) {
            return Ok(vec![whole]);
        }
        let first = vec![(self.member)(0)?; 2];
        let (once, twice) = (self.render(&first[..1])?.1, self.render(&first)?.1);
        let fixed = (2 * weight(&once)).saturating_sub(weight(&twice));
        let mut members = Vec::with_capacity(self.count);
        for at in whole {
            let member = [(self.member)(at)?];
            let (json, (_, alone)) = (RowInput::json_of_member(&member[0]), self.render(&member)?);
            let [a, b, c, d, ..] = *Fingerprint::of_text(&alone).as_bytes();
            let (weight, bytes) = (weight(&alone).saturating_sub(fixed) as u32, json.len() as u32);
            members.push(Member { weight, bytes, hash: u32::from_le_bytes([a, b, c, d]) });
            consume_budget().await;
        }
        // Weights may not add up, as when a template numbers its rows. So each part is tried, and halved if need be.
        let (mut parts, mut untried) =
            (Vec::new(), parts::divide(&members, room.saturating_sub(fixed), least));
        untried.reverse();
        while let Some(part) = untried.pop() {
            if self.fits(part.clone(), room)? || part.len() <= least {
                parts.push(part);
            } else {
                let middle = part.start + part.len().div_ceil(2);
                untried.extend([middle..part.end, part.start..middle]);
            }
            consume_budget().await;
        }
        Ok(parts)
    }

    /// All that the template is given for `part`, and the intent that it makes.
    pub(crate) fn intent(&self, part: Range<usize>) -> Result<(RowInput, String), Fault> {
        let members = part.map(&self.member).collect::<io::Result<Vec<_>>>()?;
        self.render(&members)
    }

    fn fits(&self, part: Range<usize>, room: usize) -> Result<bool, Fault> {
        let (mut members, mut bytes) = (Vec::new(), 0);
        for at in part.clone() {
            let member = (self.member)(at)?;
            bytes += usize::from(at > part.start) + RowInput::json_of_member(&member).len();
            if bytes > MAX_BYTES + MAX_MEMBERS {
                return Ok(false);
            }
            members.push(member);
        }
        Ok(weight(&self.render(&members)?.1) <= room)
    }

    fn render(&self, members: &[String]) -> Result<(RowInput, String), Fault> {
        let list = if self.level == Level::Rows { ROWS } else { ANSWERS };
        Ok(self.template.text_with_list(&self.scope, list, members)?)
    }
}
