//! Reading a request's JSON body, within limits on its size and time.

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::time::{Duration, timeout};

use super::response::HttpError;
use crate::text::brief;

const MOST_BYTES: usize = 8 << 20;
/// For the whole body, since it holds a place in the queue while it arrives.
const MOST_TIME: Duration = Duration::from_secs(60);

/// Reads a JSON object, whatever `Content-Type` says, so that a bare `curl -d` works.
pub(super) async fn read<T: DeserializeOwned>(body: Body) -> Result<T, HttpError> {
    let bytes = timeout(MOST_TIME, collect(body)).await.map_err(|_| {
        let message = format!("the body did not arrive within {} s", MOST_TIME.as_secs());
        HttpError::new(StatusCode::REQUEST_TIMEOUT, "slow_body", message)
    })??;
    let text = crate::text::decode(&bytes)
        .map_err(|error| HttpError::bad_request(format!("cannot read the body: {error}")))?;
    let object = match text.trim_start().chars().next() {
        None => "{}",
        Some('{') => &text,
        Some(_) => return Err(HttpError::bad_request("the body must be a JSON object")),
    };
    // Unlike serde_json alone, axum names the field at fault.
    let axum::Json(value) = axum::Json::from_bytes(object.as_bytes()).map_err(|rejection| {
        let reason = std::error::Error::source(&rejection).unwrap_or(&rejection);
        let reason = brief(&reason.to_string(), 300);
        HttpError::bad_request(format!("cannot read the body as JSON: {reason}"))
    })?;
    Ok(value)
}

async fn collect(body: Body) -> Result<Vec<u8>, HttpError> {
    let too_large = || {
        let message = "the body is over 8 MiB; send less, or name a file in the server's folder";
        HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    };
    if body.size_hint().lower() > MOST_BYTES as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut chunks) = (Vec::new(), body.into_data_stream());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk
            .map_err(|error| HttpError::bad_request(format!("the body broke off: {error}")))?;
        if bytes.len() + chunk.len() > MOST_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
