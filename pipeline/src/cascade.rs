//! A cheap model that answers the rows it is sure of, in place of a step's own.

use convoke_actors::Agent;
use convoke_domain::{Saving, Usage, controls, labels};
use convoke_rows::Input;
use convoke_supervisor::{Confidence, Convoke};

use crate::{AgentStep, Error, statistics};

/// What a cheap call is taken to cost beside a dear one, when either model has no price.
const SUPPOSED_PRICE_RATIO: f64 = 0.1;
/// The share of rows that a good cheap model keeps, for deciding whether one is worth trying.
pub(crate) const HOPED_SHARE: f64 = 0.75;

/// Lets a cheap model answer the rows that it is sure of. With 90% certainty, at least the share `agreement` of the
/// step's answers are those that its own, dear model would have given.
#[derive(Clone, Debug)]
pub struct Cascade {
    /// Gives each row its first answer.
    pub(crate) cheap: Agent,
    /// Gives the further ones, where the first comes without log-probabilities.
    pub(crate) voter: Agent,
    pub(crate) agreement: f64,
    /// What a cheap call costs beside a dear one.
    pub(crate) price_ratio: f64,
}

/// What a cascade came to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CascadeReport {
    /// The cheap model's name.
    pub cheap: String,
    /// The dear one's.
    pub dear: String,
    /// The share of answers that are promised to be the dear model's.
    pub agreement: f64,
    /// How many rows both are asked about, to find the threshold.
    pub sample: u64,
    /// How many answers the cheap model gave for each row, if it gave no log-probabilities.
    pub votes: Option<usize>,
    /// The rows whose answer is the cheap model's.
    pub cheap_rows: u64,
    /// The rows whose answer is the dear model's, the sample included.
    pub dear_rows: u64,
    /// What the dear model would have cost for the cheap rows, less all that the cheap model cost. `None` without prices.
    pub saved: Option<Saving>,
    /// Why the dear model answers every row, if it does.
    pub declined: Option<Declined>,
}

/// Why a cascade would cost more than it saves.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Declined {
    /// The sample would be more than half of the rows.
    TooFewRows,
    /// The cheap model's price is not enough below the dear one's.
    NotCheaper,
    /// The dear model has answered nearly every row already.
    AlreadyAnswered,
    /// The cheap model gave no answers, for this cause.
    NoAnswers(String),
    /// Only about this share of rows could have been left to the cheap model.
    TooFewKept(f64),
}

impl Cascade {
    /// The usual promise.
    pub const DEFAULT_AGREEMENT: f64 = 0.95;

    /// For a step of `agent`, with the model `cheap`: an id, or `PROVIDER/NAME`. The agent has no tools, and its
    /// answers come from a fixed set.
    pub async fn new(convoke: &Convoke, agent: &Agent, cheap: &str, agreement: f64) -> Result<Self, Error> {
        let unfit = |why: String| Err(Error::Cascade { agent: agent.id().to_owned(), why });
        if !(0.5..1.0).contains(&agreement) {
            return unfit(format!("its agreement must be at least 0.5 and below 1, and is {agreement}"));
        } else if let Some(tool) = agent.tools().iter().find(|tool| tool.name != controls::DONE) {
            return unfit(format!(
                "it asks about a row several times, so the agent can have no tool such as `{}`",
                tool.name
            ));
        } else if let Some(part) =
            agent.output_schema().map_or(Some("the answer".to_owned()), labels::open_part)
        {
            return unfit(format!(
                "{part} must come from a fixed set: labels, a boolean or a small range of integers"
            ));
        }
        let (cheap, voter) = (
            convoke.agent_with_confidence(agent, cheap, Confidence::Logprobs).await?,
            convoke.agent_with_confidence(agent, cheap, Confidence::Votes).await?,
        );
        let price_ratio =
            price(&cheap).zip(price(agent)).map_or(SUPPOSED_PRICE_RATIO, |(cheap, dear)| ratio(cheap, dear));
        Ok(Self { cheap, voter, agreement, price_ratio })
    }

    /// What is known before any call, for `rows` that have something to ask.
    fn outlook(&self, dear: &Agent, rows: u64) -> CascadeReport {
        let sample = statistics::sample_size(rows, self.agreement);
        let declined = match rows.checked_sub(sample).filter(|rest| *rest >= sample) {
            None => Some(Declined::TooFewRows),
            Some(rest) => {
                (HOPED_SHARE * rest as f64 <= self.price_ratio * rows as f64).then_some(Declined::NotCheaper)
            }
        };
        let [cheap, dear] = [&self.cheap, dear].map(|agent| agent.model().settings().name.clone());
        let agreement = self.agreement;
        CascadeReport {
            cheap,
            dear,
            agreement,
            sample,
            votes: None,
            cheap_rows: 0,
            dear_rows: 0,
            saved: None,
            declined,
        }
    }

    /// How many answers make a vote. A third is worth buying only from a model that is far cheaper.
    pub(crate) fn votes(&self) -> usize {
        if self.price_ratio <= SUPPOSED_PRICE_RATIO { 3 } else { 2 }
    }
}

impl AgentStep {
    /// What is known of its cascade for `input`, before any call.
    pub(crate) fn outlook(&self, input: &Input) -> Option<CascadeReport> {
        Some(self.cascade.as_ref()?.outlook(&self.agent, (input.len() - input.skipped()) as u64))
    }
}

/// In dollars, for a call as short as a classifier's.
fn price(agent: &Agent) -> Option<f64> {
    let settings = agent.model().settings();
    Some(settings.pricing()?.charge(Usage::new(500, 10), settings.tier).cost_usd?.dollars())
}

/// Nothing is cheaper than a dear model that is free.
pub(crate) fn ratio(cheap: f64, dear: f64) -> f64 {
    if dear > 0.0 { cheap / dear } else { 1.0 }
}
