//! What arrives from endpoints that call themselves OpenAI-compatible.

use crate::rig::*;

const CALC: &str = "calculator";
const PRODUCT: &str = r#"{"expression":"6*7"}"#;
const FRONT: &str = r#"{"expression""#;
const BACK: &str = r#":"6*7"}"#;
const POWER: &str = r#"{"expression":"2^10"}"#;

/// The delta for `[index, id, name, arguments]`, without the keys that are null.
fn fragment(row: &Value) -> Value {
    let present = |mut object: Value| {
        let fields = object.as_object_mut().unwrap();
        fields.retain(|_, value| !value.is_null());
        object
    };
    let function = present(json!({"name": row[2], "arguments": row[3]}));
    json!({"tool_calls": [present(json!({"index": row[0], "id": row[1], "function": function}))]})
}

fn fragments(rows: Value) -> Reply {
    deltas(rows.as_array().unwrap().iter().map(fragment), "tool_calls")
}

/// The event that carries the whole call of `6*7`.
fn product() -> String {
    chunk(fragment(&json!([0, "a", CALC, PRODUCT])))
}

/// The event of a call whose file shows whether it was run.
fn write() -> String {
    let arguments = json!({"path": "made.txt", "content": "x"}).to_string();
    chunk(fragment(&json!([0, "w", "write_file", arguments])))
}

/// `reply` is understood at the first try as these calls of the calculator, which are run.
fn calculates(reply: Reply, expected: &[(&str, &str)]) {
    let world = World::new();
    let model = world.model([reply, say("done")]);
    world.run(["go"]).answers("done");
    let chat = model.last();
    assert_eq!((model.count(), chat.calls().len()), (2, expected.len()));
    for (n, (expression, value)) in expected.iter().enumerate() {
        let echoed = chat.calls()[n]["function"]["arguments"].clone();
        let echoed: Value = serde_json::from_str(echoed.as_str().unwrap()).unwrap();
        assert_eq!(echoed, json!({"expression": expression}));
        chat.results()[n].has(value).lacks("Error");
    }
}

fn calculates_once(reply: Reply) {
    calculates(reply, &[("6*7", "42")]);
}

#[test]
fn fragments_of_one_call_are_joined_however_they_are_labelled() {
    let quoted = json!(PRODUCT).to_string();
    #[rustfmt::skip]
    let rows = [
        ("as documented", json!([[0, "a", CALC, ""], [0, null, null, FRONT], [0, null, null, BACK]])),
        ("no index", json!([[null, "a", CALC, FRONT], [null, null, null, BACK]])),
        ("index only at first", json!([[0, "a", CALC, FRONT], [null, null, null, BACK]])),
        ("negative index", json!([[-1, "a", CALC, FRONT], [-1, null, null, BACK]])),
        ("huge index", json!([[4_000_000_000_u64, "a", CALC, PRODUCT]])),
        ("a new id each time", json!([[0, "a", CALC, null], [0, "b", null, FRONT], [0, "c", null, BACK]])),
        ("blank id and name", json!([[0, "a", CALC, FRONT], [0, "", "", BACK]])),
        ("name repeated", json!([[0, "a", CALC, FRONT], [0, null, CALC, BACK]])),
        ("name and id repeated", json!([[0, "a", CALC, FRONT], [0, "a", CALC, BACK], [0, "a", CALC, ""]])),
        ("name late", json!([[0, "a", null, ""], [0, null, CALC, FRONT], [0, null, null, BACK]])),
        ("name last", json!([[0, "a", null, PRODUCT], [0, null, CALC, null]])),
        ("id late", json!([[0, null, CALC, FRONT], [0, "a", null, BACK]])),
        ("no id", json!([[0, null, CALC, FRONT], [0, null, null, BACK]])),
        ("arguments as an object", json!([[0, "a", CALC, {"expression": "6*7"}]])),
        ("arguments cumulative", json!([[0, "a", CALC, FRONT], [0, null, null, PRODUCT]])),
        ("arguments resent", json!([[0, "a", CALC, FRONT], [0, null, null, BACK], [0, null, null, PRODUCT]])),
        ("arguments encoded twice", json!([[0, "a", CALC, quoted]])),
    ];
    each(rows, |rows| calculates_once(fragments(rows)));
}

