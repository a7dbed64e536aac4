//! The mock provider and fixtures that convoke's tests and benchmarks share.

// A fixture that can't be set up fails its test.
#![allow(clippy::expect_used, clippy::panic)]

mod batches;
mod documents;
mod mock;
mod project;
mod rate_limit;
mod request;
mod response;

pub use batches::{Account, Job, JobState, MockBatches};
pub use documents::{docx, pdf, pdf_drawing, png};
pub use mock::MockProvider;
pub use project::{Project, agent, has_ended, until};
pub use rate_limit::RateLimit;
pub use request::Request;
pub use response::{Response, call, completion, cut, hang, refuse, say, tool_call};
