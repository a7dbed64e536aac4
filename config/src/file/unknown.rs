//! Errors for unknown keys, with suggestions.

use convoke_domain::text::{nearest, suggest};

use super::keys::{Section, outline};
use crate::ConfigError;

const KEY_NAMES: [&str; 5] = ["key", "token", "secret", "password", "authorization"];

/// The error for `key`, found in the table at `path`, which is a `section`.
pub(super) fn key<T>(key: &str, path: &[&str], section: &Section<T>) -> ConfigError {
    let plain = key.to_lowercase().replace('-', "_");
    if KEY_NAMES.contains(&plain.as_str()) || plain.replace('_', "").ends_with("apikey") {
        return ConfigError::new(
            format!("`{key}` is refused, since a key is never written in the config"),
            "put the key in a variable or in .env, and name that under [providers.NAME]: `api_key_env = \"MY_KEY\"`",
        );
    }

    let here =
        if path.is_empty() { "at the top level".to_owned() } else { format!("under {}", heading(path)) };
    let own = section.names();
    let synonym = section.synonyms.iter().find(|(other, _)| *other == plain).map(|(_, name)| *name);
    // Of equally near keys the last is taken, so this table's own come last.
    let everywhere = outline().into_iter().flat_map(|(_, names)| names).chain(own.iter().copied());
    let fix = match synonym.or_else(|| nearest(key, everywhere)) {
        Some(right) if own.contains(&right) => format!("did you mean `{right}`?"),
        Some(right) if right == key => {
            let fix = format!("move it {}", valid_tables(right, path));
            return ConfigError::new(format!("`{key}` does not belong {here}"), fix);
        }
        Some(right) => format!("did you mean `{right}`, which goes {}?", valid_tables(right, path)),
        None => suggest(key, own),
    };
    ConfigError::new(format!("unknown key `{key}` {here}"), fix)
}

/// Where `key` may be written, for someone who wrote it in the table at `path`.
fn valid_tables(key: &str, path: &[&str]) -> String {
    let mut headings: Vec<String> = outline()
        .into_iter()
        .filter(|(_, names)| names.contains(&key))
        .map(|(heading, _)| heading.to_owned())
        .collect();
    // Where it fits another table of the same agent or model, that is the one meant.
    if let [group, id, ..] = path
        && let Some(related) = headings.iter().find(|heading| heading.starts_with(group))
    {
        // `[agents.wards]` has left out the id.
        let id = if related.ends_with(&format!(".{id}")) { "NAME".to_owned() } else { segment(id) };
        headings = vec![related.replace("NAME", &id)];
    }
    let places = headings.iter().map(|heading| match heading.as_str() {
        "" => "to the top of the file, above the first [table]".to_owned(),
        _ if heading.ends_with(".steps") => format!("under [[{heading}]]"),
        _ if key == "wards" => format!("under [{heading}], as [{heading}.wards]"),
        _ => format!("under [{heading}]"),
    });
    places.collect::<Vec<_>>().join(" or ")
}

/// The heading of the table at `path`, as TOML spells it.
pub(super) fn heading(path: &[&str]) -> String {
    format!("[{}]", path.iter().map(|name| segment(name)).collect::<Vec<_>>().join("."))
}

fn segment(name: &str) -> String {
    let bare = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if bare { name.to_owned() } else { format!("{name:?}") }
}
