//! `--format json`, `--format jsonl` and `--schema`.

use crate::rig::*;

const SCHEMA: &str =
    r#"{"type":"object","properties":{"temp":{"type":"number"}},"required":["temp"]}"#;
const WITH_SCHEMA: [&str; 3] = ["--schema", "schema.json", "go"];

fn sum() -> Reply {
    call("calculator", json!({"expression": "6*7"}))
}

/// The last line, which must be the only result.
#[track_caller]
fn only_result(run: &Run) -> Value {
    let mut rows = run.rows();
    let results = rows.iter().filter(|row| row["type"] == "result");
    assert_eq!(results.count(), 1, "{run:?}");
    rows.pop().filter(|row| row["type"] == "result").unwrap()
}

/// The events of these types, in order.
fn of_types(run: &Run, types: &[&str]) -> Vec<Value> {
    let wanted = |row: &Value| types.iter().any(|name| row["type"] == *name);
    run.rows().into_iter().filter(wanted).collect()
}

#[test]
fn the_result_has_every_field_on_one_line() {
    let world = World::new();
    let write = call("write_file", json!({"path": "w.md", "content": "x"}));
    world.model([write, say("two\nlines")]);
    let run = world
        .run(["--format", "json", "--session", "s", "go"])
        .exits(0);
    let [result] = &run.rows()[..] else {
        panic!("{run:?}")
    };
    let expected = json!({
        "type": "result", "status": "ok", "answer": "two\nlines", "error": null, "session": "s",
        "steps": 2, "usage": {"input_tokens": 200, "output_tokens": 20, "cached_tokens": 0},
        "seconds": result["seconds"].as_f64().unwrap(), "files": ["w.md"], "cost_usd": null,
    });
    assert_eq!(*result, expected);
}

#[test]
fn every_way_out_gives_one_result_with_its_code() {
    let cut = Reply::sse().text("half").end("length");
    let cases: [(_, (_, &[&str], _, _, _)); _] = [
        (
            "unknown option",
            (sum(), &["--nonsense"], 2, "error", "usage"),
        ),
        (
            "missing file",
            (sum(), &["-f", "absent"], 2, "error", "usage"),
        ),
        (
            "settings",
            (sum(), &["--config", "absent"], 2, "error", "settings"),
        ),
        (
            "server",
            (sum(), &["--mcp", "./absent"], 2, "error", "mcp_start"),
        ),
        ("key", (error(401, "no"), &[], 3, "error", "auth")),
        (
            "quota",
            (error(402, "Insufficient Balance"), &[], 3, "error", "quota"),
        ),
        (
            "rate",
            (
                error(429, "slow").retry_now(),
                &[],
                3,
                "error",
                "rate_limit",
            ),
        ),
        (
            "outage",
            (error(500, "down").retry_now(), &[], 3, "error", "endpoint"),
        ),
        (
            "refused",
            (error(400, "no"), &[], 3, "error", "bad_request"),
        ),
        (
            "steps",
            (sum(), &["--max-steps", "1"], 4, "limit", "max_steps"),
        ),
        (
            "tokens",
            (
                sum(),
                &["--max-total-tokens", "50"],
                4,
                "limit",
                "max_total_tokens",
            ),
        ),
        (
            "time",
            (
                Reply::sse().hang(),
                &["--timeout", "0.2"],
                4,
                "limit",
                "timeout",
            ),
        ),
        ("loop", (sum(), &[], 4, "limit", "repetition")),
        ("length", (cut, &[], 4, "limit", "length")),
    ];
    each(cases, |(reply, flags, exit, status, code)| {
        for format in ["json", "jsonl"] {
            let world = World::new();
            world.model([reply.clone()]);
            let run = world
                .run([&["--format", format], flags, &["go"]].concat())
                .exits(exit);
            let result = only_result(&run);
            assert_eq!(
                [&result["status"], &result["error"]["code"]],
                [status, code]
            );
            assert!(result["answer"].is_null() && result["error"]["message"] != "");
            assert!(format == "jsonl" || run.rows().len() == 1);
        }
    });
}

#[test]
fn a_signal_gives_one_result() {
    for (format, signal, exit) in [("json", Signal::INT, 130), ("jsonl", Signal::TERM, 143)] {
        let world = World::new();
        let model = world.model([Reply::sse().text("half").hang()]);
        let running = world.spawn(["--format", format, "go"]);
        wait_for("a request", || model.count() == 1);
        running.signal(signal);
        let result = only_result(&running.finish().exits(exit));
        assert_eq!(
            [&result["status"], &result["error"]["code"]],
            ["interrupted"; 2]
        );
    }
}

