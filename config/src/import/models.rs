//! `:models`, and the providers that they need.

use clojure_reader::edn::Edn;
use toml::{Table, Value};

use super::{
    Importer,
    fields::{Fields, name, put, unique},
};
use crate::{error::Result, providers::base_url, redact};

const EFFORTS: [&str; 4] = ["minimal", "low", "medium", "high"];

/// A clojure-mcp provider, and the built-in one that it becomes.
struct Vendor {
    theirs: &'static str,
    id: &'static str,
    key_variable: &'static str,
}

const VENDORS: [Vendor; 3] = [
    Vendor { theirs: "openai", id: "openai", key_variable: "OPENAI_API_KEY" },
    Vendor { theirs: "anthropic", id: "anthropic", key_variable: "ANTHROPIC_API_KEY" },
    Vendor { theirs: "google", id: "gemini", key_variable: "GEMINI_API_KEY" },
];

/// Text, or `[:env "NAME"]`.
enum Setting {
    Literal(String),
    Variable(String),
}

fn setting(fields: &mut Fields<'_>, key: &str) -> Result<Option<Setting>> {
    fields.read(key, ("text, or a variable", "[:env \"MY_VARIABLE\"]"), |edn| match edn {
        Edn::Vector(parts) => match parts.as_slice() {
            [Edn::Key(tag), variable] if tag == "env" => name(variable).filter(|name| is_variable(name)),
            _ => None,
        }
        .map(Setting::Variable),
        _ => name(edn).map(Setting::Literal),
    })
}

fn is_variable(name: &str) -> bool {
    redact::is_conventional_variable(&name.to_uppercase())
        && !redact::looks_secret(name)
        && !name.starts_with(|c: char| c.is_ascii_digit())
}

fn vendor(theirs: &str) -> Option<&'static Vendor> {
    VENDORS.iter().find(|vendor| vendor.theirs == theirs)
}

