//! Reading JSON.

use std::borrow::Cow;

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny},
};
use serde_json::Number;

/// Reads an `f64` inside a tagged or untagged enum, or a flattened struct.
///
/// With serde_json's `arbitrary_precision`, serde buffers a fraction there in a form that only `Number` reads.
pub fn float<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Number::deserialize(input)?.as_f64().ok_or_else(|| D::Error::custom("number out of range"))
}

/// The same for an optional one.
pub fn optional_float<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    Ok(Option::<Number>::deserialize(input)?.and_then(|number| number.as_f64()))
}

/// Whether `text` is one JSON value.
pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// `json` with U+FFFD for each escape that is half a surrogate pair. JSON allows those, and serde_json does not.
pub fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    mend(json, None)
}

/// Joins the surrogate pairs that a server cut in two between the events of a stream.
#[derive(Debug, Default)]
pub struct Surrogates(Option<u16>);

impl Surrogates {
    /// Like [`without_lone_surrogates`], but a first half that ends a string is kept for the next event.
    pub fn mend<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        mend(json, Some(&mut self.0))
    }
}

fn mend<'a>(json: &'a str, mut carried: Option<&mut Option<u16>>) -> Cow<'a, str> {
    const ESCAPE: usize = r"\u0000".len();
    let unit_at = |at: usize| u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok();
    let (mut mended, mut copied, mut next) = (String::new(), 0, 0);
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        // Past the escaped character, which may be another backslash.
        next = at + 2;
        let replacement = match (unit_at(at), carried.as_deref_mut()) {
            (Some(0xd800..0xdc00), _) if matches!(unit_at(at + ESCAPE), Some(0xdc00..0xe000)) => {
                next = at + 2 * ESCAPE;
                continue;
            }
            (Some(first @ 0xd800..0xdc00), Some(carried)) if json[at + ESCAPE..].starts_with('"') => {
                *carried = Some(first);
                String::new()
            }
            (Some(second @ 0xdc00..0xe000), Some(carried)) if json[..at].ends_with('"') => {
                String::from_utf16_lossy(&Vec::from_iter(carried.take().into_iter().chain([second])))
            }
            (Some(0xd800..0xe000), _) => char::REPLACEMENT_CHARACTER.to_string(),
            _ => continue,
        };
        mended.extend([&json[copied..at], &replacement]);
        copied = at + ESCAPE;
    }
    if copied == 0 { json.into() } else { (mended + &json[copied..]).into() }
}
