//! `agent doctor`.

use crate::rig::*;

#[track_caller]
fn row<'a>(report: &'a str, start: &str) -> &'a str {
    let found = report.lines().find(|row| row.trim().starts_with(start));
    found.unwrap_or_else(|| panic!("no {start:?} in:\n{report}"))
}

#[test]
fn it_names_each_source_and_tries_everything() {
    let world = World::new();
    let sum = call("calculator", json!({"expression": "1234*5678"}));
    world.model([say("OK"), sum, say("7006652")]);
    world.config("deny = ['fetch']\nprovider = 'groq'\nextra_body = '{\"token\": \"private\"}'");
    let server = world.probe("p", &[]);
    let run = world.run(["doctor", "--deny", "shell", "--mcp", &server]);
    let report = run.exits(0).out;
    row(&report, "model").has("from the environment");
    row(&report, "deny").has("config.toml and the command line");
    row(&report, "provider").has("overruled");
    row(&report, "key").has("OPENAI_API_KEY");
    for check in ["storage", "endpoint", "tool calling", "MCP server p"] {
        report.has(&format!("ok    {check}"));
    }
    row(&report, "ok    API").has("chat, since --extra-body");
    report.lacks(KEY).lacks("private");
    world.no_orphans();
    assert!(!world.home.join("sessions").exists());
}

#[test]
fn it_goes_on_after_a_failure_and_exits_as_the_first() {
    let world = World::new();
    world.model([error(401, &format!("{KEY} is wrong"))]);
    let server = world.probe("p", &["die=no database"]);
    let run = world.run(["doctor", "--mcp", &server]).exits(3);
    run.out.has("FAIL  endpoint").has("no database").lacks(KEY);
    run.says("2 checks failed");
}

#[test]
fn it_tells_a_model_that_calls_no_tools_from_no_model() {
    let world = World::new();
    world.run(["doctor"]).exits(2).out.has("OPENAI_API_KEY");
    world.model([say("OK")]);
    let report = world.run(["doctor"]).exits(3).out;
    row(&report, "FAIL  tool calling").has("--protocol json");
}

#[test]
fn it_reports_as_json_and_notices_a_full_disk() {
    use std::os::unix::process::CommandExt;

    use rustix::process::{Resource, Rlimit, setrlimit};

    let world = World::new();
    let sum = call("calculator", json!({"expression": "1234*5678"}));
    world.model([say("OK"), sum, say("7006652")]);
    let mut command = world.command(["doctor", "--format", "json"]);
    // As on a full disk, a file can be made but takes no bytes.
    let (current, maximum) = (Some(0), Some(0));
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe {
        command.pre_exec(move || Ok(setrlimit(Resource::Fsize, Rlimit { current, maximum })?))
    };
    let report = Running::start(&mut command).finish().exits(1).json();
    assert_eq!(report["error"]["code"], "storage");
    let checks = &report["checks"];
    assert_eq!(
        [&checks[0]["name"], &checks[1]["name"]],
        ["storage", "endpoint"]
    );
    assert_eq!([&checks[0]["passed"], &checks[1]["passed"]], [false, true]);
    report["settings"]
        .to_string()
        .has("OPENAI_API_KEY")
        .lacks(KEY);
}
