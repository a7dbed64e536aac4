//! `convoke runs`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use convoke::{Filter, Status, UsageGroup};

use crate::cli::{
    Context, Exit, Outcome,
    view::{self, screen},
};

/// List runs and batches, newest first
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  convoke runs\n  convoke runs --status failed --search invoice --json\n  convoke runs --usage day"
)]
pub struct Args {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Only runs with this status; `terminated` means done
    #[arg(long, value_parser = named::<Status>(&["running", "terminated", "truncated", "failed"]))]
    status: Option<Status>,
    /// Only the work of this agent
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Only runs with this text in their intent, and batches with it in their name
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only the work of this client of the service
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Only work that was submitted with this metadata; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    metadata: Vec<(String, String)>,
    /// Print total spending by client, agent, model or day, instead of the list
    #[arg(long, value_name = "BY", value_parser = named::<UsageGroup>(&["client", "agent", "model", "day"]), conflicts_with_all = ["status", "agent", "search", "metadata"])]
    usage: Option<UsageGroup>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let (convoke, limit) = (context.inspect().await?, self.limit.saturating_add(1));
        if let Some(group) = self.usage {
            let lines = convoke.usage(group, self.client.as_deref()).await?;
            if self.json {
                screen::print_json(&lines)?
            } else {
                screen::print(view::usage::table(&lines))?
            }
            return Ok(Exit::Done);
        }
        let mut filter = Filter::default();
        (filter.status, filter.agent, filter.text) = (self.status, self.agent, self.search);
        (filter.client, filter.metadata) = (self.client, self.metadata.into_iter().collect());
        let is_filtered = filter != Filter::default();
        let mut entries =
            if is_filtered { convoke.search(filter, limit).await? } else { convoke.recent(limit).await? };
        let has_more = entries.len() > self.limit as usize;
        entries.truncate(self.limit as usize);
        if self.json {
            screen::print_json(&entries.iter().filter_map(view::json::entry).collect::<Vec<_>>())?;
        } else if entries.is_empty() && is_filtered {
            screen::note("Nothing matches.");
        } else if entries.is_empty() {
            screen::note("There are no runs yet. Start one with `convoke run` or `convoke batch`.");
        } else {
            screen::print(view::history::table(&entries))?;
        }
        if has_more {
            screen::note(format!("These are the latest {}; raise --limit for more.", self.limit));
        }
        Ok(Exit::Done)
    }
}

fn named<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: serde::de::DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}
