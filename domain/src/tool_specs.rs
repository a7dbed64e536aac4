//! The tools that a model is offered.

use std::{ops::Deref, sync::Arc};

use serde_json::value::{RawValue, to_raw_value};

use crate::{ToolSpec, tool_schema};

/// A fixed list of tools. Every request repeats them, so they are serialised and measured once. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct ToolSpecs(Arc<Prepared>);

#[derive(Debug, Default)]
struct Prepared {
    specs: Vec<ToolSpec>,
    sent: Vec<ToolSpec>,
    json: Vec<Box<RawValue>>,
    size: usize,
}

impl ToolSpecs {
    /// The tools as a provider is sent them, with what some providers refuse in a schema rewritten.
    pub fn as_sent(&self) -> &[ToolSpec] {
        &self.0.sent
    }

    /// Each of those as an object of its `name`, `description` and `parameters`.
    pub fn as_json(&self) -> impl Iterator<Item = &RawValue> {
        self.0.json.iter().map(Box::as_ref)
    }

    /// The bytes of their names, descriptions and schemas.
    pub fn size(&self) -> usize {
        self.0.size
    }
}

impl FromIterator<ToolSpec> for ToolSpecs {
    fn from_iter<I: IntoIterator<Item = ToolSpec>>(specs: I) -> Self {
        let specs = Vec::from_iter(specs);
        let sent: Vec<_> = specs.iter().cloned().map(tool_schema::acceptable).collect();
        let size =
            |spec: &ToolSpec| spec.name.len() + spec.description.len() + spec.parameters.to_string().len();
        Self(Arc::new(Prepared {
            // Text and a `Value` always serialise.
            json: sent.iter().map(|spec| to_raw_value(spec).unwrap_or_default()).collect(),
            size: sent.iter().map(size).sum(),
            sent,
            specs,
        }))
    }
}

impl<const N: usize> From<[ToolSpec; N]> for ToolSpecs {
    fn from(specs: [ToolSpec; N]) -> Self {
        specs.into_iter().collect()
    }
}

impl Deref for ToolSpecs {
    type Target = [ToolSpec];

    fn deref(&self) -> &[ToolSpec] {
        &self.0.specs
    }
}
