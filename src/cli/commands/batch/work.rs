//! Seeing a planned batch through: its rows out, its progress shown, and its ending told.

use std::io;

use convoke::{Batch, BatchPlan, Convoke, RunResult, Status};
use convoke_domain::Outcome as Ending;
use convoke_rows::{Input, Output, OutputError, Written};

use super::{Args, sources};
use crate::cli::{
    Context, Exit, Failure, Outcome,
    view::{self, advice, batch::Progress, causes::Causes, screen},
};

pub struct Job<'a> {
    pub context: &'a Context<'a>,
    pub convoke: &'a Convoke,
    pub args: &'a Args,
    pub input: &'a Input,
    /// Whether `convoke resume` can read its input again.
    pub is_resumable: bool,
}

impl Job<'_> {
    pub async fn run(self, plan: BatchPlan, output: Output) -> Outcome {
        let budget = plan.budget();
        self.context.interrupt.defer();
        let mut batch = plan.start().await?;
        self.context.interrupt.cancels(self.convoke, batch.canceller());
        let id = batch.id().clone();
        let mut progress = Progress::new(self.args.output_file().is_none(), self.input.skipped() as u64);
        let mut causes = Causes::default();

        let (written, unread) = match self.copy_rows(&mut batch, output, &mut progress, &mut causes).await {
            Ok((written, unread)) => (Ok(written), unread),
            Err(error) => (Err(error), None),
        };
        if written.is_err() || unread.is_some() {
            batch.canceller().cancel();
        }
        let (spent, elapsed) = (batch.progress(), progress.elapsed());
        drop(progress);
        let report = batch.finish().await;
        let flushed = self.convoke.flush().await;
        let report = unread.or(flushed.err()).map_or(report, Err);

        let again = |flags: &str| match self.is_resumable {
            true => self.context.command(format!("resume {id}{flags}")),
            false => advice::same_command(self.args.fresh, flags),
        };
        let go_on = || format!("Nothing recorded is lost. To go on: {}", again(""));
        let report = report.map_err(|error| Failure::of_work(error, go_on()))?;
        let written = match written {
            Ok(written) => written,
            Err(OutputError::Closed) => {
                return Ok(Exit::done_if(report.is_success()));
            }
            Err(error) => return Err(Failure::midway(error).and(go_on())),
        };
        screen::note(view::batch::summary(
            &report,
            &spent,
            elapsed,
            &causes,
            self.args.output_file().zip(Some(written)),
        ));
        if let Some(advice) = advice::for_batch(&report, budget, &causes, again) {
            screen::note(advice);
        }
        Ok(Exit::done_if(report.is_success()))
    }

    /// Writes every row. If the loom fails, those that it did not give go out as pending, and its error is returned.
    async fn copy_rows(
        &self,
        batch: &mut Batch,
        mut output: Output,
        progress: &mut Progress,
        causes: &mut Causes,
    ) -> Result<(Written, Option<convoke::Error>), OutputError> {
        let mut ticks = screen::ticks();
        let mut unread = None;
        for (index, input) in self.input.inputs().enumerate() {
            let result = loop {
                tokio::select! {
                    biased;
                    _ = ticks.tick() => progress.show(&batch.progress(), &self.convoke.waits(), &self.convoke.cluster_notices()),
                    row = batch.next() => break match row {
                        Some(Ok(row)) => row.run,
                        ended => {
                            unread = unread.or(ended.and_then(Result::err));
                            RunResult::new(batch.id().row(index as u64), Ending::open(Status::Pending))
                        }
                    },
                }
            };
            causes.add(&result, || index.to_string());
            let input = input.map_err(lost_input)?;
            progress.making_way(|| output.write(index, &input, &result))?;
        }
        if let Some(path) = self.args.output_file()
            && sources::was_used_by_rows(path, self.convoke, batch.id()).await
        {
            let error =
                io::Error::other("the agent has used that file; name another --output, which costs nothing");
            return Err(OutputError::Unwritable { target: path.display().to_string(), error });
        }
        Ok((progress.making_way(|| output.finish())?, unread))
    }
}

fn lost_input(error: io::Error) -> OutputError {
    OutputError::Unwritable { target: "the results, whose inputs are in a temporary file".to_owned(), error }
}
