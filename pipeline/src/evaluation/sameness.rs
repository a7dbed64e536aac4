//! When two values are the same, although a file, a person and a model each spell them in their own way.

use convoke_domain::text::of_value;
use serde_json::Value;

/// Text that is equal for equal values, whichever format they have been through. A table has them all as text,
/// and Parquet gives an object a null for each field that it lacks.
pub(crate) fn key(value: &Value) -> String {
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
                && let Ok(number) = text.parse::<f64>() =>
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

/// Whether `answer` is what a person meant by the cell `expected`. Case does not count, nor does a list's order.
pub(super) fn is_expected(answer: &Value, expected: &str) -> bool {
    let loose = |value: &Value| key(value).to_lowercase();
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
        assert!(right.iter().all(|(answer, cell)| is_expected(answer, cell)));
        let wrong =
            [(json!("spam"), "not spam"), (json!(false), "TRUE"), (json!(["a"]), "a, b"), (json!(2), "yes")];
        assert!(!wrong.iter().any(|(answer, cell)| is_expected(answer, cell)));
    }
}