#[test]
fn a_signal_before_the_task_is_known_gives_one_result() {
    let world = World::new();
    world.model([say("unused")]);
    let running = world.spawn_piped(["--format", "json", "go"]);
    running.expect_err("--no-stdin");
    running.signal(Signal::TERM);
    running.expect_out("\n");
    running.finish().fails_as(143, "interrupted");
}

#[test]
fn an_unapproved_call_keeps_the_answer_beside_the_error() {
    let world = World::new();
    world.model([call("p__change", json!({})), say("could not")]);
    let run = world.run(["--format", "json", "--mcp", &world.probe("p", &[]), "go"]);
    let result = run.exits(5).json();
    assert_eq!(
        [&result["status"], &result["answer"]],
        ["needs_approval", "could not"]
    );
}

#[test]
fn events_come_in_order_and_as_they_happen() {
    let world = World::new();
    let gate = Gate::default();
    let thinking = Reply::sse().delta(json!({"reasoning_content": "hm"}));
    world.model([sum(), thinking.text("4").wait(&gate).text("2").end("stop")]);
    let running = world.spawn(["--format", "jsonl", "go"]);
    running.expect_out(r#""delta":"4""#);
    gate.open();
    let rows = running.finish().exits(0).rows();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| &row["type"])),
        [
            "start",
            "tool_call",
            "tool_result",
            "reasoning",
            "text",
            "text",
            "result"
        ]
    );
    assert_eq!(
        rows[0],
        json!({"type": "start", "session": rows[6]["session"], "model": "m"})
    );
    assert_eq!(rows[1]["arguments"], json!({"expression": "6*7"}));
    assert_eq!(
        (&rows[2]["id"], &rows[2]["is_error"]),
        (&rows[1]["id"], &json!(false))
    );
    assert_eq!(
        [&rows[2]["output"], &rows[3]["delta"], &rows[6]["answer"]],
        ["6*7 = 42", "hm", "42"]
    );
}

#[test]
fn a_broken_call_is_still_a_line_of_json() {
    let world = World::new();
    world.model([call("calculator", json!("six\n\"times")), say("sorry")]);
    let run = world.run(["--format", "jsonl", "go"]).exits(0);
    let pair = of_types(&run, &["tool_call", "tool_result"]);
    assert_eq!(
        (&pair[1]["id"], &pair[1]["is_error"]),
        (&pair[0]["id"], &json!(true))
    );
}

