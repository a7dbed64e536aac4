//! Variables that hold secrets, and the texts in them that are to be redacted.
//!
//! Withholding a variable by mistake costs a line of `pass_env`. Redacting a common word by mistake garbles
//! prompts. So a variable is withheld on less evidence than its value is redacted on.

use std::sync::LazyLock;

use regex::Regex;

use super::values::{is_dictionary_word, is_generated, is_oddly_cased, is_path, is_word_or_number};
use crate::redact::{SHORTEST_SECRET, has_key_shape};

/// Anywhere in a name.
const SECRET_PARTS: [&str; 12] = [
    "ACCESS_KEY",
    "APIKEY",
    "API_KEY",
    "BW_SESSION",
    "CREDENTIAL",
    "OP_SESSION",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATE_KEY",
    "SECRET",
    "_PWD",
];
/// As a word of a name. These also name things that are no secret, such as `SORT_KEY`.
const DOUBTFUL_WORDS: [&str; 6] = ["COOKIE", "DSN", "KEYS", "PAT", "SALT", "WEBHOOK"];
/// Unlike `DBPASS`, these name no password.
const OTHER_PASSES: [&str; 3] = ["ASKPASS", "BYPASS", "COMPASS"];
/// As the last word of a name, whose value is then a setting.
const SETTING_WORDS: &str = "ADDRESS AGENT BRANCH BUCKET CONFIG DATABASE DEPLOYMENT DIR DOMAIN EMAIL ENDPOINT ENV \
    ENVIRONMENT FILE FORMAT HEADER HOME HOST ID IMAGE LANG LEVEL LOCALE LOG LOOM MODE MODEL MODULE NAME NATS ORIGINS \
    PATH PORT PREFIX PROFILE PROJECT PROVIDER REGION REPO TAG TIMEZONE TYPE TZ URI URL USER USERNAME VERSION ZONE \
    COMMIT EXPIRY LENGTH LIFETIME REVISION SECONDS SHA TIMEOUT TTL";
/// Lower-case words under a doubtful name are a secret from this length on.
const SHORTEST_PASSPHRASE: usize = 16;

/// A password or a token in a URL, a connection string or a header. Whichever group matches is the secret.
static EMBEDDED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?xi-u)
          :// [[:graph:]--[/:@]]* : ( [[:graph:]--[/,]]+ ) @
        | :// [\w.-]* : ( [a-z] [[:graph:]--[,@]]* ) @
        | :// ( [\w-]{20,} ) @
        | :// (?: hooks\.[\w.-]+ | [\w.-]+\.webhook\.office\.com | [\w.-]+/api/webhooks ) / ( [[:graph:]]{16,} )
        | (?: ^ | authorization:\x20* ) (?: basic | bearer | token ) \x20 ( (?-i: [\w.~+/=-]+ [A-Z0-9=] [\w.~+/=-]{6,} ) ) $
        | (?: password | passwd | \bpwd | secret | token | (?:api|account|access)_?key | \bsig ) = ( [[:graph:]--[;&,]]+ )",
    )
    .ok()
});

#[derive(PartialEq)]
enum Verdict {
    Secret,
    Doubtful,
    Ordinary,
}

fn judge(name: &str) -> Verdict {
    let name = name.to_ascii_uppercase().replace(['-', '.'], "_");
    let words = || name.split('_');
    if SECRET_PARTS.iter().any(|part| name.contains(part))
        || words().any(|word| word.ends_with("TOKEN"))
        || words().any(|word| word.ends_with("PASS") && !OTHER_PASSES.contains(&word))
        || matches!(words().next_back(), Some("AUTH" | "AUTHORIZATION" | "PW"))
    {
        Verdict::Secret
    // Git refuses to start if one of its numbered settings is missing.
    } else if words().any(|word| word.ends_with("KEY") || DOUBTFUL_WORDS.contains(&word))
        && !name.starts_with("GIT_CONFIG_KEY_")
    {
        Verdict::Doubtful
    } else {
        Verdict::Ordinary
    }
}

/// Whether a variable or a key called `name` is likely to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    judge(name) != Verdict::Ordinary
}

/// Whether a variable's name or value looks like a secret.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    is_secret_name(name) || has_key_shape(value) || embedded(value).next().is_some()
}

/// The secrets to redact from a variable of the environment.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    let is_secret = match judge(name) {
        Verdict::Secret => true,
        Verdict::Doubtful => !is_word_or_number(value) || value.len() >= SHORTEST_PASSPHRASE,
        Verdict::Ordinary => false,
    };
    search_text(name, value, is_secret && !names_setting(name))
}

/// The same for a variable of a `.env` or of `pass_env`, whose value may look like a secret under any name.
pub fn in_private_variable(name: &str, value: &str) -> Vec<String> {
    let is_setting = names_setting(name) || value.contains("://") || value.contains(' ') || is_path(value);
    let mut texts = in_variable(name, value);
    if texts.is_empty() && !is_setting && value.len() >= SHORTEST_SECRET {
        if is_generated(value) {
            texts.push(value.to_owned());
        } else if is_oddly_cased(value) {
            texts.push(format!("{name}={value}"));
        }
    }
    texts
}

fn search_text(name: &str, value: &str, is_secret: bool) -> Vec<String> {
    // A short secret could occur in any text, so it is searched for together with its surrounding text.
    let distinct = |secret: &str, around: &str| {
        if secret.len() < SHORTEST_SECRET || is_dictionary_word(secret) { around } else { secret }.to_owned()
    };
    let mut texts: Vec<_> = embedded(value).map(|(secret, around)| distinct(secret, around)).collect();
    let is_flag = matches!(value.to_ascii_lowercase().as_str(), "true" | "false" | "none") || value.len() < 4;
    let is_webhook = name.to_ascii_uppercase().contains("WEBHOOK") && value.contains("://");
    if has_key_shape(value) || is_webhook || (is_secret && !is_flag && !is_path(value)) {
        texts.push(distinct(value, &format!("{name}={value}")));
    }
    texts
}

/// Each secret within `value`, and the text that marks it as one.
fn embedded(value: &str) -> impl Iterator<Item = (&str, &str)> {
    let found = EMBEDDED.iter().flat_map(|pattern| pattern.captures_iter(value));
    found.filter_map(|groups| {
        Some((groups.iter().skip(1).flatten().next()?.as_str(), groups.get(0)?.as_str()))
    })
}

fn names_setting(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let last = name.rsplit('_').next().unwrap_or_default();
    SETTING_WORDS.split(' ').any(|word| word == last) && !(last == "ID" && is_secret_name(&name))
}
