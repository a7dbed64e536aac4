//! How a batch was started, so that `convoke resume` can start it again.

use std::{env, iter, path::PathBuf};

use clap::Parser;
use convoke::{BatchSummary, Convoke};
use serde::{Deserialize, Serialize};

use super::Args;
use crate::cli::{
    Cli, Context, Failure, Outcome,
    cluster::ClusterOptions,
    commands::{Command, resume},
    context::Places,
    view::{self, screen},
};

/// Kept in the loom, so later versions must go on reading it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Origin {
    directory: PathBuf,
    config: Option<PathBuf>,
    arguments: Vec<String>,
}

impl Origin {
    /// `None` when something in it is not text.
    pub fn of_command(context: &Context<'_>, convoke: &Convoke) -> Option<Self> {
        let mut given = context.arguments.iter().skip(1).cloned();
        let mut arguments = Vec::new();
        while let Some(argument) = given.next() {
            // Whoever resumes has already found the loom, and its address may hold a password.
            match argument.into_string().ok()? {
                flag if flag == "--loom" => drop(given.next()),
                flag if flag.starts_with("--loom=") => {}
                flag if flag == "--nats" => {
                    arguments.extend([flag, ClusterOptions::without_login(given.next()?.to_str()?)]);
                }
                flag if flag.starts_with("--nats=") => {
                    let address = flag.trim_start_matches("--nats=");
                    arguments.push(format!("--nats={}", ClusterOptions::without_login(address)));
                }
                argument => arguments.push(argument),
            }
        }
        let config = convoke.config().path().map(PathBuf::from);
        Some(Self { directory: env::current_dir().ok()?, config, arguments })
    }

    fn args(&self) -> Option<Args> {
        let words = iter::once("convoke").chain(self.arguments.iter().map(String::as_str));
        let Command::Batch(args) = Cli::try_parse_from(words).ok()?.command else { return None };
        Some(*args)
    }
}

/// Runs `batch`'s command again, from the folder that it ran in. `found_in` is the runtime that has it.
pub async fn resume(
    context: &Context<'_>,
    found_in: Convoke,
    batch: BatchSummary,
    resume::Args { yes, json, max_tokens, tier, budget, cluster, .. }: resume::Args,
) -> Outcome {
    let origin = batch.origin.and_then(|origin| Origin::deserialize(origin).ok());
    let Some((args, origin)) = origin.and_then(|origin| Some((origin.args()?, origin))) else {
        return Err(Failure::new(format!(
            "the rows of batch {} came from stdin, a pipe or a program, so they can't be read again from \
             here; run the same command again (without --fresh), or start the service that has it, and it goes on",
            batch.id
        )));
    };
    let given = context.places.config.as_ref().map(std::path::absolute).transpose()?;
    let config = given.or(origin.config.clone());
    let loom = found_in.loom_path().map(PathBuf::from).or_else(|| context.places.loom.clone());
    let places = Places { config, loom: Some(loom.unwrap_or_else(|| found_in.config().default_loom())) };
    // Advice repeats only what was typed, unless that would now lead elsewhere.
    let is_here = env::current_dir().is_ok_and(|here| here == origin.directory);
    let is_same = is_here && found_in.config().path() == places.config.as_deref();
    let context = if is_same { context.clone() } else { Context { places, ..context.clone() } };
    env::set_current_dir(&origin.directory).map_err(|error| {
        let folder = origin.directory.display();
        Failure::new(format!("the batch was started in {folder}, which can't be entered: {error}"))
            .and("If the folder has moved, run the batch's own command there, with --keep.")
    })?;
    // The loom has the latest budget, which may be a later one than the first command gave.
    let cluster = cluster.or(args.cluster, &found_in);
    // An earlier --yes was about an earlier change.
    // The rows of a redo have their new runs already.
    let keep = args.keep || args.redo.is_some() || args.redo_where.is_some();
    let mut args = Args {
        fresh: false,
        detach: false,
        redo: None,
        redo_where: None,
        keep,
        yes,
        budget,
        cluster,
        ..args
    };
    args.agent.max_tokens = max_tokens.or(args.agent.max_tokens);
    args.agent.tier = tier.or(args.agent.tier);
    let prints_summary = json && args.output_file().is_some();
    let exit = args.carry_out(&context, Some((&batch.id, origin))).await?;
    if prints_summary && let Some(batch) = found_in.batch_summary(&batch.id).await? {
        screen::print_json(&view::json::batch(&batch))?;
    }
    Ok(exit)
}
