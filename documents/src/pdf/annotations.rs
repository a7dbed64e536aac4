//! What lies on top of a page: the fields of a form, typed notes and stamps.

use std::{collections::HashMap, iter};

use encoding_rs::Encoding;
use hayro_interpret::hayro_syntax::object::{Array, Dict, Name, Object, Stream};

/// An annotation's flags `Hidden` and `NoView`.
const HIDDEN: u32 = 1 << 1 | 1 << 5;
/// A field's flags `Password` and `Pushbutton`.
const NO_ANSWER: u32 = 1 << 13 | 1 << 16;
/// Fields may be each other's parents.
const MAX_FIELD_DEPTH: usize = 32;
/// The bytes from 0x80 to 0xA0 in PDF's own encoding, where it differs from Latin-1.
const PUNCTUATION: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";

/// What an annotation adds to its page's text.
#[derive(Default)]
pub(super) struct Annotation<'a> {
    /// A line such as `Gross: 5000` or `Plan: [x] gold`.
    pub(super) field: Option<String>,
    /// What it draws, unless `field` has its value.
    pub(super) appearance: Option<Stream<'a>>,
}

impl<'a> Annotation<'a> {
    pub(super) fn read(annotation: &Dict<'a>) -> Self {
        if annotation.get::<u32>(b"F").unwrap_or(0) & HIDDEN != 0 {
            return Self::default();
        }
        let normal = annotation.get::<Dict<'a>>(b"AP").and_then(|all| all.get::<Object<'a>>(b"N"));
        let family = iter::successors(Some(annotation.clone()), |field| field.get::<Dict<'a>>(b"Parent"));
        let field = Field(family.take(MAX_FIELD_DEPTH).collect());
        let has_answer =
            field.0.iter().find_map(|field| field.get::<u32>(b"Ff")).unwrap_or(0) & NO_ANSWER == 0;
        let value = match field.get("FT").and_then(text).as_deref() {
            Some("Btn") if has_answer => Some(field.tick(normal.clone().and_then(Object::into_dict))),
            Some("Tx" | "Ch") if has_answer => field.value(),
            _ => return Self { field: None, appearance: normal.and_then(Object::into_stream) },
        };
        let appearance = normal.and_then(Object::into_stream).filter(|_| value.is_none());
        let line = format!("{}: {}", field.name(), value.unwrap_or_default());
        Self { field: Some(line.trim().replace("\r\n", "\n").replace('\r', "\n")), appearance }
    }
}

/// A widget and then its parents, whose keys it inherits.
struct Field<'a>(Vec<Dict<'a>>);

impl<'a> Field<'a> {
    fn get(&self, key: &str) -> Option<Object<'a>> {
        self.0.iter().find_map(|field| field.get(key))
    }

    /// With its tooltip, since many names are like `f1_01`.
    fn name(&self) -> String {
        let name = Vec::from_iter(self.0.iter().rev().filter_map(|field| text(field.get(b"T")?))).join(".");
        match self.get("TU").and_then(text).filter(|tip| !tip.is_empty() && *tip != name) {
            Some(tip) => format!("{name} ({tip})"),
            None => name,
        }
    }

    /// The items of the array at `key`, or its single value.
    fn list(&self, key: &str) -> Vec<Object<'a>> {
        match self.get(key) {
            Some(Object::Array(items)) => items.iter::<Object<'a>>().collect(),
            one => Vec::from_iter(one),
        }
    }

    /// What was typed or chosen.
    fn value(&self) -> Option<String> {
        // An option can be a pair: the code that is stored, and the label that is shown.
        let pair = |pair: Array<'a>| {
            let mut texts = pair.iter::<Object<'a>>().filter_map(text);
            texts.next().zip(texts.next())
        };
        let mut labels = HashMap::<_, _>::from_iter(
            self.list("Opt").into_iter().filter_map(Object::into_array).filter_map(pair),
        );
        let values = self.list("V").into_iter().filter_map(text);
        let values = Vec::from_iter(values.map(|value| labels.remove(&value).unwrap_or(value)));
        (!values.is_empty()).then(|| values.join(", "))
    }

    /// A checkbox or one radio button, whose `states` are `Off` and the choice that it stands for.
    fn tick(&self, states: Option<Dict<'a>>) -> String {
        let is_choice = |state: &Name<'_>| state.as_str() != "Off";
        let choice = states.and_then(|states| states.keys().find(is_choice));
        let state = self.get("AS").or_else(|| self.get("V")).and_then(Object::into_name).filter(is_choice);
        let is_on = state.is_some() && (choice.is_none() || state == choice);
        let choice = choice.map(Object::Name).and_then(text).unwrap_or_default();
        // The choice can be an index into the options.
        let option = choice.parse().ok().and_then(|index| self.list("Opt").into_iter().nth(index));
        format!("[{}] {}", if is_on { 'x' } else { ' ' }, option.and_then(text).unwrap_or(choice))
    }
}

fn text(object: Object<'_>) -> Option<String> {
    match object {
        Object::String(string) => Some(decoded(string.as_bytes())),
        Object::Name(name) => Some(str::from_utf8(&name).map_or_else(|_| decoded(&name), str::to_owned)),
        _ => None,
    }
}

/// A text string, which is in PDF's own encoding unless it has a byte-order mark.
pub(super) fn decoded(bytes: &[u8]) -> String {
    let special = |byte: u8| PUNCTUATION.chars().nth(byte.checked_sub(0x80)?.into());
    match Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0.into_owned(),
        None => bytes.iter().map(|&byte| special(byte).unwrap_or(byte.into())).collect(),
    }
}
