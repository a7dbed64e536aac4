//! Rows, through one agent or a pipeline.

use std::{
    num::{NonZeroU64, NonZeroUsize},
    path::PathBuf,
    str::FromStr,
    sync::Arc,
};

use convoke::{
    Budget, Convoke,
    pipeline::{
        AgentStep, Cascade, Expectation, Format, Output, OutputOptions, Pipeline, Plan, ReadOptions, Redo,
        RunOptions, Scorer, Source,
    },
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    agent::Description,
    error::Failure,
    report,
    work::{Link, TICK},
};

/// The most rows in one event.
const CHUNK: usize = 4096;

/// Apart from the first four, its fields are the command's flags.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    agent: Option<Description>,
    pipeline: Option<String>,
    /// Without it, the rows come with the request, as a JSON array.
    path: Option<PathBuf>,
    template: Option<String>,
    template_file: Option<PathBuf>,
    attach: Vec<String>,
    step: Option<String>,
    allow_failed: u64,
    concurrency: Option<NonZeroUsize>,
    limit: Option<NonZeroUsize>,
    name: Option<String>,
    fresh: bool,
    pub dry_run: bool,
    yes: bool,
    keep: bool,
    redo: Option<Vec<u64>>,
    redo_where: Option<String>,
    dedupe: bool,
    detach: bool,
    sample: Option<NonZeroUsize>,
    seed: u64,
    r#where: Option<String>,
    expect: Vec<String>,
    cascade: Option<String>,
    agreement: Option<f64>,
    format: Option<String>,
    delimiter: Option<String>,
    quote: Option<String>,
    encoding: Option<String>,
    header_line: Option<NonZeroU64>,
    no_header: bool,
    sheet: Option<String>,
    rows: Option<String>,
    output: Option<PathBuf>,
    output_format: Option<String>,
    columns: Option<Vec<String>>,
}

/// A batch that is ready to start.
struct Prepared {
    plan: Plan,
    scorer: Option<Scorer>,
    output: Option<Output>,
}

impl Request {
    pub async fn carry_out(
        self,
        convoke: &Convoke,
        link: &Arc<Link>,
        budget: Budget,
        rows: Arc<[u8]>,
    ) -> Result<Value, Failure> {
        let Prepared { plan, mut scorer, mut output } =
            link.unless_interrupted(self.prepare(convoke, link, budget, rows)).await?;
        if self.dry_run {
            return link.unless_interrupted(report::estimate(&plan)).await;
        }
        plan.check()?;
        report::plan(&plan, self.keep || self.redo().is_some(), &link.outbox);
        let mut run = plan.start().await?;
        // Python already has the rows of a plain batch, unless they are in a file.
        let sends_input = self.path.is_some() || self.pipeline.is_some();
        let canceller = run.canceller();
        let work = async {
            let (mut ticks, mut chunk) = (tokio::time::interval(TICK), Vec::new());
            let send = |chunk: &mut Vec<_>| link.outbox.send("rows", std::mem::take(chunk));
            loop {
                tokio::select! {
                    biased;
                    _ = ticks.tick() => link.outbox.send("progress", report::progress(&run.progress(), convoke)),
                    row = run.next() => {
                        let Some(row) = row.transpose()? else { break };
                        output.iter_mut().try_for_each(|output| output.write(&row))?;
                        let correct = scorer.as_mut().and_then(|scorer| scorer.add(&row));
                        chunk.push(report::row(&row, correct, sends_input)?);
                        if chunk.len() == CHUNK {
                            send(&mut chunk);
                        }
                    }
                }
            }
            send(&mut chunk);
            if let Some(output) = output {
                let _ = output.finish(run.id()).await?;
            }
            let steps = run.progress();
            Ok::<_, Failure>(report::ending(&run.finish().await?, &steps, scorer.as_ref()))
        };
        link.stopping(canceller, work).await
    }

