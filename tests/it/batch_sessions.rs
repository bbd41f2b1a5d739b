//! The sessions of a large batch, which share an archive.

use std::fs;
use std::path::PathBuf;

use crate::rig::*;

const TASKS: usize = 300;

/// Runs a batch whose first task pauses. Gives each task's session, in order.
fn run_batch(world: &World) -> Vec<String> {
    world.model_with(|chat| match chat.latest() {
        _ if !chat.results().is_empty() => say("published"),
        task if task == "任务 1" => call("shell", json!({"command": "echo ran >> ran.txt"})),
        task => say(&format!("answer to {task}.")),
    });
    world.file(
        "tasks.txt",
        String::from_iter((1..=TASKS).map(|n| format!("任务 {n}\n"))),
    );
    let run = world.run([
        "batch",
        "tasks.txt",
        "-j",
        "1",
        "--pause",
        "--allow",
        "shell(true)",
    ]);
    let session = |line| serde_json::from_str::<Value>(line).unwrap()["session"].take();
    run.out
        .lines()
        .map(|line| session(line).as_str().unwrap().to_owned())
        .collect()
}

fn files(world: &World) -> Vec<PathBuf> {
    let files = fs::read_dir(world.home.join("sessions/batch@")).unwrap();
    files.map(|file| file.unwrap().path()).collect()
}

fn listed(world: &World) -> Vec<Value> {
    let run = world.run(["sessions", "list", "--all", "--format", "json"]);
    run.exits(0).json().as_array().unwrap().clone()
}

#[test]
fn an_archived_task_is_shown_listed_approved_once_and_removed_like_any_other() {
    let world = World::new();
    let ids = run_batch(&world);
    assert_eq!(files(&world).len(), 1 + TASKS - 256);
    for n in [2, 256, 257, TASKS] {
        let shown = world.run(["sessions", "show", &ids[n - 1]]).exits(0);
        shown.out.has(&format!("answer to 任务 {n}."));
    }
    let status = || {
        let all = listed(&world);
        assert_eq!(all.len(), TASKS);
        all.iter().find(|it| it["id"] == ids[0]).unwrap()["status"].clone()
    };
    assert_eq!(status(), "needs_approval");
    world.run(["sessions", "approve", &ids[0]]).exits(0);
    world.run(["sessions", "approve", &ids[0]]).fails(2);
    assert_eq!(
        (world.read("ran.txt").as_str(), status()),
        ("ran\n", json!("ok"))
    );
    world
        .run(["sessions", "show", &ids[0]])
        .out
        .has("published");

    // No paused copy is left to approve again.
    let file = ids[0].replace('@', "@/") + ".jsonl";
    fs::remove_file(world.home.join("sessions").join(file)).unwrap();
    world
        .run(["sessions", "resume", &ids[2]])
        .fails(2)
        .says("--fork");
    world.run(["sessions", "rm", &ids[1]]).exits(0);
    for id in &ids[..2] {
        world
            .run(["sessions", "show", id])
            .fails(2)
            .says("there is no session");
    }
    world
        .run(["sessions", "rm", "--older-than", "1h"])
        .says("Removed 0");
    assert_eq!(listed(&world).len(), TASKS - 2);
    world
        .run(["sessions", "rm", "--older-than", "0s"])
        .says("Removed 298");
    assert_eq!(files(&world), [] as [PathBuf; 0]);
}

const STORED: &str = "20260105-090000-0123456789";

fn with_fixture(change: impl Fn(&mut Vec<u8>)) -> World {
    let (world, mut bytes) = (
        World::new(),
        include_bytes!("../fixtures/batch-v1.sqlar").to_vec(),
    );
    change(&mut bytes);
    let folder = world.home.join("sessions/batch@");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(format!("{STORED}.sqlar")), bytes).unwrap();
    world
}

#[test]
fn an_archive_of_version_1_opens_even_beside_a_half_restored_log() {
    let world = with_fixture(|_| {});
    let id = format!("batch@{STORED}.2");
    let export = || world.run(["sessions", "export", &id]).exits(0).out;
    let whole = export();
    whole.has("\"answer\":\"answer to 任务 2.\"");
    assert_eq!(listed(&world).len(), 2);
    let file = world.home.join(format!("sessions/batch@/{STORED}.2.jsonl"));
    fs::write(&file, &whole.as_bytes()[..200]).unwrap();
    assert_eq!(export(), whole);
    world.run(["sessions", "resume", &id]).fails(2);
    assert_eq!(fs::read_to_string(file).unwrap(), whole);
}

#[test]
fn a_newer_or_damaged_archive_is_named_and_left_alone() {
    // SQLite keeps `user_version` in bytes 60 to 63.
    for (at, cause) in [(63, "upgrade agent"), (0, "not a database")] {
        let world = with_fixture(|bytes| bytes[at] = 2);
        let id = format!("batch@{STORED}.1");
        world
            .run(["sessions", "show", &id])
            .fails(2)
            .says(cause)
            .says(".sqlar");
        listed(&world)[0]["title"].as_str().unwrap().has(cause);
        world
            .run(["sessions", "rm", "--older-than", "0s"])
            .exits(0)
            .says(cause);
        assert_eq!(files(&world).len(), 1);
        let log = include_bytes!("../fixtures/session-v1.jsonl");
        fs::write(files(&world)[0].with_extension("1.jsonl"), log).unwrap();
        world.run(["sessions", "show", &id]).exits(0);
    }
}
