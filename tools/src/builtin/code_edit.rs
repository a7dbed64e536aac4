//! `code_edit`: replaces a definition, or inserts code beside it.

use convoke_domain::text::prefix;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    ToolContext, ToolError,
    editing::{Edit, plain},
    syntax::{Operation, Source, brackets, is_clojure},
    workspace::Access,
};

pub(super) const NAME: &str = "code_edit";
pub(super) const DESCRIPTION: &str = "Replaces a definition, or inserts code beside it, in a Rust, Python, \
    JavaScript, TypeScript, Go or Clojure file that you have read. Comments, attributes and decorators above it \
    stay unless content has its own. Refuses to break the syntax.";

const MAX_QUOTED_BYTES: usize = 4000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    path: String,
    /// function, method, class, struct, enum, trait, impl, interface, type, const, variable, module, macro; or defn, defmethod...
    kind: String,
    /// Such as `push`, `Stack.push`, `Display for Stack` or `area :square`
    name: String,
    /// The whole new definition; empty to delete
    content: String,
    /// Default: replace
    operation: Option<Operation>,
    /// A line of the definition, if several match
    line: Option<usize>,
}

pub(super) fn run(
    access: &Access<'_>,
    caller: &ToolContext,
    arguments: Arguments,
) -> Result<String, ToolError> {
    let Arguments { path, kind, name, content, operation, line } = arguments;
    let operation = operation.unwrap_or_default();
    let edit = Edit::open(access, caller, &path)?;
    let text = edit.text();
    let source = Source::of_file(access, edit.path(), &text)?;
    let definition = source.find(&kind, &name, line)?;
    let content = plain(&content);
    let mended = is_clojure(edit.path()).then(|| brackets::mend(&content)).flatten();
    let edited = source.place(&definition, operation, mended.as_ref().unwrap_or(&content))?;
    source.parse(&edited)?.check_against(&source)?;
    let done = match operation {
        Operation::Replace if content.trim().is_empty() => "deleted",
        Operation::Replace => "replaced",
        Operation::InsertBefore => "inserted before",
        Operation::InsertAfter => "inserted after",
    };
    let saved =
        edit.save(&edited, &format!("{done} {kind} `{name}`, which was at line {}", definition.line()))?;
    let Some(mended) = mended else { return Ok(saved) };
    let (added, quoted) = (mended.len() - content.len(), prefix(&mended, MAX_QUOTED_BYTES));
    Ok(format!(
        "{saved} It lacked {added} closing bracket(s), which were added by its indentation:\n{quoted}"
    ))
}
