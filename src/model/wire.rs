//! What a wire API has to provide. Sending, retries and errors are the same for all of them.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::Request;
use super::address::Address;
use super::assemble::Assembly;
use super::plain::plain_schema;
use super::quirks::{Quirk, Quirks};
use crate::image::Image;
use crate::tool::ToolSpec;

/// One format of requests and replies. It does no I/O.
pub(super) trait WireApi: Sync {
    /// The route under the base URL.
    fn path(&self) -> &'static str;

    /// A header that the API demands beside the key.
    fn header(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// The largest image that is worth sending. By default it is 20 MiB before encoding.
    fn image_limits(&self) -> ImageLimits {
        ImageLimits {
            base64_mebibytes: 27,
            side: u64::MAX,
        }
    }

    /// The JSON body of the request.
    fn encode(&self, draft: Draft<'_>) -> serde_json::Result<String>;

    /// Adds to `reply` what one event of a stream holds, or one body that is not streamed.
    fn decode(&self, event: &Value, reply: &mut Assembly<'_>);
}

#[derive(Clone, Copy)]
pub(super) struct ImageLimits {
    pub base64_mebibytes: usize,
    /// In pixels.
    pub side: u64,
}

impl ImageLimits {
    /// How `image` is too large, if it is.
    pub fn exceeded_by(self, image: &Image) -> Option<String> {
        let (mebibytes, side) = (self.base64_mebibytes, self.side);
        if image.base64.len() > mebibytes << 20 {
            return Some(format!("it is over the limit of {mebibytes} MiB in base64"));
        }
        let longest = image.width.max(image.height);
        (longest > side).then(|| format!("a side of {longest} pixels is over the limit of {side}"))
    }
}

/// What the user asked to have in every request.
#[derive(Clone, Default)]
pub(crate) struct Parameters {
    pub api: ApiChoice,
    pub reasoning: Option<Effort>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u64>,
    pub extra_body: Map<String, Value>,
}

/// Everything that decides the body of one request.
#[derive(Clone, Copy)]
pub(super) struct Draft<'a> {
    pub address: &'a Address,
    pub model: &'a str,
    pub parameters: &'a Parameters,
    pub quirks: &'a Quirks,
    pub request: Request<'a>,
}

impl Draft<'_> {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// The effort in OpenAI's words: the user's, or the nearest that the endpoint takes.
    pub fn effort(&self) -> Option<&'static str> {
        Some(match self.parameters.reasoning? {
            _ if self.has(Quirk::NoEffort) => return None,
            Effort::Off if self.has(Quirk::LowEffort) => "low",
            Effort::Off if self.has(Quirk::MinimalEffort) => "minimal",
            Effort::Off => "none",
            Effort::Low => "low",
            Effort::Medium => "medium",
            Effort::High => "high",
        })
    }

    /// Whether to ask for caching where that costs extra. A lone message without tools, such as a
    /// request for a summary, is never sent again.
    pub fn caches(&self) -> bool {
        let goes_on = !self.request.tools.is_empty() || self.request.messages.len() > 1;
        goes_on && !self.has(Quirk::Without("cache_control"))
    }

    pub fn schema_of<'t>(&self, tool: &'t ToolSpec) -> Cow<'t, Value> {
        match self.has(Quirk::PlainSchemas) {
            true => Cow::Owned(plain_schema(&tool.parameters)),
            false => Cow::Borrowed(&tool.parameters),
        }
    }

    /// The top-level fields: an API's own, less those that the endpoint rejects, and then the
    /// user's. Null leaves a field out.
    pub fn fields(&self, own: Vec<(&'static str, Value)>) -> Map<String, Value> {
        let common = [("model", self.model.into()), ("stream", true.into())];
        let mut fields: Map<_, _> = (common.into_iter().chain(own))
            .filter(|(name, _)| !self.has(Quirk::Without(name)))
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        fields.extend(self.parameters.extra_body.clone());
        fields.retain(|_, value| !value.is_null());
        fields
    }
}

/// Which wire API to speak: chat completions, OpenAI's Responses or Anthropic's Messages. `Auto`
/// goes by the host, and by what the endpoint asks for.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    clap::ValueEnum,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ApiChoice {
    #[default]
    Auto,
    Chat,
    Responses,
    Messages,
}

/// How much a model is asked to think.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effort {
    Off,
    Low,
    Medium,
    High,
}
