//! Cutting a long text into pieces, at the strongest break that is near the limit.

use crate::tokens::{PER_TOKEN, weight_of_char};

/// From the strongest: paragraphs, lines, sentences, words.
const BREAKS: [&[&str]; 4] = [&["\n\n"], &["\n"], &[". ", "? ", "! ", "。", "？", "！"], &[" ", "\t"]];

/// Pieces of at most `tokens`, each of which begins with up to `overlap` tokens of the one before. `overlap` is
/// less than `tokens`. With no overlap, the pieces join to give the text.
pub(crate) fn pieces(text: &str, tokens: u32, overlap: u32) -> impl Iterator<Item = &str> {
    let (most, overlap) = (tokens as usize * PER_TOKEN, overlap as usize * PER_TOKEN);
    let mut rest = text;
    std::iter::from_fn(move || {
        let first = rest.chars().next()?.len_utf8();
        let longest = fitting(rest.chars(), most).max(first);
        if longest == rest.len() {
            return Some(std::mem::take(&mut rest));
        }
        // At least half of what a piece can add is new, so the work is linear.
        let shortest = fitting(rest.chars(), overlap.midpoint(most)).max(first);
        let piece = &rest[..shortest + last_break(&rest[shortest..longest])];
        let shared = &piece[(piece.len() - fitting(piece.chars().rev(), overlap)).max(first)..];
        let shared = shared.split_once(char::is_whitespace).map_or(shared, |(_, whole_words)| whole_words);
        rest = &rest[piece.len() - shared.len()..];
        Some(piece)
    })
}

/// How many bytes of `chars` weigh at most `most`.
fn fitting(chars: impl Iterator<Item = char>, most: usize) -> usize {
    let mut weight = 0;
    let fit = chars.take_while(|c| {
        weight += weight_of_char(*c);
        weight <= most
    });
    fit.map(char::len_utf8).sum()
}

/// The place after the last of the strongest breaks in `text`, or else its end.
fn last_break(text: &str) -> usize {
    let last = |marks: &&[&str]| marks.iter().filter_map(|mark| Some(text.rfind(mark)? + mark.len())).max();
    BREAKS.iter().find_map(last).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tokens::weight;

    #[test]
    fn it_cuts_at_the_strongest_break_and_overlaps_by_whole_words() {
        let text = "One two three. Four five.\n\nSix seven eight. Nine ten eleven twelve";
        assert_eq!(
            Vec::from_iter(pieces(text, 9, 0)),
            ["One two three. Four five.\n\n", "Six seven eight. Nine ten eleven ", "twelve"]
        );
        assert_eq!(
            Vec::from_iter(pieces("aaa bbb ccc ddd eee fff ggg", 4, 2)),
            ["aaa bbb ccc ddd ", "ddd eee fff ggg"]
        );
    }

    proptest! {
        #[test]
        fn no_text_is_lost_and_no_piece_is_too_long(text in "[ab .\n7é語🙂]{0,300}", tokens in 2..40u32, share in 0..100u32) {
            prop_assert_eq!(String::from_iter(pieces(&text, tokens, 0)), text.clone());
            let mut covered = 0;
            for piece in pieces(&text, tokens, tokens * share / 100) {
                let start = piece.as_ptr().addr() - text.as_ptr().addr();
                prop_assert!(start <= covered && weight(piece) <= tokens as usize * PER_TOKEN);
                covered = covered.max(start + piece.len());
            }
            prop_assert_eq!(covered, text.len());
        }
    }
}
