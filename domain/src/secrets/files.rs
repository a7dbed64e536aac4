//! Files that hold credentials. Names are compared without case, as some file systems do.

use std::{ffi::OsStr, path::Path, sync::LazyLock};

use regex::bytes::Regex;

const TEMPLATE_ENDINGS: [&str; 6] = [".example", ".sample", ".template", ".tmpl", ".tpl", ".dist"];

/// A key in PEM, on lines of its own or in a string. Code that only names the heading is no key.
static PRIVATE_KEY: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?-u)PRIVATE KEY(?: BLOCK)?-----\s*(?:\\r)?(?:\\n)?(?:[A-Za-z0-9+/]{40}|Proc-Type:|Version:|Comment:)",
    )
    .ok()
});

fn lower(name: Option<&OsStr>) -> String {
    name.unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Whether this is the name of a `.env`, as `.env.local` is and `.env.example` is not.
pub fn is_dotenv(name: &OsStr) -> bool {
    is_lower_dotenv(&lower(Some(name)))
}

fn is_lower_dotenv(name: &str) -> bool {
    name.strip_prefix(".env").is_some_and(|rest| {
        rest.is_empty() || (rest.starts_with('.') && !TEMPLATE_ENDINGS.iter().any(|end| rest.ends_with(end)))
    })
}

/// Whether a file at `path` holds credentials, going by its name and its folder's.
pub fn is_credential_file(path: &Path) -> bool {
    let name = lower(path.file_name());
    let folder = || lower(path.parent().and_then(Path::file_name));
    match name.as_str() {
        ".envrc" | ".git-credentials" | ".htpasswd" | ".my.cnf" | ".netrc" | ".npmrc" | ".pgpass"
        | ".pypirc" | ".s3cfg" | ".vault-token" | "credentials" | "credentials.toml" | "id_dsa"
        | "id_ecdsa" | "id_ed25519" | "id_rsa" => true,
        "config" => folder() == ".kube",
        "config.json" => folder() == ".docker",
        // Go's own defaults.
        "go.env" => false,
        "gradle.properties" => folder() == ".gradle",
        "hosts.yml" => folder() == "gh",
        "settings.xml" => folder() == ".m2",
        "token" => folder() == "huggingface",
        name => {
            let ending = name.rsplit_once('.').map(|(_, ending)| ending);
            matches!(ending, Some("env" | "p12" | "pfx" | "ppk" | "tfstate" | "tfvars"))
                || name.ends_with(".tfstate.backup")
                || is_lower_dotenv(name)
        }
    }
}

/// Whether everything in a folder at `path` counts as a credential.
pub fn is_credential_folder(path: &Path) -> bool {
    match lower(path.file_name()).as_str() {
        ".aws" | ".gnupg" | ".password-store" | ".ssh" => true,
        "gcloud" => path.parent().is_some_and(|parent| parent.ends_with(".config")),
        name => is_lower_dotenv(name),
    }
}

/// Whether a file with this content holds a private key, whatever it is called.
pub fn holds_private_key(content: impl AsRef<[u8]>) -> bool {
    PRIVATE_KEY.as_ref().is_some_and(|key| key.is_match(content.as_ref()))
}
