//! A job that has been matched with the loom, and has yet to start.

use std::sync::Arc;

use convoke_domain::{BatchId, Budget};
use convoke_supervisor::Convoke;

use crate::{Error, Run, StepPlan};

/// What a job would come to. Nothing has been spent, and dropping it changes nothing.
#[derive(Debug)]
#[must_use = "nothing runs until this is started"]
pub struct Plan {
    convoke: Convoke,
    step: StepPlan,
}

impl Plan {
    pub(crate) fn new(convoke: Convoke, step: StepPlan) -> Self {
        Self { convoke, step }
    }

    /// The id of the batch that it continues, or will begin.
    pub fn id(&self) -> &BatchId {
        self.step.batch().id()
    }

    /// The budget that it will run under.
    pub fn budget(&self) -> Budget {
        self.step.batch().budget()
    }

    /// Its agent steps, in order.
    pub fn steps(&self) -> &[StepPlan] {
        std::slice::from_ref(&self.step)
    }

    /// Fails if [`start`](Self::start) would refuse to repeat side effects.
    pub fn check(&self) -> Result<(), Error> {
        Ok(self.steps().iter().try_for_each(|step| step.batch().check())?)
    }

    /// Enters it in the loom, and starts it.
    pub async fn start(self) -> Result<Run, Error> {
        let input = Arc::clone(&self.step.input);
        Ok(Run::new(self.convoke, &input, self.step.start().await?))
    }
}
