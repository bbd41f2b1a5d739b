//! Noticing a call that a server has passed through as text.

use super::embedded::attempts;
use super::json::called_tool;
use crate::tool::ToolSpec;

/// Words by which a tag or a special token announces a call, once reduced to its letters.
const CALL_WORDS: [&str; 9] = [
    "toolcall",
    "tooluse",
    "toolcode",
    "toolrequest",
    "functioncall",
    "functools",
    "dsml",
    "pythontag",
    "startaction",
];
/// Marks that have no such word.
const CALL_MARKS: [&str; 6] = [
    "<function=",
    "<invoke name=",
    "to=functions.",
    "<|call|>",
    "default_api.",
    "default_api:",
];

/// Whether `text` holds a model's own markup for a call. Between backticks it is being talked about,
/// except in the fence that Gemini and Gemma use for calls.
pub(super) fn has_marked_call(text: &str) -> bool {
    let fenced = text.split("```").skip(1).step_by(2);
    let last_fence = fenced.last().filter(|_| text.trim_end().ends_with("```"));
    let mut prose = text
        .split("```")
        .step_by(2)
        .flat_map(|part| part.split('`').step_by(2));
    last_fence.is_some_and(|fence| fence.starts_with("tool_code") || fence.starts_with("tool_call"))
        || prose.any(|part| {
            CALL_MARKS.iter().any(|mark| part.contains(mark)) || tags(part).any(announces_call)
        })
}

/// What follows each `<` or `[`, if that is closed soon and without a space, as in `<|tool_call|>`.
fn tags(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(['<', '[']).filter_map(|(at, open)| {
        let tag = crate::text::head(&text[at + 1..], 40);
        let (name, after) = tag.split_once(['>', ']', ' ', '\n'])?;
        // In square brackets only capitals are markup: `[tool_call](…)` is a link.
        let is_markup =
            open == "<" || !name.contains(char::is_lowercase) && !after.starts_with('(');
        is_markup.then_some(name)
    })
}

fn announces_call(tag: &str) -> bool {
    let letters = tag
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphabetic(), "");
    !tag.contains("://") && CALL_WORDS.iter().any(|word| letters.contains(word))
}

/// Whether `text` ends with a call of one of `tools`, in JSON or as Python. An answer that shows a
/// call as an example goes on after it, or names a tool that is not offered.
pub(super) fn has_json_call(text: &str, tools: &[&ToolSpec]) -> bool {
    let text = text.trim().trim_end_matches(['`', ';', '\n', ' ']);
    let last = attempts(text).last().filter(|_| text.ends_with(['}', ']']));
    let in_json =
        last.is_some_and(|(value, _)| value.is_ok_and(|value| called_tool(&value, tools)));
    let as_python = text
        .trim_start_matches('[')
        .split_once('(')
        .is_some_and(|(name, rest)| {
            tools.iter().any(|spec| spec.name == name) && rest.trim_end_matches(']').ends_with(')')
        });
    in_json || as_python
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::permission::Effect;

    fn leaks(text: &str) -> bool {
        has_marked_call(text)
            || has_json_call(text, &[&ToolSpec::new("read", "", Effect::ReadOnly)])
    }

    #[test]
    fn a_call_in_any_models_markup_is_noticed() {
        for text in [
            "<tool_call>{}</tool_call>",
            "Wait.<｜tool▁calls▁begin｜>",
            "<｜DSML｜function_calls>",
            "<|tool_calls_section_begin|>",
            "<seed:tool_call><function=read>",
            "<start_function_call>call:read{}<end_function_call>",
            "<|python_tag|>read.call()",
            "<|START_ACTION|>[]",
            "[TOOL_CALLS]read[ARGS]{}",
            "[TOOL_REQUEST]{}",
            "<|channel|>commentary to=functions.read <|message|>{}",
            "assistantcommentary to=functions.read json{}",
            "```tool_code\nread(path='a')\n```",
            "print(default_api.read(path='a'))",
            "[read(path=\"a\")]",
            "I will look.\n```json\n{\"name\": \"read\", \"arguments\": {}}\n```",
            "{\"name\": \"read\", \"arguments\": {}}\n{\"name\": \"read\", \"arguments\": {}}",
            "{\"tool_calls\": [{\"function\": {\"name\": \"read\", \"arguments\": \"{}\"}}]}",
        ] {
            assert!(leaks(text), "{text}");
        }
    }

    #[test]
    fn talk_of_calls_is_an_answer() {
        for text in [
            "Qwen writes `<tool_call>`:\n```\n<tool_call>{}</tool_call>\n```",
            "See [tool_call](https://example.com) and <https://example.com/tool_call>.",
            "A call such as {\"name\": \"read\", \"arguments\": {}} reads a file.",
            "{\"name\": \"get_tide\", \"arguments\": {}}",
            "If a < b, a tool call follows.",
            "read(2) is a system call.",
        ] {
            assert!(!leaks(text), "{text}");
        }
    }
}
