//! The `schema` protocol, and how `auto` comes to it.

use crate::rig::*;

fn action(name: &str, arguments: Value) -> Reply {
    say(&json!({"action": name, "args": arguments}).to_string())
}

fn finish(answer: &str) -> Reply {
    action("finish", json!({"answer": answer}))
}

/// The schema of the arguments of each action that the reply may be.
fn allowed(chat: &Chat) -> serde_json::Map<String, Value> {
    let actions = &chat.body["response_format"]["json_schema"]["schema"]["anyOf"];
    let named = |action: &Value| {
        let name = action["properties"]["action"]["enum"][0].as_str().unwrap();
        (
            name.to_owned(),
            action["properties"]["args"]["properties"].clone(),
        )
    };
    actions.as_array().unwrap().iter().map(named).collect()
}

const SCHEMA: &str = "--protocol=schema";

#[test]
fn a_named_file_is_read_first_and_a_chinese_name_is_kept() {
    let world = World::new();
    world.file("a.csv", "3,4");
    let write = action("write_file", json!({"path": "合计.txt", "content": "7"}));
    let model = world.model([
        action("read_file", json!({"path": "a.csv"})),
        write,
        finish("7"),
    ]);
    world
        .run([SCHEMA, "把 a.csv 的和写入 合计.txt"])
        .answers("7");
    let (first, second) = (allowed(&model.chat(0)), allowed(&model.chat(1)));
    assert_eq!(first["read_file"], json!({"path": {"enum": ["a.csv"]}}));
    assert!(
        ["finish", "give_up", "write_file", "calculator"]
            .iter()
            .all(|name| !first.contains_key(*name))
    );
    assert!(!second.contains_key("read_file"), "it has been read");
    assert_eq!(second["write_file"]["path"]["enum"][0], "合计.txt");
    model
        .chat(1)
        .latest()
        .has("3,4")
        .has("把 a.csv 的和写入")
        .has("write 合计.txt with write_file");
}

#[test]
fn an_answer_with_work_undone_is_challenged_once_and_then_fails() {
    let missing = action("read_file", json!({"path": "gone.txt"}));
    let rows = [
        (
            "a file never written",
            ("save a poem to p.txt", vec![], "p.txt has not been written"),
        ),
        (
            "a file that is missing",
            (
                "what is in gone.txt?",
                vec![missing],
                "gone.txt could not be read",
            ),
        ),
        (
            "a page never fetched",
            (
                "summarise https://example.com/a",
                vec![],
                "has not been fetched",
            ),
        ),
    ];
    each(rows, |(task, mut replies, cause)| {
        let world = World::new();
        replies.push(finish("All done."));
        let model = world.model(replies.clone());
        world.run([SCHEMA, task]).fails(6).says(cause);
        assert_eq!(model.count(), replies.len() + 1);
    });
}

#[test]
fn a_file_that_is_only_talked_about_need_not_be_written() {
    let world = World::new();
    world.file("notes.txt", "x");
    world.model([finish("It lists packages.")]);
    world
        .run([SCHEMA, "what is a requirements.txt for?"])
        .exits(0);
    world
        .pipe("save it to out.txt", [SCHEMA, "what does this ask?"])
        .exits(0);
    world.model([
        action("read_file", json!({"path": "notes.txt"})),
        finish("x"),
    ]);
    world
        .run([SCHEMA, "write a summary of notes.txt"])
        .answers("x");
}

#[test]
fn prose_ends_no_task_and_an_identical_call_runs_once() {
    let world = World::new();
    let add = action(
        "write_file",
        json!({"path": "log", "content": "x", "append": true}),
    );
    let model = world.model([add.clone(), add, say("All done."), finish("ok")]);
    world.run([SCHEMA, "go"]).answers("ok");
    assert_eq!(world.read("log"), "x");
    assert!(!allowed(&model.chat(2)).contains_key("write_file"));
}

#[test]
fn an_endpoint_that_refuses_the_schema_gets_json() {
    let world = World::new();
    world.model_with(|chat| match chat.body.get("response_format") {
        Some(_) => error(400, "This response_format type is unavailable now"),
        None => finish("ok"),
    });
    world
        .run([SCHEMA, "go"])
        .answers("ok")
        .says("--protocol json");
}

#[test]
fn auto_goes_by_the_size_that_ollama_gives_and_remembers_it() {
    let rows = [
        ("small", (3_000_000_000_u64, "guided", 3)),
        ("large", (8_000_000_000, "native", 2)),
    ];
    each(rows, |(size, answer, requests)| {
        let world = World::new();
        let model = world.model_with(|chat| match chat.offers("fetch") {
            true => Reply::sse()
                .send(event(
                    json!({"system_fingerprint": "fp_ollama", "choices": []}),
                ))
                .text("native")
                .end("stop"),
            false => finish("guided"),
        });
        model.route("/api/show", move |_| {
            Reply::json(json!({"model_info": {"general.parameter_count": size}}))
        });
        world.run(["go"]).answers(answer);
        world.run(["go"]).answers(answer);
        assert_eq!(model.count(), requests);
    });
}

#[test]
fn a_server_that_keeps_passing_calls_on_as_text_gets_json_for_this_run_alone() {
    let world = World::new();
    let model = world.model_with(|chat| match chat.offers("fetch") {
        true => say(r#"<tool_call>{"name": "current_time"}</tool_call>"#),
        false => finish("ok"),
    });
    for _ in 0..2 {
        world.run(["go"]).answers("ok").says("--protocol json");
    }
    assert_eq!(model.count(), 6);
}

#[test]
fn a_small_model_is_held_to_the_links_on_a_page_and_an_admission_is_no_answer() {
    let world = World::new();
    let site = world.site([("/", Reply::html("<a href=/>Home</a> <a href=/b>More</a>"))]);
    let model = world.model([
        action("fetch", json!({"url": site.at("/")})),
        finish("I could not find it."),
    ]);
    world
        .run([SCHEMA, &format!("who runs {}", site.at("/"))])
        .fails(6)
        .says("could not find");
    assert_eq!(
        allowed(&model.chat(1))["fetch"]["url"]["enum"],
        json!([site.at("/b")])
    );
}
