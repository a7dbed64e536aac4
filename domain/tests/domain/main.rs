//! Properties of the values and of the turn loop.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod content;
mod ids;
mod ledger;
mod machine;
mod numbers;
mod redaction;
mod secrets;
mod tool_schemas;
mod wards;
mod world;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
