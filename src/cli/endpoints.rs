//! The endpoint that the settings name, and the models on it.

use std::sync::Arc;

use async_trait::async_trait;

use crate::event::Events;
use crate::failure::{Code, Failure, Remedy};
use crate::memory::{Embedder, Memory};
use crate::model::Model;
use crate::model::client::Client;
use crate::model::endpoint::{Endpoint, Tuning};
use crate::model::retry::{RateLimiter, Retry};
use crate::settings::{Settings, Target};
use crate::text::brief;

/// All models of a run share its connections and its limiter.
pub(super) struct Endpoints<'a> {
    settings: &'a Settings,
    pub target: Target,
    client: Client,
    limiter: Arc<RateLimiter>,
}

impl<'a> Endpoints<'a> {
    pub fn new(
        settings: &'a Settings,
        limiter: RateLimiter,
        warnings: &Events,
    ) -> anyhow::Result<Self> {
        let target = settings.target()?;
        target
            .notice
            .iter()
            .for_each(|notice| warnings.warn(notice));
        let client = Client::new(target.address.clone(), settings.idle_timeout())?;
        Ok(Self {
            settings,
            target,
            client,
            limiter: Arc::new(limiter),
        })
    }

    /// The model that was named, or the provider's default, or the endpoint's only one.
    pub async fn model_name(&self) -> Result<String, Failure> {
        if let Some(name) = self
            .settings
            .options
            .model
            .as_deref()
            .or(self.target.default_model())
        {
            return Ok(name.to_owned());
        }
        let unnamed = |why: String| {
            Failure::new(
                Code::Settings,
                format!("name a model with --model or OPENAI_MODEL; {why}"),
            )
        };
        match self.client.models().await {
            Ok(mut names) if names.len() == 1 => Ok(names.remove(0)),
            Ok(names) if names.is_empty() => Err(unnamed("the endpoint lists none".to_owned())),
            Ok(names) => Err(unnamed(format!(
                "the endpoint has {}",
                brief(&names.join(", "), 1000)
            ))),
            // Naming a model would not help with these.
            Err(failure)
                if matches!(failure.code, Code::Auth | Code::Quota | Code::Unreachable)
                    || matches!(failure.remedy, Some(Remedy::Retry { .. })) =>
            {
                Err(failure)
            }
            Err(failure) => Err(unnamed(format!(
                "the endpoint does not list its own ({failure})"
            ))),
        }
    }

    pub fn model(&self, model: &str) -> Arc<dyn Model> {
        let options = &self.settings.options;
        let max_tokens = options.max_tokens.map(u64::from);
        let tuning = Tuning {
            temperature: options.temperature,
            max_tokens,
            extra_body: options.extra_body.clone().unwrap_or_default(),
            show_raw: self.settings.verbose > 1,
        };
        Arc::new(Retry {
            model: Endpoint::new(self.client.clone(), model.to_owned(), tuning),
            retries: self.settings.retries(),
            limiter: self.limiter.clone(),
        })
    }

    pub fn context_window(&self, model: &str) -> Option<u64> {
        let given = self.settings.options.context_window.map(u64::from);
        given.or_else(|| self.target.provider?.window(model))
    }
}

pub(super) fn memory(settings: &Settings) -> anyhow::Result<Memory> {
    let embedder = settings
        .options
        .memory
        .embedding_model
        .clone()
        .map(|model| {
            let client = settings
                .target()
                .and_then(|target| Ok(Client::new(target.address, settings.idle_timeout())?));
            let client = client.map_err(Failure::settings);
            Arc::new(Embeddings { client, model }) as _
        });
    Memory::open(&settings.home, embedder)
}

/// Without an endpoint it fails when used, and memory goes on by text alone.
struct Embeddings {
    client: Result<Client, Failure>,
    model: String,
}

#[async_trait]
impl Embedder for Embeddings {
    fn model(&self) -> &str {
        &self.model
    }

    async fn embed(&self, texts: &[String]) -> anyhow::Result<Vec<Vec<f32>>> {
        Ok(self.client.clone()?.embeddings(&self.model, texts).await?)
    }
}
