//! How tools are put to a model and how its calls come back. Nothing here does I/O.

pub(crate) mod embedded;
mod json;
mod native;
mod react;
mod text;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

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

/// A request in the terms that the model itself takes.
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

/// The user's choice of protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Choice {
    // Native until the endpoint says that it cannot take tools, and then JSON.
    #[default]
    Auto,
    Native,
    Json,
    React,
}

impl Choice {
    pub fn protocol(self) -> &'static dyn Protocol {
        match self {
            Self::Auto | Self::Native => &native::Native,
            Self::Json => &text::Text(json::Json),
            Self::React => &text::Text(react::React),
        }
    }
}

fn names(tools: &[&ToolSpec]) -> String {
    tools
        .iter()
        .map(|spec| spec.name.as_str())
        .collect::<Vec<_>>()
        .join(", ")
}

#[cfg(test)]
mod tests;
