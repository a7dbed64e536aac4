//! Output schemas, from a file or the config.

use std::path::Path;

use convoke_domain::{Schema, labels::Labels};
use serde_json::Value;

use crate::{
    error::{ConfigError, Result},
    source::Source,
};

/// Reads a JSON Schema, and checks that it compiles. Errors name `path` from `cwd`.
pub fn read_schema(path: &Path, cwd: &Path) -> Result<Value> {
    let name = path.strip_prefix(cwd).unwrap_or(path).display().to_string();
    let json = serde_json::from_str(&Source::read(path, cwd)?.text)
        .map_err(|why| ConfigError::new(format!("{name} is not JSON: {why}"), "mend the file"))?;
    checked(json, &name)
}

/// Reads labels from JSON, or from a `.txt` file with one on each line.
pub fn read_labels(path: &Path) -> Result<Labels> {
    let (name, text) = (path.display(), Source::read(path, Path::new(""))?.text);
    let fix = r#"write them as in ["billing", "fraud", "other"]"#;
    let labels = match serde_json::from_str(&text) {
        _ if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("txt")) => {
            Labels::new(text.lines())
        }
        Ok(json) => Labels::from_json(&json),
        Err(why) => return Err(ConfigError::new(format!("{name} is not JSON: {why}"), fix)),
    };
    labels.map_err(|why| ConfigError::new(format!("in {name}, {why}"), fix))
}

pub(crate) fn checked(schema: Value, name: &str) -> Result<Value> {
    let fix = r#"write one such as {"type": "object", "properties": {"label": {"type": "string"}}}"#;
    if !schema.is_object() {
        return Err(ConfigError::new(format!("{name} is not a JSON Schema, which is an object"), fix));
    }
    Schema::of_answers(schema.clone()).map_err(|why| ConfigError::new(format!("{name} is {why}"), fix))?;
    Ok(schema)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_example_or_a_wrapper_is_not_taken_for_a_schema() {
        for wrong in [json!({"total": "number"}), json!({"name": "invoice", "schema": {"type": "object"}})] {
            let error = checked(wrong, "a.json").err().map(|error| error.to_string());
            assert!(error.is_some_and(|error| error.contains("would accept any answer")));
        }
        for right in [json!({}), json!({"description": "Any JSON"}), json!({"enum": [1], "x-note": 1})] {
            assert!(checked(right, "a.json").is_ok());
        }
    }
}
