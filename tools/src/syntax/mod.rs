//! Source code as a tree, for the tools that edit by structure. All text here has LF line ends.

pub(crate) mod brackets;
mod definitions;
mod faults;
mod indent;
mod language;
mod lookup;
mod matching;
mod placing;

use std::ops::{ControlFlow, Range};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use self::language::Language;
pub(crate) use self::placing::Operation;
use crate::{ToolError, workspace::Access};

/// A tree takes many times the memory of its text.
const MAX_SOURCE_BYTES: usize = 2 << 20;

/// A parsed text.
pub(crate) struct Source<'a> {
    access: &'a Access<'a>,
    language: Language,
    text: &'a str,
    tree: Tree,
}

impl<'a> Source<'a> {
    /// Parses `text` in the language that `path` is named for.
    pub(crate) fn of_file(access: &'a Access<'a>, path: &str, text: &'a str) -> Result<Self, ToolError> {
        Self::new(access, Language::of(path)?, text)
    }

    fn new(access: &'a Access<'a>, language: Language, text: &'a str) -> Result<Self, ToolError> {
        if text.len() > MAX_SOURCE_BYTES {
            return Err(
                format!("code over {} MiB is not parsed; use `file_edit`", MAX_SOURCE_BYTES >> 20).into()
            );
        }
        let mut parser = Parser::new();
        parser.set_language(&language.grammar())?;
        let mut go_on = |_: &ParseState| access.check().map_or(ControlFlow::Break(()), ControlFlow::Continue);
        let options = ParseOptions::new().progress_callback(&mut go_on);
        let mut from = |offset, _| text.as_bytes().get(offset..).unwrap_or_default();
        let tree = parser.parse_with_options(&mut from, None, Some(options));
        Ok(Self { access, language, text, tree: tree.ok_or("parsing took too long; use `file_edit`")? })
    }

    /// Parses another text in the same language.
    pub(crate) fn parse<'b>(&'b self, text: &'b str) -> Result<Source<'b>, ToolError> {
        Source::new(self.access, self.language, text)
    }

    /// Visits nodes in order, each with its ancestors, and enters those for which `visit` is true.
    /// It does not recurse, since code can nest to any depth.
    fn walk<'t>(&'t self, mut visit: impl FnMut(Node<'t>, &[Node<'t>]) -> bool) -> Result<(), ToolError> {
        let mut cursor = self.tree.walk();
        let mut ancestors = Vec::new();
        loop {
            self.access.check()?;
            let node = cursor.node();
            if visit(node, &ancestors) && cursor.goto_first_child() {
                ancestors.push(node);
                continue;
            }
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return Ok(());
                }
                ancestors.pop();
            }
        }
    }

    fn text_of(&self, node: Node<'_>) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// Where `node` is, without the line end that some nodes include.
    fn span(&self, node: Node<'_>) -> Range<usize> {
        node.start_byte()..node.start_byte() + self.text_of(node).trim_end().len()
    }

    /// The text between the start of its line and `offset`.
    fn line_before(&self, offset: usize) -> &'a str {
        self.text.get(..offset).and_then(|head| head.rsplit('\n').next()).unwrap_or_default()
    }

    fn starts_line(&self, offset: usize) -> bool {
        let head = self.text.get(..offset).unwrap_or_default().trim_end_matches([' ', '\t']);
        head.is_empty() || head.ends_with('\n')
    }

    /// The smallest node that holds all of `place`.
    fn covering(&self, place: &Range<usize>) -> Option<Node<'_>> {
        self.tree.root_node().descendant_for_byte_range(place.start, place.end)
    }
}

/// Whether `path` is named as Clojure or EDN is.
pub(crate) fn is_clojure(path: &str) -> bool {
    Language::of(path).is_ok_and(|language| language == Language::Clojure)
}

fn is_comment(node: Node<'_>) -> bool {
    node.kind().ends_with("comment") || node.kind() == "line_continuation"
}

fn is_string(node: Node<'_>) -> bool {
    matches!(node.kind(), "string" | "template_string" | "regex" | "str_lit" | "regex_lit")
        || node.kind().ends_with("string_literal")
}

/// The named children of `node` that are code.
fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    let is_code = |part: &Node<'_>| {
        !is_comment(*part) && !matches!(part.kind(), "dis_expr" | "meta_lit" | "old_meta_lit")
    };
    node.named_children(&mut node.walk()).filter(is_code).collect()
}

/// `text` on one line, with single spaces.
fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
