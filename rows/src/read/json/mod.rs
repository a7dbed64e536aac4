//! JSON Lines, JSON arrays and lists under a key, a row at a time.

mod document;
mod value;

use serde::de::IgnoredAny;

use self::{document::Document, value::Taken};
use super::{Text, is_json_aside};
use crate::{
    InputError,
    collect::{Collector, Guess},
    error::{Place, Problem, listed, shown},
    row::is_padding,
};

/// How many of an object's keys are kept for a message.
const MAX_KEYS_KEPT: usize = 100;

pub(super) struct JsonReader<'a, 't, 'c> {
    pub(super) text: &'a mut Text<'t>,
    pub(super) rows: &'a mut Collector<'c>,
}

impl JsonReader<'_, '_, '_> {
    /// `key` is `--rows`. A file that `is_named_lines` may well have a single row.
    pub(super) fn read(&mut self, key: Option<&str>, is_named_lines: bool) -> Result<(), InputError> {
        match (key, self.peek()?) {
            (Some(key), _) => {
                // Pages of an API's answers may follow one another.
                while self.rows.wants_more() && self.peek()?.is_some() {
                    self.wrapper(Some(key))?;
                }
                Ok(())
            }
            (None, Some('[')) => {
                self.array()?;
                self.expect_end("more follows the array's closing `]`; a row is an object or a string")
            }
            (None, Some('{')) => {
                self.first_object(is_named_lines)?;
                self.lines()
            }
            (None, _) => self.lines(),
        }
    }

    fn lines(&mut self) -> Result<(), InputError> {
        while self.rows.wants_more() && self.peek()?.is_some() {
            self.row()?;
        }
        Ok(())
    }

    fn row(&mut self) -> Result<(), InputError> {
        let taken = Taken::from(self.text)?;
        self.rows.add(Place::Line(taken.line), taken.row()?)
    }

    fn array(&mut self) -> Result<(), InputError> {
        self.text.consume(1);
        while self.rows.wants_more() {
            match self.peek()? {
                None => return Err(self.invalid("the file ends before the array's closing `]`")),
                Some(']') => {
                    self.text.consume(1);
                    break;
                }
                Some(_) => self.row()?,
            }
        }
        Ok(())
    }

    fn first_object(&mut self, is_named_lines: bool) -> Result<(), InputError> {
        let taken = Taken::from(self.text)?;
        let (line, place) = (taken.line, Place::Line(taken.line));
        if taken.is_too_long() && !is_named_lines {
            self.text.put_back(&taken.json, line);
            self.wrapper(None)?;
            return self
                .expect_end("more follows the object that holds the rows; name their key with --rows");
        }
        let object = taken.row()?;
        if self.peek()?.is_some() {
            return self.rows.add(place, object);
        }
        match Document::of(&object, self.rows.wanted(), self.rows.wanted_keys(), is_named_lines)
            .map_err(|problem| problem.at(line))?
        {
            Document::OneRow => self.rows.add(place, object),
            Document::Wrapper(key) => {
                self.rows.guessed([Guess::new(format!("the rows under `{}`", shown(&key)), "--rows")]);
                self.text.put_back(&taken.json, line);
                self.wrapper(Some(&key))
            }
            Document::Table(table, how) => {
                self.rows.guessed([Guess::new(how, "`[ ]` around the object")]);
                table.into_iter().try_for_each(|row| {
                    if self.rows.wants_more() { self.rows.add(place, row) } else { Ok(()) }
                })
            }
        }
    }

    /// Reads the list under `key`, whose dots may lead into objects; with none, the only list of objects.
    fn wrapper(&mut self, key: Option<&str>) -> Result<(), InputError> {
        let line = self.text.line();
        if self.peek()? != Some('{') {
            return Err(Problem::NoKeys.at(line));
        }
        self.text.consume(1);
        let (mut found, mut keys) = (None::<String>, Vec::new());
        while let Some(name) = self.key()? {
            let inner = key.and_then(|key| key.strip_prefix(&name)?.strip_prefix('.'));
            let next = self.peek()?;
            let holds_rows = next == Some('[') && key.map_or_else(|| self.opens_objects(), |key| key == name);
            if let Some(first) = found.as_deref().filter(|_| holds_rows) {
                return Err(Problem::SeveralLists(listed([first, &name].into_iter())).at(self.text.line()));
            } else if holds_rows {
                self.array()?;
            } else if inner.is_some() && next == Some('{') {
                self.wrapper(inner)?;
            } else {
                Taken::from(self.text)?.parse::<IgnoredAny>()?;
                keys.extend((keys.len() < MAX_KEYS_KEPT).then(|| shown(&name)));
                continue;
            }
            self.rows.guessed(
                key.is_none().then(|| Guess::new(format!("the rows under `{}`", shown(&name)), "--rows")),
            );
            found = Some(name);
            if !self.rows.wants_more() {
                break;
            }
        }
        match (found, key) {
            (Some(_), _) => Ok(()),
            (None, None) => Err(Problem::RowTooLong.at(line)),
            (None, Some(key)) => {
                Err(Problem::UnknownKey { key: shown(key), keys: listed(keys.iter().map(String::as_str)) }
                    .at(line))
            }
        }
    }

    /// An object's next key, or `None` once past its end.
    fn key(&mut self) -> Result<Option<String>, InputError> {
        let name = match self.peek()? {
            Some('}') => None,
            Some('"') => Some(Taken::from(self.text)?.parse()?),
            _ => return Err(self.invalid("a key or the object's closing `}` belongs here")),
        };
        if name.is_some() && self.peek()? != Some(':') {
            return Err(self.invalid("a `:` belongs after the key"));
        }
        self.text.consume(1);
        Ok(name)
    }

    fn opens_objects(&mut self) -> bool {
        self.text.head().text.strip_prefix('[').is_some_and(|items| items.trim_start().starts_with('{'))
    }

    fn expect_end(&mut self, otherwise: &str) -> Result<(), InputError> {
        if self.rows.wants_more() && self.peek()?.is_some() { Err(self.invalid(otherwise)) } else { Ok(()) }
    }

    fn invalid(&self, cause: &str) -> InputError {
        Problem::Json(cause.to_owned()).at(self.text.line())
    }

    /// Skips white space, commas and comment lines, and returns the character after them.
    fn peek(&mut self) -> Result<Option<char>, InputError> {
        loop {
            let chunk = self.text.chunk()?;
            let rest = chunk.trim_start_matches(|c| c == ',' || is_padding(c));
            let (skipped, next) = (chunk.len() - rest.len(), rest.chars().next());
            self.text.consume(skipped);
            if matches!(next, Some('`' | '/' | '#')) {
                let (number, mut line) = (self.text.line(), String::new());
                self.text.read_line(&mut line)?;
                if !is_json_aside(&line) {
                    return Err(Problem::NotARow(line).at(number));
                }
            } else if next.is_some() || skipped == 0 {
                return Ok(next);
            }
        }
    }
}
