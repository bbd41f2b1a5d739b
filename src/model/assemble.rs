//! Chunks of a completion, put together into one reply.

use serde_json::{Map, Value};

use super::calls::Calls;
use super::client::{REPLY_BYTES, oversized, passing};
use super::think::{Piece, Think};
use crate::event::{Event, Events};
use crate::failure::{Code, Failure, Remedy};
use crate::message::{Reply, Usage};

/// Fields beside `content` that an endpoint may want back.
pub(super) const PASSBACK: [&str; 5] = [
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "extra_content",
    "server_tool_calls",
];

#[derive(Default)]
pub(super) struct Assembly {
    reply: Reply,
    calls: Calls,
    think: Think,
    refusal: String,
    finish_reason: Option<String>,
    begun: bool,
    /// Bytes of passback, which can grow with no other content.
    passback_bytes: usize,
}

impl Assembly {
    pub fn has_begun(&self) -> bool {
        self.begun
    }

    /// Grows with every piece of content.
    pub fn size(&self) -> usize {
        let Reply {
            text, reasoning, ..
        } = &self.reply;
        text.len() + reasoning.len() + self.refusal.len() + self.calls.size() + self.passback_bytes
    }

    /// Takes a chunk, or a whole completion as if it were one.
    pub fn take(&mut self, chunk: &Value, events: &Events) -> Result<(), Failure> {
        let mut choices = chunk["choices"].as_array().into_iter().flatten();
        // With `n` above 1, the others are separate replies.
        let choice = choices
            .find(|choice| choice["index"].as_u64().unwrap_or(0) == 0)
            .unwrap_or(&Value::Null);
        self.begun |= !choice.is_null();
        let usage = [&chunk["usage"], &choice["usage"], &chunk["x_groq"]["usage"]]
            .into_iter()
            .find_map(usage);
        self.reply.usage = usage.or(self.reply.usage);
        if let Some(reason) = choice["finish_reason"]
            .as_str()
            .filter(|reason| !reason.is_empty())
        {
            self.finish_reason = Some(reason.to_lowercase());
        }
        if choice["delta"].is_object() {
            self.take_delta(&choice["delta"], false, events);
        } else if choice["message"].is_object() && self.size() == 0 {
            self.finish_reason.get_or_insert_with(|| "stop".to_owned());
            self.take_delta(&choice["message"], true, events);
        }
        if self.size() > REPLY_BYTES {
            Err(oversized())
        } else {
            Ok(())
        }
    }

    fn take_delta(&mut self, delta: &Value, whole: bool, events: &Events) {
        // Some endpoints mirror one thought in several fields.
        let details = text_of(&delta["reasoning_details"]);
        let thoughts = [
            delta["reasoning_content"].as_str(),
            delta["reasoning"].as_str(),
            Some(&details),
        ];
        if let Some(thought) = thoughts
            .into_iter()
            .flatten()
            .find(|thought| !thought.is_empty())
        {
            self.show(Piece::Thought(thought.to_owned()), events);
        }
        for name in PASSBACK {
            self.passback_bytes += extend(&mut self.reply.passback, name, &delta[name]);
        }
        match &delta["content"] {
            Value::String(text) => self.take_text(text, events),
            Value::Array(parts) => {
                for part in parts {
                    self.show(Piece::Thought(text_of(&part["thinking"])), events);
                    self.take_text(&text_of(part), events);
                }
            }
            _ => {}
        }
        self.refusal += delta["refusal"].as_str().unwrap_or_default();
        for fragment in delta["tool_calls"].as_array().into_iter().flatten() {
            self.calls.take(fragment, whole);
        }
    }

    fn take_text(&mut self, text: &str, events: &Events) {
        for piece in self.think.push(text) {
            self.show(piece, events);
        }
    }

    fn show(&mut self, piece: Piece, events: &Events) {
        match piece {
            Piece::Text(delta) | Piece::Thought(delta) if delta.is_empty() => {}
            Piece::Text(delta) => {
                self.reply.text += &delta;
                events.emit(&Event::Text { delta });
            }
            Piece::Thought(delta) => {
                self.reply.reasoning += &delta;
                events.emit(&Event::Reasoning { delta });
            }
        }
    }

