//! The body of a request for a response.

use async_openai::types::responses::{FunctionTool, Tool};
use serde_json::{Map, Value, json};

use crate::image::Image;
use crate::message::{Message, Reply};
use crate::model::names::{plain_id, wire_name};
use crate::model::passback::{PHASE, Part, REASONING_ITEMS, in_order};
use crate::model::quirks::Quirk::*;
use crate::model::wire::Draft;
use crate::tool::ToolSpec;

/// The service refuses a lower `max_output_tokens`.
const LEAST_TOKENS: u64 = 16;

pub(super) fn body(draft: Draft) -> Map<String, Value> {
    let (parameters, request, effort) = (draft.parameters, draft.request, draft.effort());
    // Other models that do not reason say so, once.
    let reasons = effort != Some("none") && !draft.model.starts_with("gpt-4");
    let mut reasoning = Map::new();
    reasoning.extend(effort.map(|effort| ("effort".to_owned(), effort.into())));
    if reasons && !draft.has(Without("reasoning.summary")) {
        reasoning.insert("summary".to_owned(), "auto".into());
    }
    let include = reasons.then_some(["reasoning.encrypted_content"]);
    let limit = parameters.max_tokens.map(|limit| limit.max(LEAST_TOKENS));
    let format = (request.schema).map(
        |schema| json!({"format": {"type": "json_schema", "name": "reply", "strict": false, "schema": schema}}),
    );
    let tools = Vec::from_iter(request.tools.iter().map(|spec| tool(draft, spec)));
    draft.fields(vec![
        ("store", false.into()),
        ("temperature", json!(parameters.temperature)),
        ("max_output_tokens", json!(limit)),
        (
            "reasoning",
            json!((!reasoning.is_empty()).then_some(reasoning)),
        ),
        ("include", json!(include)),
        ("text", json!(format)),
        ("tools", json!((!tools.is_empty()).then_some(tools))),
        (
            "instructions",
            json!(Some(request.system).filter(|text| !text.is_empty())),
        ),
        ("input", input(request.messages).into()),
    ])
}

fn input(messages: &[Message]) -> Vec<Value> {
    let user = |content: Value| json!({"type": "message", "role": "user", "content": content});
    let mut items = Vec::with_capacity(messages.len());
    let mut messages = messages.iter().peekable();
    while let Some(message) = messages.next() {
        match message {
            Message::User(text) => {
                items.push(user(
                    match messages.next_if(|next| matches!(next, Message::Images(_))) {
                        Some(Message::Images(images)) => content(text, images),
                        _ => content(text, &[]),
                    },
                ));
            }
            Message::Images(images) => items.push(user(content("", images))),
            Message::Assistant(reply) => items.extend(output(reply)),
            Message::Tool(result) => items.push(json!({
                "type": "function_call_output",
                "call_id": plain_id(&result.id),
                "output": content(&result.output, &result.images),
            })),
        }
    }
    items
}

fn content(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let text = (!text.is_empty()).then(|| json!({"type": "input_text", "text": text}));
    let image = |image: &Image| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"});
    text.into_iter().chain(images.iter().map(image)).collect()
}

fn output(reply: &Reply) -> impl Iterator<Item = Value> {
    let parts = in_order(reply, REASONING_ITEMS).into_iter();
    parts.map(|part| match part {
        Part::Thought(item) => item.clone(),
        Part::Text(text) => {
            let content = [json!({"type": "output_text", "text": text, "annotations": []})];
            let mut item = json!({"type": "message", "role": "assistant", "content": content});
            if let Some(phase) = reply.passback.get(PHASE) {
                item[PHASE] = phase.clone();
            }
            item
        }
        Part::Call(call) => json!({
            "type": "function_call",
            "call_id": plain_id(&call.id),
            "name": wire_name(&call.name),
            "arguments": call.arguments.to_string(),
        }),
    })
}

fn tool(draft: Draft, spec: &ToolSpec) -> Tool {
    Tool::Function(FunctionTool {
        name: wire_name(&spec.name).into_owned(),
        description: Some(spec.description.clone()),
        parameters: Some(draft.schema_of(spec).into_owned()),
        // Left unsaid, the service makes every optional argument a required one.
        strict: Some(false),
        ..FunctionTool::default()
    })
}
