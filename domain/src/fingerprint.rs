//! Stable hashes, which the loom uses as keys.

use serde::Serialize;
use serde_json::Value;

/// 128 bits of BLAKE3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 16]);

impl Fingerprint {
    /// Of text, byte for byte.
    pub fn of_text(text: &str) -> Self {
        Self::of_bytes(text.as_bytes())
    }

    /// Of any content.
    pub fn of_bytes(content: &[u8]) -> Self {
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&blake3::hash(content).as_bytes()[..16]);
        Self(bytes)
    }

    /// Of where a URL leads: its host, port and path. The rest may hold a key, which can change by itself.
    pub fn of_address(url: &str) -> Self {
        let address =
            url.split_once("://").map_or(url, |(_, rest)| rest).split(['?', '#']).next().unwrap_or("");
        let (authority, path) = address.split_once('/').unwrap_or((address, ""));
        let host = authority.rsplit('@').next().unwrap_or(authority).to_ascii_lowercase();
        Self::of(&(host.replace("localhost", "127.0.0.1"), path.trim_end_matches('/')))
    }

    /// Of a value's JSON, whatever the order of its keys and the spelling of its numbers.
    pub fn of(value: &impl Serialize) -> Self {
        let mut json = serde_json::to_value(value).unwrap_or(Value::Null);
        json.sort_all_objects();
        normalize_numbers(&mut json);
        Self::of_text(&json.to_string())
    }

    /// One that was kept as [`as_bytes`](Self::as_bytes) gave it.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The hash itself.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

/// Writes numbers as serde_json does without `arbitrary_precision`, so that every build gives the same hash.
fn normalize_numbers(json: &mut Value) {
    match json {
        Value::Number(number) if !number.is_u64() && !number.is_i64() => {
            if let Some(nearest) = number.as_f64() {
                *json = nearest.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(normalize_numbers),
        Value::Object(fields) => fields.values_mut().for_each(normalize_numbers),
        _ => {}
    }
}

impl std::fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}