    /// The reply, if it is whole. `done` is whether the stream said so.
    pub fn finish(mut self, done: bool, events: &Events) -> Result<Reply, Failure> {
        let (rest, tagged) = std::mem::take(&mut self.think).finish();
        self.show(rest, events);
        let mut reply = self.reply;
        reply
            .passback
            .extend(tagged.map(|content| ("content".to_owned(), content.into())));
        reply.calls = self.calls.finish();
        let reason = self.finish_reason.as_deref().unwrap_or_default();
        let ended = format!("the endpoint ended its reply with `{reason}`");
        let broken_call = reply.calls.iter().any(|call| call.fault.is_some());
        match reason {
            _ if !self.refusal.trim().is_empty() => {
                return Err(Failure::new(
                    Code::Refusal,
                    format!("the model refused: {}", self.refusal),
                ));
            }
            "length" | "max_tokens" | "model_length" => reply.cut = true,
            "model_context_window_exceeded" => {
                return Err(Failure::new(Code::ContextOverflow, ended)
                    .with(Remedy::Shrink { window: None }));
            }
            "sensitive" | "safety" | "refusal" | "recitation" | "prohibited_content" => {
                return Err(Failure::new(
                    Code::Refusal,
                    format!("{ended}; reword the task"),
                ));
            }
            _ if reason.starts_with("content_filter") => {
                return Err(Failure::new(
                    Code::Refusal,
                    format!("{ended}; reword the task"),
                ));
            }
            _ if [
                "error",
                "abort",
                "insufficient",
                "malformed",
                "timeout",
                "cancel",
            ]
            .iter()
            .any(|word| reason.contains(word)) =>
            {
                return Err(passing(ended));
            }
            "tool_calls" if reply.calls.is_empty() && !reply.is_empty() => {
                return Err(passing(format!("{ended}, but sent no call")));
            }
            // One of the two endings is enough, unless the content shows a cut.
            "" if !done || broken_call => return Err(passing("the reply was cut off")),
            _ if !done && broken_call => return Err(passing("the reply was cut off")),
            _ => {}
        }
        Ok(reply)
    }
}

/// The words in a string, a content part or a list of parts.
fn text_of(value: &Value) -> String {
    let words = |part: &Value| {
        part.as_str()
            .or(part["text"].as_str())
            .unwrap_or_default()
            .to_owned()
    };
    match value {
        Value::Array(parts) => parts.iter().map(words).collect(),
        part => words(part),
    }
}

/// Adds a streamed piece to the field `name`, and gives its size. An empty string is kept, since
/// an endpoint may tell it from an absent one.
fn extend(fields: &mut Map<String, Value>, name: &str, piece: &Value) -> usize {
    match (fields.get_mut(name), piece) {
        (_, Value::Null) => return 0,
        (_, Value::Array(more)) if more.is_empty() => return 0,
        (Some(Value::String(whole)), Value::String(more)) => whole.push_str(more),
        (Some(Value::Array(whole)), Value::Array(more)) => whole.extend_from_slice(more),
        _ => drop(fields.insert(name.to_owned(), piece.clone())),
    }
    piece
        .as_str()
        .map_or_else(|| piece.to_string().len(), str::len)
}

fn usage(usage: &Value) -> Option<Usage> {
    let cached = [
        &usage["prompt_tokens_details"]["cached_tokens"],
        &usage["prompt_cache_hit_tokens"],
        &usage["cached_tokens"],
    ];
    let input_tokens = usage["prompt_tokens"].as_u64().unwrap_or(0);
    // Gemini and xAI count thinking in the total alone.
    let by_total = usage["total_tokens"]
        .as_u64()
        .unwrap_or(0)
        .saturating_sub(input_tokens);
    let usage = Usage {
        input_tokens,
        output_tokens: usage["completion_tokens"]
            .as_u64()
            .unwrap_or(0)
            .max(by_total),
        cached_tokens: cached
            .into_iter()
            .filter_map(Value::as_u64)
            .max()
            .unwrap_or(0),
        ..Usage::default()
    };
    (usage.total() > 0).then_some(usage)
}
