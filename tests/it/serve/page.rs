//! The page at `/`, in a real browser.

use super::browser::Browser;
use super::*;

#[test]
fn a_conversation_is_watched_stopped_and_carried_on() {
    let world = World::new();
    let gate = Gate::default();
    world.file("page.txt", MARKUP);
    let model = world.model([
        multiply(),
        call("read_file", json!({"path": "page.txt"})),
        Reply::sse().text("A false start").cut(),
        Reply::sse().wait(&gate).text(MARKUP).end("stop"),
        Reply::sse().text("so far").hang(),
        say("carried on"),
        error(401, "who are you?"),
    ]);
    let served = serve(&world, &[]);
    let Some(mut browser) = Browser::open(&served.url) else {
        return;
    };

    browser.enter("first 任务");
    browser.shows(".note", "Retry 1");
    browser
        .text(".steps")
        .has("Hmm, a product.")
        .has("Let me see.")
        .has("6*7007")
        .lacks("false start");
    browser.eval("document.querySelectorAll('summary').forEach(row => row.click())");
    browser.text("pre").has("42042").has(MARKUP);
    assert_eq!(browser.text(".answer"), "");
    gate.open();
    browser.shows(".answer", MARKUP);
    browser.took_text_as_text();

    browser.enter("second");
    browser.shows(".said", "so far");
    browser.click("#stop");
    browser.shows(".ending", "interrupted");
    served.process.expect_err("the caller hung up");

    browser.enter("third");
    browser.shows(".answer", "carried on");
    assert_eq!(
        model.last().said_by("user"),
        ["first 任务", "second", "third"]
    );

    browser.click("#new");
    browser.enter("fourth");
    browser.shows(".problem", "who are you?");
    assert_eq!(model.last().said_by("user"), ["fourth"]);
    assert_eq!(browser.text(".task"), "fourth");
}

#[test]
fn the_token_is_asked_for_and_delegates_are_nested() {
    let world = World::new();
    delegating(&world);
    let served = serve(world.env("AGENT_SERVE_TOKEN", "sesame"), &[]);
    let Some(mut browser) = Browser::open(&served.url) else {
        return;
    };
    browser.shows("#lock", "Token");
    browser.enter("wrong");
    browser.enter("the task");
    browser.shows("#notice", "not accepted");
    browser.eval("document.querySelector('#token').select()");
    browser.enter("sesame");
    browser.shows(".answer", "all done");
    assert_eq!(browser.text(".task"), "the task");
    browser
        .text(".nested")
        .has("calculator")
        .has("the helper's answer")
        .lacks("all done");
    assert_eq!(browser.text("#lock"), "");
}
