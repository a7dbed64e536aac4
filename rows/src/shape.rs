//! What is known of rows before they exist, so that a mistyped name is found before any call.

use convoke_domain::text::nearest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    JinjaError,
    error::{listed, shown},
    jinja::Segment,
    row::{BARE_NAMES, INTENT, alike},
};

/// What is known of a row, or of a value within one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// Nothing.
    Unknown,
    /// Text, a number or a boolean.
    Scalar,
    /// A line of a text file, which a template may also call `text` or `line`.
    Line,
    /// A list of these.
    List(Box<Shape>),
    /// An object with these fields, and no others.
    Object(Vec<(String, Shape)>),
}

impl Shape {
    /// Of the values that match a JSON Schema.
    pub fn of_schema(schema: &Value) -> Self {
        let is_open = ["anyOf", "oneOf", "allOf", "$ref", "if", "patternProperties", "prefixItems"]
            .iter()
            .any(|key| schema.get(key).is_some())
            || schema.get("additionalProperties").is_some_and(|others| others != false);
        match (schema["properties"].as_object(), schema["type"].as_str()) {
            _ if is_open => Self::Unknown,
            (Some(fields), _) => Self::Object(
                fields.iter().map(|(name, field)| (name.clone(), Self::of_schema(field))).collect(),
            ),
            (None, Some("array")) => Self::List(Box::new(Self::of_schema(&schema["items"]))),
            (None, Some("string" | "number" | "integer" | "boolean")) => Self::Scalar,
            (None, _) => Self::Unknown,
        }
    }

    /// The field that a template finds under `name`, by the name that it has here.
    pub fn field(&self, name: &str) -> Option<(&str, &Self)> {
        let Self::Object(fields) = self else { return None };
        let found = fields.iter().find(|(field, _)| field == name);
        let found = found.or_else(|| {
            fields
                .iter()
                .find(|(field, shape)| *shape == Self::Line && field == INTENT && BARE_NAMES.contains(&name))
        });
        let found = found.or_else(|| fields.iter().find(|(field, _)| alike(field, name)));
        found.map(|(field, shape)| (field.as_str(), shape))
    }

    /// Fails unless rows of this shape may have the column `name`.
    pub fn require(&self, name: &str) -> Result<(), JinjaError> {
        self.at(&[Segment::Field(name.to_owned())]).map(drop).map_err(JinjaError)
    }

    /// The shape of what `reference` leads to, or why it leads nowhere.
    pub(crate) fn at(&self, reference: &[Segment]) -> Result<&Self, String> {
        let (mut shape, mut owner) = (self, None);
        for segment in reference {
            let lacks = |name: &str, why: String| match owner {
                Some(owner) => format!("`{}` has no field `{}`; {why}", shown(owner), shown(name)),
                None => format!("there is no column `{}`; {why}", shown(name)),
            };
            shape = match (shape, segment) {
                (Self::List(item), Segment::Item) => item,
                (Self::Unknown, _) | (_, Segment::Item) => return Ok(&Self::Unknown),
                (_, Segment::Field(name)) if let Some((_, field)) = shape.field(name) => field,
                (Self::Object(fields), Segment::Field(name)) => {
                    let names = || fields.iter().map(|(field, _)| field.as_str());
                    return Err(lacks(
                        name,
                        match nearest(name, names()) {
                            Some(right) => format!("did you mean `{}`?", shown(right)),
                            None => format!("there is only {}", listed(names())),
                        },
                    ));
                }
                (Self::List(_), Segment::Field(name)) => return Err(lacks(name, "it is a list".to_owned())),
                (Self::Scalar | Self::Line, Segment::Field(name)) => {
                    let why =
                        "it is a plain value (an answer has fields if its agent has an `output_schema`)";
                    return Err(lacks(name, why.to_owned()));
                }
            };
            if let Segment::Field(name) = segment {
                owner = Some(name);
            }
        }
        Ok(shape)
    }
}
