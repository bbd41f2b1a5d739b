//! What a reply keeps for the endpoint that wrote it, in `Reply::passback`.
//!
//! Each API reads only its own keys, so a session can go on under another.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::message::{Reply, ToolCall};

/// The model that wrote the reply. No other can use its reasoning.
pub(super) const MODEL: &str = "model";
/// Whether a message of the Responses API was `commentary` or the `final_answer`.
pub(super) const PHASE: &str = "phase";
/// Lists for the Responses and the Messages API. Each entry is a [`Place`] and its `thought`.
pub(super) const REASONING_ITEMS: &str = "reasoning_items";
pub(super) const THINKING_BLOCKS: &str = "thinking_blocks";

/// Where a thought stood in its reply. Endpoints want it back in the same place.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    pub after_text: bool,
    pub after_calls: usize,
}

pub(super) enum Part<'a> {
    Thought(&'a Value),
    Text(&'a str),
    Call(&'a ToolCall),
}

pub(super) fn has_reasoning(reply: &Reply) -> bool {
    reply
        .passback
        .keys()
        .any(|key| key != MODEL && key != PHASE)
}

/// The parts of `reply` as the model gave them, with the thoughts that are kept under `key`.
pub(super) fn in_order<'a>(reply: &'a Reply, key: &str) -> Vec<Part<'a>> {
    let mut text = (!reply.text.trim().is_empty()).then_some(Part::Text(&reply.text));
    let (mut parts, mut calls) = (Vec::new(), reply.calls.iter().enumerate().peekable());
    let thoughts = reply.passback.get(key).and_then(Value::as_array);
    for kept in thoughts.into_iter().flatten() {
        let place = Place::deserialize(kept).unwrap_or_default();
        parts.extend(text.take_if(|_| place.after_text));
        while let Some((_, call)) = calls.next_if(|(at, _)| *at < place.after_calls) {
            parts.push(Part::Call(call));
        }
        parts.push(Part::Thought(&kept["thought"]));
    }
    parts.extend(
        text.into_iter()
            .chain(calls.map(|(_, call)| Part::Call(call))),
    );
    // Both APIs refuse a thought that nothing follows.
    while parts
        .pop_if(|part| matches!(part, Part::Thought(_)))
        .is_some()
    {}
    parts
}
