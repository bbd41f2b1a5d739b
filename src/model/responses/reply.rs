//! Reading an event of a streamed response, or a whole response.
//!
//! async-openai's events are not used, because a type that it does not know fails to parse.

use serde_json::{Value, json};

use crate::message::Usage;
use crate::model::assemble::{Assembly, cost};
use crate::model::calls::Fragment;
use crate::model::passback::{PHASE, REASONING_ITEMS};

pub(super) fn take(event: &Value, reply: &mut Assembly) {
    let kind = event["type"].as_str().unwrap_or_default();
    let Some(kind) = kind.strip_prefix("response.") else {
        if event["output"].is_array() {
            end(event, "completed", reply);
        }
        return;
    };
    reply.begun = true;
    let (delta, item) = (event["delta"].as_str().unwrap_or_default(), &event["item"]);
    match kind {
        "output_text.delta" => reply.text(delta),
        "refusal.delta" => reply.refusal += delta,
        "reasoning_summary_text.delta" | "reasoning_text.delta" => reply.thought(delta.to_owned()),
        "reasoning_summary_part.added" if reply.has_thought() => reply.thought("\n\n".to_owned()),
        "function_call_arguments.delta" => reply.count(delta.len()),
        "output_item.added" if item["type"] == "message" => {
            reply.next_message(item[PHASE] == "final_answer");
        }
        // Only the finished item has all of its encrypted content.
        "output_item.done" => take_item(item, reply),
        "completed" | "incomplete" | "failed" => end(&event["response"], kind, reply),
        _ => {}
    }
}

fn take_item(item: &Value, reply: &mut Assembly) {
    match item["type"].as_str() {
        Some("function_call") => reply.calls.take(Fragment {
            id: &item["call_id"],
            index: &Value::Null,
            name: &item["name"],
            arguments: &item["arguments"],
            passback: ("", &Value::Null),
            whole: true,
        }),
        Some("message") => reply.set_passback(PHASE, &item[PHASE]),
        // The id stays behind. With it, the endpoint would demand the ids of the items after it.
        Some("reasoning") => {
            let mut kept = json!({"type": "reasoning", "summary": list(&item["summary"])});
            let names = ["encrypted_content", "content"].into_iter();
            let mut can_go_back = false;
            for name in names.filter(|name| is_filled(&item[name])) {
                (kept[name], can_go_back) = (item[name].clone(), true);
            }
            if can_go_back {
                reply.keep_thought(REASONING_ITEMS, kept);
            }
        }
        _ => {}
    }
}

/// Takes from the finished `response` whatever no event has brought.
fn end(response: &Value, status: &str, reply: &mut Assembly) {
    let had_items = reply.calls.len() > 0 || reply.has_passback(REASONING_ITEMS);
    let (had_text, had_thought) = (reply.has_text(), reply.has_thought());
    for item in list(&response["output"]) {
        let parts = list(&item["summary"]).iter().chain(list(&item["content"]));
        for part in parts {
            let text = part["text"].as_str().or(part["refusal"].as_str());
            let text = text.unwrap_or_default();
            match part["type"].as_str() {
                Some("output_text") if !had_text => reply.text(text),
                Some("refusal") if reply.refusal.is_empty() => reply.refusal += text,
                Some("summary_text" | "reasoning_text") if !had_thought => {
                    reply.thought(text.to_owned());
                }
                _ => {}
            }
        }
        if !had_items || (item["type"] == "function_call" && !reply.calls.knows(&item["call_id"])) {
            take_item(item, reply);
        }
    }
    let status = response["status"].as_str().unwrap_or(status);
    reply.stop(
        match (status, response["incomplete_details"]["reason"].as_str()) {
            ("completed", _) => "stop",
            ("incomplete", Some("max_output_tokens" | "max_tokens") | None) => "length",
            ("incomplete", Some("content_filter")) => "content_filter",
            _ => "error",
        },
    );
    (reply.usage, reply.begun, reply.done) = (usage(&response["usage"]), true, true);
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_filled(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.is_empty()) || !list(value).is_empty()
}

fn usage(usage: &Value) -> Option<Usage> {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let details = &usage["input_tokens_details"];
    let usage = Usage {
        input_tokens: count(&usage["input_tokens"]),
        output_tokens: count(&usage["output_tokens"]),
        cached_tokens: count(&details["cached_tokens"]),
        cache_write_tokens: count(&details["cache_write_tokens"]),
        cost_usd: cost(usage),
        ..Usage::default()
    };
    (usage.total() > 0).then_some(usage)
}
