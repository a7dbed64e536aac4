//! Flags that several commands share.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use convoke::{
    Agent, AgentChoice, BatchId, BatchSummary, Budget, Convoke, Cost, Labels, Price, RunId, Tier,
    config::{read_labels, read_schema},
};

use super::Failure;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Agent")]
pub struct AgentOptions {
    /// The agent to use [default: the only one in the config, or else a built-in one with no tools]
    #[arg(short, long, value_name = "ID")]
    agent: Option<String>,
    /// Use this model instead of the agent's: an id from the config, or PROVIDER/NAME
    #[arg(short, long)]
    model: Option<String>,
    /// Use this system message instead of the agent's
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// The model's price in dollars per million tokens, such as 0.40,1.60
    #[arg(long, value_name = "INPUT,OUTPUT", value_parser = price)]
    price: Option<Price>,
    /// The most tokens in one reply, for the agent and its delegates [default: each model's max_tokens]
    #[arg(long, value_name = "N", value_parser = max_tokens)]
    pub max_tokens: Option<u32>,
    /// The pricing tier, for the agent and its delegates. flex and batch are slower, at about half the price [default: each model's tier]
    #[arg(long, value_name = "standard|flex|batch")]
    pub tier: Option<Tier>,
    /// A JSON Schema that every answer must match. It replaces the agent's output_schema
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Allow only these answers. FILE is a .txt with one label a line, or a .json list, or a .json object of labels and their meanings
    #[arg(long, value_name = "A,B,C|FILE", conflicts_with = "schema", allow_hyphen_values = true, value_parser = labels)]
    labels: Option<LabelSource>,
}

#[derive(Clone, Debug)]
enum LabelSource {
    Listed(Labels),
    File(PathBuf),
}

impl AgentOptions {
    /// The file that says what an answer may be.
    pub fn schema(&self) -> Option<&Path> {
        match &self.labels {
            Some(LabelSource::File(path)) => Some(path),
            _ => self.schema.as_deref(),
        }
    }

    pub async fn agent(&self, convoke: &Convoke) -> Result<Agent, Failure> {
        Ok(convoke.agent(self.choice()?).await?)
    }

    pub fn choice(&self) -> Result<AgentChoice, Failure> {
        let (mut choice, schema) = (AgentChoice::default(), self.schema.as_deref());
        Self {
            agent: choice.id,
            model: choice.model,
            system: choice.system_message,
            price: choice.price,
            max_tokens: choice.max_tokens,
            tier: choice.tier,
            schema: _,
            labels: _,
        } = self.clone();
        let schema = match &self.labels {
            Some(LabelSource::Listed(labels)) => Some(Ok(labels.schema())),
            Some(LabelSource::File(path)) => Some(read_labels(path).map(|labels| labels.schema())),
            None => schema.map(|path| read_schema(path, Path::new(""))),
        };
        choice.output_schema = schema.transpose().map_err(convoke::Error::from)?;
        Ok(choice)
    }
}

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Budget (for the whole run or batch, including earlier spending)")]
pub struct BudgetOptions {
    /// The most input and output tokens to spend
    #[arg(long, value_name = "N", value_parser = tokens)]
    max_total_tokens: Option<u64>,
    /// The most dollars to spend; every model needs a price
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    max_cost: Option<f64>,
}

impl BudgetOptions {
    pub fn budget(self) -> Budget {
        let mut budget = Budget::default();
        budget.max_total_tokens = self.max_total_tokens;
        budget.max_cost_usd = self.max_cost.map(Cost::from_dollars);
        budget
    }
}

/// The batch that `id` names, if it names one: the ids of batches and of runs look alike.
pub async fn batch_named(convoke: &Convoke, id: &RunId) -> Result<Option<BatchSummary>, Failure> {
    Ok(convoke.batch_summary(&BatchId::from(id.as_str())).await?)
}

/// For a command that works on one run's turns.
pub async fn refuse_batch(convoke: &Convoke, id: &RunId) -> Result<(), Failure> {
    match batch_named(convoke, id).await? {
        Some(_) => Err(Failure::new(format!(
            "{id} is a batch, which has no turns; give the `run_id` of one of its rows"
        ))),
        None => Ok(()),
    }
}

fn labels(text: &str) -> Result<LabelSource, &'static str> {
    let is_file = [".json", ".txt"].iter().any(|ending| text.to_lowercase().ends_with(ending));
    if Path::new(text).is_file() || (is_file && !text.contains(',')) {
        return Ok(LabelSource::File(text.into()));
    }
    let labels = match serde_json::from_str(text) {
        Ok(json) => Labels::from_json(&json),
        Err(_) => Labels::new(text.split(',')),
    };
    labels
        .map(LabelSource::Listed)
        .map_err(|_| "expected two or more labels, such as spam,ham, or a .json or .txt file of them")
}

fn tokens(text: &str) -> Result<u64, &'static str> {
    text.replace('_', "").parse().map_err(|_| "expected a whole number, such as 500000")
}

pub fn max_tokens(text: &str) -> Result<u32, &'static str> {
    let cap = tokens(text).ok().and_then(|cap| u32::try_from(cap).ok());
    cap.filter(|cap| *cap > 0).ok_or("expected a whole number of at least 1, such as 8000")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount.filter(|amount| amount.is_finite() && *amount >= 0.0).ok_or("expected dollars, such as 2.50")
}

fn price(text: &str) -> Result<Price, &'static str> {
    let parts = text.split_once(',');
    let price =
        parts.and_then(|(input, output)| Some(Price::new(dollars(input).ok()?, dollars(output).ok()?)));
    price.ok_or("expected the dollars per million input and output tokens, such as 0.40,1.60")
}

pub fn grace(text: &str) -> Result<Duration, &'static str> {
    let grace = humantime::parse_duration(text).ok().filter(|grace| *grace <= Duration::from_hours(24));
    grace.ok_or("expected a time of up to a day, such as 20s or 5m")
}

/// From the environment or `.env`. An empty one is unset.
pub fn variable<'a>(convoke: &'a Convoke, name: &str) -> Option<&'a str> {
    convoke.config().var(name).map(str::trim).filter(|value| !value.is_empty())
}
