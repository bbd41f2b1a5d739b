//! What a wire API has to provide. Sending, retries and errors are the same for all of them.

use serde_json::{Map, Value};

use super::Request;
use super::assemble::Assembly;
use super::quirks::{Quirk, Quirks};

/// One format of requests and replies. It does no I/O.
pub(super) trait WireApi: Sync {
    /// The route under the base URL.
    fn path(&self) -> &'static str;

    /// The JSON body of the request.
    fn encode(&self, draft: Draft<'_>) -> serde_json::Result<String>;

    /// Adds to `reply` what one event of a stream holds, or one body that is not streamed.
    fn decode(&self, event: &Value, reply: &mut Assembly<'_>);
}

/// What the user asked to have in every request.
#[derive(Clone, Default)]
pub(crate) struct Parameters {
    pub temperature: Option<f64>,
    pub max_tokens: Option<u64>,
    pub extra_body: Map<String, Value>,
}

/// Everything that decides the body of one request.
#[derive(Clone, Copy)]
pub(super) struct Draft<'a> {
    pub model: &'a str,
    pub parameters: &'a Parameters,
    pub quirks: &'a Quirks,
    pub request: Request<'a>,
}

impl Draft<'_> {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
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

/// Which wire API to speak.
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
pub(crate) enum ApiChoice {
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
pub(crate) enum Effort {
    Off,
    Low,
    Medium,
    High,
}
