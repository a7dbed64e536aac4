//! Reading JSON.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Number;

/// Reads an `f64` inside a tagged or untagged enum, or a flattened struct.
///
/// With serde_json's `arbitrary_precision`, serde buffers a fraction there in a form that only `Number` reads.
pub fn float<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Number::deserialize(input)?.as_f64().ok_or_else(|| D::Error::custom("number out of range"))
}
