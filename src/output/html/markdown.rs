//! An answer as HTML, for the trace and the page. Markup in it stays text, and it loads nothing.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html};

use super::figures::escape;
use crate::output::sanitise;
use crate::secret;

pub(crate) fn render(answer: &str) -> String {
    // The answer to a schema would lose its indentation.
    if answer.starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(answer).is_ok()
    {
        return format!("<pre>{}</pre>", escape(answer));
    }
    let text = sanitise(&secret::hide(answer));
    // For each link or image that is open, whether it became a link.
    let mut linked = Vec::new();
    let inert = |event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::Start(Tag::HtmlBlock) => Some(Event::InlineHtml("<pre>".into())),
        Event::End(TagEnd::HtmlBlock) => Some(Event::InlineHtml("</pre>".into())),
        Event::SoftBreak => Some(Event::HardBreak),
        // Loading an image would hand its URL, and whatever a model has put in that, to another host.
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            let is_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
            linked.push(is_web);
            let tag = format!(
                r#"<a href="{}" target="_blank" rel="noreferrer">"#,
                escape(&dest_url)
            );
            is_web.then(|| Event::InlineHtml(tag.into()))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            linked.pop()?.then(|| Event::InlineHtml("</a>".into()))
        }
        event => Some(event),
    };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut rendered = String::new();
    html::push_html(
        &mut rendered,
        Parser::new_ext(&text, options).filter_map(inert),
    );
    rendered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_tags_and_links_to_the_web_come_out() {
        let answer = "<script>a</script>\n\n<b onclick=a>b</b> [c](javascript:d) ![e](https://h/\"f)\n\n\
            ```\"><img>\ng\n```";
        let html = render(answer);
        for unwanted in ["<script", "<b ", "javascript", "<img"] {
            assert!(!html.contains(unwanted), "{html}");
        }
        assert!(html.contains(r#" c <a href="https://h/&quot;f""#), "{html}");
    }
}
