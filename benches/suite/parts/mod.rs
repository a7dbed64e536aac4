//! The parts, each of which has a block in docs/performance.md.

mod cascade;
pub mod conversations;
pub mod fan_out;
pub mod images;
mod in_flight;
mod latency;
mod lists;
pub mod million;
mod parked;
pub mod pipelines;
pub mod rate_limits;
pub mod tier;
pub mod waiting;
pub mod workloads;

use clap::ValueEnum;

use crate::{Size, report::Section};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Part {
    /// A flat batch, beside the peers and the raw loop, with and without tracing
    FanOut,
    /// The same with a model that takes a second
    Latency,
    /// A tree, long conversations, long prompts and streaming, beside the raw loop
    Workloads,
    /// The tree, long prompts and streaming in the peers
    PeerWorkloads,
    /// 10,000 children at once
    InFlight,
    /// A million rows, and their resumption
    Million,
    /// 10,000 images of a megabyte each
    Images,
    /// A million rows through a pipeline, one of them changed, and the same pipeline in DocETL
    Pipelines,
    /// A provider that limits requests, and one that limits tokens
    RateLimits,
    /// More conversations than the cache holds
    Conversations,
    /// Code-medium entities that all wait on a child
    Waiting,
    /// Filtered lists and a report of usage, in a loom of a million runs
    Lists,
    /// 100,000 rows that wait for approval in a service
    Parked,
    /// The rows that a cascade keeps cheap, beside BARGAIN. It runs only if named, and BANKING77 must be the path of banking77.csv
    Cascade,
    /// A million rows through the batch tier
    TierMillion,
    /// What the batch tier is billed, beside Curator's batch mode
    HalfPrice,
}

impl Part {
    pub fn name(self) -> String {
        self.to_possible_value().expect("a part's name").get_name().to_owned()
    }

    pub fn run(self, size: Size) -> Section {
        match self {
            Self::FanOut => fan_out::run(size),
            Self::Latency => latency::run(size),
            Self::Workloads => workloads::run(size),
            Self::PeerWorkloads => workloads::in_peers(size),
            Self::InFlight => in_flight::run(size),
            Self::Million => million::run(size),
            Self::Images => images::run(size),
            Self::Pipelines => pipelines::run(size),
            Self::RateLimits => rate_limits::run(size),
            Self::Conversations => conversations::run(size),
            Self::Waiting => waiting::run(size),
            Self::Cascade => cascade::run(size),
            Self::Lists => lists::run(size),
            Self::Parked => parked::run(size),
            Self::TierMillion => tier::million(size),
            Self::HalfPrice => tier::half_price(size),
        }
    }
}