#[test]
fn a_retry_or_a_correction_stands_between_void_text_and_the_answer() {
    let world = World::new();
    world.file("schema.json", SCHEMA);
    let whole = |text| Reply::sse().text(text).end("stop");
    world.model([
        Reply::sse().text("torn").cut(),
        whole("warm"),
        whole(r#"{"temp":1}"#),
    ]);
    let run = world
        .run([&["--format", "jsonl"][..], &WITH_SCHEMA].concat())
        .exits(0);
    let marks = of_types(&run, &["retry", "correction"]);
    assert_eq!(
        [&marks[0]["type"], &marks[1]["type"]],
        ["retry", "correction"]
    );
    assert_eq!(marks[0]["attempt"], 1);
    run.out
        .rsplit_once("correction")
        .unwrap()
        .1
        .lacks("torn")
        .lacks("warm");
    assert_eq!(only_result(&run)["answer"], json!({"temp": 1}));
}

#[test]
fn a_delegates_end_is_not_a_result() {
    let world = World::new();
    world.config("[profiles.helper]\ndescription = \"Helps.\"\n");
    let hand_over = call("delegate", json!({"profile": "helper", "task": "help"}));
    world.model([hand_over, say("helped"), say("done")]);
    let run = world.run(["--format", "jsonl", "go"]).exits(0);
    let last = of_types(&run, &["delegated"]).pop().unwrap();
    assert_eq!(
        [&last["profile"], &last["event"]["type"]],
        ["helper", "end"]
    );
    assert_eq!(only_result(&run)["answer"], "done");
}

#[test]
fn the_key_is_in_no_event() {
    let world = World::new();
    world.file("leak.txt", KEY);
    let read = call("read_file", json!({"path": "leak.txt"}));
    world.model([read, error(401, &format!("{KEY} is wrong"))]);
    let run = world.run(["--format", "jsonl", "go"]).exits(3);
    run.out.has("tool_result").has("is wrong").lacks(KEY);
}

#[test]
fn a_closed_pipe_exits_141() {
    let world = World::new();
    world.model([say("unread")]);
    for format in ["text", "json", "jsonl"] {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = world.command(["--format", format, "go"]);
        Running::start(command.stdout(writer)).finish().exits(141);
    }
}

#[test]
fn only_the_conforming_value_is_printed() {
    let answers = [
        ("bare", r#"{"temp": 17.5}"#),
        ("fenced", "```json\n{\"temp\": 17.5}\n```"),
        ("amid prose", r#"Here: {"temp": 17.5} Enjoy."#),
    ];
    each(answers, |answer| {
        let world = World::new();
        world.file("schema.json", format!("\u{feff}{SCHEMA}\r\n"));
        let model = world.model([sum(), say(answer)]);
        assert_eq!(
            world.run(WITH_SCHEMA).exits(0).json(),
            json!({"temp": 17.5})
        );
        model.chat(0).system().has(r#""required":["temp"]"#);
        assert_eq!(model.last().results(), ["6*7 = 42"]);
    });
}

#[test]
fn brackets_in_a_sentence_are_not_the_value() {
    let world = World::new();
    world.file("schema.json", r#"{"type":"array"}"#);
    let excuse = say("I could not reach the page [404], sorry.");
    world.model([excuse, say("From the page [1]: [17]")]);
    world.run(WITH_SCHEMA).answers("[17]");
}

#[test]
fn a_string_is_printed_as_json_too() {
    let world = World::new();
    world.file("schema.json", r#"{"enum":["yes","no"]}"#);
    world.model([say("\"yes\"")]);
    world.run(WITH_SCHEMA).answers("\"yes\"");
}

#[test]
fn a_violation_goes_back_to_the_model_under_every_protocol() {
    let finish = |value| json!({"action": "finish", "args": {"answer": value}}).to_string();
    let (wrong, right) = (json!({"temp": "warm"}), json!({"temp": 17}));
    let cases = [
        ("native", [wrong.to_string(), right.to_string()]),
        ("json", [finish(&wrong), finish(&right)]),
        (
            "react",
            [format!("Answer: {wrong}"), format!("Answer: {right}")],
        ),
    ];
    each(cases.map(|case| (case.0, case)), |(protocol, replies)| {
        let world = World::new();
        world.file("schema.json", SCHEMA);
        let model = world.model(replies.map(|text| say(&text)));
        let run = world.run([&["--protocol", protocol][..], &WITH_SCHEMA].concat());
        assert_eq!(run.exits(0).json(), right);
        model.chat(1).latest().has("temp").has("number");
    });
}

#[test]
fn a_model_that_never_conforms_fails_with_nothing_printed() {
    let world = World::new();
    world.file("schema.json", SCHEMA);
    let model = world.model([say("warm")]);
    world.run(WITH_SCHEMA).fails(3);
    assert!((2..=5).contains(&model.count()));
    let run = world.run([&["--format", "json"][..], &WITH_SCHEMA].concat());
    assert!(run.json()["answer"].is_null());
    run.fails_as(3, "schema");
}

#[test]
fn a_bad_schema_exits_2_before_any_request() {
    let world = World::new();
    let model = world.model([say("{}")]);
    let site = world.site([("/s", Reply::json(json!({})))]);
    world.run(WITH_SCHEMA).fails(2).says("schema.json");
    let remote = json!({"$ref": site.at("/s")}).to_string();
    for schema in [
        "",
        "{",
        r#"{"type":"thing"}"#,
        r#"{"pattern":"("}"#,
        &remote,
    ] {
        world.file("schema.json", schema);
        world.run(WITH_SCHEMA).fails(2).says("schema.json");
    }
    assert!(model.count() == 0 && site.requests().is_empty());
}

#[test]
fn the_manual_lists_every_error_code() {
    let source = include_str!("../../src/failure.rs");
    let (_, codes) = source.split_once("pub enum Code {").unwrap();
    let codes = codes.split_once('}').unwrap().0;
    let manual = include_str!("../../docs/scripting.md").replace('_', "");
    let (_, table) = manual.split_once("## Error codes").unwrap();
    let names = String::from_iter(table.lines().filter_map(|row| row.split('|').nth(1)));
    let variant = regex::Regex::new(r"(?m)^ +(\w+),$").unwrap();
    let codes = Vec::from_iter(variant.captures_iter(codes));
    assert!(codes.len() > 20);
    for code in codes {
        names.has(&format!("`{}`", code[1].to_lowercase()));
    }
}
