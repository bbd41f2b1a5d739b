//! The body of a chat request: as little as will do, in the form that the most endpoints take.

use std::borrow::Cow;

use async_openai::types::chat::{
    ChatCompletionTool, ChatCompletionTools, FunctionCall, FunctionObject,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::reply::PASSBACK;
use crate::home::digest;
use crate::message::{Message, Reply, ToolCall};
use crate::model::quirks::Quirk::*;
use crate::model::wire::Draft;
use crate::text::{NAME_CHARS, head, is_name_char};
use crate::tool::ToolSpec;

/// Stands between a result and a user's message, which Mistral does not take side by side.
const BRIDGE: &str = "I have the results.";

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    fields: Map<String, Value>,
    messages: Vec<Turn<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<ChatCompletionTools>,
}

/// async-openai's messages have no room for passback, and would copy the history on every step.
#[derive(Default, Serialize)]
struct Turn<'a> {
    role: &'static str,
    content: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    #[serde(flatten)]
    passback: Passback<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

type Passback<'a> = std::collections::BTreeMap<&'static str, Cow<'a, Value>>;

#[derive(Serialize)]
struct Call<'a> {
    id: Cow<'a, str>,
    r#type: &'static str,
    function: FunctionCall,
    #[serde(flatten)]
    passback: Passback<'a>,
}

pub(super) fn body(draft: Draft<'_>) -> Body<'_> {
    let parameters = draft.parameters;
    let streams = (parameters.extra_body.get("stream")).is_none_or(|stream| stream == true);
    let stream_options = streams.then(|| json!({"include_usage": true}));
    let effort = draft.has(ReasoningOff).then_some("none");
    let limit = match draft.has(MaxCompletionTokens) {
        true => "max_completion_tokens",
        false => "max_tokens",
    };
    let format = (draft.request.schema).map(
        |schema| json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}),
    );
    let tools = draft.request.tools.iter();
    Body {
        fields: draft.fields(vec![
            ("stream_options", json!(stream_options)),
            ("temperature", json!(parameters.temperature)),
            (limit, json!(parameters.max_tokens)),
            ("reasoning_effort", json!(effort)),
            ("response_format", json!(format)),
        ]),
        messages: turns(draft),
        tools: tools.map(|spec| tool(draft, spec)).collect(),
    }
}

/// One system message at most, then roles that alternate.
fn turns<'a>(draft: Draft<'a>) -> Vec<Turn<'a>> {
    let said = |role, text: &'a str| Turn {
        role,
        content: Some(text.into()),
        ..Turn::default()
    };
    let mut turns = Vec::with_capacity(draft.request.messages.len() + 1);
    match draft.request.system {
        "" => {}
        system if draft.has(NoSystemRole) => turns.push(said("user", system)),
        system => turns.push(said("system", system)),
    }
    for message in draft.request.messages {
        match (message, turns.last_mut()) {
            (Message::User(text), Some(last)) if last.role == "user" => {
                let earlier = last.content.get_or_insert_default();
                earlier.to_mut().extend(["\n\n", text]);
            }
            (Message::User(text), last) => {
                if last.is_some_and(|last| last.role == "tool") {
                    turns.push(Turn {
                        passback: with_reasoning(draft, Passback::new()),
                        ..said("assistant", BRIDGE)
                    });
                }
                turns.push(said("user", text));
            }
            (Message::Images(_), _) => {}
            (Message::Assistant(reply), _) => turns.push(assistant(draft, reply)),
            (Message::Tool(result), _) => turns.push(Turn {
                tool_call_id: Some(id(draft, &result.id)),
                ..said("tool", &result.output)
            }),
        }
    }
    turns
}

fn assistant<'a>(draft: Draft, reply: &'a Reply) -> Turn<'a> {
    let passback = with_reasoning(draft, passback(draft, &reply.passback));
    let tagged = reply.passback.get("content").and_then(Value::as_str);
    // DeepSeek rejects null beside reasoning, and Claude rejects "".
    let empty = passback.contains_key("reasoning_content") != draft.has(OtherEmptyContent);
    Turn {
        role: "assistant",
        content: match tagged.unwrap_or(&reply.text) {
            text if text.trim().is_empty() => empty.then_some("".into()),
            text => Some(text.into()),
        },
        tool_call_id: None,
        passback,
        tool_calls: reply.calls.iter().map(|one| call(draft, one)).collect(),
    }
}

fn passback<'a>(draft: Draft, fields: &'a Map<String, Value>) -> Passback<'a> {
    (PASSBACK.into_iter())
        .filter(|name| !fields.is_empty() && !draft.has(Without(name)))
        .filter_map(|name| Some((name, Cow::Borrowed(fields.get(name)?))))
        .collect()
}

/// Adds a blank `reasoning_content` for an endpoint that demands one in every reply.
fn with_reasoning<'a>(draft: Draft, mut passback: Passback<'a>) -> Passback<'a> {
    let mut blanks = [" ", ""].into_iter();
    if let Some(blank) = blanks.find(|blank| draft.has(BlankReasoning(blank)))
        && (passback.get("reasoning_content")).is_none_or(|reasoning| **reasoning == "")
    {
        passback.insert("reasoning_content", Cow::Owned(blank.into()));
    }
    passback
}

fn call<'a>(draft: Draft, call: &'a ToolCall) -> Call<'a> {
    // A model can invent a name that the endpoint then rejects in the history.
    let name = match call.name.as_str() {
        "" => "unnamed".to_owned(),
        name => head(name, NAME_CHARS).replace(|c| !is_name_char(c), "_"),
    };
    let arguments = call.arguments.to_string();
    Call {
        id: id(draft, &call.id),
        r#type: "function",
        function: FunctionCall { name, arguments },
        passback: passback(draft, &call.passback),
    }
}

fn id<'a>(draft: Draft, id: &'a str) -> Cow<'a, str> {
    match draft.has(ShortIds) {
        true => digest(id.as_bytes()).chars().take(9).collect(),
        false => id.into(),
    }
}

fn tool(draft: Draft, spec: &ToolSpec) -> ChatCompletionTools {
    let mut parameters = spec.parameters.clone();
    if draft.has(PlainSchemas) {
        make_plain(&mut parameters);
    }
    let function = FunctionObject {
        name: spec.name.clone(),
        description: Some(spec.description.clone()),
        parameters: Some(parameters),
        strict: None,
    };
    ChatCompletionTools::Function(ChatCompletionTool { function })
}

/// Keeps the keywords that every endpoint knows. Calls are still checked against the full schema.
fn make_plain(schema: &mut Value) {
    #[rustfmt::skip]
    const PLAIN: [&str; 7] = ["type", "description", "enum", "properties", "required", "items", "anyOf"];
    let Value::Object(keywords) = schema else {
        return;
    };
    keywords.retain(|name, _| PLAIN.contains(&name.as_str()));
    for (name, value) in keywords {
        match (name.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(make_plain)
            }
            ("anyOf", Value::Array(choices)) => choices.iter_mut().for_each(make_plain),
            ("items", items) => make_plain(items),
            ("type", kinds @ Value::Array(_)) => {
                let mut named = kinds.as_array().into_iter().flatten();
                let first = named.find(|kind| *kind != "null");
                *kinds = first.cloned().unwrap_or(json!("string"));
            }
            _ => {}
        }
    }
}
