//! A server over Streamable HTTP.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use http::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};

use super::config::Endpoint;
use crate::net::{self, root_cause};
use crate::text::brief;

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

const MAX_REDIRECTS: usize = 3;

impl Endpoint {
    /// A client that sends the configured headers, and to this origin alone.
    pub async fn client(&self) -> anyhow::Result<Client> {
        let origin = self.url.origin();
        // Python's servers redirect `/mcp` to `/mcp/`. Other statuses would turn a POST into a GET.
        let redirects = Policy::custom(move |next| {
            let keeps_method = matches!(
                next.status(),
                StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
            );
            let same_origin =
                next.url().origin() == origin && next.previous().len() <= MAX_REDIRECTS;
            if keeps_method && same_origin {
                next.follow()
            } else {
                next.stop()
            }
        });
        let builder = net::client_for(&self.url)
            .redirect(redirects)
            .default_headers(self.headers.iter().cloned().collect());
        // Loading the system's certificates takes several milliseconds.
        Ok(tokio::task::spawn_blocking(|| builder.build()).await??)
    }

    pub async fn streamable(&self) -> anyhow::Result<StreamableHttpClientTransport<HttpClient>> {
        let config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str());
        let client = HttpClient(self.client().await?);
        Ok(StreamableHttpClientTransport::with_client(client, config))
    }
}

/// rmcp's client, but an error reply without an `id` gets that of its request. rmcp would drop
/// such a reply, and the call would wait out its whole timeout.
#[derive(Clone)]
pub(super) struct HttpClient(Client);

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let in_session = session.is_some();
        let request_id = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let reply = self.0.post_message(uri, message, session, token, headers);
        let mut reply = reply.await?;
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), _) = &mut reply
            && error.id.is_none()
        {
            // A restarted server on the TypeScript SDK says this where the standard asks for 404.
            // It has not run the call, so rmcp may send that again in a new session.
            if in_session && error.error.message.starts_with("Bad Request") {
                return Err(HttpError::SessionExpired);
            }
            error.id = request_id;
        }
        Ok(reply)
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let stream = self.0.get_stream(uri, session, last_event, token, headers);
        stream.await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0.delete_session(uri, session, token, headers).await
    }
}

/// What went wrong on the network. It leaves out the URL, which may hold a key.
pub(super) fn explain(error: &(dyn Error + 'static)) -> String {
    let mut causes = std::iter::successors(Some(error), |&error| error.source());
    let why = match causes.find_map(|error| error.downcast_ref::<HttpError>()) {
        Some(HttpError::AuthRequired(_)) => "HTTP 401 Unauthorized".to_owned(),
        Some(HttpError::InsufficientScope(_)) => "HTTP 403 Forbidden".to_owned(),
        Some(HttpError::UnexpectedServerResponse(what)) => what.to_string(),
        Some(HttpError::Client(error)) => match error.status() {
            Some(status) => format!("HTTP {status}"),
            None => root_cause(error),
        },
        _ => root_cause(error),
    };
    let advice = match why.get(..8) {
        Some("HTTP 401" | "HTTP 403") => {
            r#"; give it a valid token under "headers" in --mcp-config (OAuth is not supported)"#
        }
        Some("HTTP 404" | "HTTP 405") => "; check the URL's path, which is often /mcp or /sse",
        Some(status) if status.starts_with("HTTP 3") => "; give the URL that it redirects to",
        _ => "",
    };
    // A web server's error page only repeats the status, at length.
    let why = why.split(": <").next().unwrap_or_default();
    brief(why, 300) + advice
}
