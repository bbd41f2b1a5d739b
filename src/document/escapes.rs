//! The `\uXXXX` escapes of JSON and scripts, which models misread and which cost many tokens.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A run of escapes from U+00A0 up, since lower ones may be syntax. An escaped backslash is
/// matched so as to be passed over.
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i-u:\\\\|(?:\\(?-i:u)(?:00[a-f][0-9a-f]|0[1-9a-f][0-9a-f]{2}|[1-9a-f][0-9a-f]{3}))+)",
    )
    .expect("the pattern is valid")
});

/// `source` with the characters themselves. It means the same, and every other byte stays.
pub(crate) fn unescape(source: &str) -> Cow<'_, str> {
    if !source.contains(r"\u") {
        return source.into();
    }
    ESCAPES.replace_all(source, |run: &Captures| {
        let text = serde_json::from_str(&format!("\"{}\"", &run[0])).ok();
        text.filter(|text| text != r"\")
            .unwrap_or_else(|| run[0].to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_escapes_of_text_are_replaced() {
        assert_eq!(
            unescape(r"\u5317\u4EAC\u0022 17\u00b0 \ud83d\ude00"),
            r"北京\u0022 17° 😀"
        );
        let kept = r"\\u5317 \ud83d \u000a \u009b \u12";
        assert_eq!(unescape(kept), kept);
    }
}
