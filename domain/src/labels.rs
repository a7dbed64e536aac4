//! Answers that come from a fixed set.

use serde_json::{Map, Value, json};

use crate::text::{of_value, one_line};

/// The most integers in a range that counts as a fixed set, as a rating does.
const MAX_INTEGERS: f64 = 100.0;
/// References may form a loop.
const MAX_DEPTH: usize = 16;

/// The labels that an answer must be one of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labels(Vec<(String, String)>);

/// Labels that can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidLabels {
    /// There is nothing to choose between.
    #[error("there must be at least two different labels")]
    TooFew,
    /// JSON of another shape.
    #[error("labels are a list of strings, or an object that gives each one's meaning, and not `{0}`")]
    NotLabels(String),
}

impl Labels {
    /// Spaces around a label, blank labels and repeats are dropped.
    pub fn new(labels: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, InvalidLabels> {
        Self::described(labels.into_iter().map(|label| (label.as_ref().to_owned(), String::new())))
    }

    /// From a list of labels, or an object whose keys are labels and whose values say what they mean.
    pub fn from_json(json: &Value) -> Result<Self, InvalidLabels> {
        let text = |value: &Value| match value {
            Value::Array(_) | Value::Object(_) => {
                Err(InvalidLabels::NotLabels(one_line(&value.to_string(), 60)))
            }
            scalar => Ok(of_value(scalar).into_owned()),
        };
        match json {
            Value::Array(labels) => Self::new(labels.iter().map(text).collect::<Result<Vec<_>, _>>()?),
            Value::Object(labels) => {
                let labels = labels.iter().map(|(label, meaning)| Ok((label.clone(), text(meaning)?)));
                Self::described(labels.collect::<Result<Vec<_>, _>>()?)
            }
            other => Err(InvalidLabels::NotLabels(one_line(&other.to_string(), 60))),
        }
    }

    fn described(labels: impl IntoIterator<Item = (String, String)>) -> Result<Self, InvalidLabels> {
        let mut seen = std::collections::HashSet::new();
        let labels = labels.into_iter().map(|(label, meaning)| (label.trim().to_owned(), meaning));
        let labels: Vec<_> =
            labels.filter(|(label, _)| !label.is_empty() && seen.insert(label.clone())).collect();
        if labels.len() < 2 { Err(InvalidLabels::TooFew) } else { Ok(Self(labels)) }
    }

    /// The output schema of an agent that answers with one of them.
    pub fn schema(&self) -> Value {
        let mut schema =
            json!({ "type": "string", "enum": Vec::from_iter(self.0.iter().map(|(label, _)| label)) });
        let meanings = self.0.iter().filter(|(_, meaning)| !meaning.is_empty());
        let meanings: Vec<String> = meanings.map(|(label, meaning)| format!("{label}: {meaning}")).collect();
        if !meanings.is_empty() {
            schema["description"] = meanings.join("\n").into();
        }
        schema
    }
}

/// The one label of `schema` that `given` can only mean, as `{"label": "spam"}` and `**Spam.**` do.
pub(crate) fn meant<'s>(schema: &'s Value, given: &Value) -> Option<&'s Value> {
    let given = match given.as_object() {
        Some(fields) if fields.len() == 1 => fields.values().next()?,
        Some(fields) => fields.get("label")?,
        None => given,
    };
    let (labels, given) = (schema.get("enum")?.as_array()?, of_value(given));
    let bare = |text: &str| {
        let is_mark = |c: char| c.is_whitespace() || "\"'`*".contains(c);
        text.trim_start_matches(is_mark).trim_end_matches(|c| is_mark(c) || c == '.').to_lowercase()
    };
    let wanted = Some(bare(&given)).filter(|wanted| !wanted.is_empty());
    let mut alike =
        labels.iter().filter(|label| label.as_str().is_some_and(|label| Some(bare(label)) == wanted));
    let exact = labels.iter().find(|label| label.as_str() == Some(&given));
    exact.or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

