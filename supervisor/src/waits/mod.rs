//! Work that waits: hearing that it can go on, and putting its calls to a person.

mod asking;
mod feed;
mod respondent;

pub use self::respondent::{Approver, Respondent};
pub(crate) use self::{
    asking::ask_respondent,
    feed::{Commits, Feed, Subscription},
};
