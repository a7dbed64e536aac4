//! Whether an edit broke the syntax.

use std::collections::HashMap;

use convoke_domain::text::prefix;
use tree_sitter::Node;

use super::{Language, Source, parts};
use crate::{ToolError, editing::line_of};

const MAX_QUOTED_BYTES: usize = 200;
const PYTHON_CLAUSES: [&str; 4] = ["elif_clause", "else_clause", "except_clause", "finally_clause"];

struct Fault<'t> {
    node: Node<'t>,
    problem: String,
}

impl Source<'_> {
    /// Fails if this has a fault that `before` did not. A file may be broken elsewhere, or use syntax
    /// that is newer than the grammar, and still be edited.
    pub(crate) fn check_against(&self, before: &Source<'_>) -> Result<(), ToolError> {
        let mut known: HashMap<_, usize> = HashMap::new();
        for Fault { node, problem } in before.faults()? {
            *known.entry((problem, before.text_of(node))).or_default() += 1;
        }
        let advice = if known.is_empty() {
            ""
        } else {
            "\nThe file had syntax errors already; `file_edit` can mend them."
        };
        for Fault { node, problem } in self.faults()? {
            match known.get_mut(&(problem.clone(), self.text_of(node))) {
                Some(count @ 1..) => *count -= 1,
                _ => {
                    let line = line_of(self.text, node.start_byte());
                    let quoted =
                        prefix(self.text.lines().nth(line - 1).unwrap_or_default(), MAX_QUOTED_BYTES);
                    return Err(format!(
                        "the edit would break the syntax, so nothing was written: {problem}, \
                         from line {line} of the result:\n{quoted}{advice}"
                    )
                    .into());
                }
            }
        }
        Ok(())
    }

    fn faults(&self) -> Result<Vec<Fault<'_>>, ToolError> {
        let mut faults = Vec::new();
        self.walk(|node, _| {
            let mut add = |node, problem: &str| faults.push(Fault { node, problem: problem.to_owned() });
            if node.is_error() {
                add(node, "code that does not parse");
            } else if node.is_missing() {
                add(node, &format!("a missing `{}`", node.kind()));
            } else if node.has_error() && !node.children(&mut node.walk()).any(|child| child.has_error()) {
                // The grammar keeps some tokens out of the tree, even when they are missing.
                add(node, "a missing separator or line end");
            } else if let Some((node, problem)) = self.unreported_faults(node) {
                add(node, problem);
            }
            !node.is_error()
        })?;
        Ok(faults)
    }

    /// Syntax errors that the grammar accepts.
    fn unreported_faults<'t>(&self, node: Node<'t>) -> Option<(Node<'t>, &'static str)> {
        match (self.language, node.kind()) {
            (Language::Python, "block") if parts(node).is_empty() => {
                Some((node, "a block with no indented body"))
            }
            (Language::Python, _) => Some((self.misaligned(node)?, "wrong indentation")),
            (Language::Clojure, "map_lit") => {
                let forms = parts(node);
                let is_certain = !forms
                    .iter()
                    .any(|form| form.kind().ends_with("cond_lit") || form.kind().contains("splicing"));
                (is_certain && forms.len() % 2 == 1).then_some((node, "a map with an odd number of forms"))
            }
            _ => None,
        }
    }

    /// A child of a Python node that does not line up with those that it belongs with.
    fn misaligned<'t>(&self, node: Node<'t>) -> Option<Node<'t>> {
        let (indent, aligned) = match node.kind() {
            "module" => ("", parts(node)),
            "block" | "decorated_definition" => {
                (self.line_before(parts(node).first()?.start_byte()), parts(node))
            }
            "if_statement" | "for_statement" | "while_statement" | "try_statement" => {
                let clauses = parts(node).into_iter().filter(|part| PYTHON_CLAUSES.contains(&part.kind()));
                (self.line_before(node.start_byte()), clauses.collect())
            }
            _ => return None,
        };
        let is_astray = |start| self.starts_line(start) && self.line_before(start) != indent;
        aligned.into_iter().find(|part| is_astray(part.start_byte()))
    }
}
