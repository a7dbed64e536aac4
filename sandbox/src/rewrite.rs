//! Makes scripts out of what models write. No rewrite moves code to another line.
//!
//! What does not parse is left as it is, for the interpreter to report.

use std::ops::{ControlFlow, Range};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

// Sound code takes the parser a few steps and readings a byte, but recovering from errors can take quadratic time.
// Its work is counted and not timed, so that a replay rewrites the same.
const MAX_STEPS_PER_BYTE: usize = 25;
const STEPS_PER_REPORT: usize = 100;
const MAX_READINGS_PER_BYTE: usize = 32;
const CHUNK_BYTES: usize = 256;

type Edit = (Range<usize>, String);

/// Turns top-level `const`, `let` and `class` into `var`, which a later run may declare again.
pub(crate) fn redeclarable(code: &str) -> String {
    let Some(tree) = parse(code) else { return code.to_owned() };
    let mut edits = Vec::new();
    for statement in parts(tree.root_node()) {
        match statement.kind() {
            "lexical_declaration" => edits.extend(as_var(statement, code).unwrap_or_default()),
            "class_declaration" => edits.extend(as_assignment(statement, code).unwrap_or_default()),
            _ => {}
        }
    }
    apply(code, edits)
}

fn as_var(declaration: Node<'_>, code: &str) -> Option<Vec<Edit>> {
    let keyword = declaration.child_by_field_name("kind")?;
    let mut edits = vec![(keyword.byte_range(), "var".to_owned())];
    let declarators = parts(declaration);
    for (place, declarator) in declarators.iter().enumerate() {
        // `var x` would keep the earlier value where `let x` starts afresh.
        if keyword.kind() == "let" && declarator.child_by_field_name("value").is_none() {
            // A value could run on into the next line, as a name alone can't.
            let is_open = place + 1 == declarators.len() && !text(declaration, code).ends_with(';');
            edits.push(insertion(declarator.end_byte(), if is_open { " = void 0;" } else { " = void 0" }));
        }
    }
    Some(edits)
}

fn as_assignment(class: Node<'_>, code: &str) -> Option<Vec<Edit>> {
    let (name, body) = (class.child_by_field_name("name")?, class.child_by_field_name("body")?);
    Some(vec![
        insertion(class.start_byte(), format!("var {} = ", text(name, code))),
        insertion(body.end_byte(), ";"),
    ])
}

/// For a script with a top-level `return`, two to run in turn. The first declares its variables and runs none of it.
/// The second runs it as a function's body, where `with` sends its assignments to those variables.
pub(crate) fn with_return(script: &str) -> (String, String) {
    let (mut edits, mut exports) = (Vec::new(), String::new());
    if let Some(tree) = parse(script) {
        edits.extend(returns(&tree).into_iter().filter_map(|statement| {
            let replacement = if parts(statement).is_empty() { "debugger" } else { "throw" };
            Some((statement.child(0)?.byte_range(), replacement.to_owned()))
        }));
        let functions = parts(tree.root_node()).into_iter().filter(|statement| {
            matches!(statement.kind(), "function_declaration" | "generator_function_declaration")
        });
        for name in functions.filter_map(|function| function.child_by_field_name("name")) {
            exports += &format!("globalThis.{0} = {0}; ", text(name, script));
        }
    }
    (
        format!("throw 0; {}", apply(script, edits)),
        format!("(async () => {{ with (globalThis) {{ {exports}{script}\n}} }})()"),
    )
}

/// The `return` statements outside any function, in order. It does not recurse, since code can nest to any depth.
fn returns(tree: &Tree) -> Vec<Node<'_>> {
    let (mut found, mut cursor) = (Vec::new(), tree.walk());
    loop {
        let node = cursor.node();
        if node.kind() == "return_statement" {
            found.push(node);
        }
        let is_function =
            node.kind().contains("function") || matches!(node.kind(), "method_definition" | "class_body");
        if !is_function && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return found;
            }
        }
    }
}

fn parse(code: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_javascript::LANGUAGE.into()).ok()?;
    let size = code.len().max(16 * CHUNK_BYTES);
    let mut reports = 0..size * MAX_STEPS_PER_BYTE / STEPS_PER_REPORT;
    let mut chunks = 0..size * MAX_READINGS_PER_BYTE / CHUNK_BYTES;
    let mut go_on =
        |_: &ParseState| reports.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()));
    let mut chunk_at = |offset, _| {
        let rest = chunks.next().and(code.as_bytes().get(offset..)).unwrap_or_default();
        &rest[..rest.len().min(CHUNK_BYTES)]
    };
    let tree = parser.parse_with_options(
        &mut chunk_at,
        None,
        Some(ParseOptions::new().progress_callback(&mut go_on)),
    );
    // Once the chunks ran out, the parser saw an early end.
    tree.filter(|_| !chunks.is_empty())
}

/// The named children of `node`, without comments.
fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|part| !part.is_extra()).collect()
}

fn text<'a>(node: Node<'_>, code: &'a str) -> &'a str {
    code.get(node.byte_range()).unwrap_or_default()
}

fn insertion(at: usize, text: impl Into<String>) -> Edit {
    (at..at, text.into())
}

/// The edits are in order, and don't overlap.
fn apply(code: &str, edits: Vec<Edit>) -> String {
    let mut result = String::with_capacity(code.len());
    let mut copied = 0;
    for (range, replacement) in edits {
        result += &code[copied..range.start];
        result += &replacement;
        copied = range.end;
    }
    result + &code[copied..]
}
