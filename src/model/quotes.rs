//! Taking out of an error what it quotes from the request.
//!
//! Errors are told apart by their words. A task about an "insufficient balance" that comes back
//! inside "Invalid value: '…'" must not pass for a spent quota. Words that the request merely has
//! in common with the error stay, or a task about context windows could never overflow one.

use std::borrow::Cow;
use std::cell::OnceCell;

use serde_json::Value;

use super::Request;
use crate::message::Message;

/// Each clause costs a search of the whole request, and the first ones say what is wrong.
const MOST_CLAUSES: usize = 300;
/// Where a quotation can begin or end.
const DELIMITERS: [char; 17] = [
    '\'', '"', '`', '‘', '’', '“', '”', '「', '」', ':', '：', '=', '…', '(', ')', '[', ']',
];
/// Fields whose first words are the endpoint's own.
const MESSAGES: [&str; 6] = ["", "error", "message", "msg", "detail", "status_msg"];
/// Fields that hold nothing but a copy of the request or of the model's reply.
const COPIES: [&str; 4] = ["input", "body", "flagged_input", "failed_generation"];

/// `error`, which is JSON or plain text, without its quotations of `request`.
pub(super) fn without_quotes(error: &str, request: Request) -> String {
    let mut texts = vec![Cow::Borrowed(request.system)];
    for message in request.messages {
        match message {
            Message::User(text) => texts.push(text.into()),
            Message::Tool(result) => texts.push(result.output.as_str().into()),
            Message::Assistant(reply) => {
                texts.push(reply.text.as_str().into());
                texts.extend(
                    reply
                        .calls
                        .iter()
                        .map(|call| call.arguments.to_string().into()),
                );
            }
            Message::Images(_) => {}
        }
    }
    let mut sent = Sent {
        texts,
        folded: OnceCell::new(),
        clauses: 0,
    };
    match serde_json::from_str(error) {
        Ok(mut value) => {
            sent.scrub_value("", &mut value);
            value.to_string()
        }
        Err(_) => sent.scrub(error, true),
    }
}

struct Sent<'a> {
    texts: Vec<Cow<'a, str>>,
    /// All of them folded, each between line ends. Most errors never need it.
    folded: OnceCell<String>,
    clauses: usize,
}

impl Sent<'_> {
    fn scrub_value(&mut self, key: &str, value: &mut Value) {
        match value {
            _ if COPIES.contains(&key) => *value = Value::Null,
            // A code, a type or the name of a field.
            Value::String(text) if !is_phrase(text) && !text.contains(DELIMITERS) => {}
            Value::String(text) => *text = self.scrub(text, MESSAGES.contains(&key)),
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.scrub_value(key, item)),
            Value::Object(fields) => fields
                .iter_mut()
                .for_each(|(key, field)| self.scrub_value(key, field)),
            _ => {}
        }
    }

    fn scrub(&mut self, text: &str, is_message: bool) -> String {
        let mut text = text.to_owned();
        // A whole message needs no marks around it to be a quotation.
        for sent in self.texts.iter().map(|sent| sent.trim()) {
            let is_sentence = || {
                sent.split_whitespace().nth(2).is_some() || (!sent.is_ascii() && sent.len() > 12)
            };
            if text.contains(sent) && is_sentence() {
                text = text.replace(sent, "…");
            }
        }
        let text = text.replace("...", "…");
        let room = MOST_CLAUSES.saturating_sub(self.clauses).max(1);
        let clauses = Vec::from_iter(text.split_inclusive(DELIMITERS).take(room));
        self.clauses += clauses.len();
        let folded = Vec::from_iter(clauses.iter().map(|clause| fold(clause)));
        let mut kept = String::new();
        for (at, (clause, own)) in clauses.iter().zip(&folded).enumerate() {
            let filled = |other: &&String| !other.is_empty();
            let before = folded[..at]
                .iter()
                .rfind(filled)
                .map(|before| format!("{before}{own}"));
            let after = folded[at + 1..]
                .iter()
                .find(filled)
                .map(|after| format!("{own}{after}"));
            // One word, such as 'temperature', is a quotation only as a whole message or a part of one.
            let mut longer = before
                .into_iter()
                .chain(after)
                .chain([format!("\n{own}\n")]);
            let is_quoted = !(own.is_empty() || at == 0 && is_message)
                && self.holds(own)
                && (is_phrase(clause) || longer.any(|words| self.holds(&words)));
            kept += if is_quoted { "…" } else { clause };
        }
        kept
    }

    fn holds(&self, words: &str) -> bool {
        let all =
            || (self.texts.iter()).fold("\n".to_owned(), |all, text| all + &fold(text) + "\n");
        self.folded.get_or_init(all).contains(words)
    }
}

fn is_phrase(text: &str) -> bool {
    text.trim().contains(char::is_whitespace) || !text.trim_end_matches(DELIMITERS).is_ascii()
}

/// The letters and digits of `text`, which are the same however often it has been escaped.
fn fold(text: &str) -> String {
    let (mut folded, mut escaped) = (String::with_capacity(text.len()), false);
    for c in text.chars() {
        if c.is_alphanumeric() && !(escaped && "nrt".contains(c)) {
            folded.push(c);
        }
        escaped = c == '\\';
    }
    folded
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scrubbed(task: &str, error: Value) -> String {
        let request = Request {
            system: "",
            messages: &[Message::User(task.to_owned())],
            tools: &[],
            schema: None,
        };
        without_quotes(&json!({"error": error}).to_string(), request)
    }

    #[test]
    fn a_quotation_goes_in_any_form() {
        #[rustfmt::skip]
        let rows = [
            ("it said rate limit today", json!("cannot take it said rate limit today as input")),
            ("rate limit", json!("Invalid value: 'rate limit'")),
            ("a long text on a rate limit, and more", json!("bad content near \"xt on a rate limit, a...\"")),
            ("it's a \"rate limit\"\nagain", json!("input_value='it\\'s a \"rate limit\"\\nagain', input_type=str")),
            ("{\"type\": \"rate_limit\"}", json!("Invalid value: {\"type\":\"rate_limit\"}")),
            ("rate_limit", json!("Invalid value: rate_limit")),
            ("my rate limit", json!({"message": "bad value", "value": "my rate limit"})),
            ("other", json!({"detail": [{"msg": "bad value", "input": {"content": "rate limit"}}]})),
            ("提示rate余额不足", json!("无效的内容：提示rate余额不足")),
        ];
        for (task, error) in rows {
            let left = scrubbed(task, error);
            assert!(!left.contains("rate"), "{left}");
        }
    }

    #[test]
    fn words_that_the_request_merely_shares_stay() {
        #[rustfmt::skip]
        let rows = [
            ("what is the temperature?", "Unsupported value: 'temperature' does not support 0.2"),
            ("why is the maximum context length is 4096?", "This model's maximum context length is 8192 tokens."),
            ("my card said Insufficient Balance", "Insufficient Balance"),
            ("what is insufficient_quota?", "insufficient_quota"),
        ];
        for (task, error) in rows {
            assert!(scrubbed(task, json!(error)).contains(error), "{error}");
        }
    }
}
