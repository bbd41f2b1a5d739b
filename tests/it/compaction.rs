//! Staying inside the context window.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::rig::*;

const TASK: &str = "Count the herons at Lake Tuz";

/// Reads a file of 2,000 characters from `steps` places, unless `refuse` has an objection.
fn reader(
    world: &World,
    steps: usize,
    refuse: impl Fn(&Chat) -> Option<Reply> + Send + Sync + 'static,
) -> Arc<Model> {
    world.file("log.txt", "heron seen at dawn. ".repeat(100));
    let step = AtomicUsize::new(0);
    world.model_with(move |chat| match refuse(chat) {
        Some(refusal) => refusal,
        None if chat.tools().is_empty() => say("THE GIST"),
        None => match step.fetch_add(1, SeqCst) {
            done if done == steps => say("done"),
            start => call("read_file", json!({"path": "log.txt", "start": start})),
        },
    })
}

fn size(chat: &Chat) -> usize {
    chat.request.body.len()
}

#[test]
fn five_hundred_steps_fit_a_small_window_and_keep_the_task() {
    let world = World::new();
    let model = reader(&world, 500, |_| None);
    let args = [
        "--context-window",
        "12000",
        "--max-steps",
        "501",
        "-s",
        "Be exact.",
        TASK,
    ];
    world.run(args).answers("done").says("compacted");
    for chat in model.chats().iter().filter(|chat| !chat.tools().is_empty()) {
        assert!(size(chat) < 48_000, "{}", size(chat));
        chat.text().has(TASK).has("Be exact.");
    }
    model.last().text().has("THE GIST");
    model.last().latest().has("heron seen");
}

#[test]
fn a_refusal_in_any_providers_words_leads_to_a_shorter_request() {
    #[rustfmt::skip]
    let rows = [
        ("OpenAI", (400, "This model's maximum context length is 4000 tokens. However, your messages resulted in 4400 tokens.")),
        ("OpenAI, no figure", (400, "Your input exceeds the context window of this model")),
        ("OpenAI, configured", (400, "Input tokens exceed the configured limit of 4000 tokens.")),
        ("Anthropic", (400, "prompt is too long: 4400 tokens > 4000 maximum")),
        ("Gemini", (400, "The input token count (4400) exceeds the maximum number of tokens allowed (4000)")),
        ("xAI", (400, "This model's maximum prompt length is 4000 but the request contains 4400 tokens")),
        ("Groq", (400, "Please reduce the length of the messages or completion")),
        ("a minute's tokens", (429, "Request too large for m on tokens per min (TPM): Limit 4000, Requested 4400.")),
        ("Mistral", (400, "Prompt contains 4400 tokens, too large for model with 4000 maximum context length")),
        ("Qwen", (400, "Range of input length should be [1, 4000]")),
        ("Kimi", (400, "Your request exceeded model token limit: 4000 (requested: 4400)")),
        ("GLM", (400, "Prompt exceeds max length")),
        ("MiniMax", (400, "invalid params, context window exceeds limit")),
        ("llama.cpp", (400, "request (4400 tokens) exceeds the available context size (4000 tokens)")),
        ("LM Studio", (500, "Context size has been exceeded")),
        ("Ollama", (400, "prompt too long; exceeded max context length by 400 tokens")),
    ];
    each(rows, |(status, words)| {
        let world = World::new();
        let model = reader(&world, 12, move |chat| {
            (size(chat) > 16_000).then(|| error(status, words))
        });
        world.run([TASK]).answers("done");
        model.last().text().has(TASK).has("THE GIST");
    });
}

#[test]
fn when_summarising_fails_old_results_are_dropped_aloud() {
    let world = World::new();
    let model = reader(&world, 12, |chat| {
        chat.tools().is_empty().then(|| error(400, "not today"))
    });
    world
        .run(["-q", "--context-window", "4000", TASK])
        .answers("done")
        .says("dropped")
        .says("not today");
    model.last().text().has(TASK);
    assert!(model.last().results().len() < 12);
}

#[test]
fn a_result_larger_than_the_window_is_cut_and_can_be_read_on() {
    let world = World::new();
    world.file("big.txt", "晴转多云。".repeat(20_000));
    let result = world.tool_with(
        ["--context-window", "4000", "go"],
        "read_file",
        json!({"path": "big.txt"}),
    );
    assert!(result.has("start").chars().count() <= 2000);
}

#[test]
fn input_that_can_never_fit_is_refused_and_not_shortened() {
    let (world, input) = (World::new(), "word ".repeat(10_000));
    let model = world.model([error(400, "maximum context length is 4000 tokens")]);
    let known = world.run([&input, "--format", "json", "--context-window", "4000"]);
    known.fails_as(3, "context_overflow").has("send less");
    assert_eq!(model.count(), 0);
    world
        .pipe(&input, ["--format", "json"])
        .fails_as(3, "context_overflow");
    assert!(
        model
            .chats()
            .iter()
            .all(|chat| chat.latest().contains(input.trim()))
    );
}

#[test]
fn a_resumed_session_starts_from_its_summary() {
    let world = World::new();
    let first = reader(&world, 12, |_| None);
    world
        .run(["--session", "s", "--context-window", "4000", TASK])
        .answers("done");
    let second = world.model([say("ok")]);
    world.run(["--session", "s", "and then?"]).answers("ok");
    assert!(
        second
            .last()
            .messages()
            .starts_with(first.last().messages())
    );
}

#[test]
fn a_window_that_one_task_had_to_guess_binds_no_other() {
    let world = World::new();
    let sum = call("calculator", json!({"expression": "1+1"}));
    let model = world.model_with(move |chat| match chat.index {
        0 => sum.clone(),
        1 => error(400, "Your input exceeds the context window of this model"),
        _ => say("ok"),
    });
    let long = "word ".repeat(2000);
    world.file("tasks.txt", format!("first\n{long}"));
    let rows = world.run(["batch", "tasks.txt", "-j", "1"]).rows();
    assert_eq!(rows[1]["answer"], "ok");
    model.last().latest().has(long.trim());
}
