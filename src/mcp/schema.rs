//! Making a server's schema one that endpoints accept. One refused schema fails every request.
//!
//! The result never rejects arguments that the original allows. Where it allows more, the server
//! still checks for itself.

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

const COMBINERS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Keywords that hold a schema or a list of them.
const NESTED: &str =
    "items prefixItems additionalProperties contains not then else allOf anyOf oneOf";
/// Keywords that hold schemas by name.
const NAMED: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

/// `schema` as a plain object schema of JSON Schema 2020-12.
pub(super) fn normalise(schema: &Value) -> Value {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    root.insert("type".to_owned(), json!("object"));
    flatten(&mut root, schema);
    tidy(&mut root);
    root.into()
}

/// Endpoints want the arguments listed at the top, and not behind a reference or a choice.
fn flatten(root: &mut Schema, original: &Value) {
    let reference = root.shift_remove("$ref").map(|to| json!({"$ref": to}));
    let mut parts: Vec<_> = reference.into_iter().map(|part| (part, true)).collect();
    for keyword in COMBINERS {
        if let Some(Value::Array(branches)) = root.shift_remove(keyword) {
            parts.extend(branches.into_iter().map(|part| (part, keyword == "allOf")));
        }
    }
    root.retain(|keyword, _| keyword != "enum" && keyword != "not");
    if parts.is_empty() {
        return;
    }
    root.shift_remove("unevaluatedProperties");
    let properties = original["properties"].as_object();
    let mut properties = properties.cloned().unwrap_or_default();
    let mut required = original["required"].as_array().cloned().unwrap_or_default();
    let mut choices = Schema::new();
    for (part, always_applies) in &parts {
        let pointer = part["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        let part = pointer.and_then(|to| original.pointer(to)).unwrap_or(part);
        for (name, schema) in part["properties"].as_object().into_iter().flatten() {
            if *always_applies {
                properties.entry(name).or_insert_with(|| schema.clone());
            } else if let Value::Array(choices) = choices.entry(name).or_insert(json!([])) {
                choices.push(schema.clone());
            }
        }
        if *always_applies {
            required.extend(part["required"].as_array().into_iter().flatten().cloned());
        }
    }
    for (name, mut choices) in choices {
        choices.as_array_mut().map(Vec::dedup);
        let schema = if choices.get(1).is_some() {
            json!({"anyOf": choices})
        } else {
            choices[0].take()
        };
        properties.entry(name).or_insert(schema);
    }
    root.insert("properties".to_owned(), properties.into());
    root.insert("required".to_owned(), required.into());
}

/// The depth of recursion is bounded by the JSON parser's own limit on nesting.
fn tidy(schema: &mut Schema) {
    schema.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "$comment" | "propertyNames" => false,
        "const" | "default" => true,
        "required" => value.as_array().is_some_and(|names| !names.is_empty()),
        "properties" => value.is_object(),
        "type" => known_type(value),
        _ => !value.is_null(),
    });
    modernise(schema);
    if let Some(Value::Array(names)) = schema.get_mut("required") {
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| {
            name.as_str()
                .is_some_and(|name| seen.insert(name.to_owned()))
        });
    }
    for (kind, keyword) in [("object", "properties"), ("array", "items")] {
        let kinds = schema.get("type").unwrap_or(&Value::Null);
        if kinds == kind || matches!(kinds, Value::Array(kinds) if kinds.contains(&json!(kind))) {
            schema.entry(keyword).or_insert(json!({}));
        }
    }
    for (keyword, value) in schema {
        let inner: Vec<_> = match value {
            Value::Object(named) if NAMED.contains(&keyword.as_str()) => {
                named.values_mut().collect()
            }
            _ if !NESTED.split(' ').any(|nested| nested == keyword) => continue,
            Value::Array(list) => list.iter_mut().collect(),
            _ if keyword == "additionalProperties" && value.is_boolean() => continue,
            one => vec![one],
        };
        for inner in inner {
            match inner {
                Value::Object(inner) => tidy(inner),
                Value::Bool(false) => {}
                anything => *anything = json!({}),
            }
        }
    }
}

