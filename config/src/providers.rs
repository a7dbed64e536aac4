//! Providers, built in and configured, and the rules on where a key may go.

use convoke_domain::{ProviderKind, ProviderSettings, text::suggest};
use url::Url;

use crate::{
    environment::{Environment, Variable},
    error::{ConfigError, Result},
    file::{ProviderTable, Tables, Text},
    redact,
    source::Source,
};

#[derive(Debug)]
struct BuiltIn {
    id: &'static str,
    kind: ProviderKind,
    base_url: &'static str,
    base_url_env: Option<&'static str>,
    api_key_env: Option<&'static str>,
    max_concurrency: Option<u32>,
    /// Its id in the price catalogue.
    prices: Option<&'static str>,
}

const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        id: "openai",
        kind: ProviderKind::OpenAi,
        base_url: "https://api.openai.com/v1",
        base_url_env: Some("OPENAI_BASE_URL"),
        api_key_env: Some("OPENAI_API_KEY"),
        max_concurrency: None,
        prices: Some("openai"),
    },
    BuiltIn {
        id: "anthropic",
        kind: ProviderKind::Anthropic,
        base_url: "https://api.anthropic.com/v1",
        base_url_env: None,
        api_key_env: Some("ANTHROPIC_API_KEY"),
        max_concurrency: None,
        prices: Some("anthropic"),
    },
    BuiltIn {
        id: "gemini",
        kind: ProviderKind::Gemini,
        base_url: "https://generativelanguage.googleapis.com/v1beta",
        base_url_env: None,
        api_key_env: Some("GEMINI_API_KEY"),
        max_concurrency: None,
        prices: Some("google"),
    },
    BuiltIn {
        id: "openrouter",
        kind: ProviderKind::OpenRouter,
        base_url: "https://openrouter.ai/api/v1",
        base_url_env: None,
        api_key_env: Some("OPENROUTER_API_KEY"),
        max_concurrency: None,
        prices: Some("openrouter"),
    },
    BuiltIn {
        id: "ollama",
        kind: ProviderKind::OpenAi,
        base_url: "http://localhost:11434/v1",
        base_url_env: None,
        api_key_env: None,
        max_concurrency: Some(4),
        prices: None,
    },
];

/// A provider, before the environment has been asked for its key and URL.
#[derive(Debug)]
pub(crate) struct Provider {
    settings: ProviderSettings,
    built_in: Option<&'static BuiltIn>,
    /// The variable that may replace the base URL.
    base_url_env: Option<&'static str>,
    /// The key's variable, where the file names one.
    api_key_env: Option<Text>,
    /// Each header, and the variable that holds its value.
    extra_headers_env: Vec<(String, Text)>,
    /// Whether its wire format is left to depend on its URL.
    follows_url: bool,
    /// The provider in the price catalogue whose prices its models have.
    pub prices: Option<&'static str>,
}

/// Every provider that a model may name.
#[derive(Debug)]
pub(crate) struct Providers(Vec<Provider>);

impl Default for Providers {
    fn default() -> Self {
        Self(BUILT_IN.iter().map(Provider::built_in).collect())
    }
}

impl Providers {
    pub fn new(tables: Tables<ProviderTable>, source: &Source) -> Result<Self> {
        let mut all = Self::default();
        for (id, table) in tables {
            all.0.retain(|provider| provider.settings.id != *id.get_ref());
            all.0.push(Provider::configured(&id, table, source)?);
        }
        Ok(all)
    }

    /// Every variable that holds a key or a header, for a provider that is used or not.
    pub fn key_variables(&self) -> Vec<String> {
        let built_in = BUILT_IN.iter().filter_map(|built_in| built_in.api_key_env).map(str::to_owned);
        let named = self.0.iter().flat_map(|provider| {
            provider.api_key_env.iter().chain(provider.extra_headers_env.iter().map(|(_, name)| name))
        });
        built_in.chain(named.map(|name| name.get_ref().clone())).collect()
    }

    pub fn get(&self, id: &str) -> Result<&Provider> {
        self.0.iter().find(|provider| provider.settings.id == id).ok_or_else(|| {
            let known = self.0.iter().map(|provider| provider.settings.id.as_str());
            ConfigError::new(format!("unknown provider `{id}`"), suggest(id, known))
        })
    }
}

