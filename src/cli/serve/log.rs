//! One line for each request, written when the last thing to do with it is over.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use jiff::Timestamp;

use super::refusal::Refusal;
use crate::event::Outcome;
use crate::output;
use crate::text::brief;

#[derive(Clone, Copy)]
pub(super) struct Log {
    pub quiet: bool,
}

impl Log {
    /// For bytes that never became a request.
    pub fn unreadable(self, peer: SocketAddr, error: &hyper::Error) {
        self.write(peer, &format!("- - - 0.000s refused=unreadable ({error})"));
    }

    fn write(self, peer: SocketAddr, rest: &str) {
        if !self.quiet {
            output::note(&format!("{:.0} {} {rest}", Timestamp::now(), peer.ip()));
        }
    }
}

/// The request and its run both hold this, and it is written when both have let go.
pub(super) struct Entry {
    log: Log,
    peer: SocketAddr,
    route: String,
    began: Instant,
    status: OnceLock<StatusCode>,
    detail: OnceLock<String>,
}

impl Entry {
    pub fn ran(&self, outcome: &Outcome, session: Option<&str>) {
        let mut detail = format!(
            "status={} steps={} tokens={}",
            outcome.status(),
            outcome.steps,
            outcome.usage.total()
        );
        if let Some(session) = session {
            detail += &format!(" session={session}");
        }
        if let Some(failure) = &outcome.failure {
            detail += &format!(" error={:?}", shorten(&failure.message));
        }
        let _ = self.detail.set(detail);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        // 499 is what nginx logs for a caller who left before any answer.
        let status = self.status.get().map_or(499, StatusCode::as_u16);
        let (route, seconds) = (&self.route, self.began.elapsed().as_secs_f64());
        let detail = self.detail.get().map_or("", String::as_str);
        let line = format!("{route} {status} {seconds:.3}s {detail}");
        self.log.write(self.peer, line.trim_end());
    }
}

pub(super) async fn record(
    State(log): State<Log>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let entry = Arc::new(Entry {
        log,
        peer,
        // The query is left out, since callers put secrets there.
        route: shorten(&format!("{} {}", request.method(), request.uri().path())),
        began: Instant::now(),
        status: OnceLock::new(),
        detail: OnceLock::new(),
    });
    request.extensions_mut().insert(entry.clone());
    let response = next.run(request).await;
    let _ = entry.status.set(response.status());
    if let Some(refusal) = response.extensions().get::<Refusal>() {
        let _ = entry.detail.set(format!("refused={}", refusal.code));
    }
    response
}

/// Keys are hidden first, since half of one would no longer be recognised.
fn shorten(text: &str) -> String {
    brief(&crate::secret::hide(text), 200)
}
