//! How tools are put to a model and how its calls come back. Nothing here does I/O.

pub(crate) mod choice;
pub(crate) mod embedded;
mod json;
mod leaks;
mod native;
mod react;
mod text;

use std::borrow::Cow;

use crate::message::{Message, Reply};
use crate::model::Request;
use crate::tool::ToolSpec;

pub(crate) trait Protocol: Send + Sync {
    /// What the model is sent for `request`.
    fn encode<'a>(&self, request: Request<'a>) -> Encoded<'a>;

    /// Turns a reply into words and calls. The error is a correction for the model.
    fn decode(&self, reply: &mut Reply, tools: &[&ToolSpec]) -> Result<(), String>;

    /// Whether a reply's text is meant for the user as it arrives, before it is decoded.
    fn streams(&self) -> bool;
}

/// A request as a protocol has rewritten it.
pub(crate) struct Encoded<'a> {
    system: Cow<'a, str>,
    messages: Cow<'a, [Message]>,
    tools: &'a [&'a ToolSpec],
}

impl Encoded<'_> {
    pub fn request(&self) -> Request<'_> {
        Request {
            system: &self.system,
            messages: &self.messages,
            tools: self.tools,
            schema: None,
        }
    }
}

fn names<'a>(tools: &[&'a ToolSpec]) -> Vec<&'a str> {
    tools.iter().map(|spec| spec.name.as_str()).collect()
}

#[cfg(test)]
mod tests;
