//! Keeping keys out of everything that is printed or stored.

use std::borrow::Cow;
use std::sync::OnceLock;

/// Anything shorter is a placeholder, such as `ollama`, and hiding it would damage ordinary text.
const LEAST_KEY_BYTES: usize = 8;

static KEYS: OnceLock<Vec<String>> = OnceLock::new();

/// Names the keys of this process, once.
pub(crate) fn guard(mut keys: Vec<String>) {
    let is_wordlike = |key: &str| {
        key.len() < 16 && !key.starts_with("sk-") && !key.contains(|c: char| c.is_ascii_digit())
    };
    keys.retain(|key| {
        key.len() >= LEAST_KEY_BYTES && !is_wordlike(key) && key.contains(char::is_alphabetic)
    });
    // With a quote in it, a value could match the structure of JSON output, and so rewrite it.
    keys.retain(|key| !key.contains('"'));
    // One key may be the start of another.
    keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
    KEYS.get_or_init(|| keys);
}

pub(crate) const PLACEHOLDER: &str = "[key]";

/// The longest first.
pub(crate) fn keys() -> &'static [String] {
    KEYS.get().map_or(&[], Vec::as_slice)
}

pub(crate) fn hide(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for key in keys() {
        if text.contains(key) {
            text = text.replace(key, PLACEHOLDER).into();
        }
    }
    text
}
