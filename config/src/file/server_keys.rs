//! The keys of `[mcp_servers.NAME]`.

use super::{keys::Section, permission_keys::confine, value::Value};
use crate::servers::ServerTable;

pub(super) const SERVER: Section<ServerTable> = Section {
    heading: "mcp_servers.NAME",
    keys: &[
        ("command", |t, v| v.name().map(|x| t.command = Some(x))),
        ("args", |t, v| v.items(|arg| arg.text().map(str::to_owned)).map(|x| for_command(t, v).args = x)),
        ("env", |t, v| v.variables().map(|x| for_command(t, v).env = x)),
        ("pass_env", |t, v| v.items(Value::variable).map(|x| for_command(t, v).pass_env = x)),
        ("confine", |t, v| confine(v).map(|x| for_command(t, v).confine = x)),
        ("url", |t, v| v.name().map(|x| t.url = Some(x))),
        ("api_key_env", |t, v| v.variable().map(|x| for_url(t, v).api_key_env = Some(x))),
        ("headers", |t, v| v.headers(Value::header_text).map(|x| for_url(t, v).headers = x)),
        ("headers_env", |t, v| v.headers(Value::variable).map(|x| for_url(t, v).headers_env = x)),
        ("timeout", |t, v| v.duration().map(|x| t.timeout = Some(x))),
        ("startup_timeout", |t, v| v.duration().map(|x| t.startup_timeout = Some(x))),
    ],
    required: &[],
    synonyms: &[
        ("env_vars", "pass_env"),
        ("extra_headers", "headers"),
        ("extra_headers_env", "headers_env"),
        ("bearer_token_env_var", "api_key_env"),
    ],
};

fn for_command<'t>(table: &'t mut ServerTable, value: &Value<'_>) -> &'t mut ServerTable {
    table.for_command = Some(value.key_span());
    table
}

fn for_url<'t>(table: &'t mut ServerTable, value: &Value<'_>) -> &'t mut ServerTable {
    table.for_url = Some(value.key_span());
    table
}