/// The first part of `schema`, such as "`reason`", that allows more than a fixed set of values.
pub fn open_part(schema: &Value) -> Option<String> {
    open_within(schema, schema, "the answer", 0)
}

fn open_within(root: &Value, schema: &Value, name: &str, depth: usize) -> Option<String> {
    let within = |schema: &Value, name: &str| open_within(root, schema, name, depth + 1);
    let has = |keyword: &str| schema.get(keyword).is_some();
    let is_of = |kinds: &[&str]| match &schema["type"] {
        Value::Array(types) => types.iter().all(|kind| kinds.iter().any(|known| kind == known)),
        kind => kinds.iter().any(|known| kind == known),
    };
    let range = schema["maximum"].as_f64().zip(schema["minimum"].as_f64()).map(|(most, least)| most - least);
    let target = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
    let options = ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema[keyword].as_array());
    let fields = schema["properties"].as_object().filter(|fields: &&Map<_, _>| !fields.is_empty());
    match (target.or(schema.get("items")), options, fields) {
        _ if depth > MAX_DEPTH => Some(name.to_owned()),
        _ if has("enum") || has("const") || is_of(&["boolean", "null"]) => None,
        _ if is_of(&["integer", "null"]) && range.is_some_and(|range| range <= MAX_INTEGERS) => None,
        (Some(inner), ..) => within(inner, name),
        (_, _, Some(fields)) => fields.iter().find_map(|(name, field)| within(field, &format!("`{name}`"))),
        (_, Some(options), _) => options.iter().find_map(|option| within(option, name)),
        _ => Some(name.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_known_however_it_is_wrapped() {
        let schema = json!({ "enum": ["spam", "3", "US", "us", "*"] });
        for given in [json!({ "label": "spam" }), json!({ "label": "Spam", "why": "ad" }), json!("**Spam.**")]
        {
            assert_eq!(meant(&schema, &given), Some(&json!("spam")), "{given}");
        }
        assert_eq!(meant(&schema, &json!({ "answer": 3 })), Some(&json!("3")));
        assert_eq!(meant(&schema, &json!({ "label": "us" })), Some(&json!("us")));
        for given in
            [json!("not spam"), json!("Us"), json!("."), json!({ "a": "spam", "b": "3" }), json!(null)]
        {
            assert_eq!(meant(&schema, &given), None, "{given}");
        }
    }

    #[test]
    fn labels_are_tidied_and_may_have_meanings() {
        assert_eq!(Labels::new([" a", "b", "", "a"]), Labels::from_json(&json!(["a", "b"])));
        assert_eq!(Labels::new(["a", "a "]), Err(InvalidLabels::TooFew));
        let schema = Labels::from_json(&json!({ "a": "The first", "b": null })).map(|labels| labels.schema());
        assert_eq!(
            schema,
            Ok(json!({ "type": "string", "enum": ["a", "b"], "description": "a: The first" }))
        );
        assert!(matches!(
            Labels::from_json(&json!({ "labels": ["a", "b"] })),
            Err(InvalidLabels::NotLabels(_))
        ));
    }

    #[test]
    fn a_fixed_set_is_told_from_free_text() {
        let mut schema = json!({
            "$defs": { "team": { "enum": ["a", "b"] } },
            "properties": {
                "teams": { "type": "array", "items": { "$ref": "#/$defs/team" } },
                "urgent": { "anyOf": [{ "type": "boolean" }, { "type": "null" }] },
                "stars": { "type": "integer", "minimum": 1, "maximum": 5 },
            },
        });
        assert_eq!(open_part(&schema), None);
        schema["properties"]["why"] = json!({ "type": "string" });
        assert_eq!(open_part(&schema).as_deref(), Some("`why`"));
        assert_eq!(open_part(&json!({ "$ref": "#" })).as_deref(), Some("the answer"));
    }
}
