//! The syntax of `.env`.
//!
//! Written by hand because dotenvy always expands `${NAME}` from the process's environment. That would let
//! a stranger's `.env` copy a real key into a URL, or pass it off as its own.

use crate::{
    error::{ConfigError, Result},
    redact,
    source::Source,
};

/// Each name and value, in the file's order.
pub(crate) fn parse(source: &Source) -> Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    let mut rest = source.text.trim_start();
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = split_line(rest).1.trim_start();
            continue;
        }
        let (name, value, after) = assignment(rest).map_err(|error| {
            let line = source.text.len() - rest.len()..source.text.len();
            error.showing(source.excerpt(line, redact::dotenv_line))
        })?;
        pairs.push((name.to_owned(), value));
        rest = after.trim_start();
    }
    Ok(pairs)
}

/// The same for a file that is another program's, less the lines that can't be read.
pub(crate) fn parse_leniently(text: &str) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (line, mut after) = split_line(rest);
        if let Ok((name, value, _)) = assignment(line) {
            pairs.push((name.to_owned(), value));
        } else if line.contains('=')
            && let Ok((name, value, later)) = assignment(rest)
        {
            pairs.push((name.to_owned(), value));
            after = later;
        }
        rest = after.trim_start();
    }
    pairs
}

/// The name and value that `text` opens with, and the text after them.
fn assignment(text: &str) -> Result<(&str, String, &str)> {
    let text = text.strip_prefix("export ").unwrap_or(text);
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.' | '-'))
    };
    let (name, rest) = text
        .split_once('=')
        .map(|(name, rest)| (name.trim_matches([' ', '\t']), rest))
        .filter(|(name, _)| is_name(name))
        .ok_or_else(|| {
            ConfigError::new("this line sets no variable", "write NAME=value, or start it with #")
        })?;

    let opening = rest.trim_start_matches([' ', '\t']);
    if let Some(quote @ ('"' | '\'')) = opening.chars().next() {
        let (value, after) = quoted(&opening[1..], quote).ok_or_else(|| {
            ConfigError::new("this value's quotes don't pair up", format!("end the value with {quote}"))
        })?;
        return Ok((name, value, after));
    }
    let (line, after) = split_line(rest);
    let comment = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
    Ok((name, line[..comment.unwrap_or(line.len())].trim().to_owned(), after))
}

/// The value up to the closing `quote`, and the lines after it. Only a comment may follow the quote.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            c if c == quote => break,
            '\\' if quote == '"' => match characters.next()? {
                'n' => value.push('\n'),
                c @ ('"' | '\\' | '$') => value.push(c),
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
    let (trailing, after) = split_line(characters.as_str());
    matches!(trailing.trim_start().chars().next(), None | Some('#')).then_some((value, after))
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}
