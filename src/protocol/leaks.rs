//! Noticing a call that a server has passed through as text.

/// How models mark a call in their own output, which a server should have turned into a real one.
const CALL_MARKS: [&str; 9] = [
    "<｜DSML｜",
    "<｜｜DSML",
    "<｜tool▁call",
    "<tool_call>",
    "<function=",
    "<function_calls>",
    "<|tool_call",
    "[TOOL_CALLS]",
    "<minimax:tool_call>",
];

/// Marks between backticks are being talked about, not used.
pub(super) fn has_leaked_call(text: &str) -> bool {
    let mut prose = text
        .split("```")
        .step_by(2)
        .flat_map(|part| part.split('`').step_by(2));
    prose.any(|part| CALL_MARKS.iter().any(|mark| part.contains(mark)))
}
