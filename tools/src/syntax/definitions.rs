//! What each language defines, and under which kinds and names.

use tree_sitter::Node;

use super::{Language, Source, one_line, parts};
use crate::ToolError;

/// Definitions nested deeper than this are not offered.
const MAX_NESTING: usize = 16;
const CLASS_LIKE: [&str; 4] = ["class", "impl", "trait", "interface"];

pub(crate) struct Definition<'t> {
    pub(super) node: Node<'t>,
    /// Its own kind first, then what else a model may call it.
    pub(super) kinds: Vec<&'t str>,
    pub(super) name: String,
    /// Names that it shares with others: an `impl`'s type, or a `defmethod`'s multimethod.
    pub(super) short_name: Option<String>,
    /// Such as `Stack.`, for a method of `Stack`.
    pub(super) scope: String,
}

impl<'t> Definition<'t> {
    fn new(node: Node<'t>, kinds: &[&'t str], name: &str) -> Self {
        Self { node, kinds: kinds.to_vec(), name: one_line(name), short_name: None, scope: String::new() }
    }

    pub(super) fn is(&self, kind: &str) -> bool {
        self.kinds.contains(&kind)
    }

    pub(super) fn full_name(&self) -> String {
        format!("{}{}", self.scope, self.name)
    }
}

impl Source<'_> {
    /// Every definition but local variables, in order.
    pub(super) fn definitions(&self) -> Result<Vec<Definition<'_>>, ToolError> {
        let mut found: Vec<Definition<'_>> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        self.walk(|node, ancestors| {
            open.retain(|&index| found[index].node.end_byte() > node.start_byte());
            let Some(mut definition) = self.definition(node, ancestors) else {
                return !matches!(node.kind(), "dis_expr" | "quoting_lit" | "syn_quoting_lit");
            };
            if let Some(owner) = open.last().map(|&index| &found[index]) {
                if owner.is("function") && definition.kinds.first() == Some(&"variable") {
                    return true;
                }
                if definition.is("function") && CLASS_LIKE.iter().any(|kind| owner.is(kind)) {
                    definition.kinds.insert(0, "method");
                }
                definition.scope =
                    format!("{}{}.", owner.scope, owner.short_name.as_ref().unwrap_or(&owner.name));
            }
            open.push(found.len());
            found.push(definition);
            open.len() < MAX_NESTING
        })?;
        Ok(found)
    }

    fn definition<'t>(&'t self, node: Node<'t>, ancestors: &[Node<'t>]) -> Option<Definition<'t>> {
        match self.language {
            _ if !node.is_named() => None,
            Language::Rust => self.rust(node),
            Language::Python => self.python(node, *ancestors.last()?),
            Language::JavaScript | Language::TypeScript | Language::Tsx => {
                self.script(node, *ancestors.last()?)
            }
            Language::Go => self.go(node, *ancestors.last()?),
            Language::Clojure => self.clojure(node),
        }
    }

    fn field(&self, node: Node<'_>, name: &str) -> Option<&str> {
        node.child_by_field_name(name).map(|child| self.text_of(child))
    }

    fn rust<'t>(&'t self, node: Node<'t>) -> Option<Definition<'t>> {
        let kinds: &[&str] = match node.kind() {
            "function_item" | "function_signature_item" => &["function"],
            "struct_item" => &["struct", "type"],
            "enum_item" => &["enum", "type"],
            "union_item" => &["union", "type"],
            "type_item" | "associated_type" => &["type"],
            "trait_item" => &["trait"],
            "const_item" => &["const", "variable"],
            "static_item" => &["static", "variable"],
            "mod_item" => &["module"],
            "macro_definition" => &["macro"],
            "impl_item" => {
                let target = bare_type(self.field(node, "type")?);
                let name = self
                    .field(node, "trait")
                    .map_or(target.to_owned(), |name| format!("{name} for {target}"));
                return Some(Definition {
                    short_name: Some(target.into()),
                    ..Definition::new(node, &["impl"], &name)
                });
            }
            _ => return None,
        };
        Some(Definition::new(node, kinds, self.field(node, "name")?))
    }

    fn python<'t>(&'t self, node: Node<'t>, parent: Node<'t>) -> Option<Definition<'t>> {
        let (kinds, field): (&[&str], _) = match node.kind() {
            "function_definition" => (&["function"], "name"),
            "class_definition" => (&["class"], "name"),
            "type_alias_statement" => (&["type"], "left"),
            "assignment" if parent.kind() != "assignment" => (&["variable", "const"], "left"),
            _ => return None,
        };
        Some(Definition::new(node, kinds, self.field(node, field)?))
    }

    fn script<'t>(&'t self, node: Node<'t>, parent: Node<'t>) -> Option<Definition<'t>> {
        let holds_function = || {
            let value = node.child_by_field_name("value");
            value.is_some_and(|value| value.kind().contains("function"))
        };
        let kinds: &[&str] = match node.kind() {
            "function_declaration" | "generator_function_declaration" | "function_signature" => &["function"],
            "method_definition" | "method_signature" | "abstract_method_signature" => &["method", "function"],
            "class_declaration" | "abstract_class_declaration" => &["class"],
            "interface_declaration" => &["interface", "type"],
            "type_alias_declaration" => &["type"],
            "enum_declaration" => &["enum", "type"],
            "internal_module" | "module" => &["module"],
            "variable_declarator" | "field_definition" | "public_field_definition" if holds_function() => {
                &["function", "variable", "const"]
            }
            "variable_declarator" | "field_definition" | "public_field_definition" => &["variable", "const"],
            _ => return None,
        };
        let name = self.field(node, "name").or_else(|| self.field(node, "property"))?;
        let is_sole = node.kind() == "variable_declarator" && parent.named_child_count() == 1;
        Some(Definition::new(if is_sole { parent } else { node }, kinds, name))
    }

    fn go<'t>(&'t self, node: Node<'t>, parent: Node<'t>) -> Option<Definition<'t>> {
        let kinds: &[&str] = match node.kind() {
            "function_declaration" => &["function"],
            "method_declaration" => &["method", "function"],
            "type_spec" | "type_alias" => match node.child_by_field_name("type")?.kind() {
                "struct_type" => &["struct", "type"],
                "interface_type" => &["interface", "type"],
                _ => &["type"],
            },
            "const_spec" => &["const", "variable"],
            "var_spec" => &["variable"],
            _ => return None,
        };
        // Outside a group in parentheses, the keyword belongs to the definition.
        let is_sole = !node.kind().ends_with("declaration")
            && parent.child(1) == Some(node)
            && parent.child_count() == 2;
        let mut definition =
            Definition::new(if is_sole { parent } else { node }, kinds, self.field(node, "name")?);
        if let Some(receiver) = node.child_by_field_name("receiver") {
            definition.scope = format!("{}.", bare_type(self.field(receiver.named_child(0)?, "type")?));
        }
        Some(definition)
    }

    fn clojure<'t>(&'t self, node: Node<'t>) -> Option<Definition<'t>> {
        let forms = if node.kind() == "list_lit" { parts(node) } else { return None };
        let head = self.field(*forms.first().filter(|form| form.kind() == "sym_lit")?, "name")?;
        let subject = *forms.get(1).filter(|form| matches!(form.kind(), "sym_lit" | "kwd_lit"))?;
        // A symbol's node includes the metadata before it.
        let name = self.text_of(subject).split_whitespace().next_back()?;
        let kinds: &[&str] = match head {
            "defn" | "defn-" => &[head, "defn", "function"],
            "def" | "defonce" => &[head, "variable", "const"],
            "defmacro" => &[head, "macro"],
            "defrecord" | "deftype" => &[head, "type"],
            "ns" => &[head, "module"],
            "defmethod" => {
                let full = format!("{name} {}", self.text_of(*forms.get(2)?));
                return Some(Definition {
                    short_name: Some(name.into()),
                    ..Definition::new(node, &[head, "method"], &full)
                });
            }
            _ if head.starts_with("def") || head.starts_with("extend-") || head == "fdef" => &[head],
            _ => return None,
        };
        Some(Definition::new(node, kinds, name))
    }
}

/// A type's name without its pointer or parameters.
fn bare_type(text: &str) -> &str {
    let text = text.trim_start_matches('*');
    text.split(['<', '[']).next().filter(|name| !name.is_empty()).unwrap_or(text)
}
