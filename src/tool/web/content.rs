//! What a downloaded body really is, whatever its label, and its text.

use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Context, bail};
use encoding_rs::Encoding;
use regex::bytes::Regex;
use url::Url;

use super::escapes::unescape;
use super::html::{self, Format};
use super::pdf;
use crate::encoding;
use crate::text::{brief, head};

/// How much of a body shows its kind.
pub(super) const SNIFF_BYTES: usize = 1024;

/// After this long a converter stops, and gives what it has.
const CONVERSION_TIME: Duration = Duration::from_secs(10);

const CONVERTER: &str = "page converter";

pub(super) struct Body {
    /// Where the redirects ended.
    pub url: Url,
    /// In lower case.
    pub content_type: String,
    pub bytes: Vec<u8>,
    /// Why `bytes` is only the beginning.
    pub cut: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Pdf,
    Image,
    Binary,
}

impl Body {
    pub fn media_type(&self) -> &str {
        match self.content_type.split(';').next().map(str::trim) {
            None | Some("") => "application/octet-stream",
            Some(media_type) => media_type,
        }
    }

    pub fn kind(&self) -> Kind {
        let start = self.bytes.get(..SNIFF_BYTES).unwrap_or(&self.bytes);
        let (text, ..) = self.encoding().decode(start);
        // Compressed data is about one tenth control characters; a page may have a stray one.
        let is_control = |c: &char| matches!(c, '\0'..='\x08' | '\x0e'..='\x1a' | '\x1c'..='\x1f');
        let controls = text.chars().filter(is_control).count();
        if text.trim_start().starts_with("%PDF-")
            || (self.media_type() == "application/pdf" && text.contains("%PDF-"))
        {
            Kind::Pdf
        } else if imagesize::image_type(start).is_ok() && start.contains(&0) {
            // Every image has a zero in its header, unlike a text that begins with "GIF8".
            Kind::Image
        } else if controls > 1 + start.len() / 50 {
            Kind::Binary
        } else {
            Kind::Text
        }
    }

    /// The header's charset, or else the page's own. In decoding, a byte order mark beats both.
    fn encoding(&self) -> &'static Encoding {
        let (_, label) = self.content_type.split_once("charset=").unwrap_or_default();
        let label = label.trim_start_matches(['"', '\'']);
        let label = label.split(['"', '\'', ';', ',']).next();
        Encoding::for_label(label.unwrap_or_default().as_bytes())
            .or_else(|| declared_encoding(&self.bytes))
            .unwrap_or_else(|| encoding::detect(&self.bytes))
    }

    fn convert(&self, format: Format, deadline: Instant) -> anyhow::Result<String> {
        if self.kind() == Kind::Pdf {
            return pdf::to_text(&self.bytes, deadline);
        }
        let (source, ..) = self.encoding().decode(&self.bytes);
        let media_type = self.media_type();
        let may_have_escapes = ["json", "javascript", "html"].map(|it| media_type.contains(it));
        let text = match format {
            Format::Raw => source.into_owned(),
            _ if is_html(media_type, &source) => {
                match html::convert(&source, &self.url, format, deadline) {
                    text if format == Format::Text || text.is_empty() => text,
                    // This shows where redirects led, and helps a small model to tell the page from its task.
                    text => format!("Source: {}\n{text}", brief(self.url.as_str(), 300)),
                }
            }
            _ if may_have_escapes.contains(&true) => unescape(&source).into_owned(),
            _ => source.into_owned(),
        };
        Ok(match &self.cut {
            Some(why) => format!("[This is only the beginning: {why}.]\n{text}"),
            None if text.trim().is_empty() => "[The page is empty.]".to_owned(),
            None => text,
        })
    }
}

/// The charset in a `<meta>` or an XML declaration.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?i-u)(?:<meta\s[^<>]*charset|^\s*<\?xml\s[^<>]*encoding)\s*=\s*["']?\s*([\w-]+)"#,
        )
        .expect("the pattern is valid")
    });
    // The standard looks at the first kilobyte, but browsers also heed a `<meta>` after long scripts.
    // Valid UTF-8, even if cut inside a character, more likely quotes a late one than means it.
    let is_utf8 = !str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some());
    let start = bytes.get(..SNIFF_BYTES).filter(|_| is_utf8);
    DECLARATION
        .captures_iter(start.unwrap_or(bytes))
        .find_map(|found| Encoding::for_label(&found[1]))
        .map(Encoding::output_encoding)
}

/// Converts on a thread of its own. A library call that hangs cannot be stopped, and as a
/// blocking task of the runtime it would keep the program from exiting.
pub(super) async fn to_text(body: Body, format: Format) -> anyhow::Result<String> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let deadline = Instant::now() + CONVERSION_TIME;
    silence_converter_panics();
    thread::Builder::new()
        .name(CONVERTER.to_owned())
        .stack_size(32 << 20)
        .spawn(move || sender.send(body.convert(format, deadline)))
        .context("cannot start converting the page")?;
    match tokio::time::timeout(CONVERSION_TIME * 2, receiver).await {
        Ok(Ok(text)) => text,
        Ok(Err(_panicked)) => bail!("this document is damaged. Try another source"),
        Err(_) => bail!("this document takes too long to convert. Try another format or source"),
    }
}

/// The PDF library panics at what it does not support, with words from the file in its message.
fn silence_converter_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if thread::current().name() != Some(CONVERTER) {
                report(panic);
            }
        }));
    });
}

/// Servers label scripts, JSON and feeds as HTML, and parsing those would mangle them.
fn is_html(media_type: &str, source: &str) -> bool {
    let start = head(source.trim_start(), SNIFF_BYTES).to_ascii_lowercase();
    let opens_a_page = |text: &str| text.starts_with("<!doctype html") || text.starts_with("<html");
    match media_type {
        "application/xhtml+xml" => true,
        "application/octet-stream" => opens_a_page(&start),
        "text/html" if start.starts_with("<?xml") => start.contains("html"),
        "text/html" => {
            let is_prose =
                |text: &str| !text.contains(['=', '{', '[', '"']) && !text.contains("('");
            let before_tags = source.trim_start().split_once('<').map(|(text, _)| text);
            before_tags.is_some_and(|text| is_prose(text) && !text.starts_with('/'))
                || start.lines().any(opens_a_page)
        }
        _ => false,
    }
}
