//! Crashes, panics, stops, budgets and reruns.

mod budgets;
mod crashes;
mod field;
mod reruns;
mod resuming;
mod stopping;
mod supervision;
mod support;
mod tier_crashes;
