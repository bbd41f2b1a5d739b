//! Ways to change a request that an endpoint has rejected, and the words that call for each.

use std::collections::BTreeSet;
use std::fmt;

/// The changes that this endpoint has asked for so far.
pub(super) type Quirks = BTreeSet<Quirk>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Quirk {
    /// Leave this field out, wherever it stands.
    Without(&'static str),
    UseResponses,
    NoResponses,
    ReasoningOff,
    /// These two stand in for an effort of none.
    MinimalEffort,
    LowEffort,
    NoEffort,
    /// Claude up to 4.5 takes a number of tokens and not an effort.
    ThinkingBudget,
    /// Ask for no more than this where a limit is required and the user gave none.
    MostTokens(u64),
    /// Put this in `reasoning_content` where a message has none.
    BlankReasoning(&'static str),
    MaxCompletionTokens,
    PlainSchemas,
    ShortIds,
    /// Swap null and "" as the content of a message that only calls tools.
    OtherEmptyContent,
    NoSystemRole,
}

use Quirk::*;

/// Each quirk with its signs: an error calls for it if it has one word from every group.
#[rustfmt::skip]
const SIGNS: &[(Quirk, &[&[&str]])] = &[
    (ReasoningOff, &[&["reasoning_effort"], &["none"], &["tools"]]),
    (MinimalEffort, &[&["effort", "'none'"], &["minimal"]]),
    (LowEffort, &[&["effort", "thinking", "reasoning"], &["none", "minimal", "disabled"]]),
    (ThinkingBudget, &[&["adaptive", "effort"]]),
    (NoEffort, &[&["effort", "support thinking", "support reasoning", "thinking.type"]]),
    (Without("reasoning.summary"), &[&["reasoning.summary", "reasoning summar"]]),
    (Without("include"), &[&["include'", "include\"", "include`", "encrypted"], UNKNOWN]),
    (Without("cache_control"), &[&["cache_control"]]),
    (MostTokens(8192), &[&["max_tokens"], TOO_LARGE]),
    (MostTokens(4096), &[&["max_tokens"], TOO_LARGE]),
    (BlankReasoning(""), &[&["reasoning_content"], &["passed back", "missing"]]),
    (BlankReasoning(" "), &[&["reasoning_content"], &["passed back", "missing"]]),
    (MaxCompletionTokens, &[&["max_completion_tokens"]]),
    (Without("stream_options"), &[&["stream_options", "include_usage"]]),
    (Without("temperature"), &[&["temperature"]]),
    (Without("reasoning_content"), &[&["reasoning_content"], UNKNOWN]),
    (Without("reasoning_details"), &[&["reasoning_details"], UNKNOWN]),
    (Without("reasoning"), &[&["reasoning'", "reasoning\"", "reasoning\\", "reasoning`", ".reasoning"], UNKNOWN]),
    (Without("thinking"), &[&["thinking"], UNKNOWN]),
    (Without("extra_content"), &[&["extra_content"], UNKNOWN]),
    (PlainSchemas, &[&["function_declarations", "$schema", "additionalproperties", "propertynames", "invalid schema", "flavored json schema", "input_schema"]]),
    (ShortIds, &[&["tool call id", "tool_call_id", "].id"], &["length", "pattern", "too long"]]),
    (OtherEmptyContent, &[&["content", "assistant"], &["null", "empty"]]),
    (NoSystemRole, &[
        &["system role", "'system'", "system message", "developer instruction"],
        &["not support", "unsupported", "not enabled"],
    ]),
    // Some endpoints do not say which field it is. This is the only one that nobody asked for.
    (Without("stream_options"), &[&["extra inputs are not permitted", "extra parameters"]]),
];

/// Ways to say that a field is not known.
#[rustfmt::skip]
const UNKNOWN: &[&str] = &[
    "support", "unknown", "unrecognized", "unexpected", "extra", "not allowed", "not permitted",
    "additional", "invalid_type",
];

const TOO_LARGE: &[&str] = &["maximum", "too large", "at most", "range", "less than"];

/// The quirks that the text of an error calls for, the likeliest first.
pub(super) fn called_for(error: &str) -> impl Iterator<Item = Quirk> {
    let error = error.to_lowercase();
    let says = move |words: &&[&str]| words.iter().any(|word| error.contains(word));
    (SIGNS.iter()).filter_map(move |(quirk, groups)| groups.iter().all(&says).then_some(*quirk))
}

impl fmt::Display for Quirk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Without(field) => return write!(formatter, "leaving out `{field}`"),
            UseResponses => "using the Responses API",
            NoResponses => "using chat completions",
            MinimalEffort => "asking for minimal reasoning in place of none",
            LowEffort => "asking for low reasoning in place of none",
            NoEffort => "leaving the reasoning effort to the model",
            ThinkingBudget => "sending the reasoning effort as a budget of tokens",
            MostTokens(tokens) => return write!(formatter, "asking for {tokens} tokens at most"),
            ReasoningOff => "setting `reasoning_effort` to none",
            BlankReasoning(_) => "sending a blank `reasoning_content` where there was none",
            MaxCompletionTokens => "sending `max_completion_tokens` for `max_tokens`",
            PlainSchemas => "sending plainer tool schemas",
            ShortIds => "sending call ids of nine characters",
            OtherEmptyContent => "sending the other form of empty `content`",
            NoSystemRole => "sending the system prompt as a user message",
        })
    }
}
