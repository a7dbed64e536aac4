//! The columns and fields that a program names, as far as its tokens show.

use std::collections::HashSet;

use minijinja::machinery::Token;

use super::scope::ROW;

/// One step from a value to a part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Segment {
    Field(String),
    /// Any item of a list.
    Item,
}

/// A way from the row to a value, such as `tag.severity`.
pub(crate) type Reference = Vec<Segment>;

/// The references that must exist for the program to run. `free` are the names that it does not define itself.
pub(super) fn required(tokens: &[Token<'_>], free: &HashSet<&str>) -> Vec<Reference> {
    use Token::*;
    let (mut required, mut optional) = (Vec::new(), Vec::new());
    // Each open loop's variables, with what they stand for if that is known.
    let mut loops: Vec<Vec<(&str, Option<Reference>)>> = Vec::new();
    let assigned: HashSet<&str> = (tokens.windows(2))
        .filter_map(|pair| if let [Ident(name), Assign] = pair { Some(*name) } else { None })
        .collect();
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        let (before, after) = (&tokens[..at], &tokens[at + 1..]);
        at += 1;
        let resolve = |name: &str, rest: &'_ [Token<'_>]| {
            let variable = loops.iter().flatten().rev().find(|(variable, _)| *variable == name);
            let start = match variable {
                _ if assigned.contains(name) => None,
                Some((_, reference)) => reference.clone(),
                None if !free.contains(name) => None,
                None if name == ROW => Some(Vec::new()),
                None => Some(vec![Segment::Field(name.to_owned())]),
            };
            start.map(|start| follow(start, rest))
        };
        match (before, token) {
            ([.., BlockStart], Ident("endfor")) => drop(loops.pop()),
            ([.., BlockStart], Ident("for")) => {
                let targets = after.iter().position(|token| matches!(token, Ident("in"))).unwrap_or(0);
                let item = match &after[targets..] {
                    [_, Ident(list), rest @ ..] => {
                        resolve(list, rest).map(|(list, used)| (list, &rest[used..]))
                    }
                    _ => None,
                };
                let item = item.and_then(|(list, rest)| {
                    let is_plain = targets == 1 && matches!(rest, [BlockEnd | Ident("if"), ..]);
                    required.extend(is_plain.then(|| list.clone()));
                    is_plain.then(|| [list, vec![Segment::Item]].concat())
                });
                let names = after[..targets].iter().filter_map(|token| match token {
                    Ident(name) => Some((*name, item.clone())),
                    _ => None,
                });
                loops.push(names.collect());
                at += targets;
            }
            ([.., Dot | Pipe | Ident("is")] | [.., Ident("is"), Ident("not")], _) => {}
            (_, Ident(name)) if !matches!(after, [ParenOpen, ..]) => {
                let Some((reference, used)) = resolve(name, after) else { continue };
                let is_guarded = matches!(
                    &after[used..],
                    [Pipe, Ident("default" | "d"), ..]
                        | [Ident("is"), Ident("defined" | "undefined"), ..]
                        | [Ident("is"), Ident("not"), Ident("defined" | "undefined"), ..]
                );
                if is_guarded { &mut optional } else { &mut required }.push(reference);
            }
            _ => {}
        }
    }
    required.retain(|reference| !optional.iter().any(|guard| reference.starts_with(guard)));
    required
}

/// The reference that `tokens` are, if they are nothing else.
pub(super) fn whole(tokens: &[Token<'_>]) -> Option<Reference> {
    let [Token::Ident(name), rest @ ..] = tokens else { return None };
    let start = if *name == ROW { Vec::new() } else { vec![Segment::Field((*name).to_owned())] };
    let (reference, used) = follow(start, rest);
    (used == rest.len()).then_some(reference)
}

/// `reference` with the lookups that `tokens` begin with, and how many tokens those are.
fn follow(mut reference: Reference, tokens: &[Token<'_>]) -> (Reference, usize) {
    use Token::*;
    let mut used = 0;
    loop {
        let (segment, length) = match &tokens[used..] {
            [Dot, Ident(name), ..] => (Segment::Field((*name).to_owned()), 2),
            [BracketOpen, Str(name), BracketClose, ..] => (Segment::Field((*name).to_owned()), 3),
            [BracketOpen, String(name), BracketClose, ..] => (Segment::Field(name.to_string()), 3),
            [BracketOpen, Int(_), BracketClose, ..] => (Segment::Item, 3),
            _ => return (reference, used),
        };
        reference.push(segment);
        used += length;
    }
}
