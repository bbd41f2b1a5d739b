//! Saying no in JSON, in the shape that the route's clients expect.

use axum::Extension;
use axum::extract::Request;
use axum::http::header::{CONNECTION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::body;
use crate::failure::{Code, Failure};

#[derive(Clone)]
pub(super) struct Refusal {
    pub status: StatusCode,
    pub code: String,
    pub message: String,
    /// In seconds.
    pub retry_after: Option<u64>,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        Self {
            status,
            code: code.to_owned(),
            message: message.into(),
            retry_after: None,
        }
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn later(code: &str, message: impl Into<String>, seconds: u64) -> Self {
        Self {
            retry_after: Some(seconds),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, code, message)
        }
    }

    /// In OpenAI's envelope.
    pub fn openai(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": self.message, "type": kind, "param": null, "code": self.code}})
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let status = match (failure.code, failure.exit_status()) {
            (Code::Usage, _) => StatusCode::BAD_REQUEST,
            (Code::SessionBusy, _) => StatusCode::CONFLICT,
            (Code::Interrupted, _) => StatusCode::SERVICE_UNAVAILABLE,
            (_, 3) => StatusCode::BAD_GATEWAY,
            (_, 4 | 5) => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let code = json!(failure.code);
        Self::new(status, code.as_str().unwrap_or_default(), failure.message)
    }
}

/// The body is left to [`word`], which knows the route.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
    }
}

/// Gives every refusal its body and headers.
pub(super) async fn word(request: Request, next: Next) -> Response {
    let openai = request.uri().path().starts_with("/v1/");
    let (mut head, answer) = next.run(request).await.into_parts();
    let Some(refusal) = head.extensions.get::<Refusal>() else {
        return Response::from_parts(head, answer);
    };
    let error = match openai {
        true => refusal.openai(),
        false => json!({"error": refusal.message}),
    };
    let headers = &mut head.headers;
    if let Some(seconds) = refusal.retry_after {
        headers.insert(RETRY_AFTER, seconds.into());
    }
    if refusal.status == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    // The request's body may be unread, and then nothing can follow it on this connection.
    headers.insert(CONNECTION, HeaderValue::from_static("close"));
    headers.remove(axum::http::header::CONTENT_LENGTH);
    (head, body::json(&error)).into_response()
}
