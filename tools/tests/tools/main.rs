//! The tools, through their public API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bash;
mod clojure;
mod code;
#[cfg(unix)]
mod confinement;
mod custom;
mod inspecting;
mod project;
mod reading;
mod scratch_pad;
mod searching;
mod skills;
mod writing;