impl Provider {
    fn built_in(built_in: &'static BuiltIn) -> Self {
        let mut settings = ProviderSettings::new(built_in.id, built_in.kind, built_in.base_url);
        settings.max_concurrency = built_in.max_concurrency.unwrap_or(settings.max_concurrency);
        Self {
            settings,
            built_in: Some(built_in),
            base_url_env: built_in.base_url_env,
            api_key_env: None,
            extra_headers_env: Vec::new(),
            follows_url: built_in.id == "openai",
            prices: built_in.prices,
        }
    }

    fn configured(name: &Text, table: ProviderTable, source: &Source) -> Result<Self> {
        let id = name.get_ref().as_str();
        let scripted = table.kind == Some(ProviderKind::Scripted);
        let built_in = BUILT_IN.iter().find(|built_in| built_in.id == id && !scripted);
        let kind = table.kind.or(built_in.map(|built_in| built_in.kind)).unwrap_or(ProviderKind::OpenAi);
        // These kinds have one usual URL, so it need not be written. Its key still must be named.
        let home = BUILT_IN.iter().find(|home| match kind {
            ProviderKind::OpenAi => false,
            ProviderKind::OpenAiResponses => home.id == "openai",
            _ => home.kind == kind,
        });
        if id.contains('/') {
            return Err(source.error(name.span(), "a provider's id can't hold a /", "use - in its place"));
        }
        if let Some(version) = table.api_version.as_ref().filter(|_| kind != ProviderKind::Azure) {
            return Err(source.error(
                version.span(),
                "only Azure takes an `api_version`",
                "remove it, or set `kind = \"azure\"`",
            ));
        }
        if scripted && let Some(unused) = table.base_url.as_ref().or(table.api_key_env.as_ref()) {
            let problem = "a scripted provider calls no server, so this has no effect";
            return Err(source.error(unused.span(), problem, "remove it, or set `kind = \"openai\"`"));
        }
        if !scripted && built_in.or(home).is_none() && table.base_url.is_none() {
            let ids = BUILT_IN.iter().map(|built_in| built_in.id);
            let fix = format!(
                "add a line such as `base_url = \"http://127.0.0.1:8080/v1\"`, or to adjust a built-in provider, {}",
                suggest(id, ids)
            );
            return Err(source.error(name.span(), format!("provider `{id}` has no `base_url`"), fix));
        }

        let blank = || Self {
            settings: ProviderSettings::new(id, kind, home.map_or("", |home| home.base_url)),
            built_in,
            base_url_env: None,
            api_key_env: None,
            extra_headers_env: Vec::new(),
            follows_url: false,
            prices: home.filter(|_| table.base_url.is_none()).and_then(|home| home.prices),
        };
        let mut provider = built_in.map_or_else(blank, Self::built_in);
        let settings = &mut provider.settings;
        settings.limits = table.limits;
        settings.kind = kind;
        settings.stall_timeout = table.stall_timeout.unwrap_or(settings.stall_timeout);
        settings.batch_poll = table.batch_poll;
        settings.stream = table.stream.unwrap_or(settings.stream);
        settings.api_version = table.api_version.map(Text::into_inner);
        settings.extra_headers =
            table.extra_headers.into_iter().map(|(name, value)| (name, value.into_inner().into())).collect();
        settings.fronts_openai = table.fronts_openai;
        settings.max_concurrency = table.max_concurrency.unwrap_or(settings.max_concurrency);
        settings.max_retries = table.max_retries.unwrap_or(settings.max_retries);
        settings.outage_patience = table.outage_patience.unwrap_or(settings.outage_patience);
        settings.timeout = table.timeout.unwrap_or(settings.timeout);
        if let Some(url) = table.base_url {
            settings.base_url = url.into_inner();
            provider.base_url_env = None;
        }
        provider.api_key_env = table.api_key_env;
        provider.extra_headers_env = table.extra_headers_env;
        provider.prices = table.prices.unwrap_or(provider.prices);
        provider.follows_url &= table.kind.is_none();
        Ok(provider)
    }

