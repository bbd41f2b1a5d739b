//! HTTP to an endpoint: one try of one request, with its timeouts and its limits on size.
//!
//! async-openai's client is not used to send, because it drops the headers of an error
//! (`Retry-After`) and reads only well-formed streams.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_openai::config::Config;
use async_openai::types::embeddings::CreateEmbeddingRequest;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::address::Address;
use super::assemble::Assembly;
use super::error::{ApiError, Error, MAX_REPLY_BYTES, oversized, transient};
use super::local::LocalServer;
use super::sse::{Frame, Frames};
use super::wire::{Draft, WireApi};
use crate::event::{Event, Events};
use crate::failure::{Code, Failure, Remedy};
use crate::message::Reply;
use crate::net;

pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(180);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// Keep-alives may stand in for content for this many idle timeouts. DeepSeek sends them for up
/// to ten minutes under load.
const KEEP_ALIVE_TIMEOUTS: u32 = 5;
/// A body that is read to its end leaves its connection ready for the next request.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
/// The size of a model is only a hint, which is not worth a longer wait.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// One pool of connections to one endpoint.
#[derive(Clone)]
pub(crate) struct Transport {
    http: reqwest::Client,
    pub address: Arc<Address>,
    /// How long the endpoint may send nothing.
    idle: Duration,
    /// Report each request and raw reply as an event.
    pub show_raw: bool,
    local_server: Arc<OnceLock<LocalServer>>,
}