    async fn prepare(
        &self,
        convoke: &Convoke,
        link: &Arc<Link>,
        budget: Budget,
        rows: Arc<[u8]>,
    ) -> Result<Prepared, Failure> {
        let source = self.path.clone().map_or(Source::Bytes(rows), Source::Path);
        let job = self.pipeline(convoke, link).await?.read(convoke, source, self.read_options()?).await?;
        job.notes().iter().for_each(|note| link.outbox.send("warning", note));
        let expected = self.expect.iter().map(|it| it.parse()).collect::<Result<Vec<Expectation>, _>>()?;
        for Expectation { column, .. } in expected.iter().filter(|expected| job.shows(&expected.column)) {
            let warning = format!("the template shows the model `{column}`, which holds the right answers");
            link.outbox.send("warning", warning);
        }
        let scorer = || (!expected.is_empty()).then(|| job.scorer(&expected)).transpose();
        let mut writing = OutputOptions::default();
        (writing.format, writing.columns) =
            (parsed("output_format", &self.output_format)?, self.columns.clone());
        let output = match (self.output.as_deref(), scorer()?) {
            (None, _) => None,
            (path, Some(scorer)) => Some(job.scored_output(path, writing, scorer).await?),
            (path, None) => Some(job.output(path, writing).await?),
        };
        let scorer = scorer()?;
        Ok(Prepared { plan: job.plan(self.run_options(budget)).await?, scorer, output })
    }

    async fn pipeline(&self, convoke: &Convoke, link: &Arc<Link>) -> Result<Pipeline, Failure> {
        let agent = self.agent.as_ref().ok_or_else(|| Failure("the batch has no agent".to_owned()))?;
        if let Some(name) = &self.pipeline {
            let pipeline = Pipeline::configured(convoke, name, agent.choice()?).await?;
            return Ok(self.step.iter().try_fold(pipeline, |pipeline, id| pipeline.up_to(id))?);
        }
        let mut step = AgentStep::new(&agent.agent(convoke, link).await?);
        if let Some(cheap) = &self.cascade {
            let agreement = self.agreement.unwrap_or(Cascade::DEFAULT_AGREEMENT);
            step.cascade = Some(Cascade::new(convoke, &step.agent, cheap, agreement).await?);
        }
        step.template.clone_from(&self.template);
        step.template_file.clone_from(&self.template_file);
        step.attach.clone_from(&self.attach);
        link.outbox.send("schema", step.agent.output_schema());
        Ok(Pipeline::batch(step))
    }

    fn read_options(&self) -> Result<ReadOptions, Failure> {
        let mut read = ReadOptions::default();
        read.format = if self.path.is_some() { parsed("format", &self.format)? } else { Some(Format::Json) };
        read.delimiter = parsed("delimiter", &self.delimiter)?;
        read.quote = parsed("quote", &self.quote)?;
        read.encoding = parsed("encoding", &self.encoding)?;
        read.header_line = self.header_line.map(NonZeroU64::get);
        read.no_header = self.no_header;
        read.sheet.clone_from(&self.sheet);
        read.rows.clone_from(&self.rows);
        read.condition.clone_from(&self.r#where);
        read.limit = self.limit.map(NonZeroUsize::get);
        read.sample = self.sample.map(NonZeroUsize::get);
        read.seed = self.seed;
        read.dry_run = self.dry_run;
        Ok(read)
    }

    fn run_options(&self, budget: Budget) -> RunOptions {
        let mut options = RunOptions::default();
        options.name.clone_from(&self.name);
        options.fresh = self.fresh;
        options.keep = self.keep;
        options.redo = self.redo();
        options.dedupe = self.dedupe;
        options.detach = self.detach;
        options.accept_changes = self.yes;
        options.allow_failed = self.allow_failed;
        options.seed = self.seed;
        options.concurrency = self.concurrency.map(NonZeroUsize::get);
        options.budget = budget;
        options
    }

    fn redo(&self) -> Option<Redo> {
        self.redo.clone().map(Redo::Rows).or(self.redo_where.clone().map(Redo::Where))
    }
}

fn parsed<T: FromStr<Err: std::fmt::Display>>(
    keyword: &str,
    text: &Option<String>,
) -> Result<Option<T>, Failure> {
    text.as_deref()
        .map(str::parse::<T>)
        .transpose()
        .map_err(|error| Failure(format!("bad `{keyword}`: {error}")))
}
