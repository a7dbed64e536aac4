//! The keys of `[pipelines.NAME]`.

use toml::Spanned;

use super::{Text, keys::Section, value::Value};
use crate::{error::Result, source::Span};

#[derive(Debug, Default)]
pub(crate) struct PipelineTable {
    pub steps: Vec<Spanned<StepTable>>,
}

#[derive(Debug, Default)]
pub(crate) struct StepTable {
    /// The keys that it has, with their places.
    pub keys: Vec<(String, Span)>,
    pub id: Option<Text>,
    pub agent: Option<Text>,
    pub template: Option<String>,
    pub attach: Vec<Text>,
    pub when: Option<Text>,
    pub cascade: Option<Text>,
    pub agreement: Option<f64>,
    pub condition: Option<Text>,
    pub explode: Option<Text>,
    pub split: Option<SplitTable>,
    pub group_by: Option<Vec<(String, Text)>>,
    pub merge_template: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct SplitTable {
    pub column: String,
    pub tokens: u32,
    pub overlap: u32,
}

pub(super) const PIPELINE: Section<PipelineTable> = Section {
    heading: "pipelines.NAME",
    keys: &[("steps", |t, v| v.table_list(step).map(|x| t.steps = x))],
    required: &[],
    synonyms: &[("step", "steps"), ("operations", "steps")],
};

pub(super) const STEP: Section<StepTable> = Section {
    heading: "pipelines.NAME.steps",
    keys: &[
        ("id", |t, v| v.name().map(|x| t.id = Some(x))),
        ("agent", |t, v| v.name().map(|x| t.agent = Some(x))),
        ("template", |t, v| template(v).map(|x| t.template = Some(x))),
        ("attach", |t, v| columns(v).map(|x| t.attach = x)),
        ("when", |t, v| v.name().map(|x| t.when = Some(x))),
        ("cascade", |t, v| v.name().map(|x| t.cascade = Some(x))),
        ("agreement", |t, v| v.number().map(|x| t.agreement = Some(x))),
        ("where", |t, v| v.name().map(|x| t.condition = Some(x))),
        ("explode", |t, v| v.name().map(|x| t.explode = Some(x))),
        ("split", |t, v| v.table(&SPLIT).map(|x| t.split = Some(x))),
        ("group_by", |t, v| v.named_texts("{ team = \"tag.team\" }").map(|x| t.group_by = Some(x))),
        ("merge_template", |t, v| template(v).map(|x| t.merge_template = Some(x))),
    ],
    required: &[],
    synonyms: &[
        ("name", "id"),
        ("prompt", "template"),
        ("filter", "where"),
        ("if", "when"),
        ("unnest", "explode"),
        ("reduce_key", "group_by"),
    ],
};

pub(super) const SPLIT: Section<SplitTable> = Section {
    heading: "pipelines.NAME.steps.split",
    keys: &[
        ("column", |t, v| v.name().map(|x| t.column = x.into_inner())),
        ("tokens", |t, v| v.at_least(1).map(|x| t.tokens = x)),
        ("overlap", |t, v| v.at_least(0).map(|x| t.overlap = x)),
    ],
    required: &[("column", "\"text\""), ("tokens", "2000")],
    synonyms: &[("size", "tokens"), ("chunk_size", "tokens"), ("chunk_overlap", "overlap")],
};

fn step(value: &Value<'_>) -> Result<StepTable> {
    Ok(StepTable { keys: value.keys(), ..value.table(&STEP)? })
}

/// A list of names, or one by itself.
fn columns(value: &Value<'_>) -> Result<Vec<Text>> {
    if value.text().is_ok() { Ok(vec![value.name()?]) } else { value.names() }
}

/// Text that is not blank, exactly as it is written.
fn template(value: &Value<'_>) -> Result<String> {
    value.name().and(value.text()).map(str::to_owned)
}
