//! How good a batch's answers are: against a column of right answers, or against another batch's.

mod compare;
mod sameness;
mod score;

pub use compare::{Comparison, PairedTest, Side};
pub use score::{Accuracy, Confusion, Expectation, Score, Scorer};

pub(crate) use self::sameness::key;
