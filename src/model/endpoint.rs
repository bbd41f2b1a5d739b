//! The model behind an HTTP endpoint, and the one loop that sends a request until it is answered.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::address::{Address, parse_base_url, parse_key};
use super::chat::Chat;
use super::error::{ApiError, Error};
use super::provider::{OPENAI_URL, Provider};
use super::quirks::{self, Quirks};
use super::retry::RetryPolicy;
use super::transport::{IDLE_TIMEOUT, Transport};
use super::wire::{Draft, Parameters, WireApi};
use super::{Model, Request};
use crate::event::Events;
use crate::failure::{Code, Failure, Remedy};
use crate::lock::lock;
use crate::message::Reply;

/// A model at an OpenAI-compatible endpoint.
///
/// It streams each reply, retries after outages and rate limits, and leaves out any field that the
/// endpoint rejects. Clones share their connections and what they have learnt of the endpoint.
///
/// It needs a tokio runtime with I/O and time enabled.
#[derive(Clone)]
pub struct Endpoint {
    transport: Transport,
    model: String,
    parameters: Parameters,
    retry: RetryPolicy,
    quirks: Arc<Mutex<Quirks>>,
    parameter_count: Arc<OnceCell<Option<u64>>>,
}

#[async_trait]
impl Model for Endpoint {
    fn name(&self) -> &str {
        &self.model
    }

    async fn reply(&self, request: Request<'_>, events: &Events) -> Result<Reply, Failure> {
        let mut retries = 0;
        // Each round adds a quirk or uses up a retry, so this ends.
        loop {
            self.retry.limiter.turn().await;
            let draft = Draft {
                model: &self.model,
                parameters: &self.parameters,
                quirks: &lock(&self.quirks).clone(),
                request,
            };
            let failure = match self.transport.exchange(&Chat, draft, events).await {
                Ok(reply) => return Ok(reply),
                Err(Error::Api(error)) if self.adapt(&Chat, draft, &error, events) => continue,
                Err(Error::Api(error)) if request.schema.is_some() && error.may_refuse_schema() => {
                    (error.failure(&self.transport.address)).with(Remedy::TextProtocol)
                }
                Err(error) => error.failure(&self.transport.address),
            };
            self.retry.wait_or_fail(failure, retries, events).await?;
            retries += 1;
        }
    }

    async fn parameter_count(&self) -> Option<u64> {
        let server = self.transport.local_server()?;
        let ask = || self.transport.parameter_count(server, &self.model);
        *self.parameter_count.get_or_init(ask).await
    }
}

impl Endpoint {
    /// The model named `model` at `base_url`, such as `https://api.deepseek.com`. `key` is empty
    /// for a server that needs none, and `model` may be for a provider that has a default.
    pub fn new(base_url: &str, key: &str, model: &str) -> Result<Self, Failure> {
        let base_url = parse_base_url(base_url)?;
        let address = Address {
            provider: Provider::at(&base_url),
            base_url,
            key: parse_key(key.trim(), "the API key")?,
            key_advice: "check the API key".to_owned(),
        };
        let model = Some(model.trim()).filter(|model| !model.is_empty());
        let Some(model) = model.or(address.default_model()).map(str::to_owned) else {
            let message = "this endpoint has no default model; name one, as in OPENAI_MODEL";
            return Err(Failure::new(Code::Settings, message));
        };
        let transport = Transport::new(address, IDLE_TIMEOUT)?;
        let (parameters, retry) = Default::default();
        Ok(Self::from_parts(transport, model, parameters, retry))
    }

    /// The endpoint that `OPENAI_BASE_URL`, `OPENAI_API_KEY` and `OPENAI_MODEL` name. A key alone
    /// means OpenAI. No `.env` or configuration file is read.
    pub fn from_env() -> Result<Self, Failure> {
        let [url, key, model] = ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"]
            .map(|name| std::env::var(name).unwrap_or_default());
        let unset = "no model is set up; set OPENAI_API_KEY, OPENAI_BASE_URL or both";
        match (url.trim(), key.trim()) {
            ("", "") => Err(Failure::new(Code::Settings, unset)),
            ("", key) => Self::new(OPENAI_URL, key, &model),
            (url, key) => Self::new(url, key, &model),
        }
    }

    /// Sets how often a request is tried after the first time. The default is 4.
    #[must_use]
    pub fn retries(mut self, retries: u32) -> Self {
        self.retry.retries = retries;
        self
    }

    /// Sets the sampling temperature. The default is the endpoint's own.
    #[must_use]
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.parameters.temperature = Some(temperature);
        self
    }

    pub(crate) fn from_parts(
        transport: Transport,
        model: String,
        parameters: Parameters,
        retry: RetryPolicy,
    ) -> Self {
        Self {
            transport,
            model,
            parameters,
            retry,
            quirks: Arc::default(),
            parameter_count: Arc::default(),
        }
    }

    /// Adopts the first quirk that `error` calls for and that changes the request, if there is one.
    fn adapt(&self, api: &dyn WireApi, draft: Draft, error: &ApiError, events: &Events) -> bool {
        let failure = error.failure(&self.transport.address);
        if error.in_stream || failure.code != Code::BadRequest || failure.remedy.is_some() {
            return false;
        }
        let rejected = api.encode(draft).ok();
        let Some(quirk) = quirks::called_for(&error.raw).find(|quirk| {
            let quirks = &(draft.quirks | &Quirks::from([*quirk]));
            api.encode(Draft { quirks, ..draft }).ok() != rejected
        }) else {
            return false;
        };
        if lock(&self.quirks).insert(quirk) {
            let said = &error.message;
            events.warn(format!(
                "{quirk} from now on, since the endpoint said: {said}"
            ));
        }
        true
    }
}
