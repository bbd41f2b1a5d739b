//! A reply as it arrives, on any wire API, and the verdict on how it ended.

use serde_json::{Value, json};

use super::calls::Calls;
use super::error::transient;
use super::passback::Place;
use super::think::{Piece, Think, split_unopened};
use crate::event::{Event, Events};
use crate::failure::{Code, Failure, Remedy};
use crate::message::{Reply, Usage};

/// Parts of the stop reasons that mean a fault of the server.
#[rustfmt::skip]
const FAULTS: [&str; 6] = ["error", "abort", "insufficient", "malformed", "timeout", "cancel"];
/// Stop reasons that mean a content filter.
#[rustfmt::skip]
const FILTERS: [&str; 6] =
    ["content_filter", "sensitive", "safety", "refusal", "recitation", "prohibited_content"];

#[derive(Default)]
pub(super) struct Assembly<'a> {
    events: Option<&'a Events>,
    reply: Reply,
    think: Think,
    stop_reason: String,
    /// Content that is neither words nor calls, such as passback.
    other_bytes: usize,
    pub calls: Calls,
    pub usage: Option<Usage>,
    /// The words with which the model declined.
    pub refusal: String,
    /// Something in the API's own format has arrived.
    pub begun: bool,
    /// The stream has said that it is over.
    pub done: bool,
}

impl<'a> Assembly<'a> {
    /// Text and thoughts are reported to `events` as they arrive.
    pub fn new(events: &'a Events) -> Self {
        Self {
            events: Some(events),
            ..Self::default()
        }
    }

    /// Grows with every piece of content.
    pub fn size(&self) -> usize {
        let words = self.reply.text.len() + self.reply.reasoning.len() + self.refusal.len();
        words + self.calls.size() + self.other_bytes
    }

    /// Notes content that is not kept as it streams, so that its arrival counts as progress.
    pub fn count(&mut self, bytes: usize) {
        self.other_bytes += bytes;
    }

    pub fn has_text(&self) -> bool {
        !self.reply.text.is_empty() || self.think.has_begun()
    }

    pub fn has_thought(&self) -> bool {
        !self.reply.reasoning.is_empty()
    }

    pub fn has_passback(&self, name: &str) -> bool {
        self.reply.passback.contains_key(name)
    }

    /// Starts another message of the same reply. What came before the final one was narration.
    pub fn next_message(&mut self, is_final: bool) {
        if !self.reply.text.is_empty() {
            self.text("\n\n");
        }
        if is_final {
            self.reply.reasoning += &std::mem::take(&mut self.reply.text);
        }
    }

    /// Adds content, which may hold a thought in the model's own markup.
    pub fn text(&mut self, text: &str) {
        for piece in self.think.push(text) {
            self.show(piece);
        }
    }

    pub fn thought(&mut self, delta: String) {
        self.show(Piece::Thought(delta));
    }

    /// Adds a streamed piece to a field that the endpoint wants back. An empty string is kept,
    /// since an endpoint may tell it from an absent one.
    pub fn pass_back(&mut self, name: &str, piece: &Value) {
        match (self.reply.passback.get_mut(name), piece) {
            (_, Value::Null) => return,
            (_, Value::Array(more)) if more.is_empty() => return,
            (Some(Value::String(whole)), Value::String(more)) => whole.push_str(more),
            (Some(Value::Array(whole)), Value::Array(more)) => whole.extend_from_slice(more),
            _ => drop(self.reply.passback.insert(name.to_owned(), piece.clone())),
        }
        self.other_bytes += (piece.as_str()).map_or_else(|| piece.to_string().len(), str::len);
    }

    pub fn set_passback(&mut self, name: &str, value: &Value) {
        self.reply.passback.remove(name);
        self.pass_back(name, value);
    }

    /// Adds `thought` to the list `name`, with its place among the text and the calls.
    pub fn keep_thought(&mut self, name: &str, thought: Value) {
        let mut kept = json!(Place {
            after_text: self.has_text(),
            after_calls: self.calls.len(),
        });
        kept["thought"] = thought;
        self.pass_back(name, &Value::Array(vec![kept]));
    }

    /// Adds a streamed piece to `field` of the last thought in the list `name`.
    pub fn extend_thought(&mut self, name: &str, field: &str, piece: &str) {
        let list = self.reply.passback.get_mut(name);
        let last = list.and_then(|list| list.as_array_mut()?.last_mut());
        if let Some(thought) = last.and_then(|kept| kept["thought"].as_object_mut()) {
            match thought.entry(field).or_insert(Value::Null) {
                Value::String(whole) => whole.push_str(piece),
                absent => *absent = piece.into(),
            }
            self.other_bytes += piece.len();
        }
    }

    /// Notes why the model stopped, unless `reason` is empty.
    pub fn stop(&mut self, reason: &str) {
        if !reason.is_empty() {
            self.stop_reason = reason.to_lowercase();
        }
    }

    fn show(&mut self, piece: Piece) {
        let event = match piece {
            Piece::Text(delta) | Piece::Thought(delta) if delta.is_empty() => return,
            Piece::Text(delta) => {
                self.reply.text += &delta;
                Event::Text { delta }
            }
            Piece::Thought(delta) => {
                self.reply.reasoning += &delta;
                Event::Reasoning { delta }
            }
        };
        self.events.inspect(|events| events.emit(&event));
    }

    /// The reply, if it is whole.
    pub fn finish(mut self) -> Result<Reply, Failure> {
        let (rest, tagged) = std::mem::take(&mut self.think).finish();
        self.show(rest);
        let mut reply = self.reply;
        if let Some((thought, answer)) = split_unopened(&reply.text) {
            reply.reasoning += thought;
            reply.text = answer.to_owned();
        }
        (reply.passback).extend(tagged.map(|content| ("content".to_owned(), content.into())));
        (reply.calls, reply.usage) = (self.calls.finish(), self.usage);
        let reason = self.stop_reason.as_str();
        let ended = format!("the endpoint ended its reply with `{reason}`");
        let declined = |message| Err(Failure::new(Code::Refusal, message));
        let broken_call = reply.calls.iter().any(|call| call.fault.is_some());
        match reason {
            _ if !self.refusal.trim().is_empty() => {
                declined(format!("the model refused: {}", self.refusal))
            }
            "length" | "max_tokens" | "model_length" => Ok(Reply { cut: true, ..reply }),
            "model_context_window_exceeded" => {
                Err(Failure::new(Code::ContextOverflow, ended)
                    .with(Remedy::Shrink { window: None }))
            }
            _ if FILTERS.iter().any(|word| reason.starts_with(word)) => {
                declined(format!("{ended}; reword the task"))
            }
            _ if FAULTS.iter().any(|word| reason.contains(word)) => Err(transient(ended)),
            "tool_calls" if reply.calls.is_empty() && !reply.is_empty() => {
                Err(transient(format!("{ended}, but sent no call")))
            }
            // Either a stop reason or the end of the stream is enough, unless a call is broken.
            _ if !reason.is_empty() && self.done => Ok(reply),
            _ if (!reason.is_empty() || self.done) && !broken_call => Ok(reply),
            _ => Err(transient("the reply was cut off")),
        }
    }
}

/// The price in US dollars that a gateway such as OpenRouter puts in its `usage`.
pub(super) fn cost(usage: &Value) -> Option<f64> {
    let cost = usage["cost"]
        .as_f64()
        .or(usage["cost"]["total_cost"].as_f64());
    cost.filter(|cost| *cost >= 0.0)
}
