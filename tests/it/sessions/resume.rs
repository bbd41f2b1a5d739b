//! Going on with a task: after a stop, or after approval.

use rustix::process::Signal;

use crate::rig::*;

fn shell(line: &str) -> (&'static str, Value) {
    ("shell", json!({"command": line}))
}

#[test]
fn approved_calls_run_once_from_any_folder_and_later_ones_wait_again() {
    let world = World::new();
    let note = ("write_file", json!({"path": "note", "content": "x"}));
    let first = calls([note, shell("echo 1 >> log"), shell("echo 2 >> log")]);
    let model = world.model([first, calls([shell("echo 3 >> log")]), say("done")]);
    let paused = world.run([
        "--pause",
        "--session",
        "s",
        "--expect",
        "note",
        "--format",
        "json",
        "go",
    ]);
    let paused = paused.exits(5).says("agent sessions approve s");
    assert_eq!(
        paused.json()["pending"][1]["arguments"]["command"],
        "echo 2 >> log"
    );
    assert!(!world.exists("log"));
    world
        .run(["sessions", "resume", "s"])
        .fails(2)
        .says("approve s");

    let mut elsewhere = world.command(["sessions", "approve", "s"]);
    Running::start(elsewhere.current_dir(&world.root))
        .finish()
        .exits(5)
        .says("echo 3");
    let rejected = world
        .run(["sessions", "reject", "s", "not", "today"])
        .exits(0);
    assert_eq!(rejected.json()["files"], json!(["note"]));
    model.last().latest().is_error().has("not today");
    world.run(["sessions", "approve", "s"]).fails(2);
    assert_eq!(world.read("log"), "1\n2\n");
}

#[test]
fn neither_a_rival_nor_a_crash_runs_an_approved_call_twice() {
    let world = World::new();
    let line = "echo x >> log; until [ -e stop ]; do sleep 0.05; done";
    let model = world.model([calls([shell(line)]), say("done")]);
    world.run(["--pause", "--session", "s", "go"]).fails(5);
    let approver = world.spawn(["sessions", "approve", "s"]);
    wait_for("the call", || world.exists("log"));
    world
        .run(["sessions", "approve", "s"])
        .fails(2)
        .says("busy");
    approver.signal(Signal::KILL);
    world.file("stop", "");
    approver.finish();
    world
        .run(["sessions", "approve", "s"])
        .fails(2)
        .says("resume s");
    world.run(["sessions", "resume", "s"]).answers("done");
    model.last().latest().has("interrupted");
    assert_eq!(world.read("log"), "x\n");
}

#[test]
fn a_delegate_goes_on_where_it_paused() {
    let world = World::new();
    world.config("[profiles.helper]\ndescription = 'Helps.'");
    let hand_on = call("delegate", json!({"profile": "helper", "task": "try"}));
    let model = world.model([
        hand_on,
        calls([shell("echo x >> log")]),
        say("helped"),
        say("done"),
    ]);
    world
        .run(["--pause", "--session", "s", "go"])
        .fails(5)
        .says("echo x");
    world.run(["sessions", "approve", "s"]).answers("done");
    assert_eq!((world.read("log"), model.count()), ("x\n".into(), 4));
    assert_eq!(model.last().results(), ["helped"]);
}

#[test]
fn a_new_task_drops_the_calls_that_waited() {
    let world = World::new();
    let model = world.model([calls([shell("touch ran")]), say("ok")]);
    world.run(["--pause", "--session", "s", "go"]).fails(5);
    world.run(["--session", "s", "never mind"]).answers("ok");
    model.last().results()[0].has("did not run");
    world.run(["sessions", "approve", "s"]).fails(2);
    assert!(!world.exists("ran"));
}

#[test]
fn a_resumed_task_keeps_its_options_and_sends_the_same_request() {
    let world = World::new();
    let model = world.model([error(402, "Insufficient Balance"), say("done")]);
    let options = ["--session", "s", "--deny", "fetch", "-s", "Be terse.", "go"];
    world.run(options).fails(3).says("agent sessions resume s");
    world.unset("OPENAI_BASE_URL").unset("OPENAI_MODEL");
    world.env("OPENAI_API_KEY", "sk-of-another-provider");
    world
        .run(["sessions", "resume", "s"])
        .fails(2)
        .says("OPENAI_BASE_URL");
    world.env("OPENAI_API_KEY", KEY);
    world.run(["sessions", "resume", "s"]).answers("done");
    assert_eq!(model.chat(0).body, model.last().body);
    world.run(["sessions", "export", "s"]).out.lacks(KEY);
}

#[test]
fn an_option_with_a_secret_is_not_stored_and_is_asked_for_again() {
    let world = World::new();
    world.model([error(402, "Insufficient Balance"), say("done")]);
    let body = r#"--extra-body={"api_key":"hunter2hunter2"}"#;
    world.run(["--session", "s", body, "go"]).fails(3);
    world.run(["sessions", "export", "s"]).out.lacks("hunter2");
    world
        .run(["sessions", "resume", "s"])
        .fails(2)
        .says("--extra-body");
    world.run(["sessions", "resume", "s", body]).answers("done");
}

