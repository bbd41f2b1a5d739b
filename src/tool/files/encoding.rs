//! What a write keeps of a text file: its encoding, byte order mark and line endings.

use anyhow::Context;
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

/// The text of a file, or an error: never a guess, which a write would make permanent.
pub(super) fn decode(bytes: &[u8]) -> anyhow::Result<String> {
    crate::text::decode(bytes).ok().context(
        "it is binary, or text in an encoding other than UTF-8, such as GBK or Windows-1252. \
         If it is text, ask the user to save it as UTF-8",
    )
}

/// `text` in the encoding of `original`, with a byte order mark if that has one.
pub(super) fn encode_like(original: &[u8], text: &str) -> Vec<u8> {
    let Some((encoding, _)) = Encoding::for_bom(original) else {
        return text.into();
    };
    let marked = format!("\u{feff}{}", text.strip_prefix('\u{feff}').unwrap_or(text));
    if encoding == UTF_16LE {
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        marked.into()
    }
}

/// `text` as the model sees it, with LF for CRLF.
pub(super) fn to_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// What most lines of `text` end with, if any ends.
pub(super) fn line_ending(text: &str) -> Option<&'static str> {
    let (all, crlf) = (text.matches('\n').count(), text.matches("\r\n").count());
    (all > 0).then_some(if crlf * 2 > all { "\r\n" } else { "\n" })
}
