//! Other shapes of work than the flat batch, each beside the raw loop.

use convoke_testkit::{MockProvider, Request, Response, agent, call, say};
use serde_json::{Value, json};

use crate::{
    Size,
    batch::Batch,
    peers::Peer,
    process::{self, Cost, MockProcess},
    raw,
    report::{Section, Spread, count, number},
    role::Role,
    workload::Workload,
};

const ROUNDS: usize = 3;
const TREE_LEVELS: usize = 3;
const PROMPT_BYTES: usize = 50_000;

struct Round {
    raw: Cost,
    convoke: Cost,
    /// For each intent, beyond its text.
    loom_overhead: f64,
}

pub fn run(size: Size) -> Section {
    let mut section = Section::new(&[
        "Workload",
        "Intents",
        "CPU an intent, µs",
        "Against the raw loop",
        "Peak MiB",
        "Loom an intent beyond its text, bytes",
    ]);
    // Returns the ratio to the raw loop, and the loom's overhead.
    let mut compare = |label: &str, workload: Workload, ours: &dyn Fn(&MockProcess) -> (Cost, f64)| {
        let (model, intents) = (workload.start_model(), workload.children * workload.intents);
        let round = |_| {
            let raw = raw::measure(&model, workload);
            let (convoke, loom_overhead) = ours(&model);
            Round { raw, convoke, loom_overhead }
        };
        let rounds: Vec<_> = (0..size.of(ROUNDS)).map(round).collect();
        let overhead = Spread::of(&rounds, |round| round.loom_overhead).most;
        let ratio = Spread::of(&rounds, |round| round.convoke.cpu_seconds / round.raw.cpu_seconds).median;
        section.row(
            label,
            &[
                count(intents),
                Spread::of(&rounds, |round| round.convoke.micros_each(intents)).show(),
                number(ratio),
                number(Spread::of(&rounds, |round| round.convoke.peak_mib).most),
                number(overhead),
            ],
        );
        (ratio, overhead)
    };
    let by_library = |model: &MockProcess, workload| {
        let batch = Batch::new(model, workload);
        let mut client = Role::LibraryClient(workload).command();
        (process::measure(client.current_dir(batch.project.path())), batch.loom_overhead())
    };

    let branches: usize = if size == Size::Full { 20 } else { 7 };
    let tree = Workload::flat(entities(branches));
    let of_tree = compare("A tree, three levels deep", tree, &|_| run_tree(branches, tree));

    let prompts = Workload { extra_bytes: PROMPT_BYTES, ..Workload::flat(size.of(2000)) };
    let of_prompts = compare("50 KB prompts", prompts, &|model| {
        let batch = Batch::new(model, prompts);
        (batch.run(), batch.loom_overhead())
    });

    let streamed = Workload { is_streamed: true, ..Workload::flat(size.of(4000)) };
    let of_streams = compare("Streaming", streamed, &|model| by_library(model, streamed));

    let [short, long] = [50, 200].map(|turns| {
        let workload = Workload { intents: turns / 2, ..Workload::flat(size.of(32)) };
        compare(&format!("Conversations of {turns} turns"), workload, &|model| by_library(model, workload))
    });

    for (name, (ratio, _), most) in
        [("a tree", of_tree, 2.5), ("50 KB prompts", of_prompts, 2.5), ("streaming", of_streams, 2.2)]
    {
        section.target(&format!("{name}: at most {most} times the raw loop"), ratio <= most);
    }
    let most =
        [of_tree, of_prompts, of_streams, long].into_iter().map(|(_, bytes)| bytes).fold(0.0, f64::max);
    section.target("at most 2,000 bytes of loom for an intent, beyond its text", most <= 2000.0);
    section.target(
        "the loom grows linearly: an intent takes no more in the long conversations",
        long.1 <= short.1 * 1.02,
    );
    section
}

/// The tree, the long prompts and streaming in other runtimes, each with less work.
pub fn in_peers(size: Size) -> Section {
    let mut section = Section::new(&["CPU an intent, µs", "A tree", "50 KB prompts", "Streaming"]);
    let (branches, flat) = (if size == Size::Full { 5 } else { 2 }, Workload::flat(size.of(128)));
    let tree_model = MockProcess::start(&Role::TreeModel { branches });
    for peer in [Peer::AUTOGEN, Peer::AGENTS_SDK, Peer::LANGGRAPH].map(Peer::tuned) {
        let tree =
            peer.measure_with(&tree_model, Workload { at_once: 4, ..Workload::flat(1) }, "call_agent_batch");
        let [prompts, streams] =
            [Workload { extra_bytes: PROMPT_BYTES, ..flat }, Workload { is_streamed: true, ..flat }]
                .map(|workload| peer.measure(&workload.start_model(), workload).micros_each(flat.children));
        section.row(&peer.label(), &[tree.micros_each(entities(branches)), prompts, streams].map(number));
    }
    section
}

fn entities(branches: usize) -> usize {
    (0..=TREE_LEVELS as u32).map(|level| branches.pow(level)).sum()
}

/// One row, with four children at a time on each level, which makes 64 leaves at once.
fn run_tree(branches: usize, as_flat: Workload) -> (Cost, f64) {
    let model = MockProcess::start(&Role::TreeModel { branches });
    let wards = format!("max_depth = {TREE_LEVELS}\nmax_concurrent_children = 4");
    let lead = agent("lead", r#"enable_tools = ["echo", "call_agent_batch"]"#, &wards);
    let batch = Batch::of_agent(&model, Workload::flat(1), &lead);
    let cost = batch.run();
    (cost, (batch.loom_bytes() - as_flat.text_bytes() as f64) / as_flat.children as f64)
}

/// An intent is its path from the root. A leaf is a flat child, and any other checks its children's answers.
pub fn tree_model(branches: usize) -> MockProvider {
    MockProvider::start(move |request: &Request| -> Response {
        let path = request.intent();
        if path.matches('/').count() == TREE_LEVELS {
            return Workload::flat(1).reply(request);
        }
        let children = (0..branches).map(|branch| format!("{path}/{branch}"));
        let Some(outcomes) = request.results().pop() else {
            let tasks: Value = children.map(|intent| json!({ "intent": intent })).collect();
            return call("call_agent_batch", json!({ "tasks": tasks }));
        };
        let outcomes: Vec<Value> = serde_json::from_str(outcomes).expect("the children's outcomes");
        let answers = outcomes.iter().map(|outcome| outcome["result"].as_str().unwrap_or_default());
        let are_right = answers.eq(children.map(|child| format!("done {child}")));
        say(if are_right { format!("done {path}") } else { format!("wrong below {path}: {outcomes:?}") })
    })
}