impl Importer<'_> {
    pub(super) fn define_models(&mut self, top: &mut Fields<'_>) -> Result<()> {
        for (id, mut fields) in top.maps("models")? {
            let (namespace, short) = id.split_once('/').unwrap_or(("", &id));
            let Some(vendor) = vendor(fields.name("provider")?.as_deref().unwrap_or(namespace)) else {
                self.warn(format!(
                    "{} is left out: its :provider is not :openai, :anthropic or :google",
                    fields.path
                ));
                continue;
            };
            let mut model = Table::new();
            put(&mut model, "provider", Some(self.provider(short, vendor, &mut fields)?));
            let name = match setting(&mut fields, "model-name")? {
                Some(name) => {
                    self.value(name, &fields.place("model-name")).unwrap_or_else(|placeholder| placeholder)
                }
                None => {
                    self.warn(format!("{} has no :model-name, so `{short}` is taken for it", fields.path));
                    if short.trim().is_empty() { id.clone() } else { short.to_owned() }
                }
            };
            put(&mut model, "name", Some(name));
            put(&mut model, "temperature", fields.number("temperature")?);
            put(&mut model, "max_tokens", fields.count("max-tokens", 1)?);
            put(&mut model, "reasoning", self.reasoning(&mut fields)?);
            put(&mut model, "extra_body", sampling(vendor, &mut fields)?);
            self.leave_out(fields);
            self.models.insert(id, model.into());
        }
        Ok(())
    }

    /// What the `:model` of an agent or a tool becomes.
    pub(super) fn model_reference(&mut self, fields: &mut Fields<'_>) -> Result<Option<String>> {
        let Some(model) = fields.name("model")? else { return Ok(None) };
        if self.models.contains_key(&model) {
            return Ok(Some(model));
        }
        let parts = model.split_once('/').filter(|(_, name)| !name.is_empty());
        let ours = parts.and_then(|(theirs, name)| Some(format!("{}/{name}", vendor(theirs)?.id)));
        self.warn(match &ours {
            Some(ours) => format!(
                ":{model} is not under :models, and convoke has no presets; check that `{ours}` ends with the \
                 provider's own name for it"
            ),
            None => format!("{} is left out: :{model} is not a model that could be imported", fields.place("model")),
        });
        Ok(ours)
    }

    /// The id of a built-in provider, or of a new one if the model has its own address, key or limits.
    fn provider(&mut self, model: &str, vendor: &Vendor, fields: &mut Fields<'_>) -> Result<String> {
        let plain = model.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let id = unique(&format!("{}-{plain}", vendor.id), |id| self.providers.contains_key(id));
        let url = setting(fields, "base-url")?.map(|url| self.url(url, &fields.place("base-url")));
        let key_variable = match setting(fields, "api-key")? {
            Some(Setting::Variable(name)) => name,
            Some(Setting::Literal(_)) => {
                let name = format!("{}_API_KEY", id.to_uppercase().replace('-', "_"));
                let name = if is_variable(&name) {
                    name
                } else {
                    format!("IMPORTED_{}_API_KEY", self.providers.len())
                };
                let place = fields.place("api-key");
                self.warn(format!(
                    "{place} is a key itself, and is not copied; set {name} in the environment or in .env"
                ));
                name
            }
            None => vendor.key_variable.to_owned(),
        };
        let mut own = Table::new();
        put(&mut own, "base_url", url);
        put(&mut own, "max_retries", fields.count("max-retries", 0)?);
        put(&mut own, "timeout", fields.count("timeout", 1)?.map(|milliseconds| format!("{milliseconds}ms")));
        if own.is_empty() && key_variable == vendor.key_variable {
            return Ok(vendor.id.to_owned());
        }
        let is_openai_itself = vendor.id == "openai" && !own.contains_key("base_url");
        put(&mut own, "kind", Some(if is_openai_itself { "openai-responses" } else { vendor.id }));
        put(&mut own, "api_key_env", Some(key_variable));
        self.providers.insert(id.clone(), own.into());
        Ok(id)
    }

    /// If the URL is unknown, an unreachable placeholder is used, so that the key is not sent to the vendor instead.
    fn url(&mut self, url: Setting, place: &str) -> String {
        let checked = self.value(url, place).map(|url| base_url(&url, place));
        if let Ok(Err(error)) = &checked {
            self.warn(format!("{error}; until then `base_url` is a placeholder"));
        }
        checked.ok().and_then(Result::ok).unwrap_or_else(|| "https://fill-this-in.invalid/v1".to_owned())
    }

    /// Its value now, or else a placeholder.
    fn value(&mut self, setting: Setting, place: &str) -> Result<String, String> {
        let variable = match setting {
            Setting::Literal(text) => return Ok(text),
            Setting::Variable(variable) => variable,
        };
        let value = self.env.get(&variable).map(|value| value.bare().to_owned());
        let value = value.filter(|value| !value.is_empty() && !redact::looks_secret(value));
        let written =
            if value.is_some() { "its present value was written" } else { "fill in the placeholder" };
        self.warn(format!(
            "{place} comes from {variable}, but only keys can come from variables here; {written}"
        ));
        value.ok_or_else(|| format!("fill-in-{variable}"))
    }

    fn reasoning(&mut self, fields: &mut Fields<'_>) -> Result<Option<Table>> {
        let Some(mut thinking) = fields.map("thinking")? else { return Ok(None) };
        let is_enabled = thinking.flag("enabled")?;
        if is_enabled == Some(false) {
            return Ok(None);
        }
        let effort = thinking.read("effort", (":low, :medium or :high", ":low"), |edn| {
            name(edn).filter(|effort| EFFORTS.contains(&effort.as_str()))
        })?;
        let mut reasoning = Table::new();
        put(&mut reasoning, "effort", effort);
        put(&mut reasoning, "budget_tokens", thinking.count("budget-tokens", 0)?);
        if reasoning.is_empty() && is_enabled.is_some() {
            self.warn(format!("{} sets no effort or budget, so the effort is medium", thinking.path));
            put(&mut reasoning, "effort", Some("medium"));
        }
        if [thinking.flag("return")?, thinking.flag("send")?].contains(&Some(false)) {
            self.warn(format!("{}: reasoning is always kept, and sent back to its provider", thinking.path));
        }
        self.leave_out(thinking);
        Ok(Some(reasoning).filter(|reasoning| !reasoning.is_empty()))
    }
}

/// The sampling settings that convoke has no key for, as `vendor`'s API spells them.
fn sampling(vendor: &Vendor, fields: &mut Fields<'_>) -> Result<Option<Table>> {
    let mut body = Table::new();
    let is_gemini = vendor.id == "gemini";
    put(&mut body, if is_gemini { "topP" } else { "top_p" }, fields.number("top-p")?);
    if vendor.id != "openai" {
        put(&mut body, if is_gemini { "topK" } else { "top_k" }, fields.count("top-k", 0)?);
    }
    let nested = |body| Table::from_iter([("generationConfig".to_owned(), Value::Table(body))]);
    Ok(Some(body).filter(|body| !body.is_empty()).map(|body| if is_gemini { nested(body) } else { body }))
}
