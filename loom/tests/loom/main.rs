//! The store, through its API.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod disk;
mod faults;
mod files;
mod indexes;
mod journal;
mod numbering;
mod ownership;
mod planning;
#[cfg(feature = "postgres")]
mod postgres;
mod pruning;
mod races;
mod serving;
mod store;
mod support;
