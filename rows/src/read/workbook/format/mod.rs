//! Shows a number as its cell's format code says (ECMA-376 part 1, 18.8.31).
//!
//! Written here because `ssfmt` 0.1.2 gets 9 of the 31 spelled-out codes in tests/rows/number_formats.rs wrong:
//! it shows 14.5% as 14%, drops the minus of -2.5 under `0.00;[Red]0.00`, and can lose a day at midnight.
//!
//! What only aligns a cell is left out, and names and separators are English.

mod code;
mod date;
mod decimal;
mod number;

use std::sync::{Arc, LazyLock};

pub(super) use date::Epoch;

use self::{
    code::{Condition, Section, Token},
    decimal::Decimal,
};
use crate::{
    read::header::StoredValue,
    typed::{Native, Typed},
};

/// Excel allows 255 characters.
const MAX_CODE_BYTES: usize = 1024;

/// The default is `General`.
#[derive(Debug, Default)]
pub(super) struct NumberFormat {
    /// For positive numbers, negative ones and zero, unless they have conditions.
    numbers: Vec<Section>,
    text: Option<Section>,
    code: Arc<str>,
}

impl NumberFormat {
    pub(super) fn parse(code: &str) -> Self {
        if code.is_empty() || code.len() > MAX_CODE_BYTES || code.eq_ignore_ascii_case("general") {
            return Self::default();
        }
        let mut numbers = code::sections(code);
        let text = numbers.pop_if(|last| last.tokens.contains(&Token::Text));
        numbers.truncate(3);
        match &mut numbers[..] {
            [first, second] if first.condition.is_none() => {
                first.condition = Some(Condition::NOT_NEGATIVE);
                second.condition.get_or_insert(Condition::NEGATIVE);
            }
            [first, second, _] => {
                first.condition.get_or_insert(Condition::POSITIVE);
                second.condition.get_or_insert(Condition::NEGATIVE);
            }
            _ => {}
        }
        Self { numbers, text, code: code.into() }
    }

    /// A format that a workbook may use without spelling it out. Dates that each computer shows in its
    /// own way are in ISO 8601, which can't be misread.
    pub(super) fn built_in(id: u32) -> Self {
        Self::parse(match id {
            1 => "0",
            2 => "0.00",
            3 => "#,##0",
            4 => "#,##0.00",
            5 | 6 | 42 => "$#,##0;($#,##0)",
            7 | 8 | 44 => "$#,##0.00;($#,##0.00)",
            9 => "0%",
            10 => "0.00%",
            11 => "0.00E+00",
            12 => "# ?/?",
            13 => "# ??/??",
            14 | 27..=31 | 36 | 50..=54 | 57 | 58 => "yyyy-mm-dd",
            15 => "d-mmm-yy",
            16 => "d-mmm",
            17 => "mmm-yy",
            18 => "h:mm AM/PM",
            19 => "h:mm:ss AM/PM",
            20 | 32 => "h:mm",
            21 | 33 => "h:mm:ss",
            22 | 34 | 35 | 55 | 56 => "yyyy-mm-dd hh:mm",
            37 | 38 | 41 => "#,##0;(#,##0)",
            39 | 40 | 43 => "#,##0.00;(#,##0.00)",
            45 => "mm:ss",
            46 => "[h]:mm:ss",
            47 => "mm:ss.0",
            48 => "##0.0E+0",
            _ => "",
        })
    }

    pub(super) fn is_general(&self) -> bool {
        self.numbers.is_empty()
    }

    /// `value` is finite.
    pub(super) fn number(&self, value: f64, epoch: Epoch) -> String {
        let shown = self.section(value).and_then(|section| {
            let value = if self.shows_own_sign(section) { -value } else { value };
            match section.is_date() {
                true => date::show(&section.tokens, value, epoch),
                false => Some(number::show(&section.tokens, value)),
            }
        });
        match shown {
            Some(shown) => shown.trim().to_owned(),
            None => format!("{}{}", if value < 0.0 { "-" } else { "" }, Decimal::of(value).general()),
        }
    }

    /// What a cell with this format and `value` holds.
    pub(super) fn stored(&self, value: f64, epoch: Epoch) -> StoredValue {
        let plain = self.plain(value, epoch);
        let is_date = self.section(value).is_some_and(Section::is_date);
        let (typed, number) = match &plain {
            Some(iso) if is_date && iso.len() > 10 => {
                (Typed::DateTime(iso.replace(' ', "T")), epoch.since_1900(value))
            }
            Some(iso) if is_date => (Typed::Date(iso.clone()), epoch.since_1900(value)),
            None if is_date => (Typed::Text(self.number(value, epoch)), value),
            _ => (Typed::Number(format!("{value:?}").trim_end_matches(".0").to_owned()), value),
        };
        StoredValue {
            plain,
            native: Native { value: typed, formatted: Some((number, Arc::clone(&self.code))) },
        }
    }

    /// `value` with nothing rounded away: a plain number, or a date in ISO 8601. A time of day has neither form.
    fn plain(&self, value: f64, epoch: Epoch) -> Option<String> {
        static ISO: LazyLock<NumberFormat> = LazyLock::new(|| NumberFormat::parse("yyyy-mm-dd hh:mm:ss"));
        let section = self.section(value)?;
        if !section.is_date() {
            return Some(Self::default().number(value, epoch));
        }
        let has_day =
            section.tokens.iter().any(|token| matches!(token, Token::Field('y' | 'Y' | 'd' | 'D', _)));
        has_day.then(|| ISO.number(value, epoch).trim_end_matches(" 00:00:00").to_owned())
    }

    fn section(&self, value: f64) -> Option<&Section> {
        self.numbers.iter().find(|section| section.condition.is_none_or(|condition| condition.holds(value)))
    }

    /// A section for negative numbers alone marks them in its own way. If that is only a colour, as in
    /// `0;[Red]0`, text needs the minus.
    fn shows_own_sign(&self, section: &Section) -> bool {
        let is_alike = |other: &&Section| other.marks().eq(section.marks());
        section.condition.is_some_and(Condition::is_negative)
            && self.numbers.iter().filter(is_alike).count() == 1
    }

    pub(super) fn text(&self, text: String) -> String {
        let Some(Section { tokens, .. }) = &self.text else { return text };
        let mut parts = tokens.split(|&token| token == Token::Text).map(code::spelled);
        [parts.next().unwrap_or_default(), text].into_iter().chain(parts).collect()
    }
}