impl Transport {
    pub fn new(address: Address, idle: Duration) -> Result<Self, Failure> {
        // Without pings, every retry would go down an HTTP/2 connection that has died in silence.
        let builder = net::client_for(&address.base_url)
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL);
        let http = builder.build().map_err(|error| {
            let cause = net::root_cause(&error);
            let advice = "install the system's CA certificates, or set SSL_CERT_FILE";
            let message = format!("cannot set up HTTPS: {cause}; {advice}");
            Failure::new(Code::Settings, message)
        })?;
        Ok(Self {
            http,
            address: Arc::new(address),
            idle,
            show_raw: false,
            local_server: Arc::default(),
        })
    }

    /// Sends `draft` once, and reads the reply.
    pub(super) async fn exchange(
        &self,
        api: &dyn WireApi,
        draft: Draft<'_>,
        events: &Events,
    ) -> Result<Reply, Error> {
        let body = api.encode(draft);
        let (body, path) = (body.map_err(|e| Failure::other(e.into()))?, api.path());
        self.trace(events, || {
            format!("> POST {}{path}\n> {body}", self.address.shown())
        });
        let request = self.request(Method::POST, path).body(body);
        let mut request = request.header(CONTENT_TYPE, "application/json");
        if let Some((name, value)) = api.header() {
            request = request.header(name, value);
        }
        let response = self.within_idle(request.send()).await?;
        self.trace(events, || format!("< {}", response.status()));
        self.recognise(LocalServer::of_headers(response.headers()));
        if !response.status().is_success() {
            let error = self.api_error(response).await;
            self.trace(events, || format!("< {}", error.raw));
            return Err(error.into());
        }
        self.read_stream(api, response, events).await
    }

    async fn read_stream(
        &self,
        api: &dyn WireApi,
        mut response: Response,
        events: &Events,
    ) -> Result<Reply, Error> {
        let (mut frames, mut reply) = (Frames::default(), Assembly::new(events));
        let (mut size, mut grew) = (0, Instant::now());
        loop {
            let piece = self.within_idle(response.chunk()).await?;
            let arrived = match &piece {
                Some(bytes) => {
                    let text = || format!("< {}", String::from_utf8_lossy(bytes).trim_end());
                    self.trace(events, text);
                    frames.push(bytes)?
                }
                None => frames.end()?,
            };
            for frame in arrived {
                // An error in place of the whole reply blames the request; a later one, the server.
                let whole = size == 0 && matches!(frame, Frame::Bare(_));
                match frame {
                    Frame::Data(event) | Frame::Bare(event) => {
                        ApiError::check(&event, if whole { 400 } else { 502 })?;
                        self.recognise(LocalServer::of_event(&event));
                        api.decode(&event, &mut reply);
                    }
                    Frame::Error(error) => return Err(ApiError::of_value(&error, 502).into()),
                    Frame::Done => reply.done = true,
                }
                if reply.size() > MAX_REPLY_BYTES {
                    return Err(oversized().into());
                } else if reply.done {
                    let drain = async { while let Ok(Some(_)) = response.chunk().await {} };
                    let _ = timeout(DRAIN_TIMEOUT, drain).await;
                    return Ok(reply.finish()?);
                }
            }
            if piece.is_none() {
                return match frames.plain_body() {
                    Some(body) if !reply.begun => Err(ApiError::of_foreign_body(body).into()),
                    _ => Ok(reply.finish()?),
                };
            }
            let patience = self.idle.saturating_mul(KEEP_ALIVE_TIMEOUTS);
            if reply.size() > size {
                (size, grew) = (reply.size(), Instant::now());
            } else if !frames.is_in_long_line() && grew.elapsed() > patience {
                let seconds = grew.elapsed().as_secs();
                let stall =
                    format!("the endpoint sent no content for {seconds} s (--idle-timeout)");
                return Err(transient(stall).into());
            }
        }
    }

    fn recognise(&self, server: Option<LocalServer>) {
        server.map(|server| self.local_server.set(server));
    }

    /// Which server this is, if its replies or `--provider` have said.
    pub(super) fn local_server(&self) -> Option<LocalServer> {
        let named = || LocalServer::of_provider(self.address.provider?.name);
        self.local_server.get().copied().or_else(named)
    }

    pub(super) async fn parameter_count(&self, server: LocalServer, model: &str) -> Option<u64> {
        let request = match server {
            LocalServer::LlamaCpp => self.request(Method::GET, "/models"),
            LocalServer::Ollama => {
                let root = self.address.api_base().trim_end_matches("/v1");
                let request = self.http.post(format!("{root}/api/show"));
                (request.headers(self.address.headers())).json(&json!({"model": model}))
            }
        };
        let body = timeout(PROBE_TIMEOUT, self.json(request)).await.ok()?;
        server.parameter_count(model, &body.ok()?)
    }

    /// The names of the models that the endpoint lists.
    pub async fn models(&self) -> Result<Vec<String>, Failure> {
        let listing = self.json(self.request(Method::GET, "/models")).await?;
        let models = listing["data"].as_array().into_iter().flatten();
        let names = models.filter_map(|model| model["id"].as_str());
        Ok(names.map(str::to_owned).collect())
    }

    /// One vector for each of `texts`, in their order.
    pub async fn embed(&self, model: &str, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        let body = CreateEmbeddingRequest {
            model: model.to_owned(),
            input: texts.to_vec().into(),
            ..Default::default()
        };
        let request = self.request(Method::POST, "/embeddings").json(&body);
        let reply = self.json(request).await?;
        let mut rows: Vec<&Value> = reply["data"].as_array().into_iter().flatten().collect();
        rows.sort_by_key(|row| row["index"].as_u64());
        let vectors = rows.iter().map(|row| Vec::deserialize(&row["embedding"]));
        let fault = "/embeddings did not give one vector for each text";
        match vectors.collect::<Result<Vec<_>, _>>() {
            Ok(vectors) if vectors.len() == texts.len() => Ok(vectors),
            _ => Err(Failure::new(Code::Endpoint, fault)),
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, self.address.url(path));
        request.headers(self.address.headers())
    }

    /// Awaits one step of an exchange. Unless a certificate is at fault, another try may go right.
    async fn within_idle<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        let seconds = self.idle.as_secs_f64();
        let silence = || format!("the endpoint sent nothing for {seconds} s (--idle-timeout)");
        let error = match timeout(self.idle, step).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error,
            Err(_) => return Err(transient(silence())),
        };
        let (place, cause) = (self.address.shown(), net::root_cause(&error));
        if net::is_bad_certificate(&error) {
            let message = format!("cannot trust {place}: {cause}");
            return Err(Failure::new(Code::Unreachable, message));
        } else if !error.is_connect() {
            let message = format!("the connection to {place} broke: {cause}");
            return Err(transient(message));
        }
        let advice = "check the base URL, that the server is running, and any proxy";
        let message = format!("cannot reach {place}: {cause}; {advice}");
        Err(Failure::new(Code::Unreachable, message).with(Remedy::Retry { after: None }))
    }

    /// What a response that is no success says. A body that breaks off still has its status.
    async fn api_error(&self, mut response: Response) -> ApiError {
        let body = self.body(&mut response, 1 << 20).await.unwrap_or_default();
        ApiError::of_response(response.status().as_u16(), response.headers(), &body)
    }

    async fn json(&self, request: RequestBuilder) -> Result<Value, Failure> {
        let mut response = self.within_idle(request.send()).await?;
        let value = if response.status().is_success() {
            let body = self.body(&mut response, MAX_REPLY_BYTES).await?;
            let value = serde_json::from_str(&body).map_err(|_| ApiError::of_foreign_body(&body));
            value.and_then(|value| ApiError::check(&value, 400).map(|()| value))
        } else {
            Err(self.api_error(response).await)
        };
        value.map_err(|error| error.failure(&self.address))
    }

    async fn body(&self, response: &mut Response, limit: usize) -> Result<String, Failure> {
        let mut bytes = Vec::new();
        while bytes.len() < limit
            && let Some(piece) = self.within_idle(response.chunk()).await?
        {
            bytes.extend_from_slice(&piece);
        }
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    fn trace(&self, events: &Events, text: impl FnOnce() -> String) {
        if self.show_raw {
            events.emit(&Event::Raw { text: text() });
        }
    }
}
