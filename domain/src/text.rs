//! Small helpers for text that people and models read.

use std::borrow::Cow;

use serde_json::Value;

/// The candidate that `wrong` is most likely a slip for, if any is close.
pub fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| prefix(name, 128).to_lowercase().replace(['-', ' '], "_");
    let wrong = plain(wrong);
    candidates
        .into_iter()
        .map(|candidate| {
            let right = plain(candidate);
            let likeness = strsim::normalized_damerau_levenshtein(&wrong, &right);
            let overlaps =
                wrong.len().min(right.len()) >= 3 && (right.contains(&wrong) || wrong.contains(&right));
            (if overlaps { likeness.max(0.6) } else { likeness }, candidate)
        })
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// The advice in the error of a call that was too long for its model, by which such an error is known.
pub const SHORTEN_THE_INPUT: &str = "shorten the input";

/// What to tell someone who wrote `wrong`: the nearest of `choices`, or else all of them.
pub fn suggest<'a>(wrong: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let choices: Vec<&str> = choices.into_iter().collect();
    match nearest(wrong, choices.iter().copied()) {
        Some(right) => format!("did you mean `{right}`?"),
        None if choices.is_empty() => "there are none to choose from".to_owned(),
        None => format!("choose from `{}`", choices.join("`, `")),
    }
}

/// Such as `3,080`.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// Such as `1 row` or `3,080 rows`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// The longest start of `text` that is at most `bytes` long and splits no character.
pub fn prefix(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// `text` on one line of at most `width` characters, with no control characters.
pub fn one_line(text: &str, width: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut characters = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(width).collect();
    if characters.next().is_some() && line.pop().is_some() {
        line.push('…');
    }
    line
}

/// The same JSON, with the control characters escaped that JSON allows and a terminal may act on.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    let is_live = |c: char| ('\u{7f}'..='\u{9f}').contains(&c);
    if !json.contains(is_live) {
        return Cow::Borrowed(json);
    }
    json.chars()
        .map(|c| if is_live(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}

/// A string as it is, nothing for null, and any other value as JSON.
pub fn of_value(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => Cow::Borrowed(""),
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}

/// The size to cut texts of these `sizes` at, so that they fit `room` together. Small ones stay whole,
/// and large ones share what is left equally.
pub(crate) fn fair_share(sizes: impl IntoIterator<Item = usize>, mut room: usize) -> usize {
    let mut sizes: Vec<usize> = sizes.into_iter().collect();
    sizes.sort_unstable();
    for (taken, &size) in sizes.iter().enumerate() {
        let equal = room / (sizes.len() - taken);
        if size > equal {
            return equal;
        }
        room -= size;
    }
    usize::MAX
}

/// `cause` without what differs from one request to the next: numbers and ids, though not an HTTP status.
pub fn gist(cause: &str) -> String {
    let mut has_status = false;
    let words = cause.split(|c: char| !c.is_alphanumeric()).filter(|word| {
        let is_status = !has_status && matches!(word.parse(), Ok(400..600_u16));
        has_status |= is_status;
        is_status || !(word.is_empty() || word.contains(|c: char| c.is_ascii_digit()))
    });
    words.collect::<Vec<_>>().join(" ")
}