fn known_type(kind: &Value) -> bool {
    let known = [
        "string", "number", "integer", "boolean", "object", "array", "null",
    ];
    match kind {
        Value::Array(kinds) => !kinds.is_empty() && kinds.iter().all(known_type),
        _ => known.iter().any(|name| kind == name),
    }
}

/// Rewrites the forms of older drafts, which would be misread once `$schema` is gone.
fn modernise(schema: &mut Schema) {
    if let Some(tuple @ Value::Array(_)) = schema.get("items") {
        let tuple = tuple.clone();
        let rest = schema.shift_remove("additionalItems").unwrap_or(json!({}));
        schema.insert("prefixItems".to_owned(), tuple);
        schema.insert("items".to_owned(), rest);
    }
    for (exclusive, bound) in [
        ("exclusiveMinimum", "minimum"),
        ("exclusiveMaximum", "maximum"),
    ] {
        if let Some(&Value::Bool(is_exclusive)) = schema.get(exclusive) {
            schema.shift_remove(exclusive);
            if is_exclusive && let Some(bound) = schema.shift_remove(bound) {
                schema.insert(exclusive.to_owned(), bound);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_schema_takes_any_object() {
        for schema in [
            json!(null),
            json!({}),
            json!({"properties": null, "required": []}),
        ] {
            assert_eq!(
                normalise(&schema),
                json!({"type": "object", "properties": {}})
            );
        }
    }

    #[test]
    fn a_sound_schema_is_left_alone_whatever_its_arguments_are_called() {
        let properties = json!({"$schema": {"type": "string"}, "type": {"default": null}});
        let schema = json!({"type": "object", "properties": properties, "required": ["type"]});
        assert_eq!(normalise(&schema), schema);
    }

    #[test]
    fn arguments_behind_a_reference_or_a_choice_come_to_the_top() {
        let schema = normalise(&json!({
            "$ref": "#/$defs/A",
            "$defs": {"A": {"properties": {"a": {}}, "required": ["a"]}},
            "oneOf": [
                {"properties": {"b": {"const": 1}}, "required": ["b"]},
                {"properties": {"b": {"const": 2}}},
            ],
        }));
        let either = json!({"anyOf": [{"const": 1}, {"const": 2}]});
        assert_eq!(schema["properties"], json!({"a": {}, "b": either}));
        assert_eq!(schema["required"], json!(["a"]));
        assert!(schema.get("oneOf").is_none() && schema.get("$ref").is_none());
    }

    #[test]
    fn old_and_incomplete_forms_are_rewritten() {
        for (old, new) in [
            (
                json!({"type": "array"}),
                json!({"type": "array", "items": {}}),
            ),
            (
                json!({"items": [{}]}),
                json!({"prefixItems": [{}], "items": {}}),
            ),
            (
                json!({"minimum": 0, "exclusiveMinimum": true}),
                json!({"exclusiveMinimum": 0}),
            ),
            (json!({"type": "any", "required": true}), json!({})),
        ] {
            assert_eq!(
                normalise(&json!({"properties": {"a": old}}))["properties"]["a"],
                new
            );
        }
    }

    #[test]
    fn any_json_becomes_an_object_schema() {
        fn any(random: &mut fastrand::Rng, depth: u8) -> Value {
            let keys = Vec::from_iter("type properties required items anyOf allOf $ref".split(' '));
            let size = 0..random.usize(..4);
            match random.u8(..if depth == 0 { 1 } else { 4 }) {
                0 => json!([null, true, 1, "#", "array", "object"])[random.usize(..6)].take(),
                1 => size.map(|_| any(random, depth - 1)).collect(),
                _ => size
                    .map(|_| (keys[random.usize(..7)], any(random, depth - 1)))
                    .collect(),
            }
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let schema = normalise(&any(&mut random, 4));
            assert!(
                schema["type"] == "object" && schema["properties"].is_object(),
                "{schema}"
            );
        }
    }
}
