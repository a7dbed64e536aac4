//! What a variable's value looks like, whatever its name.

/// What people put between the words of a name, a path or an address.
const SEPARATORS: [char; 7] = ['-', '_', '.', '/', ':', ',', '@'];

/// Such as `development`, `Acme Shop`, `created_at` or `127.0.0.1`.
pub(super) fn is_word_or_number(value: &str) -> bool {
    let is_word =
        |word: &str| word.chars().skip(1).all(char::is_lowercase) && !word.starts_with(char::is_numeric);
    !value.contains(char::is_alphabetic) || value.split([' ', '_', '-', '.', ',']).all(is_word)
}

/// A key in base64 may also start with `/`, but has no dot, and is not in lower case.
pub(super) fn is_path(value: &str) -> bool {
    ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && (value.contains('.') || !value.contains(char::is_uppercase))
}

/// One pronounceable word, such as `development`.
pub(super) fn is_dictionary_word(value: &str) -> bool {
    let mut consonants = value.split(|letter| "aeiouyAEIOUY".contains(letter));
    value.len() < 16
        && value.starts_with(|first: char| first.is_ascii_alphabetic())
        && value.chars().skip(1).all(|letter| letter.is_ascii_lowercase())
        && consonants.all(|run| run.len() < 4)
}

/// Such as `Tr0ub4dor&3`, hexadecimal or base64, and not `gpt-4o-mini`, `MyShopApp` or `bob@example.com`.
pub(super) fn is_generated(value: &str) -> bool {
    let is_address = value
        .split_once('@')
        .and_then(|(_, host)| host.rsplit_once('.'))
        .is_some_and(|(_, top)| top.len() > 1 && top.chars().all(|letter| letter.is_ascii_lowercase()));
    let has_letter = value.contains(|c: char| c.is_ascii_alphabetic());
    let is_hexadecimal = value.len() >= 24 && value.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let is_password = value.contains(['!', '#', '$', '%', '^', '&']) && value.contains(char::is_numeric);
    has_letter && !is_address && (is_hexadecimal || is_password || value.split(SEPARATORS).any(is_scrambled))
}

fn is_scrambled(word: &str) -> bool {
    let pairs = || word.bytes().zip(word.bytes().skip(1));
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let digit_edges = pairs().filter(|(a, b)| a.is_ascii_digit() != b.is_ascii_digit()).count();
    let case_edges = pairs().filter(|(a, b)| a.is_ascii_lowercase() != b.is_ascii_lowercase()).count();
    (word.len() >= 8 && digit_edges >= 3)
        || (word.len() >= 12 && digits >= 6 && digit_edges > 0)
        || (word.len() >= 16 && case_edges * 5 >= word.len() * 2)
        || (word.len() >= 24 && digit_edges > 0)
}

/// A run of capitals among small letters, which is not how names are usually written.
pub(super) fn is_oddly_cased(value: &str) -> bool {
    value.as_bytes().windows(5).any(|run| run.iter().all(u8::is_ascii_uppercase))
        && value.contains(char::is_lowercase)
        && !value.contains(['/', '.'])
}
