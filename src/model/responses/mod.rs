//! OpenAI's Responses API, without stored state: each request carries the whole conversation.

mod reply;
mod request;

use serde_json::Value;

use super::assemble::Assembly;
use super::wire::{Draft, WireApi};

pub(super) struct Responses;

impl WireApi for Responses {
    fn path(&self) -> &'static str {
        "/responses"
    }

    fn encode(&self, draft: Draft<'_>) -> serde_json::Result<String> {
        serde_json::to_string(&request::body(draft))
    }

    fn decode(&self, event: &Value, reply: &mut Assembly<'_>) {
        reply::take(event, reply);
    }
}
