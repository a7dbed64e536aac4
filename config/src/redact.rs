//! Keeps secrets out of errors. Masking keeps every byte offset, so spans still fit.

use std::iter;

use convoke_domain::secrets::is_secret_name;

const KEY_PREFIXES: [&str; 6] = ["sk-", "sk_", "gsk_", "hf_", "xai-", "AIza"];
/// No name that a person chose has this many letters and digits in a row.
const RANDOM_RUN: usize = 20;
/// The endings of words, besides the names of secrets, after which a line may hold one.
const SECRET_MARKERS: [&str; 4] = ["key", "auth", "headers", "url"];

/// Whether `word` has the look of an API key.
pub(crate) fn looks_secret(word: &str) -> bool {
    let random = |run: &str| run.len() >= RANDOM_RUN && run.contains(|c: char| c.is_ascii_digit());
    KEY_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        || word.split(|c: char| !c.is_ascii_alphanumeric()).any(random)
}

/// `text` without control characters and words that look like keys.
pub(crate) fn message(text: &str) -> String {
    mask(text, |word, _| looks_secret(word))
}

/// A line of TOML, valid or not, also without what follows a name such as `api_key`, or a URL's scheme.
pub(crate) fn toml_line(line: &str) -> String {
    let mut hiding = false;
    mask(line, |word, rest| {
        let hide = hiding || looks_secret(word);
        let word = word.to_lowercase();
        hiding |= rest.starts_with("://")
            || is_secret_name(&word)
            || word
                .split(['_', '-'])
                .any(|part| SECRET_MARKERS.iter().any(|telling| part.ends_with(telling)));
        hide
    })
}

/// A line of a `.env`, with nothing left but the name that it sets.
pub(crate) fn dotenv_line(line: &str) -> String {
    let mut first = true;
    mask(line, |word, rest| {
        let names = first && rest.starts_with('=') && is_conventional_variable(word);
        first &= word == "export";
        !names
    })
}

/// Whether `name` is surely a variable's name, and not a key put in its place.
pub(crate) fn is_conventional_variable(name: &str) -> bool {
    name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_')) && !looks_secret(name)
}

/// Masks each word for which `hide(word, rest of the text)` holds.
fn mask(text: &str, mut hide: impl FnMut(&str, &str) -> bool) -> String {
    let in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    let mut masked = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c| !in_word(c)).unwrap_or(rest.len()).max(first.len_utf8());
        let (piece, after) = rest.split_at(length);
        if first.is_control() {
            masked.extend(iter::repeat_n(' ', length));
        } else if in_word(first) && hide(piece, after) {
            masked.extend(iter::repeat_n('*', length));
        } else {
            masked.push_str(piece);
        }
        rest = after;
    }
    masked
}
