//! How things look. Text from a model or a file goes through [`text::line`] or [`text::clean`] on its way in.

pub mod advice;
pub mod agents;
pub mod batch;
pub mod bill;
pub mod cascade;
pub mod causes;
pub mod chat;
mod draft;
pub mod history;
pub mod json;
pub mod log_line;
pub mod plan;
pub mod run;
pub mod score;
pub mod screen;
pub mod text;
pub mod tree;
pub mod usage;
pub mod waiting;
mod waits;
