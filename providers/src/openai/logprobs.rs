//! How sure a model was of its answer, from the log-probabilities of its tokens.

use serde::Deserialize;

/// One of a reply's tokens, as Chat Completions and the Responses API both give it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Token {
    token: String,
    logprob: Option<f64>,
}

/// The log-probability of the answer that `tokens` spell. `None` if there are none.
///
/// Thinking is left out. So are the keys and punctuation of JSON: a server that forces those on a model may report
/// how unlikely the model was to write them, which says nothing about the answer.
pub(crate) fn logprob_of_answer(tokens: &[Token]) -> Option<f64> {
    let text: String = tokens.iter().map(|token| token.token.as_str()).collect();
    let start = text.rfind("</think>").map_or(0, |at| at + "</think>".len());
    let counts = answer_bytes(&text.as_bytes()[start..]);
    let mut end = 0;
    let counted = tokens.iter().filter(|Token { token, .. }| {
        end += token.len();
        (end - token.len()..end).any(|at| at >= start && counts[at - start])
    });
    // A server writes null where the logarithm is not finite.
    let sum = counted.filter_map(|token| token.logprob).reduce(|sum, logprob| sum + logprob);
    sum.filter(|sum| sum.is_finite())
}

/// For each byte, whether it belongs to a value. A string's closing quote does: `card` might have gone on.
fn answer_bytes(text: &[u8]) -> Vec<bool> {
    let json = text.iter().position(|byte| b"{[\"".contains(byte)).unwrap_or(0);
    let (mut counts, mut at) = (vec![false; text.len()], json);
    while let Some(&byte) = text.get(at) {
        at += 1;
        if byte != b'"' {
            counts[at - 1] = !byte.is_ascii_whitespace() && !b"{}[]:,`".contains(&byte);
            continue;
        }
        let inside = at;
        while text.get(at).is_some_and(|&byte| byte != b'"') {
            at += if text[at] == b'\\' { 2 } else { 1 };
        }
        at = text.len().min(at + 1);
        counts[inside..at].fill(!text[at..].trim_ascii_start().starts_with(b":"));
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tokens are parted by `|`. The nth has the log-probability -2ⁿ, so the sum tells which were counted.
    fn counted(text: &str) -> Vec<&str> {
        let tokens = text.split('|').enumerate();
        let token =
            |(n, token): (usize, &str)| Token { token: token.into(), logprob: Some(-f64::from(1 << n)) };
        let sum = -logprob_of_answer(&Vec::from_iter(tokens.clone().map(token))).unwrap_or_default() as u32;
        tokens.filter(|(n, _)| sum & (1 << n) != 0).map(|(_, token)| token).collect()
    }

    #[test]
    fn only_the_answers_own_tokens_count() {
        assert_eq!(counted("card|_arrival|\n"), ["card", "_arrival"]);
        assert_eq!(counted(r#"{"|answer|":| "|ca\"|rd|"}"#), [r#"ca\""#, "rd", r#""}"#]);
        assert_eq!(counted("```|json|\n{|\"a\"| :| true|,|\"b\":[|1|]}|```"), [" true", "1"]);
        assert_eq!(counted("<think>|\"hm|</think>|\n|é"), ["é"]);
        assert_eq!(counted("\"cut\\"), ["\"cut\\"]);
        assert_eq!(logprob_of_answer(&[]), None);
    }
}
