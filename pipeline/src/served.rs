//! A service's batches over tables: making their intents, running their pipelines, and writing their results.

use std::{fmt, fs::File, mem, path::Path, pin::pin, sync::Arc, time::Duration};

use convoke_domain::{Budget, Decision, Outcome, RunId, RunResult, Status};
use convoke_loom::ApprovalRequest;
pub use convoke_rows::OutputFormat;
use convoke_rows::{Input, Output, OutputOptions, ReadOptions, RowInput, Shape, Source};
use convoke_supervisor::{
    AgentChoice, Convoke, Respondent,
    jobs::{BatchOrder, PipelineOrder, Service, ServiceError, StartedPipeline, Table, Terms},
};
use futures::{FutureExt, TryStreamExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use crate::{Error, Job, Pipeline, Plan, Row, RunOptions, blocking};

/// A template can make a small table's intents large.
const MAX_INTENT_BYTES: usize = 256 << 20;
const RESULTS_AT_ONCE: usize = 256;
/// Results are also kept once no other has come for this long.
const RESULTS_PATIENCE: Duration = Duration::from_millis(100);

/// What a pipeline's results are written by, whatever has become of its config. The loom keeps it before the rows.
#[derive(Serialize, Deserialize)]
struct Layout {
    input_columns: Vec<String>,
    results: Shape,
}

impl Layout {
    fn of(job: &Job) -> Self {
        Self {
            input_columns: job.pipeline.input_columns(),
            results: job.results.clone().unwrap_or(Shape::Unknown),
        }
    }
}

/// One row of a pipeline's results, as the loom keeps it.
#[derive(Serialize, Deserialize)]
struct KeptRow {
    input: String,
    run: RunResult,
    step: Option<Arc<str>>,
}

/// Keeps a pipeline going while its calls wait for answers that come through the loom.
struct AnsweredElsewhere;

#[async_trait::async_trait]
impl Respondent for AnsweredElsewhere {
    async fn respond(&self, _: &ApprovalRequest) -> Option<Decision> {
        std::future::pending().await
    }
}

/// Accepts a batch of the intents that `template` makes of the rows of `table`.
pub async fn submit_table(
    service: &Service,
    table: Arc<[u8]>,
    template: Option<String>,
    order: BatchOrder,
    terms: Terms,
) -> Result<RunId, ServiceError> {
    let limit = Some(service.most_rows().saturating_add(1));
    let input = read_table(Arc::clone(&table), template.clone(), limit).await.map_err(invalid)?;
    let (mut intents, mut bytes) = (Vec::new(), 0);
    for intent in input.intents() {
        let intent = intent.map_err(invalid)?.unwrap_or_default();
        bytes += intent.len();
        if bytes > MAX_INTENT_BYTES {
            return Err(invalid(format!(
                "their intents come to over {} MiB; send fewer at a time",
                MAX_INTENT_BYTES >> 20
            )));
        }
        intents.push(intent);
    }
    service.submit_batch(BatchOrder { intents, table: Some(table), template, ..order }, terms).await
}

/// Accepts the configured `pipeline` over the rows of `table`.
pub async fn submit_pipeline(
    service: &Service,
    table: Arc<[u8]>,
    pipeline: String,
    order: BatchOrder,
    terms: Terms,
) -> Result<RunId, ServiceError> {
    let (convoke, limit, order) = (
        service.convoke().clone(),
        service.most_rows(),
        BatchOrder { table: Some(Arc::clone(&table)), ..order },
    );
    let enter = async move |order: PipelineOrder, budget| {
        let job = read(&convoke, &order, table).await.map_err(invalid)?;
        if job.input.len() > limit {
            return Err(ServiceError::TooManyRows { limit, found: job.input.len() });
        }
        plan(job, order, budget).await.map_err(invalid)?.enter().await.map_err(|error| match error {
            Error::Runtime(convoke_supervisor::Error::AlreadyBought { .. }) => {
                ServiceError::Conflict(format!("{error}; wait for that batch, or send `fresh: true`"))
            }
            error => invalid(error),
        })
    };
    service.submit_pipeline(pipeline, order, terms, enter).await
}

/// A [`PipelineStarter`](convoke_supervisor::jobs::PipelineStarter), which keeps the results in the loom as they come.
pub fn start(
    convoke: Convoke,
    order: PipelineOrder,
    table: Arc<[u8]>,
    budget: Budget,
) -> BoxFuture<'static, Result<StartedPipeline, convoke_supervisor::Error>> {
    let started = async move {
        let job = read(&convoke, &order, table).await?;
        let mut page = vec![json!(Layout::of(&job)).to_string().into_bytes()];
        let mut run = plan(job, order, budget).await?.start().await?;
        let canceller = run.canceller();
        let ended = async move {
            let (mut kept, mut has_ended) = (0, false);
            while !has_ended {
                let next = if page.is_empty() {
                    Ok(run.next().await)
                } else {
                    timeout(RESULTS_PATIENCE, run.next()).await
                };
                has_ended = matches!(next, Ok(None | Some(Err(_))));
                if let Ok(Some(Ok(Row { input, run: result, step, .. }))) = next {
                    page.push(
                        json!(KeptRow { input: input.to_spool(), run: result, step })
                            .to_string()
                            .into_bytes(),
                    );
                    if page.len() < RESULTS_AT_ONCE {
                        continue;
                    }
                }
                let from = kept;
                kept += page.len() as u64;
                convoke.keep_results(run.id(), from, mem::take(&mut page)).await?;
            }
            run.finish().await.map_err(of_runtime)
        };
        Ok((canceller, ended.boxed()))
    };
    started.map(|started| started.map_err(of_runtime)).boxed()
}

