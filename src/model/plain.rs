//! A tool's schema in the few keywords that every endpoint knows.
//!
//! It may allow more than the original does. Calls are still checked against that.

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

/// References can make a small schema unfold into a huge one.
const MOST_REFERENCES: u32 = 200;

pub(super) fn plain_schema(schema: &Value) -> Value {
    let mut rewriter = Rewriter {
        root: schema,
        open: Vec::new(),
        references: 0,
    };
    let mut plain = rewriter.rewrite(schema);
    // The top has to be one object.
    if let Some(Value::Array(choices)) = plain.shift_remove("anyOf") {
        for mut choice in choices {
            let properties = choice["properties"].take();
            merge(
                &mut plain,
                Schema::from_iter([("properties".to_owned(), properties)]),
            );
        }
        plain.insert("type".to_owned(), "object".into());
    }
    plain.into()
}

struct Rewriter<'a> {
    root: &'a Value,
    /// The references that are being unfolded, in which a cycle shows.
    open: Vec<&'a str>,
    references: u32,
}

impl<'a> Rewriter<'a> {
    fn rewrite(&mut self, schema: &'a Value) -> Schema {
        let (mut plain, mut also) = (Schema::new(), Vec::new());
        for (name, value) in schema.as_object().into_iter().flatten() {
            let (name, value) = match (name.as_str(), value) {
                ("type", Value::Array(kinds)) => {
                    let first = kinds.iter().find(|kind| *kind != "null");
                    ("type", first.cloned().unwrap_or(json!("string")))
                }
                (name @ ("type" | "description" | "enum" | "required"), _) => (name, value.clone()),
                ("const", _) => ("enum", json!([value])),
                ("items", _) => ("items", self.rewrite(value).into()),
                ("properties", Value::Object(properties)) => {
                    let rewritten =
                        |(name, one): (&String, _)| (name.clone(), self.rewrite(one).into());
                    (
                        "properties",
                        Schema::from_iter(properties.iter().map(rewritten)).into(),
                    )
                }
                ("anyOf" | "oneOf", Value::Array(choices)) => (
                    "anyOf",
                    choices.iter().map(|one| self.rewrite(one)).collect(),
                ),
                ("allOf", Value::Array(parts)) => {
                    also.extend(parts.iter().map(|one| self.rewrite(one)));
                    continue;
                }
                ("$ref", Value::String(reference)) => {
                    also.push(self.unfold(reference));
                    continue;
                }
                _ => continue,
            };
            plain.insert(name.to_owned(), value);
        }
        also.into_iter().for_each(|part| merge(&mut plain, part));
        // Kimi wants the type in each choice, and not beside them.
        if plain.contains_key("anyOf")
            && let Some(kind) = plain.shift_remove("type")
        {
            let choices = plain["anyOf"].as_array_mut().into_iter().flatten();
            for choice in
                choices.filter(|choice| choice.get("type").or(choice.get("anyOf")).is_none())
            {
                choice["type"] = kind.clone();
            }
        }
        plain
    }

    fn unfold(&mut self, reference: &'a str) -> Schema {
        let target = (reference.strip_prefix('#')).and_then(|pointer| self.root.pointer(pointer));
        let target = target.unwrap_or(&Value::Null);
        self.references = self.references.saturating_add(1);
        if self.open.contains(&reference)
            || self.open.len() > 8
            || self.references > MOST_REFERENCES
        {
            let kind = target.get("type").filter(|kind| kind.is_string());
            return Schema::from_iter(kind.map(|kind| ("type".to_owned(), kind.clone())));
        }
        self.open.push(reference);
        let plain = self.rewrite(target);
        self.open.pop();
        plain
    }
}

/// Adds what `part` says and `whole` does not.
fn merge(whole: &mut Schema, part: Schema) {
    for (name, value) in part {
        match (whole.get_mut(&name), value) {
            (_, Value::Null) => {}
            (None, value) => drop(whole.insert(name, value)),
            (Some(Value::Object(known)), Value::Object(more)) if name == "properties" => {
                for (name, property) in more {
                    known.entry(name).or_insert(property);
                }
            }
            (Some(Value::Array(known)), Value::Array(mut more)) if name == "required" => {
                more.retain(|name| !known.contains(name));
                known.extend(more);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_keyword_said_is_kept_in_plainer_words() {
        let schema = json!({
            "type": "object", "additionalProperties": false,
            "$defs": {"node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}},
            "properties": {
                "list": {"$ref": "#/$defs/node", "description": "d"},
                "mode": {"type": "string", "oneOf": [{"const": "a"}, {"const": "b"}]},
                "both": {"allOf": [
                    {"properties": {"x": {"type": ["null", "number"]}}, "required": ["x"]},
                    {"properties": {"y": true}, "required": ["x", "y"]},
                ]},
            },
            "anyOf": [{"properties": {"extra": {"type": "string"}}}, {"required": ["mode"]}],
        });
        let expected = json!({"type": "object", "properties": {
            "list": {"description": "d", "type": "object", "properties": {"next": {"type": "object"}}},
            "mode": {"anyOf": [{"type": "string", "enum": ["a"]}, {"type": "string", "enum": ["b"]}]},
            "both": {"properties": {"x": {"type": "number"}, "y": {}}, "required": ["x", "y"]},
            "extra": {"type": "string"},
        }});
        assert_eq!(plain_schema(&schema), expected);
    }

    #[test]
    fn references_that_multiply_stay_small() {
        let level = |n: u32| {
            let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
            (n.to_string(), json!({"anyOf": vec![next; 10]}))
        };
        let levels = Schema::from_iter((0..30).map(level));
        let schema = json!({"$defs": levels, "properties": {"a": {"$ref": "#/$defs/0"}}});
        assert!(plain_schema(&schema).to_string().len() < 20_000);
    }
}
