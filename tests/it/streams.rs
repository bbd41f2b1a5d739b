//! Standard output and error when their reader stalls or is missing, and keys on their way there.

use std::io::{Read, pipe};
use std::os::unix::process::CommandExt;

use crate::rig::*;

/// Far more than a pipe holds, in many deltas, and then silence.
fn flood(field: &str) -> Reply {
    let delta = chunk(json!({field: "words ".repeat(500)}));
    Reply::sse().repeat(delta, 100).hang()
}

#[test]
fn a_timeout_ends_the_work_while_nobody_reads_and_nothing_is_lost() {
    let rows = [
        ("output", ("content", ["--format", "jsonl"])),
        ("error", ("reasoning_content", ["-v", "--no-save"])),
    ];
    each(rows, |(field, flags)| {
        let world = World::new();
        let model = world.model([flood(field)]);
        let (mut reader, writer) = pipe().unwrap();
        let probe = world.probe("p", &["stubborn"]);
        let mut command = world.command(["--mcp", &probe, "--timeout", "4", "go"]);
        command
            .args(flags)
            .stdout(writer.try_clone().unwrap())
            .stderr(writer);
        let running = Running::start(&mut command);
        drop(command);
        wait_for("the request", || model.count() == 1);
        world.no_orphans();
        let mut shown = String::new();
        reader.read_to_string(&mut shown).unwrap();
        running.finish().exits(4);
        assert_eq!(shown.matches("words ").count(), 50_000);
        shown.rsplit_once("error:").unwrap().1.lacks("words");
    });
}

#[test]
fn a_stalled_standard_error_holds_back_no_answer_or_row() {
    let rows = [
        ("run", ["run", "go"]),
        ("chat", ["chat", "--no-save"]),
        ("batch", ["batch", "-"]),
    ];
    each(rows, |args| {
        let world = World::new();
        world.model([say(&format!("{}end", "long ".repeat(40_000)))]);
        let (_reader, writer) = pipe().unwrap();
        let mut command = world.command(args);
        command
            .arg("-vv")
            .stdin(std::fs::File::open(world.file("in", "go\n")).unwrap());
        let running = Running::start(command.stderr(writer));
        running.expect_out("long end");
        running.signal(Signal::TERM);
        assert!([0, 143].contains(&running.finish().code));
    });
}

#[test]
fn a_write_that_fails_after_a_stall_fails_the_run() {
    let world = World::new();
    world.model([say(&"long ".repeat(40_000))]);
    let (mut reader, writer) = pipe().unwrap();
    let running = Running::start(world.command(["go"]).stdout(writer));
    reader.read_exact(&mut [0]).unwrap();
    drop(reader);
    running.finish().exits(141);
}

#[test]
fn a_stopped_terminal_does_not_stop_the_timeout() {
    each(
        [("run", ["run", "go"]), ("batch", ["batch", "tasks.txt"])],
        |args| {
            let world = World::new();
            world.file("tasks.txt", "go");
            let gate = Gate::default();
            let model = world.model([Reply::sse().wait(&gate).text("so far").hang()]);
            let probe = world.probe("p", &["stubborn"]);
            let mut terminal =
                world.terminal([&args[..], &["--mcp", &probe, "--timeout", "4"]].concat());
            wait_for("the request", || model.count() == 1);
            terminal.type_keys("\x13");
            gate.open();
            // A batch shows its rows before it ends its servers, so there the session is the witness.
            let listed = world
                .run(["sessions", "list", "--all", "--format", "json"])
                .rows();
            let export = ["sessions", "export", listed[0][0]["id"].as_str().unwrap()];
            wait_for("the timeout", || {
                world.run(export).out.contains("--timeout")
            });
            terminal.type_keys("\x11").expect("--timeout");
            assert_ne!(terminal.finish().code, 0);
            world.no_orphans();
        },
    );
}

#[test]
fn a_closed_standard_output_is_a_failure_and_dev_null_is_not() {
    let world = World::new();
    world.model([say("42")]);
    world.file("tasks.txt", "go");
    for args in [["run", "go"], ["batch", "tasks.txt"]] {
        let null = std::fs::File::options()
            .read(true)
            .write(true)
            .open("/dev/null");
        Running::start(world.command(args).stdout(null.unwrap()))
            .finish()
            .exits(0);
        let mut command = world.command(args);
        let close = || {
            // SAFETY: the child uses its standard output no further before it starts the binary.
            unsafe { rustix::io::close(1) };
            Ok(())
        };
        // SAFETY: the closure makes one system call and allocates nothing.
        let running = Running::start(unsafe { command.pre_exec(close) });
        running
            .finish()
            .exits(1)
            .says("standard output: it is closed");
    }
}

/// A reply that gives the key `size` bytes at a time, as reasoning and as text.
pub fn leaking(size: usize) -> Reply {
    let text = format!("It is {KEY}, or sk-other things");
    let pieces = || {
        text.as_bytes()
            .chunks(size)
            .map(|piece| str::from_utf8(piece).unwrap())
    };
    let of = |field: &'static str| pieces().map(move |piece| json!({field: piece}));
    deltas(of("reasoning_content").chain(of("content")), "stop")
}

pub const HIDDEN: &str = "It is [key], or sk-other things";

#[test]
fn a_key_that_is_split_across_deltas_is_hidden() {
    let piece = regex::Regex::new(r#"content":"([^"]*)"#).unwrap();
    for size in [1, 5, 17] {
        let world = World::new();
        world.model([leaking(size)]);
        let run = world
            .run(["--format", "jsonl", "-v", "go"])
            .exits(0)
            .says(HIDDEN);
        for kind in ["text", "reasoning"] {
            let rows = run.rows().into_iter().filter(|row| row["type"] == kind);
            let text: String = rows
                .map(|row| row["delta"].as_str().unwrap().to_owned())
                .collect();
            assert_eq!(text, HIDDEN);
        }
        plain(&world.terminal(["go"]).finish().err)
            .has(HIDDEN)
            .lacks("sk-t");

        let raw = world.run(["-vv", "go"]).answers(HIDDEN).err;
        let pieces: String = piece
            .captures_iter(&raw)
            .map(|found| found[1].to_owned())
            .collect();
        pieces.has("It is ").lacks("sk-t").lacks("345").lacks("def");
        // A lone letter that the key also has is masked too.
        assert!(size == 1 || pieces.contains("other thing"), "{pieces}");
    }
}