#[test]
fn two_calls_are_told_apart_however_they_are_labelled() {
    #[rustfmt::skip]
    let rows = [
        ("interleaved", json!([[0, "a", CALC, FRONT], [1, "b", CALC, POWER], [0, null, null, BACK]])),
        ("interleaved by id", json!([[null, "a", CALC, FRONT], [null, "b", CALC, POWER], [null, "a", null, BACK]])),
        ("no index", json!([[null, "a", CALC, FRONT], [null, null, null, BACK], [null, "b", CALC, POWER]])),
        ("index always 0", json!([[0, "a", CALC, PRODUCT], [0, "b", CALC, ""], [0, null, null, POWER]])),
        ("index from 1", json!([[1, "a", CALC, PRODUCT], [2, "b", CALC, POWER]])),
        ("index with gaps", json!([[3, "a", CALC, PRODUCT], [70, "b", CALC, POWER]])),
        ("empty ids", json!([[0, "", CALC, PRODUCT], [1, "", CALC, POWER]])),
        ("no ids and index 0", json!([[0, null, CALC, PRODUCT], [0, null, CALC, POWER]])),
        ("neither id nor index", json!([[null, null, CALC, PRODUCT], [null, null, CALC, POWER]])),
        ("one id for both", json!([[0, "a", CALC, PRODUCT], [1, "a", CALC, POWER]])),
    ];
    each(rows, |rows| {
        calculates(fragments(rows), &[("6*7", "42"), ("2^10", "1024")]);
    });
}

#[test]
fn a_fragment_that_repeats_the_start_is_not_taken_for_a_resend() {
    let world = World::new();
    let parts = json!([
        [0, "a", "write_file", r#"{"path":"a.txt","content":""#],
        [0, null, null, "{"],
        [0, null, null, "{"],
        [0, null, null, r#"{}"}"#],
    ]);
    world.model([fragments(parts), say("done")]);
    world.run(["go"]).answers("done");
    assert_eq!(world.read("a.txt"), "{{{}");
}

#[test]
fn an_id_used_again_in_a_later_reply_gets_its_own_result() {
    let world = World::new();
    let reply = |arguments| fragments(json!([[0, "calculator:0", CALC, arguments]]));
    let model = world.model([reply(PRODUCT), reply(POWER), say("done")]);
    world.run(["go"]).answers("done");
    model.last().results()[0].has("42");
    model.last().results()[1].has("1024");
}

#[test]
fn no_arguments_are_an_empty_object() {
    let rows = [("empty", json!("")), ("absent", json!(null))];
    each(rows, |arguments| {
        let world = World::new();
        let reply = fragments(json!([[0, "a", "current_time", arguments]]));
        let model = world.model([reply, say("done")]);
        world.run(["go"]).answers("done");
        assert_eq!(model.last().calls()[0]["function"]["arguments"], "{}");
        model.last().latest().lacks("Error");
    });
}

#[test]
fn a_call_is_found_in_any_framing() {
    let (call, end) = (product(), finish("tool_calls"));
    let wire = format!("{call}{end}{DONE}");
    let stop = |row: Value| {
        event(json!({"choices": [{"delta": fragment(&row), "finish_reason": "stop"}]}))
    };
    let (front, back) = (json!([0, "a", CALC, FRONT]), json!([0, null, null, BACK]));
    let nulls = r#"data: {"choices":[{"delta":{"role":null,"content":null,"tool_calls":null}}],"usage":null,"error":null}"#;
    let filters = r#"data: {"id":"","choices":[],"prompt_filter_results":[]}"#;
    let no_delta = r#"data: {"choices":[{"index":0,"content_filter_results":{}}]}"#;
    #[rustfmt::skip]
    let rows = [
        ("ended as stop", format!("{call}{}{DONE}", finish("stop"))),
        ("stop on every chunk", stop(front) + &stop(back) + DONE),
        ("a reason nobody knows", format!("{call}{}{DONE}", finish("eos"))),
        ("an empty reason", format!("{}{wire}", finish(""))),
        ("no finish reason", format!("{call}{DONE}")),
        ("no [DONE]", format!("{call}{end}")),
        ("no last line end", format!("{call}{}", end.trim_end())),
        ("space after [DONE]", format!("{call}data: [DONE] \n\n")),
        ("no choices", format!("{filters}\n\n{wire}")),
        ("no delta", format!("{call}{no_delta}\n\n{end}{DONE}")),
        ("nulls", format!("{nulls}\n\n{call}{nulls}\n\n{end}{DONE}")),
        ("comments", format!(": keep-alive\n\n{call}: OPENROUTER PROCESSING\n\n{end}{DONE}")),
        ("other fields", format!("retry: 500\nid: 1\nevent: message\n{wire}")),
        ("empty data and pings", format!("data:\n\ndata: ping\n\n{wire}")),
        ("no space", wire.replace("data: ", "data:")),
        ("no blank lines", wire.replace("\n\n", "\n")),
        ("CRLF", wire.replace('\n', "\r\n")),
        ("byte order mark", format!("\u{feff}{wire}")),
    ];
    each(rows, |wire| calculates_once(Reply::sse().send(wire)));
    calculates_once(Reply::ok("text/plain", wire));
}

#[test]
fn a_whole_completion_serves_in_place_of_a_stream() {
    let function = json!({"name": CALC, "arguments": PRODUCT});
    let message = json!({"content": null, "tool_calls": [{"id": "a", "function": function}]});
    let whole = json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]});
    let rows = [
        ("one line", format!("{whole}")),
        ("indented", format!("{whole:#}\n")),
        ("after keep-alive lines", format!("\n\n\n{whole}")),
    ];
    each(rows, |body| {
        calculates_once(Reply::ok("application/json", body));
    });
}

