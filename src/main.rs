//! The `convoke` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    convoke::cli::main(std::env::args_os().collect()).into()
}