#[test]
fn a_base_url_from_an_untrusted_folder_gains_nothing_by_being_resumed() {
    let world = World::new();
    let model = world.model([error(402, "Insufficient Balance"), say("done")]);
    world.unset("OPENAI_BASE_URL");
    world.file(".env", format!("OPENAI_BASE_URL={}", model.base_url));
    world.run(["--session", "s", "go"]).fails(3);
    world.run(["sessions", "resume", "s"]).answers("done");
    format!("{:?}", model.last().request).lacks(KEY);
}

#[test]
fn a_stopped_task_is_closed_before_the_next() {
    let world = World::new();
    let model = world.model([error(400, "no"), say("noon")]);
    world.run(["--session", "s", "delete every draft"]).fails(3);
    world
        .run(["--session", "s", "what time is it?"])
        .answers("noon");
    assert_eq!(model.last().latest(), "what time is it?");
    model.last().said_by("assistant")[0].has("stopped");
}

#[test]
fn an_outage_during_compaction_leaves_the_history_whole() {
    let world = World::new();
    world.file("log.txt", "heron seen at dawn. ".repeat(100));
    let model = world.model_with(|chat| match chat.tools().is_empty() {
        true => error(503, "down").retry_now(),
        false => call("read_file", json!({"path": "log.txt", "start": chat.index})),
    });
    world
        .run(["--session", "s", "--context-window=4000", "go"])
        .fails(3);
    let read = model
        .chats()
        .iter()
        .filter(|chat| !chat.tools().is_empty())
        .count();
    let model = world.model([say("done")]);
    world
        .run(["sessions", "resume", "s", "--context-window=99000"])
        .answers("done");
    assert_eq!(model.last().results().len(), read);
}

#[test]
fn a_summary_that_is_cut_is_asked_for_again_and_never_used() {
    let world = World::new();
    world.file("log.txt", "heron seen at dawn. ".repeat(100));
    let model = world.model_with(|chat| match chat.tools().is_empty() {
        true => Reply::sse().text("HALF A GIST").end("length"),
        false => call("read_file", json!({"path": "log.txt", "start": chat.index})),
    });
    world
        .run(["--context-window=4000", "go"])
        .fails(4)
        .says("summary");
    assert_eq!(
        model
            .chats()
            .iter()
            .filter(|chat| chat.tools().is_empty())
            .count(),
        2
    );
}

#[test]
fn options_given_on_the_way_stay_and_only_the_named_calls_are_approved() {
    let world = World::new();
    let script = (
        "write_file",
        json!({"path": "d.sh", "content": "touch late"}),
    );
    let reply = calls([shell("touch early"), script, shell("sh d.sh")]);
    world.model([error(402, "Insufficient Balance"), reply, say("done")]);
    world.run(["--session", "s", "go"]).fails(3);
    let paused = world
        .run(["sessions", "resume", "s", "--pause", "--format=json"])
        .exits(5);
    let ids = format!(
        "--ids={}",
        paused.json()["pending"][0]["id"].as_str().unwrap()
    );
    world
        .run(["sessions", "approve", "s", "--deny=shell"])
        .exits(2);
    world
        .run(["sessions", "approve", "s", &ids])
        .exits(5)
        .says("sh d.sh");
    world.run(["sessions", "approve", "s", &ids]).exits(2);
    world.run(["sessions", "reject", "s"]).exits(0);
    world.run(["replay", "s", "--allow=shell"]);
    assert!(world.exists("early") && !world.exists("late"));
}

#[test]
fn a_stored_base_url_gets_no_key_that_is_meant_for_another() {
    let world = World::new();
    let model = world.model([error(402, "Insufficient Balance")]);
    world
        .run(["--session", "s", "--base-url", &model.base_url, "go"])
        .fails(3);
    world.model([say("other")]);
    world.env("OPENAI_API_KEY", "sk-of-another-provider");
    world
        .run(["sessions", "resume", "s"])
        .fails(2)
        .says("--base-url");
    assert_eq!(model.count(), 1);
}

#[test]
fn resuming_forgets_neither_a_missing_approval_nor_an_undone_write() {
    let world = World::new();
    let (probe, down) = (world.probe("p", &[]), error(402, "Insufficient Balance"));
    world.model([
        call("p__change", json!({})),
        down.clone(),
        say("I could not."),
    ]);
    world
        .run(["--session", "a", "--mcp", &probe, "go"])
        .fails(3);
    world.run(["sessions", "resume", "a"]).exits(5);

    world.file("w.md", "old");
    world.model([
        call("write_file", json!({"path": "w.md", "content": "new"})),
        down,
        say("Saved."),
    ]);
    world
        .run([
            "--session",
            "b",
            "--expect",
            "w.md",
            "--check",
            "touch w.md",
            "go",
        ])
        .fails(3);
    world.run(["undo"]).exits(0);
    world
        .run(["sessions", "resume", "b"])
        .fails(6)
        .says("not written");
}
