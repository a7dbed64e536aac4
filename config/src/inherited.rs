//! Which variables are secrets, and so what a process that convoke starts may see of the environment.

use std::path::Path;

use convoke_domain::{DatabaseUrl, Redactor, secrets};

use crate::environment::Environment;

const TOKEN: &str = "CONVOKE_TOKEN";
const LOOM: &str = "CONVOKE_LOOM";
const LOOM_PASSWORD: &str = "PGPASSWORD";
const NATS: &str = "CONVOKE_NATS";
/// A shorter value is a stand-in such as `none`, which other variables may hold by chance.
const MIN_SECRET_BYTES: usize = 8;

fn is_headers(name: &str) -> bool {
    name.starts_with("OTEL_EXPORTER_OTLP") && name.ends_with("_HEADERS")
}

fn is_secret(name: &str, key_variables: &[String]) -> bool {
    name == TOKEN || name == LOOM_PASSWORD || is_headers(name) || key_variables.iter().any(|key| key == name)
}

fn password_in(loom: &str) -> Option<&str> {
    DatabaseUrl::given_as(Path::new(loom))?.written_password()
}

/// The passwords or tokens in a list of NATS servers.
fn logins_in(servers: &str) -> impl Iterator<Item = &str> {
    let logins = servers.split(',').filter_map(|url| Some(url.rsplit_once('@')?.0));
    logins
        .map(|login| login.split_once("://").map_or(login, |(_, login)| login))
        .map(|login| login.split_once(':').map_or(login, |(_, password)| password))
}

/// Every value of `key_variables` and of convoke's own secrets, those that another setting overrides too.
fn configured<'a>(env: &'a Environment, key_variables: &[String]) -> Vec<&'a str> {
    let mut secrets = Vec::new();
    for name in env.names().filter(|name| is_secret(name, key_variables)) {
        for value in env.settings(name).map(|setting| setting.bare()) {
            secrets.push(value);
            // The credential in `Bearer KEY`, or in `a=KEY,b=Bearer%20KEY`.
            let credentials = value.split(',').filter_map(|part| {
                let part = if is_headers(name) { part.split_once('=')?.1 } else { part };
                part.split_whitespace().last()?.rsplit("%20").next()
            });
            secrets.extend(credentials.filter(|credential| credential.len() >= MIN_SECRET_BYTES));
        }
    }
    secrets.extend(env.settings(LOOM).filter_map(|setting| password_in(setting.value)));
    secrets.extend(env.settings(NATS).flat_map(|setting| logins_in(setting.value)));
    secrets.retain(|secret| !secret.is_empty());
    secrets
}

/// The secrets to redact from the environment and the `.env` files.
pub(crate) fn secrets(env: &Environment, key_variables: &[String]) -> Vec<String> {
    let found = env.all().flat_map(|(name, setting)| match setting.file {
        Some(_) => secrets::in_private_variable(name, setting.bare()),
        None => secrets::in_variable(name, setting.bare()),
    });
    let found = found.chain(env.other_secrets.iter().cloned());
    configured(env, key_variables).into_iter().map(str::to_owned).chain(found).collect()
}

/// The real environment, less the variables that are secrets or hold one.
pub(crate) fn variables(env: &Environment, key_variables: &[String]) -> Vec<(String, String)> {
    let (keys, redactor) = (configured(env, key_variables), Redactor::new(secrets(env, key_variables)));
    let is_withheld = |name: &str, value: &str| {
        is_secret(name, key_variables)
            || secrets::is_secret_variable(name, value)
            || (name == LOOM && password_in(value).is_some())
            || (name == NATS && logins_in(value).next().is_some())
            || keys.contains(&value.trim())
            || redactor.redact(value) != value
    };
    // No program works without these, and a weak password can also be the name of a folder.
    let is_kept = |name: &str, value: &str| matches!(name, "PATH" | "HOME") || !is_withheld(name, value);
    env.real().filter(|(name, value)| is_kept(name, value)).map(|(n, v)| (n.clone(), v.clone())).collect()
}
