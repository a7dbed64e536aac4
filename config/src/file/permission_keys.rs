//! The value of `confine`, which a tool and an MCP server share.

use std::path::PathBuf;

use convoke_domain::Permissions;

use super::{
    Text,
    keys::{Key, Section},
    value::Value,
};
use crate::error::Result;

const CONFINE: &[Key<Permissions>] = &[
    ("network", |t, v| v.flag().map(|x| t.network = x)),
    ("read", |t, v| v.names().map(|x| t.read = paths(x))),
    ("write", |t, v| v.names().map(|x| t.write = paths(x))),
];

pub(super) const TOOL_CONFINE: Section<Permissions> = Section {
    heading: "tools.NAME.confine",
    keys: CONFINE,
    required: &[],
    synonyms: &[("network_access", "network"), ("writable_roots", "write")],
};

pub(super) const SERVER_CONFINE: Section<Permissions> =
    Section { heading: "mcp_servers.NAME.confine", ..TOOL_CONFINE };

/// True, false, or a table of what a confined program may also reach.
pub(super) fn confine(value: &Value<'_>) -> Result<Permissions> {
    match value.flag() {
        Ok(true) => Ok(Permissions::confined()),
        Ok(false) => Ok(Permissions::unconfined()),
        Err(_) if value.is_table() => value.table_over(Permissions::confined(), &TOOL_CONFINE),
        Err(_) => Err(value.refuse(
            "must be true, false or a table",
            r#"write it like `confine = { network = true, write = ["~/.cargo"] }`"#,
        )),
    }
}

fn paths(written: Vec<Text>) -> Vec<PathBuf> {
    written.into_iter().map(|path| path.into_inner().into()).collect()
}
