//! The `fetch` tool: download, convert, and hand over in parts.

use std::sync::Arc;

use anyhow::{Context as _, ensure};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::cache::{Cache, Key};
use super::content::{self, Kind};
use super::download::{Request, download};
use super::html::Format;
use crate::image::Image;
use crate::net::USER_AGENT;
use crate::permission::Effect;
use crate::permission::hosts::parse_url;
use crate::text::{brief, fits};
use crate::tool::page::whole_or_page;
use crate::tool::{Context, Tool, ToolSpec, picture};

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
        if body.kind() == Kind::Image {
            let image = Image::new(&brief(key.url.as_str(), 200), &body.bytes);
            let image = image.context("this image is damaged. Try another source")?;
            return Ok(picture::attach(image, context).into());
        }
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
        ensure!(
            !is_path(arguments.url.trim()),
            "`{}` is not a URL. For a file, call read_file with it as path. A URL begins with https://",
            brief(&arguments.url, 100)
        );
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

/// Whether `text` is a file or mere words. A URL may lack its scheme, so without this check
/// `notes.md` would be looked up as a host in Moldova.
fn is_path(text: &str) -> bool {
    const EXTENSIONS: &str = "csv tsv txt md json jsonl xml yaml yml toml ini log html htm pdf \
        docx xlsx png jpg jpeg gif webp py js ts";
    if let Some((scheme, _)) = text.split_once("://") {
        return scheme == "file";
    }
    let host = text.strip_prefix("//").unwrap_or(text).to_lowercase();
    let host = host.split(['/', '?', '#']).next().unwrap_or_default();
    match host.rsplit_once('.') {
        _ if host.starts_with('.') || host.contains([' ', '\\']) => true,
        Some((_, last)) => EXTENSIONS.split(' ').any(|it| it == last),
        None => host != "localhost" && !host.contains(':'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_told_from_a_url_without_its_scheme() {
        let paths = [
            "notes.md",
            "报告.CSV",
            "data/a.bin",
            "./a",
            "/tmp/a",
            "C:\\a",
            "file:///a",
            "the weather",
            "",
        ];
        let urls = [
            "example.com/a.md",
            "//cdn.test/a",
            "localhost/a",
            "nas:80",
            "[::1]/a",
            "docs.rs",
            "http://nas/a.md",
        ];
        assert_eq!(paths.map(is_path), [true; 9]);
        assert_eq!(urls.map(is_path), [false; 7]);
    }

    #[test]
    fn the_spec_that_every_request_carries_is_small() {
        let spec = serde_json::to_string(Fetch::new(None).spec()).unwrap();
        assert!(spec.len() < 460, "{} bytes", spec.len());
    }
}
