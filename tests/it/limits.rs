//! Each limit ends a run with a code of its own, and names the option that moves it.

use std::sync::Arc;

use crate::rig::*;

/// A model that never answers, and never makes one call twice. A reply costs 110 tokens.
fn tireless(world: &World) -> Arc<Model> {
    world.model_with(|chat| sum(chat.index))
}

fn sum(n: usize) -> Reply {
    call("calculator", json!({"expression": format!("{n}+1")}))
}

fn run(world: &World, options: &[&str]) -> Run {
    world.run([options, &["--format", "json", "go"]].concat())
}

/// The run ended at the limit with this code. Gives the message.
#[track_caller]
fn limited(run: Run, code: &str) -> String {
    assert_eq!(run.json()["status"], "limit", "{run:?}");
    run.fails_as(4, code)
}

#[test]
fn steps_are_limited_to_fifty_or_to_what_is_asked() {
    let rows = [
        ("default", (&[][..], 50)),
        ("3", (&["--max-steps", "3"], 3)),
    ];
    each(rows, |(options, steps)| {
        let world = World::new();
        let model = tireless(&world);
        let run = run(&world, options);
        assert_eq!(run.json()["steps"], steps);
        assert_eq!(run.json()["answer"], Value::Null);
        limited(run, "max_steps").has("--max-steps");
        assert_eq!(model.count(), steps);
    });
}

#[test]
fn an_answer_on_the_last_step_counts_and_a_retry_is_no_step() {
    let world = World::new();
    world.model([sum(0), error(503, "busy").retry_now(), say("done")]);
    world.run(["--max-steps", "2", "go"]).answers("done");
}

#[test]
fn narration_is_not_printed_as_the_answer_of_a_limited_run() {
    let world = World::new();
    let reply = Reply::sse().text("Let me see.");
    world.model([reply.call(0, "current_time", json!({})).end("tool_calls")]);
    world.run(["--max-steps", "1", "go"]).fails(4);
}

#[test]
fn no_request_follows_once_the_tokens_are_spent() {
    let world = World::new();
    let model = tireless(&world);
    let run = run(&world, &["--max-total-tokens", "2000"]);
    // Each reply is counted as 110, and the input of the next has to fit as well.
    let spent = run.json()["usage"]["input_tokens"].as_u64().unwrap() / 100 * 110;
    assert!((500..=2000).contains(&spent), "{spent}");
    limited(run, "max_total_tokens").has("--max-total-tokens");
    assert_eq!(model.count() as u64 * 110, spent);
}

#[test]
fn tokens_are_limited_where_the_endpoint_counts_none() {
    let world = World::new();
    world.model_with(|chat| {
        let arguments = json!({"expression": format!("{}+1", chat.index)});
        Reply::sse().call(0, "calculator", arguments).send(DONE)
    });
    let run = run(&world, &["--max-total-tokens", "3000"]);
    limited(run, "max_total_tokens");
}

#[test]
fn time_runs_out_wherever_the_run_is_waiting() {
    let drip = |reply: Reply, _| reply.text("more ").pause(0.1);
    let rows = [
        ("a silent reply", Reply::sse().hang()),
        ("a reply without end", (0..900).fold(Reply::sse(), drip)),
        ("a tool", call("p__hang", json!({}))),
        ("a retry", error(503, "busy").header("Retry-After", "100")),
    ];
    each(rows, |reply| {
        let world = World::new();
        world.model([reply]);
        let server = world.probe("p", &[]);
        let run = run(&world, &["--timeout", "1", "--mcp", &server]);
        limited(run, "timeout").has("--timeout");
        world.no_orphans();
    });
}

#[test]
fn a_stalled_reply_is_given_up_and_asked_for_again() {
    let world = World::new();
    world.model([Reply::sse().text("Half an ans").hang(), say("done")]);
    world.run(["--idle-timeout", "1", "go"]).answers("done");
}

#[test]
fn an_endpoint_that_stays_silent_fails_the_run() {
    let silent = |_: &Chat| loop {
        std::thread::park();
    };
    type Script = fn(&Chat) -> Reply;
    let rows: [(_, Script); 3] = [
        ("before the headers", silent),
        ("after the headers", |_| Reply::sse().hang()),
        ("inside an error", |_| Reply::new(503).send("{").hang()),
    ];
    each(rows, |script| {
        let world = World::new();
        world.model_with(script);
        let run = run(&world, &["--idle-timeout", "1", "--retries", "0"]);
        run.fails_as(3, "endpoint");
    });
}

#[test]
fn keep_alive_comments_hold_off_the_idle_timeout() {
    let world = World::new();
    let beat = |reply: Reply, _| reply.send(": keep-alive\n\n").pause(0.1);
    let reply = (0..25).fold(Reply::sse(), beat);
    let model = world.model([reply.text("done").end("stop")]);
    world.run(["--idle-timeout", "2", "go"]).answers("done");
    assert_eq!(model.count(), 1);
}

