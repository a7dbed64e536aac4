use std::sync::Arc;

use convoke_tools::{
    BUILTIN_TOOLS, FnTool, InvalidTool, PreparedTool, Tool, ToolContext, ToolError, async_trait,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::project::{Project, context};

/// Not for the model.
#[derive(Deserialize, Serialize, JsonSchema)]
struct Order {
    /// What to call it
    title: String,
    address: Option<std::net::Ipv4Addr>,
    #[serde(default)]
    items: Vec<Item>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Item {
    price: Option<f64>,
}

fn order(name: &str) -> Result<PreparedTool, InvalidTool> {
    PreparedTool::new(Arc::new(FnTool::new(name, "Orders.", |order: Order| async move {
        let number: u8 = order.title.parse()?;
        if number == 0 {
            Err("zero is no order")?;
        }
        Ok(json!({ "items": order.items.len() }))
    })))
}

struct Repeat(Value);

#[async_trait]
impl Tool for Repeat {
    fn name(&self) -> &str {
        "repeat"
    }

    fn description(&self) -> &str {
        "Repeats the run's id."
    }

    fn schema(&self) -> Value {
        self.0.clone()
    }

    fn validate(&self, arguments: &Value) -> Result<(), ToolError> {
        arguments["refuse"].as_str().map_or(Ok(()), |why| Err(ToolError::new(why)))
    }

    async fn execute(&self, arguments: Value, context: &ToolContext) -> Result<Value, ToolError> {
        Ok(json!([context.run_id(), arguments["text"]]))
    }

    fn format(&self, output: &Value) -> String {
        format!("<{}>", output[1].as_str().unwrap_or_default())
    }
}

#[test]
fn a_struct_becomes_a_plain_schema() {
    let item = json!({"type": "object", "properties": {"price": {"type": "number"}}});
    let expected = json!({"type": "object", "required": ["title"], "properties": {
        "title": {"type": "string", "description": "What to call it"},
        "address": {"type": "string", "format": "ipv4"},
        "items": {"type": "array", "items": item, "default": []},
    }});
    assert_eq!(order("order").unwrap().spec().parameters, expected);
}

#[tokio::test]
async fn null_counts_as_absent_at_any_depth() {
    let arguments = json!({"title": "1", "address": null, "items": [{"price": null}]});
    let output = order("order").unwrap().run(arguments, &context()).await.unwrap();
    assert_eq!((output.value, &*output.text), (json!({"items": 1}), r#"{"items":1}"#));
}

#[test]
fn null_is_kept_where_the_schema_allows_it() {
    let patch = json!({"properties": {"owner": {"type": ["string", "null"]}, "a/b": {"type": "string"}}, "type": "object"});
    let optional = json!({"anyOf": [{"$ref": "#/$defs/patch"}, {"type": "null"}]});
    let schema = json!({"$defs": {"patch": patch}, "properties": {"one": optional, "other": optional}});
    let mut arguments = json!({"one": {"owner": null, "a/b": null}, "other": null});
    convoke_domain::Schema::new(schema).unwrap().remove_refused_nulls(&mut arguments);
    assert_eq!(arguments, json!({"one": {"owner": null}, "other": null}));
}

#[tokio::test]
async fn failures_say_what_is_wrong() {
    for (arguments, expected) in [
        (Value::Null, "missing required property \"title\". `order` takes `title`, `address`, `items`"),
        (json!([1]), "not of type \"object\""),
        (json!({"title": null}), "missing required property \"title\""),
        (json!({"title": "1", "items": [{"price": "x"}]}), "at /items/0/price"),
        (json!({"title": "1", "address": "here"}), "address: invalid IPv4"),
        (json!({"title": "x"}), "invalid digit"),
        (json!({"title": "0"}), "zero is no order"),
    ] {
        let error = order("order").unwrap().run(arguments, &context()).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn what_a_provider_would_refuse_is_refused_at_once() {
    for name in ["", "1st", "a b", "a.b", "é", &"a".repeat(65)] {
        assert!(matches!(order(name), Err(InvalidTool::Name(_))), "{name}");
    }
    assert!(order("_a-B9").is_ok());
    let prepare = |schema| PreparedTool::new(Arc::new(Repeat(schema)));
    assert!(matches!(prepare(json!({"type": "string"})), Err(InvalidTool::NotAnObject(_))));
    assert!(matches!(prepare(json!({"required": 3})), Err(InvalidTool::Schema(..))));
    assert_eq!(prepare(json!({})).unwrap().spec().parameters, json!({"type": "object", "properties": {}}));
}

#[tokio::test]
async fn text_and_errors_are_capped_but_the_value_is_whole() {
    let (tool, context) = (PreparedTool::new(Arc::new(Repeat(json!({})))).unwrap(), context());
    let long = "é".repeat(100_000);
    let output = tool.run(json!({ "text": long }), &context).await.unwrap();
    assert_eq!(output.value, json!([context.run_id(), long]));
    assert!(output.text.starts_with("<é"));
    let error = tool.run(json!({ "refuse": long }), &context).await.unwrap_err().to_string();
    for text in [output.text, error] {
        assert!(text.len() < 66_000 && text.contains("[Cut after"));
    }
}

#[tokio::test]
async fn the_registry_holds_the_builtins_and_what_is_added() {
    let mut project = Project::new();
    let names: Vec<_> = project.tools.iter().map(|tool| &*tool.spec().name).collect();
    assert!(names.starts_with(BUILTIN_TOOLS), "{names:?}");
    let count = names.len();
    for tool in project.tools.iter() {
        let schema = tool.spec().parameters.to_string();
        assert_eq!(tool.traits().repeatable, tool.traits().read_only);
        assert!(
            !["$", "title", "format", "null", "anyOf"].iter().any(|noise| schema.contains(noise)),
            "{schema}"
        );
    }
    assert_eq!(project.ok("echo", json!({"message": "hi", "prefix": "> "})).await, "> hi");
    assert_eq!(project.ok("echo", json!({"message": "hi", "prefix": null})).await, "hi");

    project.tools.add(order("echo").unwrap());
    project.tools.add(order("order").unwrap());
    assert_eq!(project.tools.iter().count(), count + 1);
    assert!(!project.tools.get("echo").unwrap().traits().repeatable);
}

#[tokio::test]
async fn a_closure_keeps_what_it_depends_on() {
    #[derive(Deserialize, JsonSchema)]
    struct Lookup {
        sku: String,
    }

    let stock = Arc::new(std::collections::HashMap::from([("A1".to_owned(), 12)]));
    let tool = FnTool::new("stock", "How many of a product are in stock.", move |Lookup { sku }| {
        let stock = Arc::clone(&stock);
        async move { Ok(*stock.get(&sku).ok_or("no product has that code")?) }
    });
    let tool = PreparedTool::new(Arc::new(tool.repeatable())).unwrap();
    assert!(tool.traits().repeatable);
    assert_eq!(tool.run(json!({"sku": "A1"}), &context()).await.unwrap().text, "12");
}
