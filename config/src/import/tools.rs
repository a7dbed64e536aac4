//! Tools' names, their settings, and which of them are served.

use convoke_domain::controls::{CLOJURE_EVAL, DISPATCH_AGENT, SPECIALISTS};
use toml::Table;

use super::{
    Importer,
    fields::{Fields, put},
};
use crate::error::Result;

const ALL: &str = "all";
/// A tool's name in clojure-mcp, its name here, and how it differs.
const RENAMED: [(&str, &str, Option<&str>); 4] = [
    ("LS", "ls", None),
    ("clojure_inspect_project", "inspect_project", Some("reads manifests, and asks no REPL")),
    ("clojure_edit", "code_edit", Some("adds missing closing brackets, but does not format code")),
    (
        "clojure_edit_replace_sexp",
        "code_replace",
        Some("refuses broken syntax, and neither repairs nor formats it"),
    ),
];
/// `convoke mcp` serves these only when told to.
const SERVED_ON_REQUEST: [&str; 2] = ["bash", CLOJURE_EVAL];

impl Importer<'_> {
    /// Our names for `names`. How a tool differs matters only where it `is_used`.
    pub(super) fn tools(&mut self, names: &[String], is_used: bool) -> Vec<String> {
        let mut tools = Vec::new();
        for name in names {
            let plain = name.replace('-', "_");
            let renamed = RENAMED.iter().find(|(theirs, ..)| *theirs == plain);
            let ours = renamed.map_or(plain, |(_, ours, _)| (*ours).to_owned());
            if ours != ALL && !self.has_tool(&ours) {
                self.warn(format!("the tool :{name} is left out: it has no counterpart"));
                continue;
            }
            match renamed.filter(|_| is_used) {
                Some((theirs, _, Some(how))) => self.warn(format!("{theirs} becomes `{ours}`, which {how}")),
                _ if is_used && ours == ALL => self.warn(
                    "`all` is convoke's tools: it includes `call_agent`, and its `eval` runs JavaScript"
                        .to_owned(),
                ),
                _ => {}
            }
            // Their `all` includes the REPL, and ours does not.
            let repl = (ours == ALL).then(|| CLOJURE_EVAL.to_owned());
            for tool in [ours].into_iter().chain(repl) {
                if !tools.contains(&tool) {
                    tools.push(tool);
                }
            }
        }
        tools
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        name == CLOJURE_EVAL || self.known_tools.contains(&name)
    }

    /// `[tools]`, from `:tools-config`.
    pub(super) fn tool_settings(&mut self, top: &mut Fields<'_>) -> Result<Table> {
        let mut tools = Table::new();
        for (name, mut fields) in top.maps("tools-config")? {
            let (name, mut settings) = (name.replace('-', "_"), Table::new());
            if SPECIALISTS.contains(&name.as_str()) {
                put(&mut settings, "model", self.model_reference(&mut fields)?);
            }
            if name == DISPATCH_AGENT {
                put(&mut settings, "memory_size", fields.memory_size()?);
            }
            put(&mut tools, &name, Some(settings).filter(|settings| !settings.is_empty()));
            self.leave_out(fields);
        }
        Ok(tools)
    }

    /// `[mcp]`, from the top level's `:enable-tools` and `:disable-tools`.
    pub(super) fn served_tools(&mut self, top: &mut Fields<'_>) -> Result<Table> {
        let enabled = top.names("enable-tools")?.map(|names| self.tools(&names, true));
        let disabled = top.names("disable-tools")?.map(|names| self.tools(&names, false)).unwrap_or_default();
        let is_in = |names: &[String], tool: &str| names.iter().any(|name| name == tool || name == ALL);
        let is_served = |tool: &&str| {
            self.has_tool(tool)
                && enabled.as_deref().is_some_and(|enabled| is_in(enabled, tool))
                && !is_in(&disabled, tool)
        };
        let served: Vec<&str> = SERVED_ON_REQUEST.into_iter().filter(is_served).collect();
        if enabled.is_some() || disabled.iter().any(|tool| !SERVED_ON_REQUEST.contains(&tool.as_str())) {
            self.warn(
                "the top level's :enable-tools and :disable-tools carry over only for `bash` and `clojure_eval`: `convoke \
                 mcp` serves every agent, and the tools that write files"
                    .to_owned(),
            );
        }
        self.warn(
            "`convoke mcp` serves `bash` and `clojure_eval` only if [mcp] `enable_tools` names them, and the tools that \
             read files only if MCP_READ_TOOLS is true"
                .to_owned(),
        );
        let mut mcp = Table::new();
        put(&mut mcp, "enable_tools", Some(served).filter(|served| !served.is_empty()));
        Ok(mcp)
    }
}
