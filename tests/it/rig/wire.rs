//! One scripted reply in the form of each wire API, and what a prompt cache makes of requests.

use serde_json::{Value, json};

use super::http::Reply;
use super::script::event;

pub const APIS: [&str; 3] = ["chat", "responses", "messages"];

#[derive(Clone)]
pub enum Said {
    /// Its text. The endpoint seals it as `seal:TEXT`.
    Thought(String),
    Text(String),
    /// An id, a tool and its arguments.
    Call(String, &'static str, Value),
}

/// A whole stream that reports 100 input tokens, 60 of them cached, and 10 output tokens.
pub fn reply_on(api: &str, parts: &[Said]) -> Reply {
    match api {
        "chat" => chat(parts),
        _ => stream_of(events_on(api, parts)),
    }
}

/// The events of the Responses or the Messages API.
pub fn events_on(api: &str, parts: &[Said]) -> Vec<Value> {
    match api {
        "responses" => response_events(parts),
        _ => message_events(parts),
    }
}

pub fn stream_of(events: impl IntoIterator<Item = Value>) -> Reply {
    let named = |data: Value| {
        format!(
            "event: {}\n{}",
            data["type"].as_str().unwrap(),
            event(data.clone())
        )
    };
    events
        .into_iter()
        .map(named)
        .fold(Reply::sse(), Reply::send)
}

fn has_call(parts: &[Said]) -> bool {
    parts.iter().any(|part| matches!(part, Said::Call(..)))
}

fn chat(parts: &[Said]) -> Reply {
    let deltas = parts.iter().enumerate().map(|(index, part)| match part {
        Said::Thought(text) => json!({"reasoning_content": text}),
        Said::Text(text) => json!({"content": text}),
        Said::Call(id, name, arguments) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
        }
    });
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}});
    let end = json!({"choices": [{"finish_reason": "stop"}], "usage": usage});
    deltas.fold(Reply::sse(), Reply::delta).send(event(end))
}

fn response_events(parts: &[Said]) -> Vec<Value> {
    let (mut events, mut output) = (vec![json!({"type": "response.created"})], Vec::new());
    let phase = if has_call(parts) {
        "commentary"
    } else {
        "final_answer"
    };
    for (n, part) in parts.iter().enumerate() {
        let (kind, delta, item) = match part {
            Said::Thought(text) => (
                "reasoning_summary_text",
                text.clone(),
                json!({
                    "type": "reasoning", "id": format!("rs_{n}"), "encrypted_content": format!("seal:{text}"),
                    "summary": [{"type": "summary_text", "text": text}],
                }),
            ),
            Said::Text(text) => (
                "output_text",
                text.clone(),
                json!({
                    "type": "message", "role": "assistant", "phase": phase,
                    "content": [{"type": "output_text", "text": text}],
                }),
            ),
            Said::Call(id, name, arguments) => (
                "function_call_arguments",
                arguments.to_string(),
                json!({
                    "type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string(),
                }),
            ),
        };
        events.extend([
            json!({"type": "response.output_item.added", "item": {"type": item["type"], "phase": item["phase"]}}),
            json!({"type": format!("response.{kind}.delta"), "delta": delta}),
            json!({"type": "response.output_item.done", "item": item}),
        ]);
        output.push(item);
    }
    let usage = json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 10});
    let response = json!({"status": "completed", "error": null, "output": output, "usage": usage});
    events.push(json!({"type": "response.completed", "response": response}));
    events
}

fn message_events(parts: &[Said]) -> Vec<Value> {
    let usage = json!({
        "input_tokens": 15, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 25, "output_tokens": 1,
    });
    let mut events =
        vec![json!({"type": "message_start", "message": {"content": [], "usage": usage}})];
    for (index, part) in parts.iter().enumerate() {
        let (block, deltas) = match part {
            Said::Thought(text) => (
                json!({"type": "thinking", "thinking": ""}),
                vec![
                    json!({"type": "thinking_delta", "thinking": text}),
                    json!({"type": "signature_delta", "signature": format!("seal:{text}")}),
                ],
            ),
            Said::Text(text) => (
                json!({"type": "text", "text": ""}),
                vec![json!({"type": "text_delta", "text": text})],
            ),
            Said::Call(id, name, arguments) => (
                json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                vec![json!({"type": "input_json_delta", "partial_json": arguments.to_string()})],
            ),
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        let wrapped =
            |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.extend(deltas.into_iter().map(wrapped));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = if has_call(parts) {
        "tool_use"
    } else {
        "end_turn"
    };
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}}));
    events.push(json!({"type": "message_stop"}));
    events
}

/// The share of all prompt bytes in `requests` that the request before had made cacheable. On the
/// Messages API that is a prefix up to a mark, and on the others any prefix.
pub fn cacheable_share(api: &str, requests: &[Value]) -> f64 {
    let (mut cached, mut all, mut before) = (0, 0, Vec::new());
    for request in requests {
        let blocks = prompt_blocks(request);
        let shared = blocks
            .iter()
            .zip(&before)
            .take_while(|((a, _), (b, _))| a == b)
            .count();
        let marked = before[..shared]
            .iter()
            .rposition(|(_, marked)| *marked || api != "messages");
        let bytes =
            |blocks: &[(String, bool)]| blocks.iter().map(|(text, _)| text.len()).sum::<usize>();
        cached += bytes(&blocks[..marked.map_or(0, |at| at + 1)]);
        all += bytes(&blocks);
        before = blocks;
    }
    cached as f64 / all as f64
}

/// Each block in the order in which a model reads them, and whether it has a cache mark.
fn prompt_blocks(request: &Value) -> Vec<(String, bool)> {
    let list = |value: &Value| {
        value
            .as_array()
            .cloned()
            .unwrap_or_else(|| vec![value.clone()])
    };
    let fields = ["tools", "instructions", "system", "input", "messages"];
    let items = fields
        .iter()
        .filter_map(|name| request.get(name))
        .flat_map(list);
    let blocks = items.flat_map(|item| item["content"].as_array().cloned().unwrap_or(vec![item]));
    let unmarked = |mut block: Value| {
        let mark = block
            .as_object_mut()
            .and_then(|fields| fields.shift_remove("cache_control"));
        (block.to_string(), mark.is_some())
    };
    blocks.map(unmarked).collect()
}
