//! The body of a chat request: as little as will do, in the form that the most endpoints take.

use std::borrow::Cow;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value, json};

use super::Request;
use super::assemble::PASSBACK;
use super::endpoint::Tuning;
use super::quirks::{self, Quirk, Quirks};
use crate::home::digest;
use crate::message::{Message, Reply, ToolCall};
use crate::text::{NAME_CHARS, is_name_char};
use crate::tool::ToolSpec;

/// Stands between a result and a user's message, which Mistral does not take side by side.
const BRIDGE: &str = "I have the results.";

#[derive(Clone, Copy)]
pub(super) struct Body<'a> {
    pub model: &'a str,
    pub tuning: &'a Tuning,
    pub quirks: &'a Quirks,
    pub request: Request<'a>,
}

#[derive(Default, serde::Serialize)]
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

#[derive(serde::Serialize)]
struct Call<'a> {
    id: Cow<'a, str>,
    r#type: &'static str,
    function: Function<'a>,
    #[serde(flatten)]
    passback: Passback<'a>,
}

#[derive(serde::Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: String,
}

#[derive(serde::Serialize)]
struct Offer<'a> {
    r#type: &'static str,
    function: Cow<'a, ToolSpec>,
}

impl Serialize for Body<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut body = serializer.serialize_map(None)?;
        for (name, value) in &self.parameters() {
            body.serialize_entry(name, value)?;
        }
        body.serialize_entry("messages", &self.turns())?;
        if !self.request.tools.is_empty() {
            let offers: Vec<Offer> = self
                .request
                .tools
                .iter()
                .map(|spec| self.offer(spec))
                .collect();
            body.serialize_entry("tools", &offers)?;
        }
        body.end()
    }
}

impl<'a> Body<'a> {
    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// The first quirk that `refusal` calls for and that would change this body.
    pub fn quirk_for(&self, refusal: &str) -> Option<Quirk> {
        let refused = self.text();
        quirks::called_for(refusal).find(|quirk| {
            let mut quirks = self.quirks.clone();
            quirks.insert(*quirk)
                && Body {
                    quirks: &quirks,
                    ..*self
                }
                .text()
                    != refused
        })
    }

    fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    fn parameters(&self) -> Map<String, Value> {
        let Tuning {
            temperature,
            max_tokens,
            extra_body,
            ..
        } = self.tuning;
        let streams = extra_body.get("stream").is_none_or(|stream| stream == true);
        let limit = if self.has(Quirk::MaxCompletionTokens) {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        let ours = [
            ("model", json!(self.model)),
            ("stream", json!(true)),
            (
                "stream_options",
                json!(streams.then(|| json!({"include_usage": true}))),
            ),
            ("temperature", json!(temperature)),
            (limit, json!(max_tokens)),
            (
                "reasoning_effort",
                json!(self.has(Quirk::ReasoningOff).then_some("none")),
            ),
        ];
        let kept = ours
            .into_iter()
            .filter(|(name, _)| !self.has(Quirk::Without(name)));
        let mut parameters: Map<String, Value> =
            kept.map(|(name, value)| (name.to_owned(), value)).collect();
        parameters.extend(extra_body.clone());
        parameters.retain(|_, value| !value.is_null());
        parameters
    }

    /// One system message at most, then roles that alternate.
    fn turns(&self) -> Vec<Turn<'a>> {
        let said = |role, text: &'a str| Turn {
            role,
            content: Some(text.into()),
            ..Turn::default()
        };
        let mut turns = Vec::with_capacity(self.request.messages.len() + 1);
        if !self.request.system.is_empty() {
            turns.push(said(
                if self.has(Quirk::NoSystemRole) {
                    "user"
                } else {
                    "system"
                },
                self.request.system,
            ));
        }
        for message in self.request.messages {
            match (message, turns.last_mut()) {
                (
                    Message::User(text),
                    Some(Turn {
                        role: "user",
                        content: Some(earlier),
                        ..
                    }),
                ) => {
                    earlier.to_mut().extend(["\n\n", text]);
                }
                (Message::User(text), last) => {
                    if last.is_some_and(|last| last.role == "tool") {
                        turns.push(Turn {
                            passback: self.reasoned(Passback::new()),
                            ..said("assistant", BRIDGE)
                        });
                    }
                    turns.push(said("user", text));
                }
                (Message::Images(_), _) => {}
                (Message::Assistant(reply), _) => turns.push(self.assistant(reply)),
                (Message::Tool(result), _) => {
                    turns.push(Turn {
                        tool_call_id: Some(self.id(&result.id)),
                        ..said("tool", &result.output)
                    });
                }
            }
        }
        turns
    }

    fn assistant(&self, reply: &'a Reply) -> Turn<'a> {
        let passback = self.reasoned(self.passback(&reply.passback));
        let text = reply
            .passback
            .get("content")
            .and_then(Value::as_str)
            .unwrap_or(&reply.text);
        // DeepSeek refuses null beside reasoning, and Claude refuses "".
        let empty =
            passback.contains_key("reasoning_content") != self.has(Quirk::OtherEmptyContent);
        Turn {
            role: "assistant",
            content: if text.trim().is_empty() {
                empty.then_some("".into())
            } else {
                Some(text.into())
            },
            tool_call_id: None,
            passback,
            tool_calls: reply.calls.iter().map(|call| self.call(call)).collect(),
        }
    }

    fn passback(&self, fields: &'a Map<String, Value>) -> Passback<'a> {
        let wanted = PASSBACK
            .into_iter()
            .filter(|name| !fields.is_empty() && !self.has(Quirk::Without(name)));
        wanted
            .filter_map(|name| Some((name, Cow::Borrowed(fields.get(name)?))))
            .collect()
    }

    fn reasoned(&self, mut passback: Passback<'a>) -> Passback<'a> {
        let blank = [" ", ""]
            .into_iter()
            .find(|blank| self.has(Quirk::BlankReasoning(blank)));
        if let Some(blank) = blank
            && passback
                .get("reasoning_content")
                .is_none_or(|reasoning| **reasoning == "")
        {
            passback.insert("reasoning_content", Cow::Owned(blank.into()));
        }
        passback
    }

    fn call(&self, call: &'a ToolCall) -> Call<'a> {
        // A model can invent a name that the endpoint then refuses in the history.
        let name = match call.name.as_str() {
            "" => "unnamed".into(),
            name if name.len() <= NAME_CHARS && name.chars().all(is_name_char) => name.into(),
            name => name
                .chars()
                .take(NAME_CHARS)
                .map(|c| if is_name_char(c) { c } else { '_' })
                .collect(),
        };
        Call {
            id: self.id(&call.id),
            r#type: "function",
            function: Function {
                name,
                arguments: call.arguments.to_string(),
            },
            passback: self.passback(&call.passback),
        }
    }

    fn id(&self, id: &'a str) -> Cow<'a, str> {
        if self.has(Quirk::ShortIds) {
            digest(id.as_bytes()).chars().take(9).collect()
        } else {
            id.into()
        }
    }

    fn offer(&self, spec: &'a ToolSpec) -> Offer<'a> {
        let mut function = Cow::Borrowed(spec);
        if self.has(Quirk::PlainSchemas) {
            make_plain(&mut function.to_mut().parameters);
        }
        Offer {
            r#type: "function",
            function,
        }
    }
}

/// Keeps the keywords that every endpoint knows. Calls are still checked against the full schema.
fn make_plain(schema: &mut Value) {
    const PLAIN: [&str; 7] = [
        "type",
        "description",
        "enum",
        "properties",
        "required",
        "items",
        "anyOf",
    ];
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
                let first = kinds
                    .as_array()
                    .into_iter()
                    .flatten()
                    .find(|kind| *kind != "null");
                *kinds = first.cloned().unwrap_or(json!("string"));
            }
            _ => {}
        }
    }
}
