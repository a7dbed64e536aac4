//! Ids of runs and batches.
//!
//! A child's id is its parent's with its place appended, so a restarted parent names the same
//! children again, and a whole tree or batch is one range of keys.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::Fingerprint;

const CHILD_MARK: char = '_';
const ROW_MARK: char = '-';
const MEMBER_MARK: char = '.';
const ULID_LENGTH: usize = 26;
const MAX_LENGTH: usize = 4096;

fn unique() -> Arc<str> {
    Ulid::generate().to_string().to_ascii_lowercase().into()
}

/// Names one entity's work on one intent, at any depth of a tree.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(Arc<str>);

impl RunId {
    /// A new id for the root of a tree. Ids sort by the millisecond that they were made in.
    pub fn generate() -> Self {
        Self(unique())
    }

    /// The id of the child at `position` of call `call` in turn `turn`.
    pub fn child(&self, turn: u32, call: usize, position: usize) -> Self {
        Self(format!("{self}{CHILD_MARK}{turn}.{call}.{position}").into())
    }

    /// The run that spawned this one.
    pub fn parent(&self) -> Option<Self> {
        self.0.rsplit_once(CHILD_MARK).map(|(parent, _)| Self(parent.into()))
    }

    /// The top of this run's tree, which may be the run itself.
    pub fn root(&self) -> Self {
        self.0.split_once(CHILD_MARK).map_or_else(|| self.clone(), |(root, _)| Self(root.into()))
    }

    /// The run or the batch that was asked for directly, and that this is part of.
    pub fn work(&self) -> Self {
        Self(self.0.get(..ULID_LENGTH).unwrap_or(&self.0).into())
    }

    /// The child of this run that `descendant` is, or is below.
    pub fn child_towards(&self, descendant: &Self) -> Option<Self> {
        std::iter::successors(Some(descendant.clone()), Self::parent)
            .find(|run| run.parent().as_ref() == Some(self))
    }

    /// The number that [`BatchId::row`] made this run's root from.
    pub fn row_number(&self) -> Option<u64> {
        self.row_parts()?.1.parse().ok()
    }

    /// The parent's turn, the call and the position that this child was spawned at.
    pub fn place(&self) -> Option<(u32, usize, usize)> {
        let mut numbers = self.0.rsplit_once(CHILD_MARK)?.1.split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }

    /// The batch that this run's tree is a row of.
    pub fn batch(&self) -> Option<BatchId> {
        self.row_parts().map(|(batch, _)| BatchId(batch.into()))
    }

    /// The id of the batch and the number of the row. A member of a group is no row of it.
    fn row_parts(&self) -> Option<(&str, &str)> {
        self.0
            .split(CHILD_MARK)
            .next()?
            .rsplit_once(ROW_MARK)
            .filter(|(_, number)| !number.contains(MEMBER_MARK))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Text that is not shaped like a run's id.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0:?} is not a run id; `convoke runs` lists them")]
pub struct InvalidRunId(String);

impl FromStr for RunId {
    type Err = InvalidRunId;

    fn from_str(text: &str) -> Result<Self, InvalidRunId> {
        let well_formed = text.len() <= MAX_LENGTH
            && text.split_at_checked(ULID_LENGTH).is_some_and(|(head, places)| {
                head.bytes().all(|byte| byte.is_ascii_alphanumeric())
                    && (places.is_empty() || places.starts_with([CHILD_MARK, ROW_MARK]))
                    && places.chars().all(|c| c.is_ascii_digit() || [CHILD_MARK, ROW_MARK, '.'].contains(&c))
            });
        if well_formed {
            Ok(Self(text.to_ascii_lowercase().into()))
        } else {
            Err(InvalidRunId(text.to_owned()))
        }
    }
}

impl TryFrom<String> for RunId {
    type Error = InvalidRunId;

    fn try_from(text: String) -> Result<Self, InvalidRunId> {
        text.parse()
    }
}

/// Names a batch. Its rows' ids begin with it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BatchId(Arc<str>);

impl BatchId {
    /// A new id. Ids sort by the millisecond that they were made in.
    pub fn generate() -> Self {
        Self(unique())
    }

    /// The id of this group's member that is known by `key`. Its rows are within the group's range of ids.
    pub fn member(&self, key: &str) -> Self {
        let [a, b, c, d, ..] = *Fingerprint::of_text(key).as_bytes();
        Self(
            format!(
                "{self}{ROW_MARK}{}{MEMBER_MARK}{}",
                u16::from_be_bytes([a, b]),
                u16::from_be_bytes([c, d])
            )
            .into(),
        )
    }

    /// The group that it is a member of, or else itself.
    pub fn group_or_self(&self) -> Self {
        self.0.split_once(ROW_MARK).map_or_else(|| self.clone(), |(group, _)| group.into())
    }

    /// Whether both are members that their groups know by the same key, or neither is a member.
    pub fn has_key_of(&self, other: &Self) -> bool {
        self.0.get(ULID_LENGTH..) == other.0.get(ULID_LENGTH..)
    }

    /// The id of the `number`th distinct row that this batch has seen.
    pub fn row(&self, number: u64) -> RunId {
        // Padded, so that rows written one after another are neighbours in an index.
        RunId(format!("{self}{ROW_MARK}{number:07}").into())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A batch's id has the shape of a run's, and what takes either takes it as one.
impl From<&BatchId> for RunId {
    fn from(batch: &BatchId) -> Self {
        Self(Arc::clone(&batch.0))
    }
}

impl From<&str> for BatchId {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