#[test]
fn a_reply_is_the_same_wherever_its_bytes_and_deltas_are_split() {
    let text = "晴 ☀️ \"quoted\" \\ data: [DONE]\n<b>end</b>";
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut unsent = ["a", "b"].map(|path| json!({"path": path, "content": text}).to_string());
        let mut rows = vec![
            json!([0, "a", "write_file", ""]),
            json!([1, "b", "write_file", ""]),
        ];
        while unsent.iter().any(|rest| !rest.is_empty()) {
            let index = rng.usize(0..2);
            let end = unsent[index].ceil_char_boundary(rng.usize(1..9));
            let part: String = unsent[index].drain(..end).collect();
            rows.push(json!([index, null, null, part]));
        }
        let shred = |reply: Reply| {
            let body = reply.body();
            let pieces = body.chunks(seed as usize + 1);
            pieces.fold(Reply::sse(), Reply::send)
        };
        let world = World::new();
        world.model([shred(fragments(rows.into())), shred(say(text))]);
        world.run(["go"]).answers(text);
        assert_eq!([world.read("a"), world.read("b")], [text; 2], "seed {seed}");
    }
}

#[test]
fn a_call_cut_short_is_never_mended_and_run() {
    let rows = [
        ("inside a string", r#"{"path":"made.txt","content":"ha"#),
        ("before the brace", r#"{"path":"made.txt","content":"half""#),
        ("a field short", r#"{"path":"made.txt"}"#),
        ("emptied", "{}"),
    ];
    each(rows, |arguments| {
        let world = World::new();
        world.model([call("write_file", json!(arguments)), say("done")]);
        world.run(["go"]).answers("done");
        assert!(!world.exists("made.txt"));
    });
}

#[test]
fn a_reply_that_fails_midway_runs_nothing_and_is_asked_for_again() {
    let half = || Reply::sse().text("Half an ans").send(write());
    let broken = json!({"code": 502, "message": "Provider returned error"});
    let beside = |choices| event(json!({"error": broken, "choices": choices}));
    let misfired = json!({"error": {
        "message": "Failed to call a function. Please adjust your prompt.",
        "code": "tool_use_failed", "status_code": 400,
    }});
    #[rustfmt::skip]
    let rows = [
        ("connection dropped", half().cut()),
        ("body ends with no terminator", half()),
        ("body ends inside an event", half().send(r#"data: {"choices":[{"del"#)),
        ("insufficient_system_resource", half().end("insufficient_system_resource")),
        ("aborted", half().end("aborted")),
        ("network_error", half().end("network_error")),
        ("error as the reason", half().end("error")),
        ("error beside a choice", half().send(beside(json!([{"finish_reason": "error"}])))),
        ("error, then a proper end", half().send(beside(json!([]))).end("stop")),
        ("tool_use_failed in the stream", half().send("event: error\n").send(event(misfired.clone()))),
        ("tool_use_failed as a 400", Reply::json(misfired).status(400)),
    ];
    each(rows, |reply| {
        let world = World::new();
        let model = world.model([reply, say("done")]);
        world.run(["go"]).answers("done");
        assert!(!world.exists("made.txt"));
        model.last().text().lacks("Half an ans");
    });
}

#[test]
fn an_error_under_status_200_is_shown_and_fails_the_run() {
    let error = json!({"code": 400, "message": "the slot is gone"});
    let wrapped = json!({"error": error});
    let half = || Reply::sse().text("Half an ans");
    #[rustfmt::skip]
    let rows = [
        ("as data", half().send(event(wrapped.clone())).send(DONE)),
        ("as a field of its own", half().send(format!("error: {error}\n\n")).send(DONE)),
        ("as a bare line", half().send(format!("{wrapped}\n")).send(DONE)),
        ("as the whole body", Reply::json(wrapped)),
        ("as a string", Reply::json(json!({"error": "the slot is gone"}))),
    ];
    each(rows, |reply| {
        let world = World::new();
        world.model([reply]);
        let run = world.run(["--retries", "0", "go"]);
        run.fails(3).says("the slot is gone");
    });
}

#[test]
fn a_web_page_under_status_200_is_no_answer() {
    let world = World::new();
    world.model([Reply::html("<html><title>Sign in</title>Welcome</html>")]);
    world.run(["--retries", "0", "go"]).fails(3);
}

#[test]
fn a_filtered_reply_is_a_refusal_and_is_not_asked_for_again() {
    let half = || Reply::sse().text("Half an ans").send(write());
    let rows = [
        ("content_filter", half().end("content_filter")),
        ("sensitive", half().end("sensitive")),
        ("refusal", deltas([json!({"refusal": "I cannot."})], "stop")),
    ];
    each(rows, |reply| {
        let world = World::new();
        let model = world.model([reply]);
        world.run(["--format", "json", "go"]).fails_as(3, "refusal");
        assert_eq!((model.count(), world.exists("made.txt")), (1, false));
    });
}

#[test]
fn a_reply_that_overflows_the_window_is_no_answer() {
    let world = World::new();
    let half = Reply::sse().text("Half an ans");
    world.model([half.end("model_context_window_exceeded")]);
    let run = world.run(["--format", "json", "go"]);
    run.fails_as(3, "context_overflow");
}

#[test]
fn a_reply_without_an_answer_or_a_call_is_asked_for_again() {
    let dsml = r#"<｜DSML｜tool_calls><｜DSML｜invoke name="write_file"></｜DSML｜invoke>"#;
    let hermes = r#"<tool_call>{"name":"write_file","arguments":{"path":"made.txt","content":"x"}}</tool_call>"#;
    #[rustfmt::skip]
    let rows = [
        ("no deltas", deltas([], "stop")),
        ("white space", say("\n \n")),
        ("calls promised", deltas([], "tool_calls")),
        ("reasoning alone", deltas([json!({"reasoning_content": "Hm."})], "stop")),
        ("thinking alone", say("<think>Hm.</think>")),
        ("DSML", say(dsml)),
        ("DSML after prose", say(&format!("I will write it.\n{dsml}"))),
        ("DSML with doubled bars", say(r#"<｜｜DSML｜｜ calls><｜｜DSML｜｜ invoke name="write_file">"#)),
        ("tool_call tags", say(hermes)),
        ("function tags", say("<tool_call>\n<function=write_file>\n</function>\n</tool_call>")),
    ];
    each(rows, |reply| {
        let world = World::new();
        world.model([reply, say("done")]);
        world.run(["go"]).answers("done");
        assert!(!world.exists("made.txt"));
    });
}

#[test]
fn asking_again_is_bounded() {
    let leaked = say(r#"<｜DSML｜tool_calls><｜DSML｜invoke name="calculator">"#);
    let rows = [("empty", deltas([], "stop")), ("leaked", leaked)];
    each(rows, |reply| {
        let world = World::new();
        let model = world.model([reply]);
        world.run(["--retries", "1", "go"]).fails(3);
        assert!((2..=6).contains(&model.count()), "{}", model.count());
    });
}

#[test]
fn an_answer_may_speak_of_tags() {
    let rows = [
        ("think", "Such models open with `<think>` and go on."),
        ("think, closed", "Write <think>this</think> to hide it."),
        ("tool_call", "Qwen wraps a call in `<tool_call>` tags."),
        ("a start like think", "<thing>one</thing>"),
        ("half a tag", "<thi"),
        ("think, first", "<think> and </think> enclose a thought."),
        ("a closing tag", "It ends with `</think>`, or [/THINK]."),
    ];
    each(rows, |answer| {
        let world = World::new();
        world.model([say(answer)]);
        world.run(["go"]).answers(answer);
    });
}

#[test]
fn reasoning_is_reported_once_and_is_no_part_of_the_answer() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]});
    let details = json!([{"type": "reasoning.text", "text": "Hm."}]);
    let answer = json!({"content": "Yes."});
    let letters = "<think>Hm.</think>\n\nYes.".chars();
    #[rustfmt::skip]
    let rows = [
        ("reasoning_content", vec![json!({"reasoning_content": "Hm."}), answer.clone()]),
        ("reasoning", vec![json!({"reasoning": "Hm."}), answer.clone()]),
        ("under both names", vec![json!({"reasoning": "Hm.", "reasoning_content": "Hm."}), answer.clone()]),
        ("mirrored in details", vec![json!({"reasoning": "Hm.", "reasoning_details": details}), answer]),
        ("content as parts", vec![json!({"content": [thinking, {"type": "text", "text": "Yes."}]})]),
        ("tags, letter by letter", letters.map(|letter| json!({"content": letter})).collect()),
    ];
    each(rows, |parts| {
        let world = World::new();
        world.model([deltas(parts, "stop")]);
        let events = world.run(["--format", "jsonl", "go"]).exits(0).rows();
        let joined = |kind: &str| -> String {
            let events = events.iter().filter(|event| event["type"] == kind);
            events.map(|e| e["delta"].as_str().unwrap()).collect()
        };
        assert_eq!(joined("reasoning"), "Hm.");
        assert_eq!(joined("text").trim(), "Yes.");
        assert_eq!(events.last().unwrap()["answer"], "Yes.");
    });
}

#[test]
fn a_thought_in_any_markup_is_no_part_of_the_answer() {
    #[rustfmt::skip]
    let rows = [
        ("Magistral", "[THINK]Hm.[/THINK]Yes."),
        ("Gemma", "<|channel>thought\nHm.<channel|>Yes."),
        ("gpt-oss", "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes."),
        ("opened by the template", "Hm.\n</think>\n\nYes."),
    ];
    each(rows, |content| {
        let world = World::new();
        world.model([say(content)]);
        world.run(["go"]).answers("Yes.");
    });
}

#[test]
fn think_tags_stay_in_the_history() {
    let world = World::new();
    let thought = "<think>I need the product.</think>";
    let reply = Reply::sse().text(thought).send(product());
    let model = world.model([reply.end("tool_calls"), say("done")]);
    let run = world.run(["go"]).answers("done");
    run.err.lacks("<think>");
    assert_eq!(model.last().said_by("assistant"), [thought]);
}

#[test]
fn usage_is_found_wherever_it_rides_and_adds_up() {
    let usage = json!({
        "prompt_tokens": 70, "completion_tokens": 5,
        "prompt_cache_hit_tokens": 64, "prompt_tokens_details": {"cached_tokens": 64},
    });
    let hits = json!({"prompt_tokens": 70, "completion_tokens": 5, "prompt_cache_hit_tokens": 64});
    let early = json!({"prompt_tokens": 70, "completion_tokens": 1});
    let stop = json!([{"delta": {"content": ""}, "finish_reason": "stop"}]);
    #[rustfmt::skip]
    let rows = [
        ("a chunk of its own", vec![json!({"choices": stop}), json!({"choices": [], "usage": usage})]),
        ("the last choice", vec![json!({"choices": stop, "usage": usage})]),
        ("inside the choice", vec![json!({"choices": [{"finish_reason": "stop", "usage": usage}]})]),
        ("cache hits alone", vec![json!({"choices": stop, "usage": hits})]),
        ("running totals", vec![json!({"usage": early}), json!({"usage": usage}), json!({"choices": stop, "usage": null})]),
    ];
    each(rows, |events| {
        let end = events.into_iter().map(event).collect::<String>() + DONE;
        let world = World::new();
        let replies = [Reply::sse().send(product()), Reply::sse().text("done")];
        world.model(replies.map(|reply| reply.send(&end)));
        let result = world.run(["--format", "json", "go"]).exits(0).json();
        let counts = ["input_tokens", "output_tokens", "cached_tokens"];
        assert_eq!(counts.map(|name| &result["usage"][name]), [140, 10, 128]);
    });
}

#[test]
fn usage_that_the_endpoint_omits_is_marked_as_an_estimate() {
    let world = World::new();
    world.model([Reply::sse().text("done").send(finish("stop"))]);
    let result = world.run(["--format", "json", "go"]).exits(0).json();
    assert!(result["usage"]["input_tokens"].as_u64() > Some(0));
    assert_eq!(result["usage"]["estimated"], true);
}
