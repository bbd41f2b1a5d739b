//! `POST /api/agent`: what `--format json` and `--format jsonl` print, over HTTP.

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::body;
use super::feed::{Feed, frame};
use super::jobs::Ticket;
use super::refusal::Refusal;
use crate::cli::runner::Turn;
use crate::event::Outcome;
use crate::output;
use crate::output::json::{Line, Report};

#[derive(Deserialize)]
struct Task {
    input: Option<String>,
    session: Option<String>,
    stream: Option<bool>,
}

pub(super) async fn run(ticket: Ticket, body: Body) -> Result<Response, Refusal> {
    let task: Task = body::read(body).await?;
    let text = task.input.filter(|input| !input.trim().is_empty());
    let turn = Turn {
        text: text.ok_or_else(|| Refusal::bad("input is required"))?,
        ..Turn::default()
    };
    let seat = ticket.seat(task.session.as_deref()).await?;
    let session = seat.session();
    if task.stream == Some(true) {
        let name = session.clone();
        let (feed, events) = Feed::new(String::new(), move |event| {
            Line::of(event, name.as_deref()).map(|line| frame(&line))
        });
        let result = move |outcome: Outcome| frame(&Report::new(&outcome, session.as_deref()));
        return Ok(feed.respond(seat.start(turn, events), result));
    }
    let outcome = seat.start(turn, output::warnings()).outcome().await;
    let report = body::json(&Report::new(&outcome, session.as_deref()));
    Ok((status(&outcome), report).into_response())
}

/// A limit or a withheld approval is the server working as it was told to. The result says which.
fn status(outcome: &Outcome) -> StatusCode {
    match &outcome.failure {
        Some(failure) if !matches!(failure.exit_status(), 4 | 5) => {
            Refusal::from(failure.clone()).status
        }
        _ => StatusCode::OK,
    }
}