    /// Its settings with its URL and key, and a warning if a key was held back.
    pub fn resolve(&self, env: &Environment, source: &Source) -> Result<(ProviderSettings, Option<String>)> {
        let mut settings = self.without_key(env)?;
        let has_default_url = self.has_default_url(&settings);
        let url_override = self.url_override(env).filter(|_| !has_default_url);
        // A key never goes to a server that was named by a source less trusted than its own.
        let may_go = |key: &Variable| url_override.is_none_or(|(_, url)| key.distance >= url.distance);
        for (header, variable) in &self.extra_headers_env {
            let missing =
                || source.locate(variable.span(), missing_key(&self.settings.id, variable.get_ref()));
            let value = env.settings(variable.get_ref()).find(may_go).ok_or_else(missing)?;
            settings.extra_headers.push((header.clone(), value.bare().into()));
        }
        let named = self.api_key_env.as_ref().map(|name| name.get_ref().as_str());
        let Some(name) = named.or(self.built_in.and_then(|built_in| built_in.api_key_env)) else {
            return Ok((settings, None));
        };

        if let Some(key) = env.settings(name).find(may_go) {
            settings.api_key_env = Some(name.to_owned());
            return Ok((settings.with_api_key(api_key(name, key)?), None));
        }

        let withheld = env.get(name).zip(url_override).map(|(key, (url_name, url))| {
            ConfigError::new(
                format!(
                    "{name} in {} is not sent to a server that only {} names",
                    key.origin(),
                    url.origin()
                ),
                format!("if that server needs it, set {name} and {url_name} in the same place"),
            )
        });
        if named.is_none() && !has_default_url {
            return Ok((settings, withheld.map(|warning| warning.to_string())));
        }
        let error = withheld.unwrap_or_else(|| missing_key(&settings.id, name));
        Err(match &self.api_key_env {
            Some(named) => source.locate(named.span(), error),
            None => error,
        })
    }

    /// Its settings, at the address that the environment gives it.
    pub fn without_key(&self, env: &Environment) -> Result<ProviderSettings> {
        let mut settings = self.settings.clone();
        if let Some((name, url)) = self.url_override(env) {
            settings.base_url = base_url(url.bare(), &format!("{name} in {}", url.origin()))?;
        }
        if self.follows_url && self.has_default_url(&settings) {
            settings.kind = ProviderKind::OpenAiResponses;
        }
        Ok(settings)
    }

    fn has_default_url(&self, settings: &ProviderSettings) -> bool {
        self.built_in.is_some_and(|built_in| same_server(built_in.base_url, &settings.base_url))
    }

    fn url_override<'a>(&self, env: &'a Environment) -> Option<(&'static str, Variable<'a>)> {
        self.base_url_env.and_then(|name| Some((name, env.get(name)?)))
    }
}

fn missing_key(provider: &str, name: &str) -> ConfigError {
    let name =
        if redact::is_conventional_variable(name) { name } else { "the variable that `api_key_env` names" };
    ConfigError::new(
        format!("provider `{provider}` needs a key, and {name} is not set"),
        "set it in the environment, or in a .env file",
    )
}

fn api_key<'a>(name: &str, variable: Variable<'a>) -> Result<&'a str> {
    let key = variable.bare();
    let (fault, fix) = if key.starts_with("${") {
        ("refers to another variable", "write the key itself, since values are not expanded")
    } else if key.is_empty() || !key.chars().all(|c| c.is_ascii_graphic()) {
        ("is not a key, which is one word of ASCII", "paste the key again, with nothing around it")
    } else {
        return Ok(key);
    };
    Err(ConfigError::new(format!("{name} in {} {fault}", variable.origin()), fix))
}

fn same_server(one: &str, other: &str) -> bool {
    matches!((Url::parse(one), Url::parse(other)), (Ok(one), Ok(other)) if one.origin() == other.origin())
}

/// `text` as a base URL with no final slash. An error names `subject`, and never repeats the text.
pub(crate) fn base_url(text: &str, subject: &str) -> Result<String> {
    let refuse = |fault: &str, fix: &str| ConfigError::new(format!("{subject} {fault}"), fix);
    let example = "write it like http://127.0.0.1:8080/v1";
    if text.contains("${") {
        return Err(refuse("refers to a variable", "write the URL itself, since values are not expanded"));
    }
    let url = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            return Err(refuse("must start with http:// or https://", example));
        }
        Err(why) => return Err(refuse(&format!("is not a URL ({why})"), example)),
    };
    // URLs appear in errors and traces, so they may not carry secrets.
    if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some() {
        return Err(refuse(
            "can't hold a user, a password, a ?query or a #fragment",
            "remove that part; a key goes in the variable that `api_key_env` names",
        ));
    }
    let url = url.as_str().trim_end_matches('/');
    if let Some(route) =
        ["/chat/completions", "/responses", "/messages"].iter().find(|route| url.ends_with(*route))
    {
        return Err(refuse("must end with the API's version, such as /v1", &format!("remove {route}")));
    }
    Ok(url.to_owned())
}
