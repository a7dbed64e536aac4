//! Finding code by its structure: the same tokens, making up whole nodes.
//!
//! The pattern is not parsed, since a fragment may not parse alone or may parse as something else.
//! The file's own tokens are looked for in its text instead.

use std::ops::Range;

use tree_sitter::Node;

use super::{Language, Source, is_comment, is_string, parts};
use crate::{ToolError, editing::line_of};

/// Nodes whose children are a list, of which a pattern may match several in a row.
const SEQUENCES: [&str; 18] = [
    "source_file",
    "module",
    "program",
    "source",
    "block",
    "statement_block",
    "statement_list",
    "declaration_list",
    "class_body",
    "match_block",
    "arguments",
    "argument_list",
    "object",
    "list_lit",
    "vec_lit",
    "map_lit",
    "set_lit",
    "anon_fn_lit",
];
const OPERATIONS: [&str; 9] = [
    "binary",
    "unary",
    "operator",
    "ternary",
    "conditional",
    "await",
    "cast",
    "as_expression",
    "reference_expression",
];
const CLOSERS: [&str; 3] = [")", "]", "}"];

struct Token<'a> {
    text: &'a str,
    span: Range<usize>,
    /// False for a closing bracket that a comma may come before without changing the meaning.
    comma_matters: bool,
}

impl Source<'_> {
    /// Where `pattern` occurs, white space, comments and trailing commas aside. The places don't overlap.
    pub(crate) fn matches(&self, pattern: &str) -> Result<Vec<Range<usize>>, ToolError> {
        let code = self.language.skip_comments(pattern);
        if code.is_empty() {
            return Err("`old_code` has no code in it; `file_edit` changes comments".into());
        }
        let tokens = self.tokens()?;
        let mut places: Vec<Range<usize>> = Vec::new();
        for (index, first) in tokens.iter().enumerate() {
            self.access.check()?;
            if places.last().is_none_or(|last| last.end <= first.span.start)
                && let Some(end) = self.spell(code, &tokens[index..])
                && self.is_whole(&(first.span.start..end))
                && self.nests_alike(pattern, &(first.span.start..end))?
            {
                places.push(first.span.start..end);
            }
        }
        Ok(places)
    }

    /// Fails if the code at `place` is split by the precedence of an operator beside it, as `a + b` is in `a + b * 2`.
    pub(crate) fn check_grouping(&self, place: &Range<usize>) -> Result<(), ToolError> {
        let is_torn = self.covering(place).is_some_and(|node| {
            let span = self.span(node);
            OPERATIONS.iter().any(|word| node.kind().contains(word))
                && (span.start < place.start || span.end > place.end)
        });
        if is_torn && !place.is_empty() {
            return Err(format!(
                "at line {}, `new_code` would group differently with the operators around it, so nothing was \
                 written; put it in parentheses, or replace the whole expression",
                line_of(self.text, place.start)
            )
            .into());
        }
        Ok(())
    }

    fn tokens(&self) -> Result<Vec<Token<'_>>, ToolError> {
        let mut tokens: Vec<Token<'_>> = Vec::new();
        self.walk(|node, ancestors| {
            let is_name =
                matches!(node.kind(), "kwd_lit" | "sym_lit") && node.child_by_field_name("meta").is_none();
            if is_comment(node) {
                return false;
            } else if node.child_count() > 0 && !is_string(node) && !is_name {
                return true;
            }
            let (text, end) = (self.text_of(node).trim(), self.span(node).end);
            let is_closer = CLOSERS.contains(&text);
            let comma_matters = !is_closer || ancestors.last().is_some_and(|&parent| is_singleton(parent));
            if !comma_matters {
                tokens.pop_if(|last| last.text == ",");
            }
            if !text.is_empty() {
                tokens.push(Token { text, span: end - text.len()..end, comma_matters });
            }
            false
        })?;
        Ok(tokens)
    }

    /// Where the run of `tokens` ends that spells all of `code`, if there is one.
    fn spell(&self, mut code: &str, tokens: &[Token<'_>]) -> Option<usize> {
        let is_word = |character| self.language.is_word(character);
        for token in tokens {
            if let Some(rest) = code.strip_prefix(',').filter(|_| !token.comma_matters) {
                code = self.language.skip_comments(rest);
            }
            let rest = code.strip_prefix(token.text)?;
            if token.text.ends_with(is_word) && rest.starts_with(is_word) {
                return None;
            }
            code = self.language.skip_comments(rest);
            if code.is_empty() {
                return Some(token.span.end);
            }
        }
        None
    }

    /// Whether `place` is a node, a statement without its `;`, or several items of a list.
    fn is_whole(&self, place: &Range<usize>) -> bool {
        let Some(node) = self.covering(place) else { return false };
        let span = self.span(node);
        let rest = self.text.get(place.end..span.end).unwrap_or_default();
        if span.start == place.start && matches!(self.language.skip_comments(rest), "" | ";") {
            return node.is_named() || node.parent().is_some_and(|parent| self.span(parent) == span);
        }
        // A Rust macro's arguments are only tokens, so an expression there is what lies between separators.
        if node.kind() == "token_tree" {
            return self.text[..place.start].trim_end().ends_with(['(', '[', '{', ',', ';', '='])
                && self.text[place.end..].trim_start().starts_with([')', ']', '}', ',', ';']);
        }
        let items = if SEQUENCES.contains(&node.kind()) { parts(node) } else { Vec::new() };
        items.iter().any(|item| item.start_byte() == place.start)
            && items.iter().any(|&item| self.span(item).end == place.end)
    }

    /// Python's tokens don't show where a block ends, so the sizes of the blocks are compared too.
    fn nests_alike(&self, pattern: &str, place: &Range<usize>) -> Result<bool, ToolError> {
        if self.language != Language::Python || !pattern.contains(':') || !pattern.trim().contains('\n') {
            return Ok(true);
        }
        let indent = self.indent_at(place.start);
        let opening = if indent.is_empty() { "" } else { "if True:\n" };
        let block_sizes = |code: &str| {
            let mut sizes = Vec::new();
            self.parse(&format!("{opening}{indent}{code}\n"))?.walk(|node, _| {
                sizes.extend((node.kind() == "block").then(|| parts(node).len()));
                true
            })?;
            Ok::<_, ToolError>(sizes)
        };
        Ok(block_sizes(&self.fit(pattern, place.start)?)? == block_sizes(&self.text[place.clone()])?)
    }
}

/// Whether a trailing comma makes the difference between `node` and a tuple of one.
fn is_singleton(node: Node<'_>) -> bool {
    node.kind() == "parenthesized_expression" || (node.kind().starts_with("tuple") && parts(node).len() == 1)
}
