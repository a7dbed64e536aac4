//! Resolves a reference to a model.

use convoke_domain::{
    ModelSettings, ProviderSettings,
    text::{nearest, suggest},
};

use crate::{
    environment::Environment,
    error::{ConfigError, Result},
    file::{ModelTable, Tables, Text},
    providers::{Provider, Providers},
    source::Source,
};

/// The variable that takes the place of `default_model`.
const OVERRIDE: &str = "CONVOKE_MODEL";

/// A model that is ready to call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelConfig {
    /// Its id under `[models]`, or `PROVIDER/NAME`.
    pub id: String,
    /// Its provider, with the key.
    pub provider: ProviderSettings,
    /// How to ask it.
    pub settings: ModelSettings,
    /// References to the models that are tried when it has failed for good.
    pub fallback: Vec<String>,
    /// What its user should be told: that a key is set, but is held back from this server.
    pub warning: Option<String>,
}

/// A model whose key has not been looked up.
pub(crate) struct Model<'a> {
    pub id: String,
    pub provider: &'a Provider,
    pub settings: ModelSettings,
    pub fallback: Vec<String>,
}

/// Every model that can be named.
#[derive(Debug, Default)]
pub(crate) struct Models {
    providers: Providers,
    tables: Tables<ModelTable>,
    default: Option<String>,
}

impl Models {
    pub fn new(
        providers: Providers,
        tables: Tables<ModelTable>,
        default: Option<Text>,
        source: &Source,
    ) -> Result<Self> {
        for (_, ModelTable { provider, .. }) in &tables {
            providers.get(provider.get_ref()).map_err(|error| source.locate(provider.span(), error))?;
        }
        let models = Self { providers, tables, default: None };
        for (id, spare) in
            models.tables.iter().flat_map(|(id, table)| table.fallback.iter().map(move |spare| (id, spare)))
        {
            if models.checked(spare, source)? == *id.get_ref() {
                return Err(source.error(spare.span(), "a model can't be its own fallback", "name another"));
            }
        }
        let default = default.map(|reference| models.checked(&reference, source)).transpose()?;
        Ok(Self { default, ..models })
    }

    /// A reference in the file, once it is known to lead to a model.
    pub fn checked(&self, reference: &Text, source: &Source) -> Result<String> {
        let model =
            self.named(reference.get_ref()).map_err(|error| source.locate(reference.span(), error))?;
        Ok(model.id)
    }

    /// Whether the file or the environment mentions any model that could be the default.
    pub fn has_any(&self, env: &Environment) -> bool {
        let is_set = |name| env.get(name).is_some();
        self.default.is_some() || !self.tables.is_empty() || is_set(OVERRIDE) || is_set("OPENAI_MODEL")
    }

    /// The model that `reference` names, or else the default one.
    pub fn find(&self, reference: Option<&str>, env: &Environment) -> Result<Model<'_>> {
        let mut model = self.choose(reference, env)?;
        if let Some(provider) = model.provider.prices {
            model.settings = model.settings.with_catalogue(provider);
        }
        Ok(model)
    }

    fn choose(&self, reference: Option<&str>, env: &Environment) -> Result<Model<'_>> {
        let default = env.get(OVERRIDE).map(|setting| setting.bare()).or(self.default.as_deref());
        match (reference.or(default), self.tables.as_slice(), env.get("OPENAI_MODEL")) {
            (Some(reference), ..) => self.named(reference),
            (None, [(only, _)], _) => self.named(only.get_ref()),
            (None, _, Some(name)) => self.named(&format!("openai/{}", name.bare())),
            (None, [], None) => Err(ConfigError::new(
                "no model is chosen",
                "pass --model PROVIDER/NAME (such as openai/gpt-6-luna), or set CONVOKE_MODEL, \
                 OPENAI_MODEL, or `default_model` in convoke.toml",
            )),
            (None, _, None) => Err(ConfigError::new(
                "several models are configured, and none is chosen",
                format!("set `default_model`, or pass --model, to one of `{}`", self.ids().join("`, `")),
            )),
        }
    }

    fn named(&self, reference: &str) -> Result<Model<'_>> {
        let configured = self.tables.iter().find(|(id, _)| id.get_ref() == reference);
        let (provider, settings) = match (configured, reference.split_once('/')) {
            (Some((_, table)), _) => (table.provider.get_ref().as_str(), table.settings.clone()),
            (None, Some((provider, name))) if !name.trim().is_empty() => (provider, ModelSettings::new(name)),
            (None, _) => return Err(self.unknown(reference)),
        };
        let fallback = configured
            .iter()
            .flat_map(|(_, table)| &table.fallback)
            .map(|spare| spare.get_ref().clone())
            .collect();
        Ok(Model { id: reference.to_owned(), provider: self.providers.get(provider)?, settings, fallback })
    }

    fn unknown(&self, reference: &str) -> ConfigError {
        let provider = reference.trim_end_matches(['/', ' ']);
        let ids = self.ids();
        let fix = if nearest(reference, ids.iter().copied()).is_some() {
            suggest(reference, ids)
        } else if self.providers.get(provider).is_ok() {
            format!("that is a provider, so add the model's name: `{provider}/NAME`")
        } else if ids.is_empty() {
            format!("write PROVIDER/NAME, such as `openai/{reference}`")
        } else {
            format!("{}, or write PROVIDER/NAME", suggest(reference, ids))
        };
        ConfigError::new(format!("unknown model `{reference}`"), fix)
    }

    fn ids(&self) -> Vec<&str> {
        self.tables.iter().map(|(id, _)| id.get_ref().as_str()).collect()
    }
}
