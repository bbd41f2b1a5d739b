//! Stored conversations: continuing, managing and replaying them, and chat from a pipe.

mod chat;
mod manage;
mod replay;
mod resume;

use std::fs;
use std::path::PathBuf;

use crate::rig::*;

const VERSION_1: &str = include_str!("../fixtures/session-v1.jsonl");

fn store(world: &World, id: &str, log: &str) -> PathBuf {
    world.file(&format!("../home/sessions/{id}.jsonl"), log)
}

fn log(world: &World, id: &str) -> String {
    world.read(&format!("../home/sessions/{id}.jsonl"))
}

fn ids(world: &World) -> Vec<String> {
    let listing = world.run(["sessions", "list", "--format", "jsonl"]);
    let id = |row: &Value| row["id"].as_str().unwrap().to_owned();
    listing.exits(0).rows().iter().map(id).collect()
}

#[test]
fn a_session_goes_on_by_its_name_or_its_printed_id() {
    let world = World::new();
    let sum = call("calculator", json!({"expression": "6*7"}));
    let model = world.model([sum, say("ok")]);
    let result = world.run(["--format", "json", "one"]).json();
    let id = result["session"].as_str().unwrap();
    world.run(["--session", "旅行 2", "apart"]).answers("ok");
    assert_eq!(model.last().said_by("user"), ["apart"]);
    world.run(["--session", id, "two"]).answers("ok");
    assert_eq!(model.last().said_by("user"), ["one", "two"]);
    assert_eq!(model.last().results(), ["6*7 = 42"]);
}

#[test]
fn continue_takes_the_latest_of_this_folder() {
    let world = World::new();
    let model = world.model([say("ok")]);
    world.run(["-c", "hi"]).fails(2).says("no session");
    world.file("other/file", "");
    world.run(["--session", "a", "older"]).exits(0);
    world.run(["--session", "b", "here"]).exits(0);
    world.run(["-C", "other", "elsewhere"]).exits(0);
    world.run(["-c", "again"]).exits(0);
    assert_eq!(model.last().said_by("user"), ["here", "again"]);
}

#[test]
fn no_save_reads_but_never_writes() {
    let world = World::new();
    let model = world.model([say("ok")]);
    let result = world.run(["--no-save", "--format", "json", "hi"]).json();
    assert_eq!(result["session"], Value::Null);
    assert!(!world.home.exists());
    world.run(["--session", "s", "one"]).exits(0);
    let before = log(&world, "s");
    world.run(["--no-save", "-c", "two"]).exits(0);
    assert_eq!(model.last().said_by("user"), ["one", "two"]);
    assert_eq!(log(&world, "s"), before);
}

#[test]
fn a_run_that_never_began_leaves_no_session() {
    let world = World::new();
    world.run(["--session", "s", "hi"]).fails(2);
    assert!(!world.home.join("sessions/s.jsonl").exists());
}

#[test]
fn a_name_cannot_be_a_path() {
    let world = World::new();
    world.model([say("ok")]);
    for name in ["../up", "a/b", r"a\b", ".", "", "serve@s", &"x".repeat(300)] {
        let run = world.run(["--session", name, "hi"]);
        run.fails(2).says("cannot name a session");
        world.run(["sessions", "rm", name]).fails(2);
    }
}

#[test]
fn a_session_is_busy_until_its_run_dies_and_then_goes_on() {
    let world = World::new();
    let model = world.model([call("p__hang", json!({})), say("ok")]);
    let first = world.spawn([
        "-y",
        "--mcp",
        &world.probe("p", &[]),
        "--session",
        "s",
        "one",
    ]);
    wait_for("the call", || !world.called().is_empty());
    let second = world.run(["--session", "s", "--format", "json", "two"]);
    second.fails_as(2, "session_busy");
    world.run(["sessions", "rm", "s"]).fails(2).says("busy");
    let shown = world.run(["sessions", "show", "s"]).exits(0);
    shown.out.has("call p__hang");

    first.signal(Signal::KILL);
    first.finish();
    world.run(["--session", "s", "three"]).answers("ok");
    model.last().results()[0].is_error().has("interrupted");
    assert_eq!(world.called().len(), 1);
}

#[test]
fn a_store_that_cannot_be_written_stops_the_run_before_it_spends() {
    let world = World::new();
    let model = world.model([say("ok")]);
    world.file("../home/sessions", "a file in the folder's place");
    let run = world.run(["--format", "json", "hi"]);
    run.fails_as(1, "storage").has("--no-save");
    assert_eq!(model.count(), 0);
    world.run(["--no-save", "hi"]).answers("ok");
}

#[test]
fn no_key_is_stored() {
    let world = World::new();
    world.env("GROQ_API_KEY", "gsk-unused-0123456789");
    world.file("notes", format!("{KEY} gsk-unused-0123456789"));
    world.model([call("read_file", json!({"path": "notes"})), say(KEY)]);
    let task = format!("{} {KEY}", "x".repeat(60));
    world.run(["--session", "s", &task]).answers("[key]");
    log(&world, "s").has("[key]").lacks("sk-test").lacks("gsk-");
}

#[test]
fn a_version_1_log_is_continued_exported_and_shown() {
    let world = World::new();
    let model = world.model([say("ok")]);
    store(&world, "old", VERSION_1);
    world
        .run(["sessions", "export", "old"])
        .answers(VERSION_1.trim_end());
    let shown = world.run(["sessions", "show", "old"]).exits(0).out;
    shown.has("北京").has("overloaded").has("Use the tool.");
    shown
        .has("task for checker")
        .has("compaction of 5 messages");
    let page = world.run(["sessions", "show", "old", "--html"]).exits(0);
    page.out.has("</html>").has("check 42");

    world.run(["--session", "old", "go on"]).answers("ok");
    let chat = model.last();
    chat.text().has("6*7 came to 42").lacks("Working it out.");
    chat.results()[0].has("interrupted");
    assert_eq!(chat.results()[1], "correct");
    let messages = chat.body["messages"].to_string();
    messages.has("thought_signature").has("reasoning_content");
    assert!(log(&world, "old").starts_with(VERSION_1));
}

#[test]
fn a_newer_log_is_refused_and_left_alone() {
    let world = World::new();
    world.model([say("ok")]);
    world.run(["--session", "earlier", "hi"]).exits(0);
    let header = json!({"version": 2, "folder": world.dir, "created": 5});
    let newer = format!("{header}\nof another shape");
    let path = store(&world, "new", &newer);
    for (status, args) in [
        (1, &["--session", "new", "hi"][..]),
        (1, &["-c", "hi"]),
        (2, &["sessions", "show", "new"]),
        (2, &["replay", "new"]),
    ] {
        let run = world.run(args).fails(status);
        run.says("new.jsonl").says("version 2");
    }
    world.run(["sessions", "rm", "--older-than", "0"]).exits(0);
    assert_eq!(ids(&world), ["new"]);
    assert_eq!(fs::read_to_string(path).unwrap(), newer);
}

#[test]
fn damage_within_a_log_is_named_and_nothing_is_cut() {
    let world = World::new();
    world.model([say("ok")]);
    let damaged = VERSION_1.replace(r#"{"type":"retry""#, "oops");
    store(&world, "s", &damaged);
    world.run(["--session", "s", "hi"]).fails(1).says("line 3");
    assert_eq!(log(&world, "s"), damaged);
}
