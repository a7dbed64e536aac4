//! Reading what servers really send. What only describes a reply may be of any type; what it says may not.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

/// A value of an unexpected type counts as absent.
pub(crate) fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    input: D,
) -> Result<T, D::Error> {
    // Nulls are common, and an error is slow to make.
    let raw = Option::<&RawValue>::deserialize(input)?;
    Ok(raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default())
}

/// Whether the value of an `error` field is an error, since some servers always send the field.
pub(crate) fn says_something(error: &Value) -> bool {
    match error {
        Value::Object(fields) => fields.values().any(says_something),
        Value::String(text) => !text.is_empty(),
        Value::Number(code) => code.as_u64() != Some(0),
        Value::Array(errors) => !errors.is_empty(),
        Value::Bool(failed) => *failed,
        Value::Null => false,
    }
}

/// A number, which may have come as a string.
pub(crate) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

/// A count of tokens. Anything but a number counts as none.
pub(crate) fn count(value: &Value) -> u64 {
    number(value).unwrap_or_default() as u64
}
