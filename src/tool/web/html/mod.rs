//! HTML as text for a model: what a reader sees, then the scripts and data that the page holds.

mod metadata;
mod parse;
mod pre;
mod table;
#[cfg(test)]
mod tests;
mod walk;
mod writer;

use std::time::Instant;

use dom_query::Document;
use dom_smoothie::{Config, Readability};
use serde::Deserialize;
use url::Url;

use self::parse::parse;
use self::walk::Walker;
use crate::text::brief;

/// A page that has scripts and less text than this is probably filled in by them.
const MIN_PROSE_BYTES: usize = 200;

/// Finding the article takes more than linear time, so a larger page is given whole.
const ARTICLE_ELEMENTS: usize = 50_000;

/// How HTML is shown. In other text, `Raw` differs only by keeping `\uXXXX` escapes.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    #[default]
    Markdown,
    Readable,
    Text,
    Raw,
}

pub(super) fn convert(source: &str, url: &Url, format: Format, deadline: Instant) -> String {
    let (document, cut) = parse(source, deadline);
    let base = document.base_uri().and_then(|base| url.join(&base).ok());
    let base = base.as_ref().unwrap_or(url);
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
        if let Some(article) = article(document.clone(), url, base, deadline) {
            parts.push(article);
            return parts.join("\n\n");
        }
        parts.push("[No article was found, so this is the whole page.]".to_owned());
    }
    let page = Walker::read(&document, url, base, format != Format::Text);
    let needs_scripts = page.prose_bytes < MIN_PROSE_BYTES && page.metadata.has_scripts();
    parts.push(page.out.text);
    if needs_scripts {
        parts.push(match format {
            Format::Text => "[Scripts may fill this page in. Format markdown lists them.]",
            _ => "[This page has little text, and JavaScript is not run. If something is missing, \
                look in the data below, or fetch the scripts.]",
        }.to_owned());
    }
    if format != Format::Text {
        parts.extend(page.metadata.sections(needs_scripts));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

/// The text of a short piece of HTML.
pub(super) fn plain(snippet: &str) -> String {
    Document::fragment(snippet).text().to_string()
}

/// The main text alone, unless so little is left that the page cannot be an article.
fn article(document: Document, url: &Url, base: &Url, deadline: Instant) -> Option<String> {
    let config = Config {
        max_elements_to_parse: ARTICLE_ELEMENTS,
        keep_classes: true,
        ..Config::default()
    };
    let found = Readability::with_document(document, None, Some(config))
        .and_then(|mut readability| readability.parse())
        .ok()?;
    let page = Walker::read(&parse(&found.content, deadline).0, url, base, true);
    (page.prose_bytes >= MIN_PROSE_BYTES).then_some(page.out.text)
}
