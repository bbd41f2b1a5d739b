//! `-h`, `--help` and the manual page.

use std::collections::BTreeSet;

use crate::rig::*;

const COMMANDS: &str =
    "run chat batch serve tools mcp sessions replay undo memory trust doctor completions";

fn flags(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    words
        .filter(|word| word.starts_with("--") && word.len() > 2)
        .collect()
}

#[test]
fn short_help_fits_a_screen_and_names_every_command() {
    let world = World::new();
    world.env("COLUMNS", "80");
    let short = world.run(["-h"]).exits(0).out;
    assert!(short.lines().count() < 24, "{short}");
    assert!(short.lines().all(|line| line.len() <= 80), "{short}");
    for command in COMMANDS.split(' ') {
        short.has(command);
        let help = world.run([command, "-h"]).exits(0).out;
        assert!(help.lines().count() < 32, "{help}");
    }
    world
        .run(["batch", "-h"])
        .out
        .has("--table")
        .has("Run many tasks")
        .lacks("--max-steps");
    world
        .run(["batch", "--help"])
        .out
        .has("--table")
        .has("--max-steps");
    world.run(["help", "chat"]).out.has("Hold a conversation");
}

#[test]
fn the_manual_page_has_every_flag_of_every_command() {
    let world = World::new();
    let page = world.run(["--man"]).exits(0).out.replace("\\-", "-");
    page.has(".TH AGENT 1").has("Exit status");
    let nested = [
        "sessions rm",
        "sessions approve",
        "mcp add",
        "mcp login",
        "memory list",
    ];
    for command in COMMANDS.split(' ').chain(nested) {
        page.has(&format!(".SS \"agent {command}\""));
        let help = world.run(command.split(' ').chain(["--help"])).exits(0).out;
        let missing = &flags(&help) - &flags(&page);
        assert!(missing.is_empty(), "{command}: {missing:?}");
    }
}
