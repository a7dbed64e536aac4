//! Reads one TOML value as the type that its key needs.

use std::time::Duration;

use convoke_domain::{Cost, text::suggest};
use serde_json::{Number, Value as Json};
use toml::{Spanned, de::DeValue};

use super::{Tables, Text, keys::Section, unknown};
use crate::{
    error::{ConfigError, Result},
    providers, redact,
    source::{Source, Span},
};

/// Longer than any real limit, and short enough to add to any clock.
const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// A value, with the key that it was written under.
pub(super) struct Value<'a> {
    source: &'a Source,
    /// The keys that lead to it, its own last.
    path: Vec<&'a str>,
    key_span: Span,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    pub fn root(source: &'a Source, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { source, path: Vec::new(), key_span: 0..0, value }
    }

    pub fn key_span(&self) -> Span {
        self.key_span.clone()
    }

    pub fn is_table(&self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn flag(&self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.mistyped("true or false", "true"))
    }

    pub fn text(&self) -> Result<&'a str> {
        self.value.get_ref().as_str().ok_or_else(|| self.mistyped("text in quotes", "\"…\""))
    }

    /// Text that is not blank.
    pub fn name(&self) -> Result<Text> {
        match self.text()?.trim() {
            "" => Err(self.refuse("is empty", "fill it in")),
            name => Ok(Spanned::new(self.value.span(), name.to_owned())),
        }
    }

    pub fn names(&self) -> Result<Vec<Text>> {
        let mistyped = |value: &Self| value.mistyped("a list of names in quotes", "[\"…\"]");
        let items = self.value.get_ref().as_array().ok_or_else(|| mistyped(self))?;
        let name = |value: &'a Spanned<DeValue<'a>>| {
            let item = Self { value, path: self.path.clone(), key_span: self.key_span(), ..*self };
            if value.get_ref().is_str() { item.name() } else { Err(mistyped(&item)) }
        };
        items.iter().map(name).collect()
    }

    /// A list, whose items `read` reads.
    pub fn items<T>(&self, read: fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        let items = self.value.get_ref().as_array().ok_or_else(|| self.mistyped("a list", "[\"…\"]"))?;
        let item = |value| read(&Self { value, path: self.path.clone(), key_span: self.key_span(), ..*self });
        items.iter().map(item).collect()
    }

    /// A table of environment variables and their values.
    pub fn variables(&self) -> Result<Vec<(String, String)>> {
        let entries = self.entries().ok_or_else(|| self.mistyped("a table", "{ LOG_LEVEL = \"error\" }"))?;
        let variable =
            |entry: &Self| match entry.text()? {
                _ if entry.key().is_empty() || entry.key().contains(['=', '\0']) => {
                    Err(entry.refuse("can't name a variable", "use letters, digits and _"))
                }
                text if text.starts_with("${") => Err(entry
                    .refuse("refers to a variable, and values are not expanded", "name it in `pass_env`")),
                text => Ok((entry.key().to_owned(), text.to_owned())),
            };
        entries.iter().map(variable).collect()
    }

    /// A program and its arguments, each exactly as it is written.
    pub fn command_line(&self) -> Result<Vec<Text>> {
        let example = self.example(r#"["make", "test"]"#);
        let word = |item: &Spanned<DeValue<'_>>| {
            let text = item.get_ref().as_str().filter(|text| !text.contains('\0'))?;
            Some(Spanned::new(item.span(), text.to_owned()))
        };
        (self.value.get_ref().as_array())
            .and_then(|items| items.iter().map(word).collect::<Option<Vec<_>>>())
            .filter(|words| words.first().is_some_and(|program| !program.get_ref().trim().is_empty()))
            .ok_or_else(|| {
                self.refuse("must be a list of a program and its arguments, each in quotes", &example)
            })
    }

    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let written = self.text()?;
        choices.iter().find(|(name, _)| *name == written).map(|(_, choice)| *choice).ok_or_else(|| {
            let fix = suggest(written, choices.iter().map(|(name, _)| *name));
            self.refuse(&format!("can't be `{written}`"), &fix)
        })
    }

    /// A whole number from `least` up.
    pub fn at_least<T: TryFrom<i128>>(&self, least: i128) -> Result<T> {
        let whole = self.whole().ok_or_else(|| self.mistyped("a whole number", "10"))?;
        if whole < least {
            return Err(
                self.refuse(&format!("must be at least {least}"), "raise it, or remove it for the default")
            );
        }
        T::try_from(whole).map_err(|_| self.refuse("is too large", "lower it, or remove it for the default"))
    }

    /// A finite number from zero up.
    pub fn number(&self) -> Result<f64> {
        let fraction = self.value.get_ref().as_float().and_then(|number| number.as_str().parse().ok());
        let number: f64 = fraction
            .or_else(|| self.whole().map(|whole| whole as f64))
            .ok_or_else(|| self.mistyped("a number", "0.5"))?;
        if number.is_finite() && number >= 0.0 {
            Ok(number)
        } else {
            Err(self.refuse("must be a finite number, 0 or more", &self.example("0.5")))
        }
    }

    pub fn dollars(&self) -> Result<Cost> {
        Some(Cost::from_dollars(self.number()?))
            .filter(|cost| cost.nanos() > 0)
            .ok_or_else(|| self.refuse("must be more than 0", "raise it, or remove it for no limit"))
    }

    pub fn duration(&self) -> Result<Duration> {
        let example = format!("\"{}s\"", self.whole().filter(|seconds| *seconds > 0).unwrap_or(30));
        let text = self.text().map_err(|_| self.mistyped("a duration with its unit, in quotes", &example))?;
        let fix = "write a number and a unit, such as \"30s\", \"10m\" or \"1h 30m\"";
        match humantime::parse_duration(text) {
            Ok(Duration::ZERO) => Err(self.refuse("must be more than 0", fix)),
            Ok(duration) if duration > MAX_DURATION => {
                Err(self.refuse("is more than ten years", "shorten it"))
            }
            Ok(duration) => Ok(duration),
            Err(_) => Err(self.refuse("is not a duration", fix)),
        }
    }

    pub fn base_url(&self) -> Result<Text> {
        let url = providers::base_url(self.text()?, "`base_url`")
            .map_err(|error| self.source.locate(self.value.span(), error))?;
        Ok(Spanned::new(self.value.span(), url))
    }

    /// The name of an environment variable.
    pub fn variable(&self) -> Result<Text> {
        let variable = self.name()?;
        let name = variable.get_ref();
        let well_formed = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !name.starts_with(|c: char| c.is_ascii_digit());
        if well_formed && !redact::looks_secret(name) {
            return Ok(variable);
        }
        Err(self.refuse(
            "must be the bare name of a variable, never the key itself",
            &format!("put MY_KEY=… in the environment or in .env, and {}", self.example("\"MY_KEY\"")),
        ))
    }

    /// A table of HTTP headers, whose values `read` reads.
    pub fn headers(&self, read: fn(&Self) -> Result<Text>) -> Result<Vec<(String, Text)>> {
        let entries = self.entries().ok_or_else(|| self.mistyped("a table", "{ X-Title = \"…\" }"))?;
        let header = |entry: &Self| {
            let name = entry.key();
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
                return Err(self.source.error(
                    entry.key_span(),
                    format!("{name:?} can't name a header"),
                    "use letters, digits and -",
                ));
            }
            Ok((name.to_owned(), read(entry)?))
        };
        entries.iter().map(header).collect()
    }

    pub fn header_text(&self) -> Result<Text> {
        let text = self.name()?;
        let is_plain = text.get_ref().chars().all(|c| c.is_ascii_graphic() || c == ' ');
        if is_plain {
            Ok(text)
        } else {
            Err(self.refuse("must be one line of ASCII", "remove the other characters"))
        }
    }

    pub fn json_object(&self) -> Result<serde_json::Map<String, Json>> {
        let entries = self.entries().ok_or_else(|| self.mistyped("a table", "{ key = \"value\" }"))?;
        entries.iter().map(|entry| Ok((entry.key().to_owned(), entry.json()?))).collect()
    }

    /// A table as JSON, or a path as a JSON string.
    pub fn json_or_path(&self) -> Result<Spanned<Json>> {
        let json = match self.value.get_ref() {
            DeValue::String(_) => self.name()?.into_inner().into(),
            DeValue::Table(_) => self.json_object()?.into(),
            _ => return Err(self.mistyped("a file's path or a table", "\"answer.schema.json\"")),
        };
        Ok(Spanned::new(self.value.span(), json))
    }

    fn json(&self) -> Result<Json> {
        let no_number = || self.refuse("is not a number that JSON can hold", "write a finite one");
        Ok(match self.value.get_ref() {
            DeValue::String(text) => text.as_ref().into(),
            DeValue::Boolean(flag) => (*flag).into(),
            DeValue::Datetime(time) => time.to_string().into(),
            DeValue::Integer(_) => self.whole().and_then(Number::from_i128).ok_or_else(no_number)?.into(),
            DeValue::Float(number) => {
                number.as_str().parse().ok().and_then(Number::from_f64).ok_or_else(no_number)?.into()
            }
            DeValue::Table(_) => self.json_object()?.into(),
            DeValue::Array(items) => {
                let item = |value| {
                    Self { value, path: self.path.clone(), key_span: self.key_span(), ..*self }.json()
                };
                items.iter().map(item).collect::<Result<_>>()?
            }
        })
    }

    pub fn table<T: Default>(&self, section: &Section<T>) -> Result<T> {
        self.table_over(T::default(), section)
    }

    /// A table of `section`'s keys, each written over `table`.
    pub fn table_over<T>(&self, mut table: T, section: &Section<T>) -> Result<T> {
        let entries = self.entries().ok_or_else(|| {
            let keys = section.names().join("`, `");
            let fix = format!("write {}, and under it any of `{keys}`", unknown::heading(&self.path));
            self.refuse("must be a table", &fix)
        })?;
        for entry in &entries {
            let (_, read) = section.keys.iter().find(|(name, _)| *name == entry.key()).ok_or_else(|| {
                self.source.locate(entry.key_span(), unknown::key(entry.key(), &self.path, section))
            })?;
            read(&mut table, entry)?;
        }
        match section.required.iter().find(|(name, _)| entries.iter().all(|entry| entry.key() != *name)) {
            Some((name, example)) => Err(self.source.error(
                self.key_span(),
                format!("{} has no `{name}`", unknown::heading(&self.path)),
                format!("add a line such as `{name} = {example}`"),
            )),
            None => Ok(table),
        }
    }

    /// Tables of `section`'s keys, each under an id of the user's choosing.
    pub fn tables<T: Default>(&self, section: &Section<T>) -> Result<Tables<T>> {
        let fix = format!("give each its own heading, [{}]", section.heading);
        let entries = self.entries().ok_or_else(|| self.refuse("must hold named tables", &fix))?;
        let read = |entry: &Self| {
            let id = entry.key();
            if !entry.value.get_ref().is_table() {
                let problem = format!("`{id}` is not a table, and [{}] holds only tables", self.key());
                return Err(self.source.error(entry.key_span(), problem, &fix));
            }
            if id.is_empty() || id.trim() != id || id.contains(char::is_control) {
                let problem = format!("{id:?} can't be an id");
                return Err(self.source.error(entry.key_span(), problem, "use letters, digits, - and _"));
            }
            Ok((Spanned::new(entry.key_span(), id.to_owned()), entry.table(section)?))
        };
        entries.iter().map(read).collect()
    }

    /// Tables that each have a `[[heading]]`, which `read` reads.
    pub fn table_list<T>(&self, read: fn(&Self) -> Result<T>) -> Result<Vec<Spanned<T>>> {
        let fix = format!("give each the heading [{}], with two brackets", unknown::heading(&self.path));
        let items =
            self.value.get_ref().as_array().ok_or_else(|| self.refuse("must be a list of tables", &fix))?;
        let item = |value: &'a Spanned<DeValue<'a>>| {
            let item = Self { value, path: self.path.clone(), key_span: value.span(), ..*self };
            Ok(Spanned::new(value.span(), read(&item)?))
        };
        items.iter().map(item).collect()
    }

    /// A table of names of the user's choosing, each with a text.
    pub fn named_texts(&self, example: &str) -> Result<Vec<(String, Text)>> {
        let entries = self.entries().ok_or_else(|| self.mistyped("a table", example))?;
        entries.iter().map(|entry| Ok((entry.key().to_owned(), entry.name()?))).collect()
    }

    /// The keys of a table, with their places.
    pub fn keys(&self) -> Vec<(String, Span)> {
        self.entries().iter().flatten().map(|entry| (entry.key().to_owned(), entry.key_span())).collect()
    }

    fn entries(&self) -> Option<Vec<Self>> {
        let entries = self.value.get_ref().as_table()?.iter().map(|(key, value)| Self {
            source: self.source,
            path: self.path.iter().copied().chain([key.get_ref().as_ref()]).collect(),
            key_span: key.span(),
            value,
        });
        Some(entries.collect())
    }

    fn key(&self) -> &'a str {
        self.path.last().copied().unwrap_or_default()
    }

    fn whole(&self) -> Option<i128> {
        let integer = self.value.get_ref().as_integer()?;
        // The parser has checked the digits, so only their number can be at fault.
        Some(i128::from_str_radix(integer.as_str(), integer.radix()).unwrap_or(i128::MAX))
    }

    fn example(&self, value: &str) -> String {
        format!("write it like `{} = {value}`", self.key())
    }

    fn mistyped(&self, wanted: &str, example: &str) -> ConfigError {
        let found = match self.value.get_ref() {
            DeValue::String(_) => "text",
            DeValue::Integer(_) => "a number",
            DeValue::Float(_) => "a decimal",
            DeValue::Boolean(_) => "true or false",
            DeValue::Datetime(_) => "a date",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.refuse(&format!("must be {wanted}, not {found}"), &self.example(example))
    }

    pub fn refuse(&self, fault: &str, fix: &str) -> ConfigError {
        self.source.error(self.value.span(), format!("`{}` {fault}", self.key()), fix)
    }
}
