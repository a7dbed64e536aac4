//! From the kind and name that a model wrote to one definition.

use convoke_domain::text::{nearest, prefix};

use super::{Source, definitions::Definition, one_line};
use crate::ToolError;

const MAX_LISTED: usize = 40;
const MAX_NAME_BYTES: usize = 200;

impl Source<'_> {
    /// The one definition of this kind and name; of several, the one that `line` is in.
    pub(crate) fn find(
        &self,
        kind: &str,
        name: &str,
        line: Option<usize>,
    ) -> Result<Definition<'_>, ToolError> {
        let (kind, name) = (kind.trim().to_lowercase(), one_line(name));
        let (mut found, others): (Vec<_>, Vec<_>) = self.definitions()?.into_iter().partition(|definition| {
            (definition.is(&kind) || definition.is(usual_kind(&kind))) && definition.has_name(&name)
        });
        if found.is_empty() {
            return Err(format!("there is no {kind} `{name}`. {}", self.suggest(&name, &others)).into());
        }
        let all = list(&found);
        if let Some(line) = line.filter(|_| found.len() > 1) {
            found.retain(|definition| {
                (definition.line()..=definition.node.end_position().row + 1).contains(&line)
            });
        } else if found.iter().any(|definition| definition.full_name() == name) {
            found.retain(|definition| definition.full_name() == name);
        }
        match found.pop() {
            Some(only) if found.is_empty() => Ok(only),
            _ => {
                Err(format!("several definitions match; give one's full name, or its `line`:\n{all}").into())
            }
        }
    }

    fn suggest(&self, name: &str, known: &[Definition<'_>]) -> String {
        let names = known.iter().map(|definition| definition.name.as_str());
        let near = nearest(prefix(name, MAX_NAME_BYTES), names.filter(|name| name.len() <= MAX_NAME_BYTES));
        let close: Vec<_> = known.iter().filter(|known| known.has_name(near.unwrap_or(name))).collect();
        let caveat =
            if self.tree.root_node().has_error() { "Syntax errors in the file may hide it. " } else { "" };
        if known.is_empty() {
            format!("{caveat}The file has no definitions; use `file_edit`")
        } else if close.is_empty() {
            format!("{caveat}The file has:\n{}", list(known))
        } else {
            format!("{caveat}Did you mean:\n{}", list(close))
        }
    }
}

impl Definition<'_> {
    /// Where it begins, from 1.
    pub(crate) fn line(&self) -> usize {
        self.node.start_position().row + 1
    }

    fn has_name(&self, name: &str) -> bool {
        let dotted = |name: &str| format!(".{}", name.replace("::", "."));
        self.name == name
            || self.short_name.as_deref() == Some(name)
            || (!self.scope.is_empty() && dotted(&self.full_name()).ends_with(&dotted(name)))
    }
}

/// Models often write a language's keyword for the kind.
fn usual_kind(kind: &str) -> &str {
    match kind {
        "fn" | "func" | "def" => "function",
        "let" | "var" | "field" => "variable",
        "constant" => "const",
        "mod" | "namespace" => "module",
        "macro_rules" => "macro",
        other => other,
    }
}

fn list<'a, 't: 'a>(definitions: impl IntoIterator<Item = &'a Definition<'t>>) -> String {
    let mut definitions = definitions.into_iter();
    let mut lines: Vec<String> = (definitions.by_ref().take(MAX_LISTED))
        .map(|definition| {
            let (kind, name) = (definition.kinds.first().unwrap_or(&""), definition.full_name());
            format!("{kind} `{}`, line {}", prefix(&name, MAX_NAME_BYTES), definition.line())
        })
        .collect();
    lines.extend(Some(definitions.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")));
    lines.join("\n")
}
