//! Pipelines as they are declared: each step is of one kind, and has the keys that its kind needs.

use toml::Spanned;

use crate::{
    error::{ConfigError, Result},
    file::{PipelineTable, SplitTable, StepTable, Tables},
    source::Source,
};

/// The key that makes a step one of each kind, the keys that it then needs, and those that it may have besides `id`.
const KINDS: [(&str, &[&str], &[&str]); 5] = [
    ("group_by", &["id", "agent", "template"], &["merge_template"]),
    ("agent", &["id"], &["template", "attach", "when", "cascade", "agreement"]),
    ("explode", &["id"], &[]),
    ("split", &["id"], &[]),
    ("where", &[], &[]),
];

/// A `[pipelines.NAME]` table.
#[derive(Clone, Debug)]
pub struct PipelineConfig {
    pub name: String,
    pub steps: Vec<StepConfig>,
}

/// One step. Only a `where` may lack an id.
#[derive(Clone, Debug)]
pub struct StepConfig {
    pub id: Option<String>,
    pub action: ActionConfig,
}

/// What a step does.
#[derive(Clone, Debug)]
pub enum ActionConfig {
    Ask { ask: AskConfig, when: Option<String> },
    Where(String),
    Explode(String),
    Split { column: String, tokens: u32, overlap: u32 },
    Group { ask: AskConfig, keys: Vec<(String, String)>, merge_template: Option<String> },
}

/// Whom a step asks, and what.
#[derive(Clone, Debug)]
pub struct AskConfig {
    pub agent: String,
    pub template: Option<String>,
    /// The columns that hold the paths of files.
    pub attach: Vec<String>,
    /// The cheap model.
    pub cascade: Option<String>,
    pub agreement: Option<f64>,
}

/// `find_agent` fails for an agent that does not exist.
pub(crate) fn declared(
    tables: Tables<PipelineTable>,
    source: &Source,
    find_agent: impl Fn(&str) -> Result<(), ConfigError>,
) -> Result<Vec<PipelineConfig>> {
    let pipeline = |(name, table): (Spanned<String>, PipelineTable)| {
        if table.steps.is_empty() {
            let fix = format!("add each under its own [[pipelines.{}.steps]]", name.get_ref());
            return Err(source.error(
                name.span(),
                format!("the pipeline `{}` has no steps", name.get_ref()),
                fix,
            ));
        }
        let steps = table.steps.into_iter().map(|table| {
            check_keys(&table, source)?;
            if let Some(agent) = &table.get_ref().agent {
                find_agent(agent.get_ref()).map_err(|error| source.locate(agent.span(), error))?;
            }
            Ok(step(table.into_inner()))
        });
        Ok(PipelineConfig { name: name.into_inner(), steps: steps.collect::<Result<_>>()? })
    };
    tables.into_iter().map(pipeline).collect()
}

fn check_keys(table: &Spanned<StepTable>, source: &Source) -> Result<()> {
    let StepTable { keys, id, .. } = table.get_ref();
    let has = |wanted: &str| keys.iter().any(|(key, _)| key == wanted);
    let Some((kind, needed, optional)) = KINDS.into_iter().find(|(kind, ..)| has(kind)) else {
        let fix = "give it an `agent`, or one of `where`, `explode` and `split`";
        return Err(source.error(table.span(), "this step does nothing", fix));
    };
    let is_allowed =
        |key: &str| key == kind || key == "id" || needed.contains(&key) || optional.contains(&key);
    if let Some((key, span)) = keys.iter().find(|(key, _)| !is_allowed(key)) {
        let fix = match key.as_str() {
            "where" if kind == "agent" => {
                "make it a step of its own, or write `when` to keep the other rows unasked"
            }
            "where" | "explode" | "split" => "make it a step of its own",
            "when" => "put a `where` step before this one",
            _ => "remove it",
        };
        return Err(source.error(span.clone(), format!("a step with `{kind}` can't have `{key}`"), fix));
    }
    let needed = [needed, if has("agreement") { &["cascade"] } else { &[] }].concat();
    if let Some(key) = needed.iter().find(|key| !has(key)) {
        let kind = if *key == "cascade" { "agreement" } else { kind };
        let what = if *key == "id" { ", which names the column that it makes" } else { "" };
        return Err(source.error(
            table.span(),
            format!("a step with `{kind}` needs `{key}`{what}"),
            "add it",
        ));
    }
    let is_name =
        |id: &str| !id.starts_with(char::is_numeric) && id.chars().all(|c| c.is_alphanumeric() || c == '_');
    match id.as_ref().filter(|id| !is_name(id.get_ref()) || id.get_ref() == "row") {
        Some(id) => Err(source.error(
            id.span(),
            format!("a template could not name a column `{}`", id.get_ref()),
            "use letters, digits and _, begin with a letter, and avoid `row`",
        )),
        None => Ok(()),
    }
}

fn step(table: StepTable) -> StepConfig {
    let text = |text: Option<Spanned<String>>| text.map(Spanned::into_inner);
    let attach = table.attach.into_iter().map(Spanned::into_inner).collect();
    let ask = text(table.agent).map(|agent| AskConfig {
        agent,
        template: table.template,
        attach,
        cascade: text(table.cascade),
        agreement: table.agreement,
    });
    let action = match (ask, table.group_by, table.split, text(table.explode)) {
        (Some(ask), Some(keys), ..) => {
            let keys = keys.into_iter().map(|(name, key)| (name, key.into_inner())).collect();
            ActionConfig::Group { ask, keys, merge_template: table.merge_template }
        }
        (Some(ask), ..) => ActionConfig::Ask { ask, when: text(table.when) },
        (_, _, Some(SplitTable { column, tokens, overlap }), _) => {
            ActionConfig::Split { column, tokens, overlap }
        }
        (.., Some(list)) => ActionConfig::Explode(list),
        _ => ActionConfig::Where(text(table.condition).unwrap_or_default()),
    };
    StepConfig { id: text(table.id), action }
}

impl PipelineConfig {
    /// Its steps that ask an agent.
    pub fn asks(&self) -> impl Iterator<Item = &AskConfig> {
        self.steps.iter().filter_map(|step| match &step.action {
            ActionConfig::Ask { ask, .. } | ActionConfig::Group { ask, .. } => Some(ask),
            _ => None,
        })
    }
}
