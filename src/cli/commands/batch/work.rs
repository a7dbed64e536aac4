//! Seeing a planned batch through: its rows out, its progress shown, and its ending told.

use std::path::PathBuf;

use convoke::{
    Convoke,
    pipeline::{Error, Output, OutputError, Plan, Run},
};

use super::Args;
use crate::cli::{
    Context, Exit, Failure, Outcome,
    view::{self, advice, batch::Progress, causes::Causes, screen},
};

pub struct Work<'a> {
    pub context: &'a Context<'a>,
    pub convoke: &'a Convoke,
    pub args: &'a Args,
    /// Whether `convoke resume` can read its input again.
    pub is_resumable: bool,
}

impl Work<'_> {
    pub async fn run(self, plan: Plan, mut output: Output) -> Outcome {
        let budget = plan.budget();
        self.context.interrupt.defer();
        let mut run = plan.start().await?;
        self.context.interrupt.cancels(self.convoke, run.canceller());
        let (id, file) = (run.id().clone(), output.file().map(PathBuf::from));
        let mut progress = Progress::new(file.is_none());
        let mut causes = Causes::default();

        let copied = self.copy_rows(&mut run, &mut output, &mut progress, &mut causes).await;
        let (started, score) = (progress.end(), output.score());
        let written = async {
            copied?;
            output.finish(&id).await
        }
        .await;
        if written.is_err() {
            run.canceller().cancel();
        }
        let steps = run.progress();
        let report = run.finish().await;

        let again = |flags: &str| match self.is_resumable {
            true => self.context.command(format!("resume {id}{flags}")),
            false => advice::same_command(self.args.fresh, flags),
        };
        let go_on = || format!("Nothing recorded is lost. To go on: {}", again(""));
        let report = report.map_err(|error| match error {
            Error::Runtime(error) => Failure::of_work(error, go_on()),
            error => Failure::midway(error).and(go_on()),
        })?;
        let written = match written {
            Ok(written) => written,
            Err(Error::Output(OutputError::Closed)) => return Ok(Exit::done_if(report.is_success())),
            Err(error) => return Err(Failure::midway(error).and(go_on())),
        };
        let output = file.as_deref().zip(Some(written));
        screen::note(view::batch::summary(
            &report,
            &steps,
            started.elapsed(),
            &causes,
            output,
            self.context.interrupt.was_heard(),
        ));
        steps
            .iter()
            .filter_map(|step| view::cascade::summary(step, report.tally.is_done()))
            .for_each(screen::note);
        score.iter().for_each(|score| screen::note(view::score::summary(score)));
        if let Some(advice) = advice::for_batch(&report, budget, &causes, again) {
            screen::note(advice);
        }
        let command = |arguments| self.context.command(arguments);
        view::waiting::report(self.convoke, &(&id).into(), command, &again(""))
            .await
            .map_err(Failure::midway)?;
        Ok(Exit::done_if(report.is_success()))
    }

    async fn copy_rows(
        &self,
        run: &mut Run,
        output: &mut Output,
        progress: &mut Progress,
        causes: &mut Causes,
    ) -> Result<(), Error> {
        let mut ticks = screen::ticks();
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => {
                    let steps = run.progress();
                    let jobs = match steps.iter().any(|step| step.batch.waiting > 0) {
                        true => self.convoke.provider_jobs(&run.id().into()).await.unwrap_or_default(),
                        false => Vec::new(),
                    };
                    progress.show(&steps, &self.convoke.waits(), &jobs, &self.convoke.cluster_notices());
                }
                row = run.next() => {
                    let Some(row) = row.transpose()? else { return Ok(()) };
                    causes.add(&row.run, || match &row.step {
                        Some(step) => format!("{} in `{step}`", row.index),
                        None => row.index.to_string(),
                    });
                    progress.making_way(|| output.write(&row))?;
                }
            }
        }
    }
}
