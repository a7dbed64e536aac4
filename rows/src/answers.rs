//! Checks that a `no` which a condition took as false stands in a column of yes and no. Among other text, it
//! may be a comment or Norway.

use crate::{
    error::{Problem, shown},
    jinja::{Lookups, is_yes_or_no},
    row::{Row, is_placeholder},
};

/// What has been seen in one of the template's columns.
#[derive(Clone, Default)]
pub(crate) struct Answers {
    false_no: Option<Box<str>>,
    other_text: Option<Box<str>>,
}

impl Answers {
    /// Call it for each row, with what the template asked of that row.
    pub(crate) fn check(&mut self, column: &str, row: &Row, lookups: &Lookups) -> Result<(), Problem> {
        let Some(text) = row.get(column).filter(|cell| !cell.is_nested()).map(|cell| cell.text()) else {
            return Ok(());
        };
        if self.false_no.is_none() && lookups.has_false_no(column) {
            self.false_no = Some(shown(text).into());
        }
        if self.other_text.is_none() && !is_yes_or_no(text) && !is_placeholder(text) {
            self.other_text = Some(shown(text).into());
        }
        match (&self.false_no, &self.other_text) {
            (Some(no), Some(other)) => Err(Problem::DoubtfulNo {
                column: shown(column).into(),
                no: no.clone(),
                other: other.clone(),
            }),
            _ => Ok(()),
        }
    }
}
