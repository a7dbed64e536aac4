//! The number or the truth value that a cell's text spells.

use minijinja::Value;

use crate::row::{Cell, Notation, is_among, is_empty_cell, is_padding};

const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
/// What Excel writes for FALSE and TRUE in other languages.
const EXCEL_BOOLEANS: [&str; 2] = [
    "falsch faux falso onwaar falskt falsk usann epätosi fałsz nepravda hamis yanliş yanlış ложь",
    "wahr vrai verdadero vero verdadeiro waar sant sand sann tosi prawda pravda igaz doğru истина",
];
const NO_AND_YES: [&str; 2] = [
    "no n nein non não nee nej nei ei nie ne nem hayır нет いいえ 否",
    "yes y ja j oui sí sì si sim kyllä tak ano igen evet да はい 是",
];
/// In bytes. It spares long cells the search.
const LONGEST_ANSWER: usize = 16;
const MONTHS: &str = "jan january feb february mar march apr april may jun june jul july aug august sep sept \
    september oct october nov november dec december";

/// `None` for anything else, and for what could be two numbers: `1,200` alone, or `15%`.
pub(super) fn number(text: &str, notation: Notation) -> Option<Value> {
    fn bare(text: &str) -> &str {
        text.trim_matches(|c| is_padding(c) || CURRENCIES.contains(&c))
    }
    let signed = bare(text);
    let in_brackets = signed.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let (sign, size) = match in_brackets.or_else(|| signed.strip_prefix(['-', '−'])) {
        Some(size) => ("-", bare(size)),
        None => ("", bare(signed.strip_prefix('+').unwrap_or(signed))),
    };
    let digits = match (notation, ungrouped(size, ',', '.'), ungrouped(size, '.', ',')) {
        (_, Some(point), Some(comma)) if point == comma => point,
        (Notation::Point, point, _) => point?,
        (Notation::LikelyPoint, Some(point), _) if !size.contains(',') || text.contains(['$', '£']) => point,
        (_, Some(_), Some(_)) => return None,
        (_, point, comma) => {
            point.or(comma).or_else(|| ungrouped(&size.replace(is_padding, " "), ' ', ','))?
        }
    };
    let plain = format!("{sign}{digits}");
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        let whole = plain.parse::<i128>().ok()?;
        return Some(i64::try_from(whole).map_or(whole.into(), Value::from));
    }
    plain.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from)
}

/// `size` as Rust parses it, if it is a number with these marks for thousands and for the fraction.
fn ungrouped(size: &str, thousands: char, point: char) -> Option<String> {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (mantissa, exponent) = size.split_at(size.find(['e', 'E']).unwrap_or(size.len()));
    let (whole, fraction) = mantissa.split_once(point).map_or((mantissa, None), |(a, b)| (a, Some(b)));
    let mut groups = whole.split(thousands);
    let first = groups.next()?;
    let may_lead = (1..=3).contains(&first.len()) && !first.starts_with('0');
    let is_number = mantissa.contains(|c: char| c.is_ascii_digit())
        && is_digits(first)
        && groups.all(|group| may_lead && group.len() == 3 && is_digits(group))
        && fraction.is_none_or(is_digits);
    let fraction = fraction.map(|digits| format!(".{digits}")).unwrap_or_default();
    is_number.then(|| format!("{}{fraction}{exponent}", whole.replace(thousands, "")))
}

/// `true` or `false` in any case, or another language's in capitals, as Excel writes them.
pub(super) fn boolean(text: &str) -> Option<bool> {
    let word = text.trim_matches(is_padding);
    let english = [true, false].into_iter().find(|value| word.eq_ignore_ascii_case(&value.to_string()));
    english.or_else(|| listed(EXCEL_BOOLEANS, word).filter(|_| !word.contains(char::is_lowercase)))
}

/// What a word such as `no`, `Oui` or `falsch` says. Unlike a [`boolean`], it may also be ordinary text.
pub(super) fn answer(text: &str) -> Option<bool> {
    let written = text.trim_matches(is_padding);
    // A model writes `No.` and `**False**`.
    let word = written.trim_matches(['.', '!', '。', '！', '*', '"', '\'', '`']);
    listed(NO_AND_YES, word)
        .or_else(|| listed(EXCEL_BOOLEANS, word).filter(|_| word.contains(char::is_lowercase)))
        .or_else(|| boolean(word).filter(|_| word != written))
}

fn listed([no, yes]: [&str; 2], word: &str) -> Option<bool> {
    let word = (word.len() <= LONGEST_ANSWER && word.starts_with(char::is_alphabetic))
        .then(|| word.to_lowercase())?;
    [(no, false), (yes, true)].into_iter().find(|(words, _)| is_among(words, &word)).map(|(_, value)| value)
}

