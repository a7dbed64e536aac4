//! The library, through the `convoke` facade alone.

mod approvals;
mod batches;
mod building;
mod cache;
mod changes;
mod code;
mod delegation;
mod eval;
mod events;
mod facade;
mod fairness;
mod fallbacks;
mod files;
mod folding;
mod memory;
mod metrics;
mod pacing;
mod schemas;
mod specialists;
mod summoning;
mod support;
mod teamwork;
mod threads;
mod traces;
mod turns;
mod wards;
