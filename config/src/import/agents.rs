//! `:agents`.

use clojure_reader::edn::Edn;
use toml::{Table, Value};

use super::{
    Importer,
    fields::{Fields, items, put, unique},
};
use crate::{ConfigError, agents::tool_name_for, error::Result};

impl Importer<'_> {
    pub(super) fn agents(&mut self, top: &mut Fields<'_>) -> Result<Table> {
        let listed = top.read("agents", ("a vector of maps", "[{:id :my-agent …}]"), items)?;
        let mut agents = Table::new();
        for (index, edn) in listed.into_iter().flatten().enumerate() {
            let mut fields = Fields::of(edn, format!("agent number {}", index + 1))?;
            let id = fields.name("id")?.filter(|id| !agents.contains_key(id)).ok_or_else(|| {
                ConfigError::new(
                    format!("{} has no :id of its own", fields.path),
                    "give it one, such as :my-agent",
                )
            })?;
            fields.path = format!("agent :{id}");
            let agent = self.agent(&id, fields, &agents)?;
            agents.insert(id, agent.into());
        }
        if agents.values().any(|agent| agent.get("model").is_none()) {
            self.warn(match self.models.keys().collect::<Vec<_>>().as_slice() {
                [only] => {
                    format!("agents that name no model will use `{only}`, unless you set `default_model`")
                }
                _ => {
                    "agents that name no model need `default_model` or OPENAI_MODEL, since convoke does not \
                      choose a model by the keys that are set"
                        .to_owned()
                }
            });
        }
        Ok(agents)
    }

    fn agent(&mut self, id: &str, mut fields: Fields<'_>, earlier: &Table) -> Result<Table> {
        let mut agent = Table::new();
        let wanted = fields.name("name")?.unwrap_or_else(|| id.to_owned());
        let name = unique(&tool_name_for(&wanted), |name| {
            self.has_tool(name)
                || earlier.values().any(|other| other.get("name").and_then(Value::as_str) == Some(name))
        });
        if name != wanted {
            self.warn(format!(
                "{} is served as `{name}`, since `{wanted}` is taken or can't name a tool",
                fields.path
            ));
        }
        put(&mut agent, "name", Some(name));
        let description = fields.text("description")?.filter(|text| !text.trim().is_empty());
        if description.is_none() {
            self.warn(format!("{} has no :description, so its id stands for one", fields.path));
        }
        put(&mut agent, "description", description.or(Some(id)));
        put(&mut agent, "system_message", fields.text("system-message")?.or(Some("")));
        put(&mut agent, "model", self.model_reference(&mut fields)?);
        put(&mut agent, "context", self.context(&mut fields)?);
        let enabled = fields.names("enable-tools")?.map(|names| self.tools(&names, true));
        put(&mut agent, "enable_tools", enabled);
        let disabled = fields.names("disable-tools")?.map(|names| self.tools(&names, false));
        put(&mut agent, "disable_tools", disabled);
        put(&mut agent, "memory_size", fields.memory_size()?);
        put(&mut agent, "track_file_changes", fields.flag("track-file-changes")?);
        self.leave_out(fields);
        Ok(agent)
    }

    fn context(&mut self, fields: &mut Fields<'_>) -> Result<Option<Value>> {
        if let Some(Edn::Bool(_)) = fields.peek("context") {
            return Ok(fields.flag("context")?.map(Value::from));
        }
        let paths = fields.names("context")?;
        self.expect_paths(&fields.place("context"), paths.as_deref().unwrap_or_default());
        Ok(paths.map(Value::from))
    }
}
