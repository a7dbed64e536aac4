//! The commands. Each is a module with its `Args` and their `execute`, and a line in the table below.

mod acp;
mod agents_md;
mod batch;
mod cancel;
mod chat;
mod check;
mod compare;
mod completions;
mod copy;
mod demo;
mod export;
mod fork;
mod import;
mod init;
mod mcp;
mod prune;
mod resume;
mod reward;
mod run;
mod runs;
mod schema;
mod send;
mod serve;
mod show;
mod waiting;
mod worker;

use super::{Context, Outcome};

macro_rules! commands {
    ($($name:ident => $args:ty,)*) => {
        #[derive(Debug, clap::Subcommand)]
        pub enum Command {
            $($name(Box<$args>),)*
        }

        impl Command {
            pub async fn execute(self, context: &Context<'_>) -> Outcome {
                match self {
                    $(Self::$name(args) => args.execute(context).await,)*
                }
            }
        }
    };
}

// In the order that `--help` lists them.
commands! {
    Demo => demo::Args,
    Run => run::Args,
    Chat => chat::Args,
    Batch => batch::Args,
    Compare => compare::Args,
    Resume => resume::Args,
    Approvals => waiting::Approvals,
    Approve => waiting::Approve,
    Deny => waiting::Deny,
    Questions => waiting::Questions,
    Answer => waiting::Answer,
    Send => send::Args,
    Cancel => cancel::Args,
    Runs => runs::Args,
    Show => show::Args,
    Fork => fork::Args,
    Reward => reward::Args,
    Export => export::Args,
    Prune => prune::Args,
    Copy => copy::Args,
    Serve => serve::Args,
    Worker => worker::Args,
    Mcp => mcp::Args,
    Acp => acp::Args,
    AgentsMd => agents_md::Args,
    Init => init::Args,
    Check => check::Args,
    Schema => schema::Args,
    Import => import::Args,
    Completions => completions::Args,
}
