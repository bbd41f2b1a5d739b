//! HTML as text for a model: what a reader sees, then the scripts and data that the page holds.

mod metadata;
mod parse;
mod pre;
mod table;
#[cfg(test)]
mod tests;
mod walk;
mod writer;

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use dom_query::Document;
use serde::Deserialize;
use url::Url;

use self::parse::parse;
use self::walk::Walker;
use crate::text::brief;

/// A page that has scripts and less text than this is probably filled in by them.
const MIN_PROSE_BYTES: usize = 200;

/// Finding the article takes more than linear time, so a larger page is given whole.
const ARTICLE_NODES: usize = 100_000;

/// After this long the parser stops, and the text is what it has read.
const PARSE_TIME: Duration = Duration::from_secs(10);

/// How HTML is shown. In other text, `Raw` differs only by keeping `\uXXXX` escapes.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[default]
    Markdown,
    Readable,
    Text,
    Raw,
}

/// A parsed page.
pub(crate) struct Page {
    document: Document,
    /// Why `document` is only the beginning.
    cut: Option<&'static str>,
    url: Url,
    base: Url,
}

impl Page {
    pub fn new(source: &str, url: &Url) -> Self {
        let (document, cut) = parse(source, Instant::now() + PARSE_TIME);
        let base = document.base_uri().and_then(|base| url.join(&base).ok());
        Self {
            document,
            cut,
            url: url.clone(),
            base: base.unwrap_or_else(|| url.clone()),
        }
    }

    /// The targets of the elements that `selector` matches.
    pub fn links(&self, selector: &str) -> Vec<Url> {
        let target = |link: &dom_query::NodeRef| self.base.join(&link.attr("href")?).ok();
        let found = self.document.select(selector);
        found.nodes().iter().filter_map(target).collect()
    }

    /// `article` is what [`find_article`] found, for the format `readable`.
    pub fn text(&self, format: Format, article: Option<&str>) -> String {
        let Self {
            document,
            cut,
            url,
            base,
        } = self;
        let title = brief(&document.select_single("head > title").text(), 300);
        let mut parts = Vec::new();
        if let Some(why) = cut {
            parts.push(format!(
                "[This is only the beginning: {why}. Format raw has the rest.]"
            ));
        }
        if !title.is_empty() {
            parts.push(format!("Title: {title}"));
        }
        if format == Format::Readable {
            let read = |article| Walker::read(&Self::new(article, url).document, url, base, true);
            // So little may be left that the page cannot be an article.
            if let Some(article) = article
                .map(read)
                .filter(|it| it.prose_bytes >= MIN_PROSE_BYTES)
            {
                parts.push(article.out.text);
                return parts.join("\n\n");
            }
            parts.push("[No article was found, so this is the whole page.]".to_owned());
        }
        let page = Walker::read(document, url, base, format != Format::Text);
        let needs_scripts = page.prose_bytes < MIN_PROSE_BYTES && page.metadata.has_scripts();
        parts.push(page.out.text);
        if needs_scripts {
            parts.push(match format {
            Format::Text => "[Scripts may fill this page in: render=true runs them.]",
            _ => "[This page has little text, and JavaScript was not run. If something is missing, \
                look in the data below, fetch the scripts, or fetch it with render=true.]",
        }.to_owned());
        }
        if format != Format::Text {
            parts.extend(page.metadata.sections(needs_scripts));
        }
        parts.retain(|part| !part.is_empty());
        parts.join("\n\n")
    }
}

/// The text of a short piece of HTML.
pub(crate) fn plain(snippet: &str) -> String {
    Document::fragment(snippet).text().to_string()
}

/// The HTML of a page's main text alone.
pub(super) fn find_article(source: &str, url: &str) -> anyhow::Result<String> {
    let page = Page::new(source, &url.parse()?);
    ensure!(
        page.cut.is_none() && page.document.tree.len() < ARTICLE_NODES,
        "the page is too large"
    );
    let options = rs_trafilatura::Options {
        url: Some(url.to_owned()),
        include_links: true,
        include_formatting: true,
        ..Default::default()
    };
    let found = rs_trafilatura::extract_with_options(source, &options)?;
    if std::path::Path::new("/tmp/exp-text").exists() {
        return Ok(format!(
            "<p>{}",
            found
                .content_text
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('\n', "<br>")
        ));
    }
    if std::path::Path::new("/tmp/exp-smoothie").exists() {
        return Ok(
            dom_smoothie::Readability::with_document(page.document, None, None)
                .and_then(|mut it| it.parse())
                .ok()
                .context("none")?
                .content
                .to_string(),
        );
    }
    found.content_html.context("there is no article")
}
