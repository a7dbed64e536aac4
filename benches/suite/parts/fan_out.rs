//! What a child costs through `convoke batch`, beside the peers and a raw loop that make the same calls.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use convoke_testkit::{MockProvider, Response};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

use crate::{
    Size,
    batch::Batch,
    peers::{Peer, RowPeer},
    plot::{self, Bar},
    process::{self, CONTROL_PATH, Cost, MockProcess},
    raw,
    report::{Section, Spread, count, number},
    role::Role,
    workload::Workload,
};

const ROUNDS: usize = 3;
const CHILDREN: usize = 20_000;
const ROW_PEERS_CHILDREN: usize = 500;
/// Its run, two model calls and a tool call.
const SPANS_A_CHILD: usize = 4;
/// The peers, each with the children that it takes a few seconds over. The rest run before each group.
const GROUPS: [&[(Peer, usize)]; 2] = [
    &[
        (Peer::AIOHTTP, 3200),
        (Peer::AUTOGEN.tuned(), 320),
        (Peer::AUTOGEN, 320),
        (Peer::AGENTS_SDK.tuned(), 256),
    ],
    &[(Peer::AGENTS_SDK, 256), (Peer::LANGGRAPH.tuned(), 192), (Peer::LANGGRAPH, 192)],
];

#[derive(Clone, Copy, PartialEq)]
enum Runtime {
    Raw,
    Convoke,
    Traced,
    Peer(Peer),
    RowPeer(RowPeer),
}

/// All the runs of one runtime.
struct Series {
    runtime: Runtime,
    children: usize,
    costs: Vec<Cost>,
}

#[derive(Default)]
struct Findings {
    series: Vec<Series>,
    loom_overhead: f64,
    spans_made: usize,
    spans_received: usize,
}

pub fn run(size: Size) -> Section {
    let flat = Workload::flat(size.of(CHILDREN));
    let (model, collector) = (flat.start_model(), MockProcess::start(&Role::Collector));
    let mut findings = Findings::default();
    for peers in (0..size.of(ROUNDS)).flat_map(|_| GROUPS) {
        findings.add(Runtime::Raw, flat, raw::measure(&model, flat));

        let batch = Batch::new(&model, flat);
        findings.add(Runtime::Convoke, flat, batch.run());
        findings.loom_overhead = findings.loom_overhead.max(batch.loom_overhead());

        let batch = Batch::new(&model, flat);
        let endpoint = format!("{}/traces", collector.base_url);
        let cost = process::measure(batch.command().env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", endpoint));
        batch.check(|_| true);
        findings.add(Runtime::Traced, flat, cost);
        // The batch has one of its own.
        findings.spans_made += SPANS_A_CHILD * flat.children + 1;

        for &(peer, children) in peers {
            let workload = Workload::flat(size.of(children));
            findings.add(Runtime::Peer(peer), workload, peer.measure(&model, workload));
        }
    }
    for peer in [RowPeer::Curator, RowPeer::DocEtl] {
        let workload = Workload::flat(size.of(ROW_PEERS_CHILDREN));
        findings.add(Runtime::RowPeer(peer), workload, peer.measure(workload.children));
    }
    findings.spans_received = collector.control().as_u64().expect("a count") as usize;
    findings.section()
}

/// Counts the spans that it is sent.
pub fn collector() -> MockProvider {
    let spans = AtomicUsize::new(0);
    MockProvider::start(move |request| {
        if request.path() == CONTROL_PATH {
            return Response::json(spans.load(Relaxed).into());
        }
        let export = ExportTraceServiceRequest::decode(request.raw()).expect("OTLP");
        let scopes = export.resource_spans.iter().flat_map(|resource| &resource.scope_spans);
        spans.fetch_add(scopes.map(|scope| scope.spans.len()).sum(), Relaxed);
        Response::empty()
    })
}

impl Findings {
    fn add(&mut self, runtime: Runtime, workload: Workload, cost: Cost) {
        match self.series.iter_mut().find(|series| series.runtime == runtime) {
            Some(series) => series.costs.push(cost),
            None => self.series.push(Series { runtime, children: workload.children, costs: vec![cost] }),
        }
    }

    fn micros(&self, runtime: Runtime) -> f64 {
        self.series.iter().find(|series| series.runtime == runtime).expect("a series").micros().median
    }

    fn section(&self) -> Section {
        let mut section = Section::new(&[
            "Runtime",
            "Records turns",
            "Children",
            "CPU a child, µs",
            "Against convoke",
            "Children a second",
            "Peak MiB",
        ]);
        let (raw, ours) = (self.micros(Runtime::Raw), self.micros(Runtime::Convoke));
        let mut bars = Vec::new();
        for series @ Series { runtime, children, costs } in &self.series {
            let (label, records) = match runtime {
                Runtime::Raw => ("Raw loop on reqwest".to_owned(), false),
                Runtime::Convoke => ("convoke".to_owned(), true),
                Runtime::Traced => ("convoke, tracing on".to_owned(), true),
                Runtime::Peer(peer) => (peer.label(), peer.records),
                Runtime::RowPeer(peer) => (peer.label(), true),
            };
            let micros = series.micros();
            section.row(
                &label,
                &[
                    if records { "Yes" } else { "No" }.to_owned(),
                    count(*children),
                    micros.show(),
                    number(micros.median / ours),
                    number(Spread::of(costs, |cost| *children as f64 / cost.wall_seconds).median),
                    number(Spread::of(costs, |cost| cost.peak_mib).most),
                ],
            );
            let stands_out = matches!(runtime, Runtime::Convoke | Runtime::Traced);
            bars.push(Bar { label, value: micros.median, stands_out });
        }
        section.plot(plot::bars("CPU for a child of two model calls and a tool call, in µs", &bars));

        let (plain, traced) = (ours / raw, self.micros(Runtime::Traced) / raw);
        section.target(
            "at most a fiftieth of LangGraph's CPU, with its checkpointer",
            ours * 50.0 <= self.micros(Runtime::Peer(Peer::LANGGRAPH)),
        );
        section.target(&format!("at most 1.8 times the raw loop's CPU ({})", number(plain)), plain <= 1.8);
        section.target(&format!("with tracing on, at most 2.4 times ({})", number(traced)), traced <= 2.4);
        section.target(
            &format!(
                "no span dropped ({} of {} arrived)",
                count(self.spans_received),
                count(self.spans_made)
            ),
            self.spans_received == self.spans_made,
        );
        section.target(
            &format!("at most 2,000 bytes of loom a child, beyond its text ({})", number(self.loom_overhead)),
            self.loom_overhead <= 2000.0,
        );
        section
    }
}

impl Series {
    fn micros(&self) -> Spread {
        Spread::of(&self.costs, |cost| cost.micros_each(self.children))
    }
}
