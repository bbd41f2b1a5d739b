//! A server whose log is not read, whose files are few, or whose callers send a lot.

use std::io::{BufRead, BufReader, pipe};
use std::os::unix::process::CommandExt;

use super::*;

#[test]
fn an_unread_log_drops_lines_and_says_how_many() {
    const REQUESTS: usize = 6000;
    let world = World::new();
    echo(&world);
    let (reader, writer) = pipe().unwrap();
    let process = Running::start(
        world
            .command(["serve", "--listen", "127.0.0.1:0"])
            .stderr(writer),
    );
    let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
    let url = lines.next().unwrap().replace("listening on ", "");
    let served = Served { process, url };
    // The log has the path, which makes each line long.
    let route = format!("GET /{}", "x".repeat(200));
    for _ in 0..REQUESTS {
        assert_eq!(served.request(&route, &[], "").status(), 404);
    }
    assert_eq!(
        served.ask(json!({"input": "there?"})).json()["answer"],
        "re: there?"
    );
    let (kept, notice) = lines
        .enumerate()
        .find(|(_, line)| line.contains("dropped"))
        .unwrap();
    notice.has(&format!("dropped {} lines", REQUESTS + 1 - kept));
}

#[test]
fn jobs_and_connections_fit_the_limit_on_open_files() {
    use rustix::process::{Resource, Rlimit, setrlimit};
    each([("raised", 600), ("fixed", 90)], |maximum| {
        let world = World::new();
        world.model([Reply::sse().pause(0.1).text("ok").end("stop")]);
        let mut command = world.command([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "-j",
            "40",
            "--retries",
            "0",
        ]);
        let limit = Rlimit {
            current: Some(64),
            maximum: Some(maximum),
        };
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
        let served = listening(Running::start(&mut command));
        let callers = Vec::from_iter((0..80).map(|_| served.begin(json!({"input": "go"}))));
        for mut caller in callers {
            assert_eq!(caller.receive().unwrap().json()["answer"], "ok");
        }
        assert_eq!(served.process.err().contains("ulimit -n"), maximum < 600);
    });
}

#[test]
fn large_bodies_wait_for_room_and_small_ones_pass_them() {
    let world = World::new();
    let gate = Gate::default();
    let held = gate.clone();
    let model = world.model_with(move |chat| match chat.latest().as_str() {
        "small" => say("ok"),
        _ => Reply::sse().wait(&held).text("ok").end("stop"),
    });
    let served = serve(&world, &[]);
    let large = format!(r#"{{"input": "large"{}}}"#, " ".repeat(7 << 20));
    std::thread::scope(|scope| {
        let post = || served.request("POST /api/agent", &[], &large).status();
        let callers = [(); 6].map(|()| scope.spawn(post));
        wait_for("four to run", || model.count() >= 4);
        let small = served.ask(json!({"input": "small"})).status();
        let asked = model.count();
        gate.open();
        assert_eq!((small, asked), (200, 5));
        assert_eq!(callers.map(|caller| caller.join().unwrap()), [200; 6]);
    });
}