/// The results of `batch` as they stand, in a file that has no name. `table` is what it was made from.
pub async fn results(
    service: &Service,
    batch: &RunId,
    table: Option<Table>,
    format: OutputFormat,
) -> Result<File, ServiceError> {
    let id = service.batch(batch).await?.summary.id;
    let folder = tempfile::tempdir().map_err(unwritten)?;
    let (path, mut options) = (folder.path().join("results"), OutputOptions::default());
    options.format = Some(format);
    let redactor = service.convoke().redactor().without_shapes();
    let redacted = |mut result: RunResult| {
        redactor.redact_json(&mut result.result);
        result
    };
    let (table, template) = match table {
        Some(Table::OfPipeline(table, order)) => {
            let Layout { input_columns, results } = match service.kept_results(batch, 0).await?.first() {
                Some(layout) => serde_json::from_slice(layout).map_err(unwritten)?,
                None => {
                    Layout::of(&read(service.convoke(), &order, Arc::clone(&table)).await.map_err(unwritten)?)
                }
            };
            let read = move || {
                Ok(Input::read_for_steps(Source::Bytes(table), &ReadOptions::default(), input_columns)?)
            };
            let input = blocking(read).await.map_err(unwritten)?;
            let mut output = Output::for_steps(Some(&path), &input, results, &options).map_err(unwritten)?;
            let mut index = 0;
            while let page = service.kept_results(batch, index as u64 + 1).await?
                && !page.is_empty()
            {
                for row in page {
                    let KeptRow { input, run, step } = serde_json::from_slice(&row).map_err(unwritten)?;
                    let row = (&RowInput::from_spool(input), step.as_deref());
                    output.write_step(index, row, &redacted(run), None).map_err(unwritten)?;
                    index += 1;
                }
            }
            return finished(output, &path).await;
        }
        Some(Table::OfBatch(table, template)) => (table, template),
        None => {
            let lines = service
                .results(id.clone())
                .map_ok(|(_, row)| format!("{}\n", json!({ "intent": redactor.redact(&row.intent) })));
            (lines.try_collect::<String>().await?.into_bytes().into(), None)
        }
    };
    let input = read_table(table, template, None).await.map_err(unwritten)?;
    let mut output = Output::create(Some(&path), &input, &options).map_err(unwritten)?;
    let mut rows = pin!(service.results(id.clone()));
    let mut next = rows.try_next().await?;
    for (index, input) in (0..).zip(input.inputs()) {
        let result = match next.take_if(|(at, _)| *at == index) {
            Some((_, row)) => {
                next = rows.try_next().await?;
                row.result
            }
            None => RunResult::new(id.row(index), Outcome::open(Status::Skipped)),
        };
        output.write(index as usize, &input.map_err(unwritten)?, &redacted(result)).map_err(unwritten)?;
    }
    finished(output, &path).await
}

async fn read_table(
    table: Arc<[u8]>,
    template: Option<String>,
    limit: Option<usize>,
) -> Result<Input, Error> {
    let mut options = ReadOptions::default();
    (options.template, options.limit) = (template, limit);
    blocking(move || Ok(Input::read(Source::Bytes(table), &options)?)).await
}

async fn read(convoke: &Convoke, order: &PipelineOrder, table: Arc<[u8]>) -> Result<Job, Error> {
    let pipeline = Pipeline::configured(convoke, &order.pipeline, AgentChoice::default()).await?;
    pipeline.read(convoke, Source::Bytes(table), ReadOptions::default()).await
}

async fn plan(job: Job, order: PipelineOrder, budget: Budget) -> Result<Plan, Error> {
    let PipelineOrder { name, concurrency, scope, fresh, .. } = order;
    // A scope that no other batch has takes no answers, and unlike a fresh start can be gone on with.
    let reuse_scope = if fresh { Some(name.clone()) } else { scope };
    let approver: Arc<dyn Respondent> = Arc::new(AnsweredElsewhere);
    job.plan(RunOptions {
        name: Some(name),
        concurrency,
        reuse_scope,
        budget,
        approver: Some(approver),
        ..RunOptions::default()
    })
    .await
}

async fn finished(output: Output, path: &Path) -> Result<File, ServiceError> {
    let _whole = blocking(move || Ok(output.finish()?)).await.map_err(unwritten)?;
    File::open(path).map_err(unwritten)
}

fn invalid(why: impl fmt::Display) -> ServiceError {
    ServiceError::invalid("rows", why.to_string())
}

fn unwritten(why: impl fmt::Display) -> ServiceError {
    ServiceError::Conflict(format!("the results can't be written so: {why}"))
}

fn of_runtime(error: Error) -> convoke_supervisor::Error {
    match error {
        Error::Runtime(error) => error,
        other => convoke_supervisor::Error::Input(Arc::new(other)),
    }
}
