//! The jobs that need a process of their own, for which this program starts itself again.

use std::{env, process::Command, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    library,
    parts::{conversations, fan_out, images, million, pipelines, rate_limits, tier, waiting, workloads},
    peers,
    process::MockProcess,
    raw,
    workload::Workload,
};

#[derive(Debug, Serialize, Deserialize)]
pub enum Role {
    Model(Workload),
    TreeModel { branches: usize },
    RoutingModel,
    RefusingModel,
    BatchModel,
    LimitedModel(rate_limits::Binding),
    TicketModel { latency: Duration },
    RecitingModel,
    SeeingModel,
    BarrierModel { entities: usize },
    Collector,
    RawLoop { base_url: String, workload: Workload },
    LibraryClient(Workload),
    ConversingClient { conversations: usize },
}

impl Role {
    pub fn command(&self) -> Command {
        let mut command = Command::new(env::current_exe().expect("this program's path"));
        command.args(["--role", &serde_json::to_string(self).expect("JSON")]).env_clear();
        command
    }

    pub fn play(self) {
        match self {
            Self::Model(workload) => MockProcess::serve_over_tls(workload.model()),
            Self::TreeModel { branches } => MockProcess::serve_over_tls(workloads::tree_model(branches)),
            Self::RoutingModel => MockProcess::serve_over_tls(peers::routing_model()),
            Self::RefusingModel => MockProcess::serve(million::model()),
            Self::BatchModel => MockProcess::serve(tier::model().into_server()),
            Self::LimitedModel(binding) => MockProcess::serve(binding.model()),
            Self::TicketModel { latency } => MockProcess::serve(pipelines::model(latency)),
            Self::RecitingModel => MockProcess::serve(conversations::model()),
            Self::SeeingModel => MockProcess::serve(images::model()),
            Self::BarrierModel { entities } => MockProcess::serve(waiting::model(entities)),
            Self::Collector => MockProcess::serve(fan_out::collector()),
            Self::RawLoop { base_url, workload } => raw::run(&base_url, workload),
            Self::LibraryClient(workload) => library::run(workload),
            Self::ConversingClient { conversations } => conversations::converse(conversations),
        }
    }
}
