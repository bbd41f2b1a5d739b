//! Servers that others wrote, at the versions pinned in `tests/servers`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::{SERVERS, node, results};
use crate::rig::*;

/// The folder that holds the servers. They are installed on first use, and when the pins change.
static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("servers");
    fs::create_dir_all(&folder).unwrap();
    let turn = fs::File::create(folder.join("turn")).unwrap();
    turn.lock().unwrap();
    let pins = fs::read(Path::new(SERVERS).join("package-lock.json")).unwrap();
    if fs::read(folder.join("installed")).ok().as_ref() != Some(&pins) {
        for name in ["package.json", "package-lock.json"] {
            fs::copy(Path::new(SERVERS).join(name), folder.join(name)).unwrap();
        }
        let npm = Command::new("npm")
            .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
            .current_dir(&folder)
            .output()
            .expect("these tests need Node.js 20 or later, with npm");
        assert!(
            npm.status.success(),
            "{}",
            String::from_utf8_lossy(&npm.stderr)
        );
        fs::write(folder.join("installed"), pins).unwrap();
    }
    folder
});

fn script(server: &str) -> PathBuf {
    INSTALLED.join(format!(
        "node_modules/@modelcontextprotocol/server-{server}/dist/index.js"
    ))
}

#[test]
fn the_filesystem_server_writes_once_allowed_and_reads_unasked() {
    let world = World::new();
    let server = node("fs", &script("filesystem"), ".");
    let path = world.dir.join("weather.md");
    let write = json!({"path": path, "content": "上海 17.3"});
    world.model([call("fs__write_file", write.clone()), say("could not")]);
    world.run(["--mcp", &server, "go"]).exits(5);
    assert!(!path.exists());
    let calls = [
        ("fs__write_file", write),
        ("fs__read_text_file", json!({"path": path})),
    ];
    let args = ["--mcp", &server, "--allow", "fs__write_file", "go"];
    let [_, read] = results(&world, args, calls);
    assert_eq!([read, world.read("weather.md")], ["上海 17.3"; 2]);
}

#[test]
fn the_everything_server_gives_images_and_sees_no_key() {
    let args = ["--mcp", &node("e", &script("everything"), "stdio"), "go"];
    let calls = [("e__get-tiny-image", json!({})), ("e__get-env", json!({}))];
    let [image, env] = results(&World::new(), args, calls);
    image.has("image/png").lacks("iVBOR");
    env.has("PATH").lacks(KEY);
}

#[test]
fn progress_keeps_a_long_call_alive() {
    let args = [
        "--mcp",
        &node("e", &script("everything"), "stdio"),
        "--tool-timeout",
        "3",
        "go",
    ];
    let slow = json!({"duration": 4, "steps": 20});
    World::new()
        .tool_with(args, "e__trigger-long-running-operation", slow)
        .has("completed");
}

#[test]
fn the_everything_server_is_called_over_both_http_transports() {
    // The last path does not give the old transport away, so it must be found by trying.
    let rows = [
        ("streamableHttp", "/mcp"),
        ("sse", "/sse"),
        ("sse", "/sse/"),
    ];
    each(rows.map(|row| (row.1, row)), |(transport, path)| {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let mut command = Command::new("node");
        command
            .arg(script("everything"))
            .arg(transport)
            .env("PORT", address.port().to_string());
        let _server = Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
        wait_for("the server", || TcpStream::connect(address).is_ok());
        let args = ["--mcp", &format!("e=http://{address}{path}"), "go"];
        World::new()
            .tool_with(args, "e__get-sum", json!({"a": 40, "b": 2}))
            .has("42");
    });
}

#[test]
fn the_everything_server_gives_resources_and_learns_the_root() {
    let world = World::new();
    let args = [
        "--mcp",
        &node("e", &script("everything"), "stdio"),
        "--yes",
        "go",
    ];
    let calls = [
        ("list_resources", json!({})),
        (
            "read_resource",
            json!({"uri": "demo://resource/dynamic/text/1"}),
        ),
        ("read_resource", json!({"uri": "demo://none"})),
        ("e__get-roots-list", json!({})),
        ("e__trigger-elicitation-request", json!({})),
    ];
    let [listed, read, missing, roots, asked] = results(&world, args, calls);
    listed.has("demo://resource/dynamic/text/{");
    read.has("Resource 1");
    missing.has("Error").has("list_resources");
    roots.has(world.dir.to_str().unwrap());
    asked.has("decline");
}

#[test]
fn a_prompt_is_a_chat_command_and_a_question_is_asked_on_the_terminal() {
    let world = World::new();
    let model = world.model([
        call("e__trigger-elicitation-request", json!({})),
        say("thanks"),
    ]);
    let mut chat = world.terminal(["--mcp", &node("e", &script("everything"), "stdio"), "--yes"]);
    chat.expect("> ").type_keys("/e__args-prompt 上海 浦东\r");
    chat.expect("`e` asks")
        .expect("name")
        .type_keys("王\r")
        .expect("check")
        .type_keys("\x04");
    chat.expect("thanks");
    model.last().results()[0].has("decline");
    model.last().body.to_string().has("weather in 上海 浦东");
}
