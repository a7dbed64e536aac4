//! A configured agent, as `check` lists it.

use std::path::PathBuf;

use convoke::{Wards, tool::Permissions};
use convoke_config::{AgentConfig, Config, ModelConfig};
use convoke_domain::mcp;

use super::text;

const READING_TOOLS: [&str; 5] = ["read_file", "ls", "grep", "glob_files", "inspect_project"];
const WRITING_TOOLS: [&str; 4] = ["file_write", "file_edit", "code_edit", "code_replace"];

pub fn entry(config: &Config, agent: &AgentConfig, model: Option<&ModelConfig>) -> String {
    let facts = [
        ("model", model.map_or_else(|| "none; pass --model".to_owned(), describe)),
        ("tools", text::list(["done".to_owned()].into_iter().chain(agent.tools.clone()))),
        ("except", agent.except_tools.join(", ")),
        ("reaches", reach(config, agent).join(&format!("\n{:13}", ""))),
        ("delegates", agent.delegates.join(", ")),
        ("approval", agent.require_approval.join(", ")),
        ("wards", wards(&agent.wards)),
    ];
    let facts = facts.iter().filter(|(_, fact)| !fact.is_empty());
    let facts =
        facts.map(|(name, fact)| format!("\n  {} {}", text::faint(format!("{name:<10}")), text::clean(fact)));
    let title = text::strong(text::line(&agent.id, 80));
    format!("{title}: {}{}", text::line(&agent.description, 200), facts.collect::<String>())
}

/// A line for its file tools, and one for each program that it can run.
fn reach(config: &Config, agent: &AgentConfig) -> Vec<String> {
    let has = |tool: &&str| agent.tools.iter().any(|given| given == tool);
    let mut lines = Vec::new();
    if READING_TOOLS.iter().chain(&WRITING_TOOLS).any(has) {
        let verb = if WRITING_TOOLS.iter().any(has) { "read and write" } else { "read" };
        lines.push(format!("file tools: {verb} {}", paths(config, config.allowed_directories())));
    }
    let commands = config.commands().iter().map(|command| (command.spec.name.as_str(), &command.permissions));
    for (name, permissions) in
        [("bash", config.bash())].into_iter().chain(commands).filter(|(name, _)| has(name))
    {
        lines.push(format!("{name}: {}", program(config, permissions)));
    }
    for name in
        config.mcp_servers().filter(|name| agent.tools.iter().any(|tool| mcp::server_of(tool) == Some(name)))
    {
        let reach = config.server_permissions(name).map(|permissions| program(config, &permissions));
        lines.push(format!("MCP server {name}: {}", reach.as_deref().unwrap_or("whatever its URL offers")));
    }
    lines
}

fn program(config: &Config, permissions: &Permissions) -> String {
    let Permissions { is_confined, network, read, write, pass_env, .. } = permissions;
    let mut facts = Vec::new();
    if *is_confined {
        facts.push(format!(
            "confined; writes {}",
            paths(config, &[config.allowed_directories(), write].concat())
        ));
        facts.extend((!read.is_empty()).then(|| format!("also reads {}", paths(config, read))));
        facts.push(if *network { "has the network" } else { "no network" }.to_owned());
    } else {
        facts.push("not confined: all your files, and the network".to_owned());
    }
    facts.extend((!pass_env.is_empty()).then(|| format!("gets {}", pass_env.join(", "))));
    facts.join("; ")
}

fn paths(config: &Config, paths: &[PathBuf]) -> String {
    let shown = paths.iter().map(|path| match path.strip_prefix(config.directory()) {
        Ok(rest) if rest.as_os_str().is_empty() => ".".to_owned(),
        rest => rest.unwrap_or(path).display().to_string(),
    });
    if paths.is_empty() { "nothing".to_owned() } else { shown.collect::<Vec<_>>().join(", ") }
}

fn describe(ModelConfig { id, provider, settings, .. }: &ModelConfig) -> String {
    let at = if provider.base_url.is_empty() { String::new() } else { format!(" at {}", provider.base_url) };
    let price = settings
        .pricing()
        .map(|pricing| pricing.base_rates())
        .map(|price| format!("${} in and ${} out per million tokens", price.input, price.output));
    format!("{id} ({}{at}, {})", settings.name, price.as_deref().unwrap_or("no price"))
}

/// Each ward that is set, spelled as in the config. Going by their JSON, a new ward is listed with no change here.
fn wards(wards: &Wards) -> String {
    let mut all = serde_json::json!(wards);
    all["timeout"] = wards.timeout.map(|timeout| humantime::format_duration(timeout).to_string()).into();
    let set = all.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let set: Vec<String> = set.map(|(ward, value)| format!("{ward} = {value}")).collect();
    set.chunks(2).map(|line| line.join(", ")).collect::<Vec<_>>().join(&format!(",\n{:13}", ""))
}
