//! A call's result, of any shape, as text for the model.

use anyhow::bail;
use serde_json::Value;

use crate::text::brief;

/// All the text in `result`, with a note in place of anything else. `isError` makes it an error.
pub(super) fn render(result: &Value) -> anyhow::Result<String> {
    let mut parts: Vec<String> = match &result["content"] {
        Value::Array(blocks) => blocks.iter().map(block).collect(),
        Value::Null => Vec::new(),
        one => vec![block(one)],
    };
    parts.retain(|part| !part.trim().is_empty());
    // `toolResult` is the form from before the protocol's first release.
    for data in [&result["structuredContent"], &result["toolResult"]] {
        if !data.is_null() && !repeats(data, &parts) {
            parts.push(data.to_string());
        }
    }
    let text = parts.join("\n");
    match (result["isError"] == true, text.is_empty()) {
        (true, true) => bail!("the tool failed and gave no reason"),
        (true, false) => bail!("{}", text.strip_prefix("Error: ").unwrap_or(&text)),
        (false, true) => Ok("(no output)".to_owned()),
        (false, false) => Ok(text),
    }
}

fn block(block: &Value) -> String {
    let body = block.get("resource").unwrap_or(block);
    if let Some(text) = body["text"].as_str().or(body.as_str()) {
        return text.to_owned();
    }
    let facts = ["name", "uri", "mimeType", "description"].map(|key| body[key].as_str());
    let fact = |fact| format!(", {}", brief(fact, 1000));
    let facts: String = facts.into_iter().flatten().map(fact).collect();
    match brief(block["type"].as_str().unwrap_or("content"), 40).as_str() {
        "resource_link" => format!("[link{facts}]"),
        kind if body["data"].is_string() || body["blob"].is_string() => {
            format!("[{kind}{facts}: not shown, since it is not text]")
        }
        _ => block.to_string(),
    }
}

/// Whether `parts` say what `data` does, as JSON or as the one value that it wraps.
fn repeats(data: &Value, parts: &[String]) -> bool {
    let says = |part: &String, value: &Value| {
        value == part || serde_json::from_str::<Value>(part).is_ok_and(|parsed| parsed == *value)
    };
    let single = data.as_object().filter(|data| data.len() == 1);
    let wrapped = single.and_then(|data| data.values().next());
    let same = |(item, part): (&Value, &String)| says(part, item) || block(item) == *part;
    let listed = wrapped.and_then(Value::as_array).is_some_and(|items| {
        !items.is_empty() && items.len() == parts.len() && items.iter().zip(parts).all(same)
    });
    let whole = |part| says(part, data) || wrapped.is_some_and(|value| says(part, value));
    listed || parts.iter().any(whole)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn text(text: &str) -> Value {
        json!({"type": "text", "text": text})
    }

    #[test]
    fn structured_data_is_added_unless_the_text_says_the_same() {
        for (content, data, shown) in [
            (json!([]), json!({"c": 17.5}), r#"{"c":17.5}"#),
            (json!([text("mild")]), json!([1]), "mild\n[1]"),
            (
                json!([text(r#"{ "c": 1 }"#)]),
                json!({"c": 1}),
                r#"{ "c": 1 }"#,
            ),
            (json!([text("a")]), json!({"content": "a"}), "a"),
            (
                json!([text("a"), text("2")]),
                json!({"result": ["a", 2]}),
                "a\n2",
            ),
        ] {
            let result = json!({"content": content, "structuredContent": data});
            assert_eq!(render(&result).unwrap(), shown);
        }
    }

    #[test]
    fn what_is_not_text_is_named() {
        let result = json!({"content": [
            {"type": "image", "mimeType": "image/png", "data": "AAAA"},
            {"type": "resource", "resource": {"uri": "a://b", "blob": "AAAA"}},
            {"type": "resource_link", "name": "n", "uri": "a://c"},
            {"type": "novel", "size": 3},
        ]});
        let lines = [
            "[image, image/png: not shown, since it is not text]",
            "[resource, a://b: not shown, since it is not text]",
            "[link, n, a://c]",
            r#"{"type":"novel","size":3}"#,
        ];
        assert_eq!(render(&result).unwrap(), lines.join("\n"));
    }

    #[test]
    fn a_failure_is_an_error_and_nothing_is_never_empty() {
        let failed = render(&json!({"content": [text("Error: spent")], "isError": true}));
        assert_eq!(failed.unwrap_err().to_string(), "spent");
        assert!(render(&json!({"isError": true})).is_err());
        assert_eq!(render(&json!({"content": []})).unwrap(), "(no output)");
    }
}
