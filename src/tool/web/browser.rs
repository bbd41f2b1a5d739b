//! Running a page's scripts in the user's own Chromium, with a profile that is thrown away.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::header::{CONTENT_TYPE, HeaderValue};

use super::body::Body;
use super::browser_proxy::Proxy;
use super::client::Client;
use super::content::is_html;
use crate::process;
use crate::text::{brief, ends};

/// A page that is still loading after this long is taken as it is.
const LOAD_TIME: Duration = Duration::from_secs(20);

#[rustfmt::skip]
const PROGRAMS: [&str; 6] = [
    "chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];

const FLAGS: [&str; 19] = [
    "--headless",
    "--dump-dom",
    // The page's clock runs ahead while nothing is loading, so its timers cost no real time.
    "--virtual-time-budget=10000",
    // Nothing may go past the proxy: not loopback, DNS, QUIC or WebRTC.
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-features=MediaRouter,OptimizationHints,NetworkTimeServiceQuerying",
    "--blink-settings=imagesEnabled=false",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-gpu",
    "--no-first-run",
    // Otherwise it may ask the desktop's key store for a password.
    "--password-store=basic",
    "--use-mock-keychain",
];

/// `body` as it is after its scripts have run, if the call asks for that and it is a page.
pub(super) async fn rendered(mut body: Body, client: &Client<'_>) -> anyhow::Result<Body> {
    if !client.request.render || !body.is_text() || !is_html(&body.media_type(), &body.decode()) {
        return Ok(body);
    }
    let context = client.context;
    let program = program()?.display().to_string();
    let profile = process::private_temp_dir().context("cannot make a temporary folder")?;
    let proxy = Proxy::bind(&context.hosts).await?;
    let mut command = context.environment.command(&program, profile.path(), &[]);
    for name in ["TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"] {
        command.env(name, profile.path());
    }
    command.args(FLAGS).args([
        format!("--user-data-dir={}", profile.path().display()),
        format!("--proxy-server=socks5://{}", proxy.address()?),
        format!("--user-agent={}", client.user_agent),
        format!(
            "--timeout={}",
            LOAD_TIME.min(context.timeout / 2).as_millis()
        ),
    ]);
    // Chromium refuses to start as root with its sandbox on.
    #[cfg(unix)]
    command.args(
        rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox"),
    );
    command.arg(body.url.as_str());
    let mut html = tokio::select! {
        html = process::run(command, None, context.timeout, None) => html,
        error = proxy.serve() => Err(error),
    }
    .map_err(|error| anyhow!("the browser failed: {}", ends(&format!("{error:#}"), 600)))?;
    anyhow::ensure!(
        !html.is_empty(),
        "the browser could not load the page. Fetch it without render"
    );
    if let refused @ [_, ..] = &proxy.refused()[..] {
        let hosts = brief(&refused.join(", "), 300);
        html += &format!("<p>[The page was kept from these closed hosts: {hosts}.]");
    }
    let html_in_utf8 = HeaderValue::from_static("text/html; charset=utf-8");
    body.headers.insert(CONTENT_TYPE, html_in_utf8);
    (body.bytes, body.cut) = (html.into_bytes(), None);
    Ok(body)
}

fn program() -> anyhow::Result<PathBuf> {
    match std::env::var_os("AGENT_BROWSER").filter(|name| !name.is_empty()) {
        Some(name) => which::which(&name)
            .map_err(|_| anyhow!("AGENT_BROWSER is {}, which is no program", name.display())),
        None => PROGRAMS.iter().find_map(|name| which::which(name).ok()).context(
            "render needs a browser. The user can install Chromium or Chrome, as with \
             `apt install chromium`, or name one in AGENT_BROWSER. Fetch the page's scripts instead",
        ),
    }
}
