//! Dates, times and durations, which a sheet holds as a number of days.

use jiff::{
    SignedDuration,
    civil::{Date, DateTime, Time, date},
};

use super::code::Token;

const DAY_SECONDS: i64 = 86_400;
/// Beyond the year 9999.
const MAX_DAYS: f64 = 3e6;

/// The day that a workbook counts from.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Epoch {
    #[default]
    Of1900,
    Of1904,
}

impl Epoch {
    fn day_zero(self) -> Date {
        match self {
            Self::Of1900 => date(1899, 12, 30),
            Self::Of1904 => date(1904, 1, 1),
        }
    }

    fn date(self, days: i64) -> Option<Date> {
        // Day 60 is 29 February 1900, which never was.
        let days = days + i64::from(matches!((self, days), (Self::Of1900, 1..60)));
        self.day_zero().checked_add(SignedDuration::from_hours(24 * days)).ok()
    }

    /// The same date as a workbook that counts from 1900 has it.
    pub(super) fn since_1900(self, days: f64) -> f64 {
        days + (self.day_zero().duration_since(Self::Of1900.day_zero()).as_secs() / DAY_SECONDS) as f64
    }

    /// The number that stands for a date, a time or a duration in ISO 8601.
    pub(crate) fn days(self, iso: &str) -> Option<f64> {
        let iso = iso.trim_end_matches('Z');
        let since = (iso.parse::<DateTime>().map(|moment| moment.duration_since(self.day_zero().into())))
            .or_else(|_| iso.parse::<Time>().map(|time| time.duration_since(Time::MIN)))
            .or_else(|_| iso.parse());
        Some(since.ok()?.as_secs_f64() / DAY_SECONDS as f64)
    }
}

/// `None` when no calendar reaches so far.
pub(super) fn show(tokens: &[Token], days: f64, epoch: Epoch) -> Option<String> {
    if days.abs() > MAX_DAYS {
        return None;
    }
    let tokens = resolved(tokens);
    let has_date = tokens.iter().any(|token| matches!(token, Token::Field('y' | 'e' | 'm' | 'd', _)));
    let is_backwards = days < 0.0 && !has_date;
    let decimals = tokens.iter().filter(|&&token| token == Token::Digit('0')).count().min(3);
    let per_second = 10_i64.pow(decimals as u32);
    let ticks = (if is_backwards { -days } else { days } * (DAY_SECONDS * per_second) as f64).round() as i64;
    let (seconds, fraction) = (ticks.div_euclid(per_second), ticks.rem_euclid(per_second));
    let (date, clock) = (epoch.date(seconds.div_euclid(DAY_SECONDS))?, seconds.rem_euclid(DAY_SECONDS));
    let is_twelve_hour = tokens.iter().any(|token| matches!(token, Token::HalfDay(_)));
    let hour = if is_twelve_hour { (clock / 3600 + 11) % 12 + 1 } else { clock / 3600 };

    let fraction = format!("{fraction:0decimals$}");
    let mut fraction = fraction.chars();
    let mut shown = String::from(if is_backwards { "-" } else { "" });
    let padded = |number: i64, length: usize| format!("{number:00$}", length.min(2));
    let named = |pattern| date.strftime(pattern).to_string();
    for token in tokens {
        shown += &match token {
            Token::Field('y', ..=2) => padded((date.year() % 100).into(), 2),
            // Years of an era are given as common years.
            Token::Field('y' | 'e', _) => date.year().to_string(),
            Token::Field('g', _) => continue,
            Token::Field('m', length @ ..=2) => padded(date.month().into(), length),
            Token::Field('m', 3) => named("%b"),
            Token::Field('m', 5) => named("%b").chars().take(1).collect(),
            Token::Field('m', _) => named("%B"),
            Token::Field('d', length @ ..=2) => padded(date.day().into(), length),
            Token::Field('d' | 'a', 3) => named("%a"),
            Token::Field('d' | 'a', 4..) => named("%A"),
            Token::Field('h', length) => padded(hour, length),
            Token::Field(MINUTE, length) => padded(clock / 60 % 60, length),
            Token::Field('s', length) => padded(clock % 60, length),
            Token::Elapsed('h', length) => padded(seconds / 3600, length),
            Token::Elapsed('m', length) => padded(seconds / 60, length),
            Token::Elapsed(_, length) => padded(seconds, length),
            Token::HalfDay(names) => names[usize::from(clock >= DAY_SECONDS / 2)].to_owned(),
            Token::Digit(_) => fraction.next().unwrap_or('0').into(),
            _ => {
                token.spell(&mut shown);
                continue;
            }
        };
    }
    Some(shown)
}

const MINUTE: char = 'n';

/// The tokens in lower case, with [`MINUTE`] for each `m` that follows hours or comes before seconds.
fn resolved(tokens: &[Token]) -> Vec<Token> {
    let letter = |token: &Token| match token {
        Token::Field(letter, _) | Token::Elapsed(letter, _) => Some(letter.to_ascii_lowercase()),
        _ => None,
    };
    let is_by_time = |at: usize| {
        tokens[..at].iter().rev().find_map(letter) == Some('h')
            || tokens[at + 1..].iter().find_map(letter) == Some('s')
    };
    let resolve = |(at, &token)| match token {
        Token::Field('m' | 'M', length @ ..=2) if is_by_time(at) => Token::Field(MINUTE, length),
        Token::Field(letter, length) => Token::Field(letter.to_ascii_lowercase(), length),
        other => other,
    };
    tokens.iter().enumerate().map(resolve).collect()
}
