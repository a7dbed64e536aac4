//! `convoke batch`.

mod files;
mod origin;
mod trying;
mod work;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use convoke::{
    BatchId, Convoke,
    pipeline::{AgentStep, Pipeline, ReadOptions, Redo, RunOptions, Source},
};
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
  convoke batch tickets.csv --template 'Classify: {{ text }}' --output results.csv --redo 3,17
  convoke batch scans --attach path --template 'What is the total?' --output totals.csv
  convoke batch tickets.csv --pipeline report --output report.xlsx
  convoke batch 'src/**/*.rs' --template 'Review {{ path }}: {{ content }}' --output review.jsonl";

/// The flags that describe a plain batch's step. A pipeline's are in the config.
const ONE_STEP: [&str; 8] =
    ["attach", "template", "template_file", "agent", "system", "schema", "labels", "cascade"];

/// Run an agent on each row of a file, and write the results in order
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// CSV, TSV, xlsx, Parquet, JSON Lines, JSON, or text with one intent a line, also as .gz; `-` is stdin. A folder or a
    /// quoted glob gives a row for each file, with `path` and `content`
    input: PathBuf,
    /// Extra arguments, which mean that the shell expanded an unquoted glob or template.
    #[arg(hide = true)]
    unquoted: Vec<PathBuf>,
    /// The prompt for each row, such as 'Classify: {{ text }}' [default: the `intent` column, or the only one]
    #[arg(short, long, allow_hyphen_values = true)]
    template: Option<String>,
    /// A file that holds the template
    #[arg(long, value_name = "FILE", conflicts_with = "template")]
    template_file: Option<PathBuf>,
    /// Send each row with the image or document whose path is in this column. For a folder, use `path`. Repeatable
    #[arg(long, value_name = "COLUMN")]
    attach: Vec<String>,
    /// Run this pipeline from the config, instead of one agent and template
    #[arg(short, long, value_name = "NAME", conflicts_with_all = ONE_STEP)]
    pipeline: Option<String>,
    /// Stop the pipeline after this step, and write that step's rows
    #[arg(long, value_name = "ID", requires = "pipeline")]
    step: Option<String>,
    /// Let a group_by step go on when up to N rows have failed
    #[arg(long, value_name = "N", requires = "pipeline")]
    allow_failed: Option<u64>,
    /// Where the results go: a .jsonl, .json, .csv, .tsv, .xlsx or .parquet file, with .gz to compress it [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many rows run at once [default: 64, and more while the provider has room; with --nats, all that the workers can take]
    #[arg(short, long, value_name = "N", value_parser = positive::<NonZeroUsize>)]
    concurrency: Option<NonZeroUsize>,
    /// Run only the first N rows
    #[arg(long, value_name = "N", value_parser = positive::<NonZeroUsize>)]
    limit: Option<NonZeroUsize>,
    /// A name by which a rerun finds this batch, even if the input moves [default: the input's path and the agent]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Start over: forget earlier answers, spending and budget, and pay for every row again
    #[arg(long)]
    fresh: bool,
    /// Show the first prompts and a cost estimate, without calling a model
    #[arg(long)]
    dry_run: bool,
    /// Run finished rows again without asking, even those whose tools had side effects
    #[arg(short, long)]
    yes: bool,
    /// Keep finished answers even if the agent, the template or a file that they read has changed
    #[arg(long, conflicts_with = "fresh")]
    keep: bool,
    /// Run these rows again, by index from 0, and keep all other answers. The prompt or model may differ
    #[arg(long, value_name = "3,17", value_delimiter = ',', conflicts_with = "fresh", value_parser = index)]
    redo: Option<Vec<u64>>,
    /// Like --redo, for the rows that match an expression such as 'result == "unsure"'
    #[arg(long, value_name = "EXPR", conflicts_with_all = ["fresh", "redo"])]
    redo_where: Option<String>,
    /// Ask once for rows that have the same prompt
    #[arg(long)]
    dedupe: bool,
    /// With --tier batch: collect finished calls, submit new ones, and exit without waiting. Exits 1 until all is done
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    trying: trying::Trying,
    #[command(flatten)]
    agent: AgentOptions,
    #[command(flatten)]
    budget: BudgetOptions,
    #[command(flatten)]
    reading: files::Reading,
    #[command(flatten)]
    writing: files::Writing,
    #[command(flatten)]
    cluster: ClusterOptions,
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
        let pipeline = self.pipeline(&convoke).await?;
        let job = pipeline.read(&convoke, Source::from_argument(&self.input), self.read_options()).await?;
        job.notes().iter().for_each(|note| screen::note(format!("note: {}", text::clean(note))));
        let output = self.trying.output(&job, self.output.as_deref(), self.writing.options()).await?;

        let (expected, origin) = resumed.unzip();
        let origin =
            origin.or_else(|| Origin::of_command(context, &convoke).filter(|_| job.can_be_read_again()));
        let is_resumable = origin.is_some();
        let plan = job.plan(self.run_options(&convoke, origin)).await?;
        if let Some(expected) = expected.filter(|expected| *expected != plan.id()) {
            return Err(Failure::new(format!(
                "batch {expected} has been started over, or its input or agent is now another; \
                 `convoke runs` lists what there is"
            )));
        }
        let keeps = self.keep || self.redo().is_some();
        if self.dry_run {
            screen::print(view::plan::dry_run(&plan, keeps).await?)?;
            return Ok(Exit::Done);
        }
        plan.check()?;
        view::plan::bought_elsewhere(&plan).into_iter().for_each(screen::warn);
        if let Some(notice) = view::plan::outdated(&plan, keeps) {
            screen::warn(notice);
            if !self.yes && !keeps && blocking(|| screen::ask("Pay for them again?")).await? == Some(false) {
                screen::note(
                    "Nothing was spent. To keep the earlier answers, add --keep or undo the change.",
                );
                return Ok(Exit::WorkLeft);
            }
        }
        self.cluster.join(&convoke).await?;
        screen::note(view::plan::opening(&plan));
        view::cascade::outlook(&plan).into_iter().for_each(screen::note);
        view::plan::duplicates(&plan).into_iter().for_each(screen::note);
        work::Work { context, convoke: &convoke, args: &self, is_resumable }.run(plan, output).await
    }

    async fn pipeline(&self, convoke: &Convoke) -> Result<Pipeline, Failure> {
        if let Some(name) = &self.pipeline {
            let pipeline = Pipeline::configured(convoke, name, self.agent.choice()?).await?;
            return Ok(self.step.iter().try_fold(pipeline, |pipeline, id| pipeline.up_to(id))?);
        }
        let mut step = AgentStep::new(&self.agent.agent(convoke).await?);
        step.cascade = self.trying.cascade(convoke, &step.agent).await?;
        step.template.clone_from(&self.template);
        step.attach.clone_from(&self.attach);
        step.template_file.clone_from(&self.template_file);
        let schema = self.agent.schema().into_iter();
        Ok(schema.fold(Pipeline::batch(step), |pipeline, path| pipeline.made_from(path, "the schema")))
    }

    fn read_options(&self) -> ReadOptions {
        let mut options = self.reading.options();
        options.dry_run = self.dry_run;
        self.trying.choose_rows(&mut options);
        options.limit = self.limit.map(NonZeroUsize::get);
        options
    }

    fn run_options(&self, convoke: &Convoke, origin: Option<Origin>) -> RunOptions {
        let mut options = RunOptions::default();
        options.name.clone_from(&self.name);
        options.fresh = self.fresh;
        options.keep = self.keep;
        options.redo = self.redo();
        options.allow_failed = self.allow_failed.unwrap_or(0);
        options.seed = self.trying.seed;
        options.dedupe = self.dedupe;
        options.detach = self.detach;
        options.accept_changes = self.yes;
        options.concurrency = self.concurrency.map(NonZeroUsize::get);
        options.budget = self.budget.budget();
        options.approver = Some(Arc::new(AtTerminal::new(convoke)));
        options.origin = origin.and_then(|origin| serde_json::to_value(origin).ok());
        options
    }

    fn redo(&self) -> Option<Redo> {
        self.redo.clone().map(Redo::Rows).or(self.redo_where.clone().map(Redo::Where))
    }

    /// The file that the results go to, unless they go to stdout.
    fn output_file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| !["-", "/dev/stdout"].map(Path::new).contains(path))
    }
}

fn index(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().map_err(|_| "expected row indices separated by commas, such as 3,17")
}

fn positive<N: std::str::FromStr>(text: &str) -> Result<N, &'static str> {
    text.parse().map_err(|_| "expected a whole number of at least 1")
}
