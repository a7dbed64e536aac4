//! The benchmarks. docs/performance.md says what each part does, and gets its tables from here.

#![allow(clippy::expect_used, clippy::panic)]

mod batch;
mod library;
mod machine;
mod parts;
mod peers;
mod plot;
mod process;
mod raw;
mod report;
mod role;
mod tls;
mod workload;

use std::{process::ExitCode, time::Instant};

use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::{parts::Part, role::Role};

// The raw loop and the library get the allocator that the binary has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures convoke, checks every result, and writes the figures into docs/performance.md
#[derive(Debug, Parser)]
#[command(bin_name = "cargo bench --bench suite --")]
struct Options {
    /// What to run [default: all but cascade, which needs data]
    parts: Vec<Part>,
    /// One small round of each, which judges no target and writes nothing
    #[arg(long)]
    quick: bool,
    /// `cargo bench` passes this, and `cargo test` does not.
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    role: Option<String>,
}

/// How much is measured.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Size {
    Full,
    Quick,
}

impl Size {
    fn of(self, full: usize) -> usize {
        if self == Self::Full { full } else { full.div_ceil(20) }
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(role) = &options.role {
        serde_json::from_str::<Role>(role).expect("a role").play();
    } else if !options.bench {
        eprintln!("These are benchmarks: run them with `cargo bench --bench suite`.");
    } else if !run(&options) {
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// Returns false if a target was missed.
fn run(options: &Options) -> bool {
    // A mock holds a socket for each call in flight, and inherits this limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(65_536)), maximum }) {
        eprintln!("The limit on open files could not be raised: {error}");
    }
    let size = if options.quick { Size::Quick } else { Size::Full };
    tls::certify();
    let machine = machine::describe();
    println!("{machine}");
    let mut all_met = true;
    let by_default =
        Vec::from_iter(Part::value_variants().iter().copied().filter(|part| *part != Part::Cascade));
    for part in if options.parts.is_empty() { &by_default } else { &options.parts } {
        println!("## {}\n", part.name());
        let began = Instant::now();
        let section = part.run(size);
        println!("{}\n({:.0} s)\n", section.markdown(size), began.elapsed().as_secs_f64());
        if size == Size::Full {
            all_met &= section.meets_targets();
            section.publish(&part.name());
            report::replace_block("machine", &machine);
        }
    }
    all_met
}
