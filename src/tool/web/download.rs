//! One GET request: each redirect is checked against `Hosts`, and the body is read within limits.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION, REFERER};
use reqwest::{Response, StatusCode};
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::content::{self, Body, Kind, SNIFF_BYTES};
use super::html::Format;
use crate::net::{client_for, root_cause};
use crate::permission::hosts::{Hosts, parse_url};
use crate::text::brief;

const MAX_REDIRECTS: usize = 10;
const CONNECT_TIME: Duration = Duration::from_secs(20);
const TEXT_TIME: Duration = Duration::from_secs(30);
const TEXT_BYTES: usize = 10 << 20;
/// A PDF or an image is of no use unless it is whole.
const FILE_BYTES: usize = 30 << 20;

pub(super) struct Request<'a> {
    pub url: &'a Url,
    pub referer: Option<&'a Url>,
    pub user_agent: &'a str,
    pub hosts: &'a Hosts,
    /// The time that the whole call has.
    pub timeout: Duration,
}

pub(super) async fn download(request: &Request<'_>) -> anyhow::Result<Body> {
    let mut response = get(request.url, request).await?;
    for _ in 0..=MAX_REDIRECTS {
        let location = response.headers().get(LOCATION);
        let Some(location) = location.filter(|_| response.status().is_redirection()) else {
            return if response.status().is_success() {
                read(response, request.timeout).await
            } else {
                Err(status_error(response, request).await)
            };
        };
        let location = String::from_utf8_lossy(location.as_bytes()).into_owned();
        let follow = async {
            let next = parse_url(response.url().join(&location)?.as_str())?;
            get(&next, request).await
        };
        response = follow
            .await
            .map_err(|error| anyhow!("redirected to {}: {error:#}", brief(&location, 200)))?;
    }
    bail!("more than {MAX_REDIRECTS} redirects; the site may need cookies. Try another source")
}

/// Each request has its own client, which can connect only to the addresses that were just checked.
async fn get(url: &Url, request: &Request<'_>) -> anyhow::Result<Response> {
    let addresses = request.hosts.resolve(url).await?;
    let host = url.host_str().unwrap_or_default();
    let builder = client_for(url)
        .resolve_to_addrs(host, &addresses)
        .user_agent(request.user_agent)
        .connect_timeout(CONNECT_TIME);
    // Building reads the system's certificates from disk.
    let client = tokio::task::spawn_blocking(|| builder.build())
        .await?
        .map_err(|error| anyhow!("cannot set up a request: {}", root_cause(&error)))?;
    let mut get = client.get(url.clone()).header(ACCEPT, "*/*");
    if let Some(referer) = request.referer {
        get = get.header(REFERER, referer.as_str());
    }
    get.send().await.map_err(|error| {
        let cause = root_cause(&error);
        if addresses.is_empty() && error.is_connect() {
            return anyhow!(
                "cannot find the host {host} in DNS or through a proxy ({cause}). Check the URL"
            );
        }
        let origin = url.origin().ascii_serialization();
        anyhow!("no answer from {origin}: {cause}")
    })
}

async fn read(mut response: Response, timeout: Duration) -> anyhow::Result<Body> {
    let content_type = response.headers().get(CONTENT_TYPE);
    let content_type = content_type.map(|value| String::from_utf8_lossy(value.as_bytes()));
    let mut body = Body {
        url: response.url().clone(),
        content_type: content_type.unwrap_or_default().to_ascii_lowercase(),
        bytes: Vec::new(),
        cut: None,
    };
    // A stream may never end. Stop before the call times out, and return what it has sent.
    let time = TEXT_TIME.min(timeout / 2);
    let deadline = Instant::now() + time;
    let mut text_up_to = async |bytes: &mut Vec<u8>, limit| {
        timeout_at(deadline, read_up_to(&mut response, bytes, limit))
            .await
            .unwrap_or_else(|_| bail!("it was still arriving after {time:.0?}"))
    };
    let start = text_up_to(&mut body.bytes, SNIFF_BYTES).await;
    let end = match body.kind() {
        Kind::Binary => bail!(
            "this is a binary file ({}), and fetch reads only text, PDF and images",
            brief(body.media_type(), 100)
        ),
        Kind::Pdf | Kind::Image => {
            let whole = read_up_to(&mut response, &mut body.bytes, FILE_BYTES).await;
            whole.context("cannot download the file")?;
            return Ok(body);
        }
        Kind::Text if body.bytes.len() <= SNIFF_BYTES => start,
        Kind::Text => text_up_to(&mut body.bytes, TEXT_BYTES).await,
    };
    body.bytes.truncate(TEXT_BYTES);
    match end {
        Err(error) if body.bytes.is_empty() => Err(error.context("the reply has no content")),
        end => Ok(Body {
            cut: end.err().map(|error| error.to_string()),
            ..body
        }),
    }
}

/// Adds to `bytes` until the body ends, or else says why it stopped. `limit` counts
/// decompressed bytes.
pub(super) async fn read_up_to(
    response: &mut Response,
    bytes: &mut Vec<u8>,
    limit: usize,
) -> anyhow::Result<()> {
    while bytes.len() <= limit {
        match response.chunk().await {
            Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
            Ok(None) => return Ok(()),
            Err(error) => bail!("the download broke off ({})", root_cause(&error)),
        }
    }
    bail!("it is larger than {} MiB", limit >> 20)
}

/// An error status, with what the server said about it.
async fn status_error(response: Response, request: &Request<'_>) -> anyhow::Error {
    let (status, url) = (response.status(), brief(response.url().as_str(), 200));
    let advice = match status {
        StatusCode::FORBIDDEN if request.referer.is_none() => {
            " Try again with referer set to the page that uses this URL."
        }
        StatusCode::NOT_FOUND => " Check the URL.",
        _ => "",
    };
    let said = match read(response, request.timeout.min(Duration::from_secs(4))).await {
        Ok(body) if !body.bytes.is_empty() && body.kind() != Kind::Image => {
            content::to_text(body, Format::Text).await.ok()
        }
        _ => None,
    };
    let said = said.map(|text| format!(" The server said: {}", brief(&text, 400)));
    let said = said.unwrap_or_default();
    anyhow!("HTTP {status} from {url}.{advice}{said}")
}
