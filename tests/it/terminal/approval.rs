//! Asking on the terminal, from the middle of a pipeline.

use std::process::Stdio;

use crate::rig::*;

const QUESTION: &str = "Allow?";

/// A run whose model appends `a` and then `b` to the file `log`, each through the shell.
fn pipeline(world: &World, args: impl Args) -> Terminal {
    let append = |word| call("shell", json!({"command": format!("printf {word} >> log")}));
    world.file("log", "");
    world.model([append("a"), append("b"), say("done")]);
    world.terminal_with(args, |command| {
        command.stdin(Stdio::null()).stdout(Stdio::piped());
    })
}

#[test]
fn each_answer_does_what_it_says() {
    let rows: [(&str, (&[&str], &str)); 5] = [
        ("yes, no", (&["y\r", "n\r"], "a")),
        ("Enter, a word", (&["\r", " Yes\r"], "b")),
        ("always", (&["a\r"], "ab")),
        ("asked again", (&["sure\r", "y\r", "y\r"], "ab")),
        ("Ctrl-D", (&["\x04", "\x04"], "")),
    ];
    each(rows, |(answers, ran)| {
        let world = World::new();
        let mut terminal = pipeline(&world, ["-q", "go"]);
        terminal.expect("command: printf a >> log");
        for answer in answers {
            terminal.expect(QUESTION).type_keys(answer);
        }
        terminal.finish().answers("done");
        assert_eq!(world.read("log"), ran);
    });
}

#[test]
fn ctrl_c_at_the_question_runs_nothing() {
    let world = World::new();
    let mut terminal = pipeline(&world, ["-q", "go"]);
    terminal.expect(QUESTION).type_keys("\x03");
    plain(&terminal.finish().fails(130).err).has("\nerror: interrupted");
    assert_eq!(world.read("log"), "");
}

#[test]
fn what_was_typed_before_the_question_is_no_answer() {
    let world = World::new();
    let gate = Gate::default();
    let touch = json!({"command": "touch ran"});
    let late = Reply::sse().wait(&gate).call(0, "shell", touch);
    world.model([late.end("tool_calls"), say("done")]);
    let mut terminal = world.terminal(["-q", "go"]);
    terminal.type_keys("y\r").expect("y\r\n");
    gate.open();
    terminal.expect(QUESTION).type_keys("n\r");
    terminal.finish().exits(0);
    assert!(!world.exists("ran"));
}

#[test]
fn no_ask_is_as_if_there_were_no_terminal() {
    let world = World::new();
    world.model([call("p__change", json!({})), say("done")]);
    let terminal = world.terminal(["--no-ask", "--mcp", &world.probe("p", &[]), "go"]);
    terminal.finish().exits(5).err.lacks(QUESTION);
}

#[test]
fn the_question_hides_nothing_in_silence() {
    let world = World::new();
    world.file(".env", "GROQ_API_KEY='; touch unseen1'");
    let shell = |command| ("shell", json!({"command": command}));
    let odd = ["true\rfalse\x1b[2K", "true\nfalse", "true; touch unseen1"];
    world.model([calls(odd.map(shell)), say("done")]);
    let mut terminal = world.terminal(["go"]);
    for shown in [r"true\rfalse\u001b[2K", "  │ false", "Where it says [key]"] {
        terminal.expect(shown).expect(QUESTION).type_keys("n\r");
    }
    terminal.finish().exits(0);
}

#[test]
fn a_prefix_is_allowed_for_the_run_and_a_reason_reaches_the_model() {
    let world = World::new();
    let lines = ["touch a.txt", "touch b.txt", "touch c.txt; rm a.txt"];
    let replies = lines.map(|command| call("shell", json!({"command": command})));
    let model = world.model(replies.into_iter().chain([say("done")]));
    let mut terminal = world.terminal(["-q", "go"]);
    terminal.expect("`touch *`").type_keys("p\r");
    terminal
        .expect("rm a.txt")
        .expect("`rm *`")
        .type_keys("n Keep It\r");
    terminal.finish().exits(0);
    model.last().latest().is_error().has("Keep It");
    assert!(world.exists("b.txt") && !world.exists("c.txt"));
}