#[test]
fn keep_alive_comments_do_not_hold_a_run_for_ever() {
    let world = World::new();
    let beat = |reply: Reply, _| reply.send(": keep-alive\n\n").pause(0.05);
    world.model([(0..2000).fold(Reply::sse(), beat)]);
    let run = run(&world, &["--idle-timeout", "0.3", "--retries", "0"]);
    run.fails_as(3, "endpoint");
}

#[test]
fn a_line_without_end_is_refused() {
    let world = World::new();
    let reply = Reply::sse().send("data: ");
    world.model([reply.repeat("x".repeat(1 << 16), usize::MAX)]);
    world.run(["--retries", "0", "go"]).fails(3);
}

#[test]
fn a_slow_tool_is_an_error_for_the_model_and_not_for_the_run() {
    let world = World::new();
    let args = ["--tool-timeout", "1", "--mcp", &world.probe("p", &[]), "go"];
    world.tool_with(args, "p__hang", json!({})).is_error();
}

#[test]
fn retries_are_four_or_as_many_as_asked() {
    let rows = [
        ("default", (&[][..], 503, 5, "endpoint")),
        ("none", (&["--retries", "0"], 500, 1, "endpoint")),
        ("two", (&["--retries", "2"], 429, 3, "rate_limit")),
    ];
    each(rows, |(options, status, requests, code)| {
        let world = World::new();
        let model = world.model([error(status, "come back later").retry_now()]);
        let message = run(&world, options).fails_as(3, code);
        message.has("come back later");
        assert_eq!(model.count(), requests);
    });
}

#[test]
fn each_request_has_its_own_retries() {
    let world = World::new();
    let busy = || error(503, "busy").retry_now();
    world.model([busy(), sum(1), busy(), sum(2), busy(), say("done")]);
    world.run(["--retries", "1", "go"]).answers("done");
}

#[test]
fn a_reply_cut_by_length_is_no_answer_and_runs_nothing() {
    let write = |arguments| Reply::sse().call(0, "write_file", arguments);
    #[rustfmt::skip]
    let rows = [
        ("text", Reply::sse().text("Half an ans")),
        ("reasoning", Reply::sse().delta(json!({"reasoning_content": "Hm"}))),
        ("half a call", write(json!(r#"{"path":"made.txt","content":"ha"#))),
        ("a call and a half", write(json!({"path": "made.txt", "content": "x"})).call(1, "fetch", json!("{"))),
    ];
    each(rows, |reply| {
        let world = World::new();
        world.model([reply.end("length")]);
        limited(run(&world, &["--max-tokens", "9"]), "length").has("--max-tokens");
        world.run(["go"]).fails(4);
        assert!(!world.exists("made.txt"));
    });
}

#[test]
fn a_model_that_repeats_itself_is_warned_and_then_stopped() {
    let world = World::new();
    let model = world.model_with(|_| sum(1));
    limited(run(&world, &[]), "repetition").has("calculator");
    assert!((3..=8).contains(&model.count()), "{}", model.count());
    assert_ne!(model.last().latest(), model.chat(1).latest(), "no warning");
}

#[test]
fn a_model_that_goes_round_in_a_circle_is_stopped() {
    let world = World::new();
    world.model_with(|chat| sum(chat.index % 2));
    limited(run(&world, &[]), "repetition");
}

#[test]
fn one_call_with_changing_results_is_no_repetition() {
    let world = World::new();
    let file = world.file("state.txt", "");
    world.model_with(move |chat| {
        std::fs::write(&file, format!("{} of 12", chat.index)).unwrap();
        match chat.index {
            12 => say("done"),
            _ => call("read_file", json!({"path": "state.txt"})),
        }
    });
    world.run(["go"]).answers("done");
}

#[test]
fn one_check_between_steps_that_make_progress_is_no_repetition() {
    let world = World::new();
    world.model_with(|chat| match chat.index {
        20 => say("done"),
        n if n % 2 == 0 => call("list_files", json!({})),
        n => sum(n),
    });
    world.run(["go"]).answers("done");
}

#[test]
fn a_limit_that_makes_no_sense_is_refused_before_any_request() {
    let rows = [
        "--max-steps=0",
        "--max-steps=many",
        "--retries=-1",
        "--max-total-tokens=1.5",
        "--timeout=-1",
        "--timeout=NaN",
        "--idle-timeout=soon",
    ];
    each(rows.map(|option| (option, option)), |option| {
        let world = World::new();
        let model = world.model([say("done")]);
        let (name, _) = option.split_once('=').unwrap();
        world.run([option, "go"]).fails(2).says(name);
        assert_eq!(model.count(), 0);
    });
}

#[test]
fn a_time_limit_beyond_any_clock_does_not_crash() {
    let world = World::new();
    world.model([say("done")]);
    for option in ["--timeout", "--idle-timeout", "--tool-timeout"] {
        for seconds in ["18000000000000000000", "1e300"] {
            let run = world.run([option, seconds, "go"]);
            assert!([0, 2].contains(&run.code), "{run:?}");
        }
    }
}
