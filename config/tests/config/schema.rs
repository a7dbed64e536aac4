//! The JSON Schema that editors are given, held to the parser.

use std::collections::{BTreeMap, BTreeSet};

use convoke_config::{SCHEMA, SCHEMA_FILE, STARTER, check_shape, outline};
use convoke_domain::Schema;
use serde_json::{Value, json};

fn schema() -> Value {
    serde_json::from_str(SCHEMA).unwrap()
}

/// Each table that `schema` describes, by its heading.
fn tables(heading: &str, schema: &Value) -> BTreeMap<String, Value> {
    let below = |key: &str| format!("{heading}.{key}").trim_start_matches('.').to_owned();
    let mut found = BTreeMap::new();
    if let Some(properties) = schema["properties"].as_object() {
        found.insert(heading.to_owned(), schema.clone());
        found.extend(properties.iter().flat_map(|(key, property)| tables(&below(key), property)));
    }
    if schema["additionalProperties"].is_object() {
        found.extend(tables(&below("NAME"), &schema["additionalProperties"]));
    }
    found.extend(alternatives(schema).chain(schema.get("items")).flat_map(|inner| tables(heading, inner)));
    found
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    schema["anyOf"].as_array().into_iter().flatten()
}

fn properties(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table["properties"].as_object().unwrap().iter()
}

/// A config that holds `fields` under `heading`, and in the tables above it what they require.
fn config_with(heading: &str, mut fields: Value, tables: &BTreeMap<String, Value>) -> Value {
    let mut path: Vec<&str> = heading.split_terminator('.').collect();
    while let Some(key) = path.pop() {
        let mut above = tables.get(&path.join(".")).map_or_else(|| json!({}), least);
        above[key] = if key == "steps" { json!([fields]) } else { fields };
        fields = above;
    }
    fields
}

/// With `arbitrary_precision`, serde would write each number as a table.
fn as_toml(value: &Value) -> toml::Value {
    match value {
        Value::Number(number) => number.to_string().parse().unwrap(),
        Value::Array(items) => items.iter().map(as_toml).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            toml::Value::Table(fields.iter().map(|(key, field)| (key.clone(), as_toml(field))).collect())
        }
        other => toml::Value::try_from(other).unwrap(),
    }
}

/// The keys that `table` requires, each with a value that fits.
fn least(table: &Value) -> Value {
    let required = table["required"].as_array().into_iter().flatten().map(|key| key.as_str().unwrap());
    let value = |key| match table["properties"][key]["type"].as_str() {
        Some("number" | "integer") => json!(1),
        _ => json!("word"),
    };
    required.map(|key| (key, value(key))).collect()
}

#[test]
fn it_has_the_parsers_keys_and_no_others() {
    let tables = tables("", &schema());
    let described: BTreeMap<&str, BTreeSet<&str>> = (tables.iter())
        .map(|(heading, table)| (heading.as_str(), properties(table).map(|(key, _)| key.as_str()).collect()))
        .collect();
    assert_eq!(described, outline().map(|(heading, keys)| (heading, keys.into_iter().collect())).into());
    for (key, property) in tables.values().flat_map(properties) {
        assert!(property["description"].is_string(), "`{key}` has no description");
    }
}

#[test]
fn it_accepts_and_refuses_what_the_parser_does() {
    let (schema, tables) = (Schema::new(schema()).unwrap(), tables("", &schema()));
    let probes = json!([
        true, false, -1, 0, 1, 100, 0.5, -0.5, "", " ", "word", "two words", "30s", "1h 30m", "30",
        "http://127.0.0.1/v1", [], ["word"], ["two words"], [1], {}, { "key": "word" },
        { "key": "two words" }, { "key": 1 },
    ]);
    let agree = |heading: &str, fields: Value| {
        let config = config_with(heading, fields, &tables);
        let parsed = check_shape(&as_toml(&config).as_table().unwrap().to_string());
        assert_eq!(schema.check(&config).is_ok(), parsed.is_ok(), "{config}: the parser says {parsed:?}");
        parsed.is_ok()
    };
    for (heading, table) in &tables {
        let with = |key: &str, value: &Value| {
            let mut fields = least(table);
            fields[key] = value.clone();
            fields
        };
        assert!(agree(heading, least(table)) && !agree(heading, with("unheard_of", &json!(1))));
        for (key, property) in properties(table) {
            let choices = alternatives(property).chain([property]).filter_map(|one| one["enum"].as_array());
            for value in probes.as_array().into_iter().chain(choices).flatten() {
                agree(heading, with(key, value));
            }
            let mut without = least(table);
            without.as_object_mut().unwrap().remove(key);
            agree(heading, without);
        }
    }
}

#[test]
fn it_offers_every_choice_that_the_parser_does() {
    let tables = tables("", &schema());
    for (heading, table) in &tables {
        for (key, property) in properties(table).filter(|(_, property)| property["enum"].is_array()) {
            let mut fields = least(table);
            fields[key] = json!("?????????");
            let config = toml::to_string(&config_with(heading, fields, &tables)).unwrap();
            let error = check_shape(&config).unwrap_err().to_string();
            let (_, offered) = error.split_once("?????????`").unwrap();
            let offered: Value = offered.split('`').skip(1).step_by(2).collect();
            assert_eq!(offered, property["enum"], "{error}");
        }
    }
}

#[test]
fn the_starter_names_it_and_matches_it() {
    assert!(STARTER.starts_with(&format!("#:schema ./{SCHEMA_FILE}\n")));
    Schema::new(schema()).unwrap().check(&toml::from_str(STARTER).unwrap()).unwrap();
}
