//! `POST /api/agent`: what `--format json` and `--format jsonl` print, over HTTP.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Extension, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::jobs::Jobs;
use super::log::Entry;
use super::response::{self, HttpError};
use super::sse::{EventBuffer, frame};
use crate::cli::runner::Turn;
use crate::event::Outcome;
use crate::output;
use crate::output::json::{Line, Report};

#[derive(Deserialize)]
struct AgentRequest {
    input: Option<String>,
    session: Option<String>,
    stream: Option<bool>,
}

pub(super) async fn run(
    State(jobs): State<Arc<Jobs>>,
    Extension(log): Extension<Arc<Entry>>,
    body: Body,
) -> Result<Response, HttpError> {
    let (queued, request): (_, AgentRequest) = jobs.enqueue(log, body).await?;
    let text = request.input.filter(|input| !input.trim().is_empty());
    let turn = Turn {
        text: text.ok_or_else(|| HttpError::bad_request("input is required"))?,
        ..Turn::default()
    };
    let job = queued.job(request.session.as_deref()).await?;
    let session = job.session();
    if request.stream == Some(true) {
        let name = session.clone();
        let (buffer, events) = EventBuffer::new(String::new(), move |event| {
            Line::of(event, name.as_deref()).map(|line| frame(&line))
        });
        let result = move |outcome: Outcome| frame(&Report::new(&outcome, session.as_deref()));
        return Ok(buffer.respond(job.start(turn, events), result));
    }
    let outcome = job.start(turn, output::warnings()).outcome().await;
    let report = response::json(&Report::new(&outcome, session.as_deref()));
    Ok((status(&outcome), report).into_response())
}

/// A limit or a withheld approval is the server working as it was told to. The result says which.
fn status(outcome: &Outcome) -> StatusCode {
    match &outcome.failure {
        Some(failure) if !matches!(failure.exit_status(), 4 | 5) => {
            HttpError::from(failure.clone()).status
        }
        _ => StatusCode::OK,
    }
}
