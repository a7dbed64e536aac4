//! `convoke batch`.

mod origin;
mod work;

use std::{
    num::{NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
};

use convoke::{Agent, BatchId, BatchPlan, Convoke};
use convoke_rows::{Delimiter, Encoding, Format, Input, Output, ReadOptions, Source};
pub use origin::resume;

use self::origin::Origin;
use crate::cli::{
    Context, Exit, Failure, Outcome,
    approval::AtTerminal,
    blocking,
    cluster::ClusterOptions,
    options::{AgentOptions, BudgetOptions},
    view::{self, screen, text},
};

const EXAMPLES: &str = "\
Running the same command again continues the batch: only failed, unfinished, new or changed rows cost anything.

Examples:
  convoke batch questions.txt --model openai/gpt-6-luna --output answers.jsonl
  convoke batch tickets.csv --template 'Classify: {{ text }}' --dry-run
  convoke batch tickets.csv --template 'Classify: {{ text }}' --output results.csv --max-cost 5
  convoke batch 'src/**/*.rs' --template 'Review {{ path }}: {{ content }}' --output review.jsonl";

/// Give each row of a file to its own agent, and write the results in order
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// CSV, TSV, xlsx, JSON Lines, a JSON array, or text with one intent a line; `-` is stdin. A folder or a
    /// quoted glob gives a row for each file, with `path` and `content`
    input: PathBuf,
    /// What a shell makes of a glob or a template that has no quotes.
    #[arg(hide = true)]
    unquoted: Vec<PathBuf>,
    /// Makes a row's intent, such as 'Classify: {{ text }}' [default: the `intent` column, or the only one]
    #[arg(short, long, allow_hyphen_values = true)]
    template: Option<String>,
    /// Where the results go: JSON Lines, or CSV if it ends in .csv [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Rows at work at once [default: 64, or with --nats all that the workers can take]
    #[arg(short, long, value_name = "N", value_parser = positive::<NonZeroUsize>)]
    concurrency: Option<NonZeroUsize>,
    /// Only the first N rows
    #[arg(long, value_name = "N", value_parser = positive::<NonZeroUsize>)]
    limit: Option<NonZeroUsize>,
    /// What the batch is known by [default: its input and its agent]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Start over, and pay for every row again
    #[arg(long)]
    fresh: bool,
    /// Show the first intents and an estimate, and call nothing
    #[arg(long)]
    dry_run: bool,
    /// Don't ask before paying again for rows that an agent answered before it changed
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    agent: AgentOptions,
    #[command(flatten)]
    budget: BudgetOptions,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Reading the input (worked out unless given)")]
struct Reading {
    /// csv, tsv, json, jsonl, xlsx or text
    #[arg(long)]
    format: Option<Format>,
    /// What separates a table's cells: one character, or `tab`
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<Delimiter>,
    /// Such as utf-8, utf-16le, windows-1252 or shift_jis
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// The line that names a table's columns, from 1
    #[arg(long, value_name = "N", value_parser = positive::<NonZeroU64>)]
    header_line: Option<NonZeroU64>,
    /// The sheet of a workbook, by its name or its number from 1
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        if let Some(second) = self.unquoted.first() {
            return Err(Failure::new(format!(
                "a batch has one input, and `{}` is a second; put quotes around a glob, as in 'docs/*.md', \
                 and around a template",
                second.display()
            )));
        }
        self.carry_out(context, None).await
    }

    /// `resumed` is the batch that this must turn out to be, and how that was first started.
    async fn carry_out(self, context: &Context<'_>, resumed: Option<(&BatchId, Origin)>) -> Outcome {
        let builder =
            self.output.iter().fold(context.builder(), |builder, path| builder.exclude_from_context(path));
        let convoke = if self.dry_run {
            context.inspect_with(builder).await?
        } else {
            context.open_with(builder).await?
        };
        let agent = self.agent.agent(&convoke).await?;
        let (input, output) = self.open_files(&convoke).await?;

        let (expected, origin) = resumed.unzip();
        let origin = origin.or_else(|| Origin::of_process(&convoke).filter(|_| input.digest().is_none()));
        let is_resumable = origin.is_some();
        let plan = self.plan(&convoke, &agent, &input, origin).await?;
        if let Some(expected) = expected.filter(|expected| *expected != plan.id()) {
            return Err(Failure::new(format!(
                "batch {expected} has been started over, or its input or agent is now another; \
                 `convoke runs` lists what there is"
            )));
        }
        if self.dry_run {
            screen::print(view::plan::dry_run(&plan, &agent, input.intents())?)?;
            return Ok(Exit::Done);
        }
        if let Some(notice) = view::plan::outdated(&plan) {
            screen::warn(notice);
            if !self.yes && blocking(|| screen::ask("Pay for them again?")).await? == Some(false) {
                screen::note("Nothing was spent. Undo the change to get the earlier answers back.");
                return Ok(Exit::WorkLeft);
            }
        }
        self.cluster.join(&convoke).await?;
        screen::note(view::plan::opening(&plan, &agent));
        let job = work::Job { context, convoke: &convoke, args: &self, input: &input, is_resumable };
        job.run(plan, output).await
    }

    async fn open_files(&self, convoke: &Convoke) -> Result<(Input, Output), Failure> {
        if let Some(output) = self.output.as_ref().and_then(|output| output.canonicalize().ok()) {
            let kept = [
                ("loom", convoke.loom_path()),
                ("config", convoke.config().path()),
                ("schema", self.agent.schema()),
            ];
            for (what, path) in kept {
                if path.is_some_and(|path| path.canonicalize().is_ok_and(|path| path == output)) {
                    let output = output.display();
                    return Err(Failure::new(format!(
                        "{output} is the {what}; write the results to another file"
                    )));
                }
            }
        }
        let mut options = ReadOptions::default();
        options.template.clone_from(&self.template);
        options.limit = self.limit.map(NonZeroUsize::get);
        options.format = self.reading.format;
        options.delimiter = self.reading.delimiter;
        options.encoding = self.reading.encoding;
        options.header_line = self.reading.header_line.map(NonZeroU64::get);
        options.sheet.clone_from(&self.reading.sheet);
        options.loom = convoke.loom_path().map(PathBuf::from);
        let (source, path) = (Source::from_argument(&self.input), self.output.clone());
        blocking(move || {
            let input = Input::read(source, &options)?;
            input.notes().iter().for_each(|note| screen::note(format!("note: {}", text::clean(note))));
            let output = Output::create(path.as_deref(), &input)?;
            Ok((input, output))
        })
        .await?
    }

    async fn plan(
        &self,
        convoke: &Convoke,
        agent: &Agent,
        input: &Input,
        origin: Option<Origin>,
    ) -> Result<BatchPlan, Failure> {
        let name = match (&self.name, input.digest()) {
            (Some(name), _) => name.clone(),
            (None, Some(digest)) => format!("content:{digest}\n{}", agent.id()),
            (None, None) => {
                // `/dev/stdin` leads to the file that stdin is.
                let path = self.input.canonicalize().or_else(|_| std::path::absolute(&self.input))?;
                format!("file:{}\n{}", path.display(), agent.id())
            }
        };
        let label = self.name.clone().unwrap_or_else(|| Source::from_argument(&self.input).to_string());
        let batch = (convoke.batch(agent).name(name).fresh(self.fresh))
            .budget(self.budget.budget())
            .approver(AtTerminal)
            .origin(label, origin.and_then(|origin| serde_json::to_value(origin).ok()));
        let batch = self.concurrency.iter().fold(batch, |batch, rows| batch.concurrency(rows.get()));
        Ok(batch.plan(futures::stream::iter(input.intents())).await?)
    }

    /// The file that the results go to, unless they go to stdout.
    fn output_file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| !["-", "/dev/stdout"].map(Path::new).contains(path))
    }
}

fn positive<N: std::str::FromStr>(text: &str) -> Result<N, &'static str> {
    text.parse().map_err(|_| "expected a whole number of at least 1")
}
