//! A configured agent, as `check` lists it.

use std::{collections::VecDeque, path::PathBuf};

use convoke::{
    Agent, WardRequest, Wards,
    config::{AgentConfig, Config, ModelConfig},
    tool::Permissions,
    tool::{CLOJURE_EVAL, SKILL, server_of},
};
use serde_json::{Map, Value};

use super::text;

const READING_TOOLS: [&str; 5] = ["read_file", "ls", "grep", "glob_files", "inspect_project"];
const WRITING_TOOLS: [&str; 4] = ["file_write", "file_edit", "code_edit", "code_replace"];
/// Agents that can call each other have more chains of leads than anyone would read.
const MAX_CHAINS: usize = 12;

pub fn entry(
    config: &Config,
    agent: &AgentConfig,
    model: Option<&ModelConfig>,
    prepared: Option<&Agent>,
) -> String {
    let facts = [
        ("model", model.map_or_else(|| "none; pass --model".to_owned(), describe)),
        ("tools", text::list(["done".to_owned()].into_iter().chain(agent.tools.clone()))),
        ("except", agent.except_tools.join(", ")),
        ("skills", skills(config, agent, prepared)),
        ("reaches", reach(config, agent).join(&format!("\n{:13}", ""))),
        ("delegates", agent.delegates.join(", ")),
        ("approval", agent.require_approval.join(", ")),
        ("wards", in_pairs(spelled(&agent.wards).iter())),
        ("under", under_leads(config, agent).join(&format!("\n{:13}", ""))),
    ];
    let facts = facts.iter().filter(|(_, fact)| !fact.is_empty());
    let facts =
        facts.map(|(name, fact)| format!("\n  {} {}", text::faint(format!("{name:<10}")), text::clean(fact)));
    let title = text::strong(text::line(&agent.id, 80));
    format!("{title}: {}{}", text::line(&agent.description, 200), facts.collect::<String>())
}

/// The names of its skills; or their folders, if it can't be prepared.
fn skills(config: &Config, agent: &AgentConfig, prepared: Option<&Agent>) -> String {
    if agent.skills.is_empty() {
        return String::new();
    }
    let mut tools = prepared.into_iter().flat_map(Agent::prepared_tools).map(|tool| tool.spec());
    let tool = tools.find(|tool| tool.name == SKILL);
    match tool.and_then(|tool| tool.parameters["properties"]["name"]["enum"].as_array()) {
        Some(names) => names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "),
        None => format!("from {}", paths(config, &agent.skills)),
    }
}

/// For each chain of leads that can call `agent`, the wards that it gets there and that are not its own.
fn under_leads(config: &Config, agent: &AgentConfig) -> Vec<String> {
    let own = spelled(&agent.wards);
    let mut lines = Vec::new();
    let mut chains = VecDeque::from([vec![agent]]);
    while let Some(chain) = chains.pop_front() {
        for lead in config.agents().filter(|lead| lead.delegates.contains(&chain[0].id)) {
            // An agent may call itself, but a longer circle says nothing new.
            if chain[..chain.len() - 1].iter().any(|below| below.id == lead.id) {
                continue;
            }
            if lines.len() == MAX_CHAINS {
                return [lines, vec!["and more".to_owned()]].concat();
            }
            let child = |above: Wards, below: &&AgentConfig| {
                (above.max_depth > 0).then(|| above.for_child(Some(below.wards), &WardRequest::default()))
            };
            let leads = [lead].into_iter().chain(chain[..chain.len() - 1].iter().copied());
            let leads = leads.map(|lead| lead.id.as_str()).collect::<Vec<_>>().join(" > ");
            let Some(wards) = chain.iter().try_fold(lead.wards, child) else {
                lines.push(format!("{leads}: never called, for lack of max_depth"));
                continue;
            };
            let gets = spelled(&wards);
            let changed = in_pairs(gets.iter().filter(|(ward, value)| own.get(*ward) != Some(*value)));
            lines.push(format!("{leads}: {}", if changed.is_empty() { "the same wards" } else { &changed }));
            chains.push_back([vec![lead], chain.clone()].concat());
        }
    }
    lines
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
    if has(&CLOJURE_EVAL) && config.commands().iter().all(|tool| tool.spec.name != CLOJURE_EVAL) {
        let port =
            config.repl().port.map_or("the port in .nrepl-port".to_owned(), |port| format!("port {port}"));
        lines.push(format!("{}: not confined: all that the REPL on {port} can", CLOJURE_EVAL));
    }
    for name in
        config.mcp_servers().filter(|name| agent.tools.iter().any(|tool| server_of(tool) == Some(name)))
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
fn spelled(wards: &Wards) -> Map<String, Value> {
    let mut all = serde_json::json!(wards);
    all["timeout"] = wards.timeout.map(|timeout| humantime::format_duration(timeout).to_string()).into();
    let set = all.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    set.map(|(ward, value)| (ward.clone(), value.clone())).collect()
}

fn in_pairs<'a>(wards: impl Iterator<Item = (&'a String, &'a Value)>) -> String {
    let set: Vec<String> = wards.map(|(ward, value)| format!("{ward} = {value}")).collect();
    set.chunks(2).map(|line| line.join(", ")).collect::<Vec<_>>().join(&format!(",\n{:13}", ""))
}
