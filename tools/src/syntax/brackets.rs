//! Whether Clojure's brackets are balanced, and adding the closing ones that its indentation implies.
//!
//! It reads tokens and builds no tree, so it takes a file of any size, depth or dialect.

use std::{fmt, iter::Peekable, str::CharIndices};

use crate::editing::line_of;

/// The first thing that unbalances a text.
#[derive(Debug, PartialEq)]
pub(crate) struct Imbalance {
    character: char,
    line: usize,
}

/// A bracket, a whole string or character literal, or one character of other code.
#[derive(Clone, Copy)]
struct Token {
    /// `"` stands only for a string that never ends.
    kind: char,
    start: usize,
    end: usize,
    line: usize,
    column: usize,
    begins_line: bool,
}

/// The tokens of a text, without white space and comments.
struct Tokens<'a> {
    text: &'a str,
    characters: Peekable<CharIndices<'a>>,
    line: usize,
    column: usize,
    /// Where the last token ended.
    last_line: Option<usize>,
}

/// Fails unless every bracket and string of `text` is closed, in order.
pub(crate) fn check(text: &str) -> Result<(), Imbalance> {
    let fault = |character, at| Err(Imbalance { character, line: line_of(text, at) });
    let mut open = Vec::new();
    for Token { kind, start, .. } in Tokens::of(text) {
        if closer_of(kind).is_some() {
            open.push((kind, start));
        } else if kind == '"'
            || (is_closer(kind) && open.pop().and_then(|(opener, _)| closer_of(opener)) != Some(kind))
        {
            return fault(kind, start);
        }
    }
    open.pop().map_or(Ok(()), |(opener, start)| fault(opener, start))
}

/// `code` with the closing brackets that it lacks. A form ends before the next line that is not indented past its
/// opening bracket. `None` if it lacks none, or if adding them is not enough or would be a guess.
pub(crate) fn mend(code: &str) -> Option<String> {
    check(code).err()?;
    let mut mended = String::new();
    let mut open: Vec<Token> = Vec::new();
    let mut copied = 0;
    for token in Tokens::of(code) {
        let gap = &code[copied..token.start];
        if is_closer(token.kind) {
            let place = open.iter().rposition(|opener| closer_of(opener.kind) == Some(token.kind))?;
            let line = open[place].line;
            // In `(defn f [x (inc x))`, nothing says where the vector ends.
            if open[place + 1..].iter().any(|inner| inner.kind != '(' && inner.line == line) {
                return None;
            }
            mended.extend(open.drain(place + 1..).rev().filter_map(|inner| closer_of(inner.kind)));
            open.pop();
        } else if token.begins_line {
            while let Some(ended) = open.pop_if(|opener| opener.column >= token.column) {
                mended.extend(closer_of(ended.kind));
                // A body that is not indented at all would otherwise fall out of its definition.
                let begins_another = gap.matches('\n').count() > 1 || code[token.start..].starts_with("(def");
                if open.is_empty() && !begins_another {
                    return None;
                }
            }
        }
        mended.push_str(&code[copied..token.end]);
        copied = token.end;
        open.extend(closer_of(token.kind).map(|_| token));
    }
    mended.extend(open.iter().rev().filter_map(|opener| closer_of(opener.kind)));
    mended.push_str(&code[copied..]);
    check(&mended).is_ok().then_some(mended)
}

fn closer_of(opener: char) -> Option<char> {
    match opener {
        '(' => Some(')'),
        '[' => Some(']'),
        '{' => Some('}'),
        _ => None,
    }
}

fn is_closer(character: char) -> bool {
    matches!(character, ')' | ']' | '}')
}

impl<'a> Tokens<'a> {
    fn of(text: &'a str) -> Self {
        Self { text, characters: text.char_indices().peekable(), line: 0, column: 0, last_line: None }
    }

    fn advance(&mut self) -> Option<(usize, char)> {
        let (at, character) = self.characters.next()?;
        (self.line, self.column) =
            if character == '\n' { (self.line + 1, 0) } else { (self.line, self.column + 1) };
        Some((at, character))
    }

    /// Moves past the quote that ends a string, if there is one.
    fn end_string(&mut self) -> Option<()> {
        loop {
            match self.advance()?.1 {
                '"' => return Some(()),
                '\\' => _ = self.advance(),
                _ => {}
            }
        }
    }
}

impl Iterator for Tokens<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        loop {
            let (line, column) = (self.line, self.column);
            let (start, mut kind) = self.advance()?;
            let is_shebang = column == 0 && self.text[start..].starts_with("#!");
            if kind == ';' || is_shebang {
                while !matches!(self.advance()?.1, '\n' | '\r') {}
                continue;
            } else if kind.is_whitespace() || kind == ',' {
                continue;
            } else if kind == '\\' {
                self.advance();
            } else if kind == '"' && self.end_string().is_some() {
                kind = 's';
            }
            let end = self.characters.peek().map_or(self.text.len(), |(at, _)| *at);
            let begins_line = self.last_line.replace(self.line) != Some(line);
            return Some(Token { kind, start, end, line, column, begins_line });
        }
    }
}

impl fmt::Display for Imbalance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { character, line } = self;
        let fault = if is_closer(*character) { "matches no open bracket" } else { "is never closed" };
        write!(f, "the `{character}` on line {line} {fault}")
    }
}
