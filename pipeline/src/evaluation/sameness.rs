//! When two values are the same, although a file, a person and a model each spell them in their own way.

use std::collections::{HashMap, HashSet};

use convoke_domain::text::of_value;
use serde_json::Value;

/// Text that is equal for equal answers, whichever format they have been through. No format writes a number as
/// `1.10`, so that was text, and differs from `1.1`.
pub(crate) fn key(value: &Value) -> String {
    key_keeping(value, &|text, number| {
        !text.contains("E+")
            && text != format!("{number:?}")
            && text != Value::from(number).to_string().as_str()
    })
}

/// The same for an input's cell, whose number may be spelled in any way.
pub(super) fn cell_key(value: &Value) -> String {
    key_keeping(value, &|_, _| false)
}

/// A table has all values as text, and Parquet gives an object a null for each field that it lacks. Text that
/// spells a number stands for it, unless it `is_kept`.
fn key_keeping(value: &Value, is_kept: &dyn Fn(&str, f64) -> bool) -> String {
    let key = |value: &Value| key_keeping(value, is_kept);
    match value {
        Value::Array(items) => format!("{:?}", Vec::from_iter(items.iter().map(key))),
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields.iter().map(|(name, value)| (name, key(value))));
            fields.retain(|(_, value)| !value.is_empty());
            fields.sort_unstable();
            format!("{fields:?}")
        }
        Value::String(text) if let Some(nested) = nested(text) => key(&nested),
        scalar => match of_value(scalar).trim() {
            word @ ("TRUE" | "FALSE") => word.to_lowercase(),
            // Integers stay as they are spelled: `007` may be a code, and a long one would be rounded.
            text if (text.contains('.') || text.contains("E+"))
                && let Ok(number) = text.parse::<f64>()
                && !(scalar.is_string() && is_kept(text, number)) =>
            {
                number.to_string()
            }
            text => text.replace("\r\n", "\n"),
        },
    }
}

fn nested(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(text).ok())?
}

/// Labels that spell the same number as another label, as `1.1` and `1.10` do. Only their text tells them apart.
#[derive(Clone, Debug, Default)]
pub(crate) struct Codes(HashMap<u64, HashSet<String>>);

impl Codes {
    pub(super) fn add(&mut self, label: &str) {
        if let Ok(number) = label.trim().parse::<f64>() {
            self.0.entry(number.to_bits()).or_default().insert(label.trim().to_owned());
        }
    }

    /// Adds the labels of every `enum` in `schema`.
    pub(crate) fn add_schema(&mut self, schema: &Value) {
        schema["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .for_each(|label| self.add(label));
        let fields = schema.as_object().into_iter().flat_map(|fields| fields.values());
        fields.chain(schema.as_array().into_iter().flatten()).for_each(|part| self.add_schema(part));
    }

    pub(super) fn contains(&self, text: &str) -> bool {
        let spellings = text.parse::<f64>().ok().and_then(|number| self.0.get(&number.to_bits()));
        spellings.is_some_and(|spellings| spellings.len() > 1 && spellings.contains(text))
    }
}

/// Whether `answer` is what a person meant by the cell `expected`. Case does not count, nor does a list's order.
pub(super) fn is_expected(answer: &Value, expected: &str, codes: &Codes) -> bool {
    let loose = |value: &Value| key_keeping(value, &|text, _| codes.contains(text)).to_lowercase();
    let sorted = |items: &[Value]| {
        let mut items = Vec::from_iter(items.iter().map(loose));
        items.sort_unstable();
        items
    };
    let cell = loose(&expected.into());
    match (answer, nested(expected)) {
        (Value::Array(items), Some(Value::Array(expected))) => sorted(items) == sorted(&expected),
        (Value::Array(items), _) => {
            sorted(items) == sorted(&Vec::from_iter(expected.split([',', ';', '|']).map(Value::from)))
        }
        _ => {
            loose(answer) == cell || truth(&loose(answer)).is_some_and(|answer| truth(&cell) == Some(answer))
        }
    }
}

fn truth(word: &str) -> Option<bool> {
    match word {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_has_one_key_in_every_format() {
        assert_eq!(key(&json!({ "a": 1.0, "b": true, "c": null })), key(&json!(r#"{"b": "TRUE", "a": 1}"#)));
        assert_eq!(key(&json!("1E+21")), key(&json!("1000000000000000000000")));
        for (a, b) in [("007", "7"), ("a", "A"), ("9007199254740993", "9007199254740992"), ("[1,2]", "[2,1]")]
        {
            assert_ne!(key(&json!(a)), key(&json!(b)));
        }
    }

    #[test]
    fn an_answer_is_held_to_what_the_cell_means() {
        let right =
            [(json!("Spam"), " spam"), (json!(3), "3.0"), (json!(true), "Yes"), (json!(["b", "a"]), "a; b")];
        assert!(right.iter().all(|(answer, cell)| is_expected(answer, cell, &Codes::default())));
        let wrong =
            [(json!("spam"), "not spam"), (json!(false), "TRUE"), (json!(["a"]), "a, b"), (json!(2), "yes")];
        assert!(!wrong.iter().any(|(answer, cell)| is_expected(answer, cell, &Codes::default())));
    }
}
