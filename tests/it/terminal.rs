//! What a person sees and types.

mod approval;
mod chat;

use crate::rig::*;

/// All that a successful run puts on the screen.
#[track_caller]
fn screen(world: &World, args: impl Args) -> String {
    world.terminal(args).finish().exits(0).err
}

fn has_style(screen: &str) -> bool {
    let style = regex::Regex::new(r"\x1b\[[0-9;]*m").unwrap();
    style.is_match(screen)
}

#[test]
fn a_wait_spins_and_a_line_shows_before_it_ends() {
    let world = World::new();
    let (first, rest) = (Gate::default(), Gate::default());
    let start = Reply::sse().wait(&first).text("It is **wa");
    world.model([start.wait(&rest).text("rm**\n- 北京").end("stop")]);
    let mut terminal = world.terminal(["go"]);
    terminal.expect("waiting for the model");
    first.open();
    terminal.expect("\r\x1b[2KIt is **wa");
    rest.open();
    terminal.expect("It is \x1b[1mwarm").expect("• 北京");
    terminal.expect("1 step · 100 tokens in, 10 out");
    terminal.finish().exits(0);
}

#[test]
fn the_spinner_leaves_room_for_the_echo_of_ctrl_c() {
    let world = World::new();
    world.env("NO_COLOR", "1").model([Reply::sse().hang()]);
    let mut terminal = world.terminal(["go"]);
    terminal.expect("waiting").expect("\r").type_keys("\x03");
    let screen = terminal.finish().exits(130).says("interrupted").err;
    let fits = |row| plain(row).chars().count() < 120;
    assert!(screen.split('\r').all(fits), "{screen:?}");
}

#[test]
fn without_colour_the_text_is_as_written() {
    let world = World::new();
    world.model([say("**bold**")]);
    assert!(has_style(&screen(world.env("NO_COLOR", ""), ["go"])));
    let plain = screen(world.env("NO_COLOR", "1"), ["go"]);
    assert!(!has_style(plain.has("**bold**\r\n")), "{plain:?}");
    let dumb = screen(world.unset("NO_COLOR").env("TERM", "dumb"), ["go"]);
    dumb.has("**bold**\r\n").lacks("\x1b").lacks("waiting");
}

#[test]
fn calls_are_one_line_each_or_none_or_whole() {
    let world = World::new();
    world.file("long", "filler\n".repeat(20) + "last line");
    world.model_with(|chat| match chat.results().len() {
        0 => Reply::sse()
            .delta(json!({"reasoning_content": "pondering"}))
            .call(0, "read_file", json!({"path": "long"}))
            .call(1, "read_file", json!({"path": "absent"}))
            .call(2, "write_file", json!({"content": "x", "path": "out.md"}))
            .end("tool_calls"),
        _ => say("done"),
    });
    let usual = plain(&screen(&world, ["go"]));
    usual.has("✓ read_file long → 149 characters (");
    usual.has("✗ read_file absent → Error").has("wrote out.md");
    usual.has("✓ write_file out.md");
    usual.lacks("pondering").lacks("last line");
    let verbose = plain(&screen(&world, ["-v", "go"]));
    verbose.has("pondering\n").has("last line");
    let quiet = screen(world.env("NO_COLOR", "1"), ["-q", "go"]);
    assert_eq!(quiet, "done\r\n");
}

#[test]
fn no_control_sequence_of_a_model_or_a_tool_reaches_the_screen() {
    const ODD: &str = "a\x1b]0;title\x07\x1b[9Z\u{9b}1\u{202e}\x08z";
    let world = World::new();
    world.file("odd", ODD);
    world.model_with(|chat| match chat.results().len() {
        0 => Reply::sse()
            .delta(json!({"reasoning_content": ODD}))
            .text("\x1b")
            .text("]0;title\x07")
            .call(0, "read_file", json!({"path": "odd"}))
            .call(1, "read_file", json!({"path": ODD}))
            .end("tool_calls"),
        _ => say(ODD),
    });
    for colour in ["", "1"] {
        world.env("NO_COLOR", colour);
        for option in ["-n", "-v", "-vv", "--format=jsonl"] {
            let screen = screen(&world, [option, "go"]);
            for control in ["\x1b]", "\x1b[9Z", "\x07", "\x08", "\u{9b}", "\u{202e}"] {
                screen.has("title").lacks(control);
            }
        }
    }
}

#[test]
fn an_edit_shows_its_diff_and_a_command_its_output_while_it_runs_and_after() {
    let world = World::new();
    world.file("a.ini", "size = 3\ncolour = red\n");
    let command = "echo step$((1+1)); until [ -e go ]; do sleep 0.05; done; seq 1000 1100";
    world.model([
        call(
            "edit_file",
            json!({"path": "a.ini", "old": "red", "new": "blue"}),
        ),
        call("shell", json!({"command": command})),
        say("done"),
    ]);
    let mut terminal = world.terminal(["--yes", "go"]);
    terminal
        .expect("-colour = red")
        .expect("+colour = blue")
        .expect("step2");
    world.file("go", "");
    plain(&terminal.finish().exits(0).err)
        .has("1099\n  1100")
        .lacks("1050");
}