/// Whether it could stand in a column of yes and no.
pub(crate) fn is_yes_or_no(text: &str) -> bool {
    boolean(text).or_else(|| answer(text)).is_some() || matches!(text.trim(), "0" | "1")
}

pub(super) fn is_true(text: &str) -> bool {
    let is_zero = || {
        text.contains('0')
            && text.chars().all(|c| is_padding(c) || CURRENCIES.contains(&c) || "0.,+-%".contains(c))
    };
    boolean(text).or_else(|| answer(text)).unwrap_or_else(|| !is_empty_cell(text) && !is_zero())
}

/// Whether it begins as `2024-02` or `09:30` does, and so sorts rightly as text.
pub(super) fn is_iso(text: &str) -> bool {
    let has_shape = |shape: &str| {
        let fits =
            |(byte, wanted): (u8, u8)| if wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
        text.len() >= shape.len() && text.bytes().zip(shape.bytes()).all(fits)
    };
    has_shape("0000-00") || (has_shape("00:00") && !text.ends_with(['m', 'M']))
}

/// Whether it is a date that does not sort as text, such as `29/02/2024`, `March 1` or `1 mars 2024`.
pub(super) fn is_other_date(text: &str) -> bool {
    if is_iso(text) || text.len() > 64 {
        return false;
    }
    let is_digits = |part: &str, lengths: &[usize]| {
        lengths.contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
    };
    let parts: Vec<&str> = text.trim().split(['/', '.', '-']).collect();
    let words = || text.split([' ', ',', '.']);
    let has_month =
        text.split(|c: char| !c.is_alphabetic()).any(|word| is_among(MONTHS, &word.to_lowercase()));
    (parts.len() == 3 && parts.iter().all(|part| is_digits(part, &[1, 2, 4])))
        || (has_month && text.contains(|c: char| c.is_ascii_digit()))
        || (text.contains(char::is_alphabetic)
            && words().any(|word| is_digits(word, &[4]))
            && words().any(|word| is_digits(word, &[1, 2])))
}

/// Whether alphabetical order would be the wrong one for it, as for `900`, `15%` and `29/02/2024`.
pub(super) fn is_quantity(text: &str) -> bool {
    text.chars().find(|c| c.is_alphanumeric()).is_some_and(|c| c.is_ascii_digit()) && !is_iso(text)
}

/// A quantity with no words in it, such as `1,200`.
pub(super) fn is_amount(text: &str) -> bool {
    is_quantity(text) && !text.contains(char::is_alphabetic)
}

/// Whether a reader would take it for a number, with at most a unit: `1,200`, `15%`, `12 kg`, `USD 5`.
pub(super) fn resembles_number(text: &str) -> bool {
    let text = text.trim_matches(is_padding);
    let after_code = text.trim_start_matches(|c: char| c.is_ascii_uppercase());
    let has_code = text.len() - after_code.len() <= 3 && after_code.starts_with([' ', '$']);
    let size = if has_code { after_code } else { text.trim_end_matches(char::is_alphabetic) };
    is_amount(size) && !is_other_date(text)
}

/// The likelier reading of a cell as a number, for checking a sum.
pub(crate) fn likely_number(cell: &Cell, notation: Notation) -> Option<f64> {
    let text = match cell {
        Cell::Formatted { stored, .. } => return stored.parse().ok(),
        _ => Some(cell.text().trim_end_matches('%')).filter(|text| is_quantity(text) && text.len() <= 64)?,
    };
    let likelier = || match notation {
        Notation::Either => number(&text.replace('.', "").replace(',', "."), Notation::Point),
        _ => number(text, Notation::Point),
    };
    f64::try_from(number(text, notation).or_else(likelier)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_only_where_it_has_one_reading() {
        for (text, wanted) in [
            ("007", [Some(7.0); 3]),
            (" -1.50 ", [Some(-1.5); 3]),
            ("1e3", [Some(1000.0); 3]),
            ("$(1,200.50)", [Some(-1200.5); 3]),
            ("1,200,000", [Some(1.2e6); 3]),
            ("1,200", [Some(1200.0), None, None]),
            ("1.200", [Some(1.2), Some(1.2), None]),
            ("1,5", [None, Some(1.5), Some(1.5)]),
            ("1.234,5 €", [None, Some(1234.5), Some(1234.5)]),
            ("1\u{a0}234,5", [None, Some(1234.5), Some(1234.5)]),
            ("020 794", [None; 3]),
            ("15%", [None; 3]),
            ("inf", [None; 3]),
            ("12e", [None; 3]),
            ("-", [None; 3]),
        ] {
            let read = [Notation::Point, Notation::LikelyPoint, Notation::Either]
                .map(|notation| number(text, notation));
            assert_eq!(read, wanted.map(|number| number.map(Value::from)), "{text}");
        }
    }
}
