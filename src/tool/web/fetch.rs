//! The `fetch` tool: download, convert, and hand over in parts.

use std::sync::Arc;

use anyhow::Context as _;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::cache::{Cache, Key};
use super::content;
use super::download::{Request, download};
use super::html::Format;
use crate::net::USER_AGENT;
use crate::permission::Effect;
use crate::permission::hosts::parse_url;
use crate::text::fits;
use crate::tool::page::whole_or_page;
use crate::tool::{Context, Tool, ToolSpec};

pub(crate) struct Fetch {
    spec: ToolSpec,
    user_agent: String,
    long_pages: Cache,
}

#[derive(Deserialize)]
struct Arguments {
    url: String,
    #[serde(default)]
    format: Format,
    /// JSON Schema counts 2.0 as an integer.
    #[serde(default)]
    start: f64,
    referer: Option<String>,
}

impl Fetch {
    pub fn new(user_agent: Option<String>) -> Self {
        let description = "Download a URL (web page, script, JSON or PDF) as text. It saves nothing. \
            If a page lacks its data, fetch the scripts it lists.";
        let formats = ["markdown", "readable", "text", "raw"];
        Self {
            spec: ToolSpec::new("fetch", description, Effect::ReadOnly)
                .required("url", json!({"type": "string"}))
                .optional("format", json!({"type": "string", "enum": formats}))
                .optional("start", json!({"type": "integer", "minimum": 0}))
                .optional("referer", json!({"type": "string"})),
            user_agent: user_agent
                .unwrap_or_else(|| format!("{USER_AGENT} (command-line AI agent)")),
            long_pages: Cache::default(),
        }
    }

    async fn load(&self, key: &Key, context: &Context) -> anyhow::Result<Arc<str>> {
        self.long_pages.forget(key);
        let request = Request {
            url: &key.url,
            referer: key.referer.as_ref(),
            user_agent: &self.user_agent,
            hosts: &key.hosts,
            timeout: context.timeout,
        };
        let body = download(&request).await?;
        let text: Arc<str> = content::to_text(body, key.format).await?.into();
        if !fits(&text, context.page_chars) {
            self.long_pages.keep(key.clone(), text.clone());
        }
        Ok(text)
    }
}

#[async_trait]
impl Tool for Fetch {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Value, context: &Context) -> anyhow::Result<String> {
        let arguments: Arguments = serde_json::from_value(arguments)?;
        let referer = arguments.referer.filter(|text| !text.trim().is_empty());
        let referer = referer.as_deref().map(parse_url).transpose();
        let key = Key {
            url: parse_url(&arguments.url)?,
            format: arguments.format,
            referer: referer.context("leave out referer, or correct it")?,
            hosts: context.hosts.clone(),
        };
        let start = arguments.start as usize;
        let text = match self.long_pages.get(&key) {
            Some(text) if start > 0 => text,
            _ => self.load(&key, context).await?,
        };
        whole_or_page(&text, start, context.page_chars, "repeat this fetch call")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spec_that_every_request_carries_is_small() {
        let spec = serde_json::to_string(Fetch::new(None).spec()).unwrap();
        assert!(spec.len() < 460, "{} bytes", spec.len());
    }
}
