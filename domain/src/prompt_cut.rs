//! Telling from a reply's usage that the server read only part of the prompt, as local servers do when a prompt
//! is longer than their window.
//!
//! A low count is not proof by itself: some servers leave cached tokens out of it, and mocks report a constant.

use crate::{Message, Prompt, Usage};

/// No server has a smaller window, so a lower count means a cache or a mock.
const SMALLEST_WINDOW: u64 = 500;
/// Text with fewer bytes than this for each reported token was read whole.
const BYTES_PER_TOKEN: u64 = 8;
/// The same for a count that is itself the size of a window, and so is evidence already.
const BYTES_PER_TOKEN_AT_A_WINDOW: u64 = 5;

/// Whether a text is long enough to be cut, and so for its start to matter to the next prompt's check.
pub fn is_long(text: &str) -> bool {
    text.len() as u64 > SMALLEST_WINDOW * BYTES_PER_TOKEN
}

/// Whether `usage` shows that `prompt` was cut. The server may have cached the start of `earlier_intent`.
pub fn was_cut(prompt: &Prompt, usage: &Usage, earlier_intent: &str) -> bool {
    let read = usage.input_tokens;
    if usage.estimated || read < SMALLEST_WINDOW {
        return false;
    }
    let whole = || prompt.system.as_deref().into_iter().chain(prompt.messages.iter().map(Message::text));
    if !exceeds(whole(), read) {
        return false;
    }
    let unseen = prompt.messages.iter().rev().take_while(|message| !matches!(message, Message::Assistant(_)));
    let uncached = unseen.map(|message| after_shared_start(message.text(), earlier_intent));
    let is_more_than_uncached = read > uncached.clone().map(|text| text.len() as u64).sum();
    exceeds(uncached, read) || (is_more_than_uncached && is_a_usual_window(read))
}

/// Whether `texts` make clearly more than `tokens` under any tokenizer.
fn exceeds<'a>(texts: impl Iterator<Item = &'a str>, tokens: u64) -> bool {
    let texts = Vec::from_iter(texts);
    let most = if is_a_usual_window(tokens) { BYTES_PER_TOKEN_AT_A_WINDOW } else { BYTES_PER_TOKEN };
    if texts.iter().map(|text| text.len() as u64).sum::<u64>() <= tokens.saturating_mul(most) {
        return false;
    }
    // Runs of spaces and rules of dashes can be very long tokens, so only letters and digits count.
    let words = texts.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
    words.map(|word| (word.len() as u64).div_ceil(12)).sum::<u64>() > tokens + tokens / 4
}

fn after_shared_start<'a>(text: &'a str, other: &str) -> &'a str {
    let shared = text.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count();
    &text[text.floor_char_boundary(shared)..]
}

/// Windows are powers of two, and servers miss them by a few tokens.
fn is_a_usual_window(tokens: u64) -> bool {
    (11..24).any(|power| tokens.abs_diff(1 << power) <= 8)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Reply, RunId};

    fn clauses(count: usize) -> String {
        (0..count).map(|number| format!("Clause {number} binds both sides. ")).collect()
    }

    fn cut(system: &str, turns: &[&str], read: u64, earlier: &str) -> bool {
        let messages = turns.iter().enumerate().map(|(place, text)| match place % 2 {
            0 => Message::User((*text).into()),
            _ => Message::Assistant(Reply::say(*text).into()),
        });
        let mut prompt = Prompt::new(RunId::generate(), messages.collect());
        prompt.system = Some(system.into());
        was_cut(&prompt, &Usage::new(read, 5), earlier)
    }

    #[test]
    fn a_long_prompt_with_a_small_count_was_cut() {
        let long = clauses(6000);
        assert!(cut("", &[&long], 2048, "") && cut("", &[&long], 3000, "") && cut("", &[&long], 2051, &long));
        assert!(cut(&long, &["Which?"], 4096, "") && cut("", &[&long, "Yes.", "Why?"], 4095, ""));
        assert!(cut("", &[&clauses(540)], 2048, ""));
        assert!(cut("", &[&"条款约束双方。".repeat(9000)], 2048, ""));
    }

    #[test]
    fn caches_mocks_and_dense_tokens_are_not_mistaken_for_it() {
        let (long, tail) = (clauses(6000), "A question of some length. ".repeat(300));
        assert!(!cut("", &[&long], long.len() as u64 / 5, "") && !cut("", &[&long], 20, ""));
        assert!(!cut(&long, &[&tail], 2048, "") && !cut("", &[&long, "Yes.", &tail], 1800, ""));
        assert!(!cut("", &[&format!("{long}{tail}")], 1800, &format!("{long}Another.")));
        assert!(!cut("", &[&format!("{}|\n", "-".repeat(200)).repeat(200)], 1000, ""));
    }
}
