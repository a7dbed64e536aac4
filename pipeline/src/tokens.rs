//! About how many tokens a text makes, with no tokenizer.

/// Weights are in quarters of a token.
pub(crate) const PER_TOKEN: usize = 4;

/// Tokenizers take about four letters of English at a time, and far less of digits, punctuation and other scripts.
pub(crate) fn weight_of_char(c: char) -> usize {
    match c.len_utf8() {
        1 if c.is_ascii_alphabetic() || c == ' ' => 1,
        1 | 2 => 2,
        3 => 4,
        _ => 8,
    }
}

pub(crate) fn weight(text: &str) -> usize {
    text.chars().map(weight_of_char).sum()
}
