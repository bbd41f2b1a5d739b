//! Servers that want OAuth.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::http::answer;
use crate::rig::*;

/// A server that is its own issuer. Its tokens are numbered, and only those of the newest number work.
struct Hosted {
    server: Server,
    access: Arc<AtomicUsize>,
}

impl Hosted {
    fn start() -> Self {
        let (access, refresh) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
        let valid = access.clone();
        let server = Server::start(move |request| {
            let base = format!("http://{}", request.header("Host").unwrap());
            let bearer = format!("Bearer access-{}", valid.load(SeqCst));
            let may_renew = |form: String| {
                form.contains("code=granted")
                    || form.contains("client_credentials")
                    || form.contains(&format!("refresh-{}", refresh.load(SeqCst)))
            };
            match request.path() {
                "/mcp" if request.header("Authorization") == Some(&bearer) => answer(request),
                "/mcp" => Reply::new(401).header(
                    "WWW-Authenticate",
                    &format!(r#"Bearer resource_metadata="{base}/about", scope="read""#),
                ),
                "/about" => Reply::json(
                    json!({"resource": format!("{base}/mcp"), "authorization_servers": [base]}),
                ),
                "/.well-known/oauth-authorization-server" => Reply::json(json!({
                    "issuer": base,
                    "authorization_endpoint": format!("{base}/authorize"),
                    "token_endpoint": format!("{base}/token"),
                    "registration_endpoint": format!("{base}/register"),
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                })),
                "/register" => Reply::json(
                    json!({"client_id": "c", "redirect_uris": request.json()["redirect_uris"]}),
                ),
                "/token" if may_renew(request.text()) => {
                    let number = refresh.fetch_add(1, SeqCst) + 1;
                    valid.store(number, SeqCst);
                    if request.text().contains("refresh_token=") {
                        std::thread::sleep(std::time::Duration::from_millis(1500));
                    }
                    Reply::json(
                        json!({"access_token": format!("access-{number}"), "refresh_token": format!("refresh-{number}"), "token_type": "Bearer", "expires_in": 3600}),
                    )
                }
                "/token" => Reply::json(json!({"error": "invalid_grant"})).status(400),
                _ => Reply::new(404),
            }
        });
        Self { server, access }
    }

    fn token_requests(&self) -> Vec<Received> {
        let mut requests = self.server.requests();
        requests.retain(|request| request.path() == "/token");
        requests
    }

    /// Logs in as on a machine without a browser, and returns the address that was to be opened.
    fn log_in(&self, world: &World, state: Option<&str>) -> (url::Url, Run) {
        let mut login =
            world
                .env("BROWSER", "true")
                .spawn_piped(["mcp", "login", &self.server.at("/mcp")]);
        login.expect_err("Paste");
        let address = url::Url::parse(
            login
                .err()
                .lines()
                .find(|it| it.starts_with("http"))
                .unwrap(),
        )
        .unwrap();
        let given = |name: &str| address.query_pairs().find(|it| it.0 == name).unwrap().1;
        login.write(format!(
            "{}?code=granted&state={}\n",
            given("redirect_uri"),
            state.unwrap_or(&given("state"))
        ));
        (address, login.finish())
    }
}

#[test]
fn one_login_serves_every_run_until_the_logout() {
    let (hosted, world) = (Hosted::start(), World::new());
    let url = hosted.server.at("/mcp");
    let args = ["--mcp", &format!("h={url}"), "go"];
    world.model([say("unused")]);
    world.run(args).fails(2).says("agent mcp login");
    hosted
        .log_in(&world, Some("other"))
        .1
        .exits(1)
        .says("another login");
    let (address, login) = hosted.log_in(&world, None);
    login.exits(0).err.lacks("access-1");
    address
        .as_str()
        .has("code_challenge_method=S256")
        .has("resource=")
        .has("scope=read");
    assert_eq!(world.tool_with(args, "h__hello", json!({})), "你好");

    let files = ignore::WalkBuilder::new(&world.home)
        .standard_filters(false)
        .build()
        .flatten();
    let holders = Vec::from_iter(files.filter(|it| {
        std::fs::read_to_string(it.path()).is_ok_and(|text| text.contains("access-1"))
    }));
    assert_eq!(holders.len(), 1);
    assert_eq!(
        holders[0].metadata().unwrap().permissions().mode() & 0o77,
        0
    );

    world
        .run(["mcp", "logout", &url])
        .exits(0)
        .says("Logged out");
    world
        .run(["tools", "--mcp", &url])
        .fails(2)
        .says("agent mcp login");
}

#[test]
fn many_processes_refresh_a_token_once() {
    let (hosted, world) = (Hosted::start(), World::new());
    hosted.log_in(&world, None).1.exits(0);
    hosted.access.store(0, SeqCst);
    let runs = [(); 6]
        .map(|()| world.spawn(["tools", "--mcp", &format!("h={}", hosted.server.at("/mcp"))]));
    for run in runs {
        run.finish().exits(0).out.has("h__hello");
    }
    let requests = hosted.token_requests();
    assert_eq!(requests.len(), 2);
    requests[1]
        .text()
        .has("refresh_token=refresh-1")
        .has("resource=");
}

#[test]
fn client_credentials_need_no_login() {
    let (hosted, world) = (Hosted::start(), World::new());
    let oauth =
        json!({"clientId": "job", "clientSecret": "${SECRET}", "grantType": "client_credentials"});
    let entry = json!({"url": hosted.server.at("/mcp"), "oauth": oauth});
    world
        .env("SECRET", "s")
        .file("m.json", json!({"mcpServers": {"h": entry}}).to_string());
    assert_eq!(
        world.tool_with(["--mcp-config", "m.json", "go"], "h__hello", json!({})),
        "你好"
    );
    assert_eq!(
        hosted.token_requests()[0].header("Authorization"),
        Some("Basic am9iOnM=")
    );
}

#[test]
fn a_start_that_ends_during_a_refresh_keeps_the_login() {
    let (hosted, world) = (Hosted::start(), World::new());
    let args = ["tools", "--mcp", &hosted.server.at("/mcp"), "--mcp-timeout"];
    hosted.log_in(&world, None).1.exits(0);
    hosted.access.store(0, SeqCst);
    world.run(args.iter().chain(&["1"])).fails(2);
    world
        .run(args.iter().chain(&["60"]))
        .exits(0)
        .out
        .has("hello");
}
