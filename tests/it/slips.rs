//! A subcommand that is mistyped.

use crate::rig::*;

#[test]
fn a_slip_is_named_and_costs_nothing() {
    let world = World::new();
    let model = world.model([say("ok")]);
    for (words, meant) in [
        ("sesions", "agent sessions"),
        ("sesions rm a", "agent sessions"),
        ("memroy list", "agent memory"),
        ("Doctor", "agent doctor"),
    ] {
        world.run(words.split(' ')).exits(2).says(meant);
    }
    world.pipe("", ["sesions"]).exits(2);
    assert_eq!(model.count(), 0);
}

#[test]
fn anything_else_is_a_task() {
    let world = World::new();
    let model = world.model([say("ok")]);
    for words in [
        "run sesions",
        "-q sesions",
        "-- sesions",
        "what",
        "reply to Ann",
        "sesins list",
    ] {
        world.run(words.split(' ')).answers("ok");
    }
    world.pipe("Dear Ann", ["reply"]).answers("ok");
    model.last().latest().has("Dear Ann");
}
