//! `agent mcp`, as its clients see it.

use crate::rig::*;

/// Opens a session, and gives the reply to each request.
fn ask<const N: usize>(world: &World, args: impl Args, requests: [(&str, Value); N]) -> [Value; N] {
    let mut server = world.spawn_piped(args);
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    for (id, (method, params)) in [("initialize", hello)]
        .into_iter()
        .chain(requests)
        .enumerate()
    {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        server.write(format!("{request}\n"));
        wait_for(method, || server.out().matches('\n').count() > id);
        if id == 0 {
            server.write("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
        }
    }
    let replies = server.finish().exits(0).rows();
    std::array::from_fn(|index| replies[index + 1]["result"].clone())
}

fn calling(name: &str, arguments: Value) -> (&'static str, Value) {
    ("tools/call", json!({"name": name, "arguments": arguments}))
}

#[test]
fn the_built_in_tools_are_listed_and_run_without_a_model() {
    let world = World::new();
    let write = calling("write_file", json!({"path": "a.md", "content": "天气"}));
    let [list, written] = ask(&world, ["mcp"], [("tools/list", json!({})), write]);
    let read_only = |name: &str| {
        let mut tools = list["tools"].as_array().unwrap().iter();
        tools.find(|tool| tool["name"] == name)?["annotations"]["readOnlyHint"].as_bool()
    };
    assert_eq!(
        ["read_file", "write_file", "shell"].map(read_only),
        [Some(true), Some(false), None]
    );
    assert_eq!(written["isError"], false);
    assert_eq!(world.read("a.md"), "天气");
}

#[test]
fn a_client_is_bound_by_the_same_rules() {
    let world = World::new();
    world.file(".env", "TOKEN=classified");
    world.file("../outside", "classified");
    let site = world.site([("/", Reply::html("classified"))]);
    let requests = [
        calling("read_file", json!({"path": ".env"})),
        calling("read_file", json!({"path": "../outside"})),
        calling("read_file", json!({})),
        calling("fetch", json!({"url": site.url})),
        calling("write_file", json!({"path": "a", "content": ""})),
        calling("shell", json!({"command": "touch a"})),
    ];
    for result in ask(&world, ["mcp", "--read-only"], requests) {
        result
            .to_string()
            .has(r#""isError":true"#)
            .lacks("classified");
    }
    assert!(!world.exists("a") && site.requests().is_empty());
}

#[test]
fn a_client_that_says_nothing_gets_nothing() {
    assert_eq!(World::new().run(["mcp"]).exits(0).out, "");
}

#[test]
fn a_long_result_is_cut_and_can_be_read_on() {
    let world = World::new();
    let requests = [
        calling("search_files", json!({"pattern": "hit"})),
        calling("read_more", json!({"id": "c1", "start": 31_000})),
    ];
    world.file("big.log", format!("hit {}\n", "x".repeat(200)).repeat(5000));
    let [found, more] = ask(&world, ["mcp"], requests);
    let found = found["content"][0]["text"].as_str().unwrap();
    assert!(found.has(r#"read_more for id="c1""#).len() <= 30_000);
    more["content"][0]["text"].as_str().unwrap().has("hit xxx");
}

#[test]
fn an_image_is_served_as_one_and_a_served_one_reaches_the_model() {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use crate::serve::GIF;
    let world = World::new();
    world.file("dot.gif", BASE64_STANDARD.decode(GIF).unwrap());
    let path = json!({"path": "dot.gif"});
    let [read] = ask(&world, ["mcp"], [calling("read_file", path.clone())]);
    let image = json!({"type": "image", "mimeType": "image/gif", "data": GIF});
    assert_eq!(read["content"][1], image);

    let model = world.model([call("own__read_file", path), say("done")]);
    let server = shlex::try_join([env!("CARGO_BIN_EXE_agent"), "mcp"]).unwrap();
    world
        .run(["--mcp", &format!("own={server}"), "go"])
        .answers("done");
    model
        .last()
        .body
        .to_string()
        .has(&format!("data:image/gif;base64,{GIF}"));
}
