//! Words, numbers and colours, spelled one way everywhere.

use std::{fmt::Display, time::Duration};

use console::{Alignment, Style};
pub use convoke::text::{count, counted};
use convoke::{
    Content, RunResult, Status, Usage,
    text::{one_line, prefix},
};

/// `text` with nothing in it that a terminal would act on.
pub fn clean(text: &str) -> String {
    let is_shown = |c: &char| !c.is_control() || matches!(c, '\n' | '\t');
    console::strip_ansi_codes(text).chars().filter(is_shown).collect()
}

/// The same on one line, of at most `width` characters.
pub fn line(text: &str, width: usize) -> String {
    one_line(&console::strip_ansi_codes(prefix(text, width.saturating_mul(16))), width)
}

/// The same for an intent, whose attachments are shown by name.
pub fn intent(intent: &str, width: usize) -> String {
    let Content { text, attachments, .. } = Content::parse(intent);
    let names = String::from_iter(attachments.iter().map(|file| format!(" [{}]", file.name)));
    line(&format!("{}{names}", prefix(&text, width.saturating_mul(16))), width)
}

/// Such as `80.0%`. Only none and all are rounded to 0 and 100.
pub fn percent(share: f64) -> String {
    let is_part = share > 1e-12 && share < 1.0 - 1e-12;
    format!("{:.1}%", 100.0 * if is_part { share.clamp(0.001, 0.999) } else { share })
}

/// Such as `0.4s`, `12s`, `3m 05s` or `2h 10m`.
pub fn time(time: Duration) -> String {
    match time.as_secs() {
        ..10 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// Such as `1,200`, or `~1,200` when a provider did not say.
pub fn tokens(usage: &Usage) -> String {
    format!("{}{}", if usage.estimated { "~" } else { "" }, count(usage.total_tokens()))
}

/// Nothing when no model has a price.
pub fn cost(usage: &Usage) -> String {
    usage.cost_usd.map(|cost| cost.to_string()).unwrap_or_default()
}

/// Such as `1,200 tokens, $0.0031`.
pub fn usage(usage: &Usage) -> String {
    list([format!("{} tokens", tokens(usage)), cost(usage)])
}

/// Such as `3 more calls may have been billed`, or nothing for none.
pub fn unreported(usage: &Usage) -> String {
    match usage.unreported_calls {
        0 => String::new(),
        calls => format!("{} may have been billed", counted(calls.into(), "more call")),
    }
}

/// The parts that are not empty, with commas between.
pub fn list(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

/// Such as `3 failed`, or nothing for none.
pub fn if_any(number: u64, what: &str) -> String {
    if number == 0 { String::new() } else { format!("{} {what}", count(number)) }
}

/// Where a run stands, in a word.
pub fn status(result: &RunResult) -> &'static str {
    if result.waiting.is_some() { "waiting" } else { result.status.word() }
}

/// Why a run has no answer, such as `truncated (max_turns)`. `None` if it has one, or has not ended.
pub fn cause(result: &RunResult) -> Option<String> {
    match (result.status, result.reason) {
        (Status::Failed, _) => Some(line(result.error.as_deref().unwrap_or("failed"), 500)),
        (_, Some(reason)) => {
            let detail = result.detail.as_ref().map(|detail| format!(": {}", line(detail, 500)));
            Some(format!("truncated ({reason}){}", detail.unwrap_or_default()))
        }
        _ => None,
    }
}

/// A line that says why answers can't be trusted.
pub fn warning(why: &str) -> String {
    format!("{} {}", bad("Not to be trusted:"), line(why, 1000))
}

/// `word` as a shell must be given it.
pub fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:,+@".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", clean(word).replace('\'', r"'\''")) }
}

/// Lines up cells, each column with its alignment. A column with nothing in it takes no room.
pub fn columns<const N: usize>(rows: &[[String; N]], alignments: [Alignment; N]) -> Vec<String> {
    let widest = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max();
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    let lined_up = |row: &[String; N]| {
        let cells = row.iter().zip(widths).zip(alignments).filter(|((_, width), _)| *width > 0);
        let cells: Vec<_> =
            cells.map(|((cell, width), side)| console::pad_str(cell, width, side, None)).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(lined_up).collect()
}

pub fn good(text: impl Display) -> String {
    styled(Style::new().green(), text)
}

pub fn wary(text: impl Display) -> String {
    styled(Style::new().yellow(), text)
}

pub fn bad(text: impl Display) -> String {
    styled(Style::new().red(), text)
}

pub fn busy(text: impl Display) -> String {
    styled(Style::new().cyan(), text)
}

pub fn strong(text: impl Display) -> String {
    styled(Style::new().bold(), text)
}

pub fn faint(text: impl Display) -> String {
    styled(Style::new().dim(), text)
}

/// Always coloured: the screen takes the colour out for a stream that should have none.
fn styled(style: Style, text: impl Display) -> String {
    let text = text.to_string();
    if text.is_empty() { text } else { style.force_styling(true).apply_to(text).to_string() }
}
