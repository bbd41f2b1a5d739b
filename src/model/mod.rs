//! What a model is, and the ones that the program has: an endpoint, retries around it, a replay.

mod assemble;
mod calls;
pub(crate) mod client;
pub(crate) mod endpoint;
mod frames;
#[cfg(test)]
mod fuzz;
mod quirks;
mod refusal;
pub(crate) mod replay;
pub(crate) mod retry;
mod think;
mod wire;

use async_trait::async_trait;

use crate::event::Events;
use crate::failure::Failure;
use crate::message::{Message, Reply};
use crate::tool::ToolSpec;

/// Something that continues a conversation.
#[async_trait]
pub trait Model: Send + Sync {
    /// The name that events and logs give.
    fn name(&self) -> &str;

    /// The next reply, whole. Pieces of it may be shown early through [`Events::text`].
    async fn reply(&self, request: Request<'_>, events: &Events) -> Result<Reply, Failure>;
}

/// Everything that a model is given for one reply.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The standing instructions.
    pub system: &'a str,
    /// The conversation so far. Every call in it has its result.
    pub messages: &'a [Message],
    /// The tools on offer.
    pub tools: &'a [&'a ToolSpec],
    /// A JSON Schema to which the endpoint is asked to hold the reply's text.
    pub schema: Option<&'a serde_json::Value>,
}
