//! The bounded queue, and the runs that come out of it.
//!
//! A request takes a [`Ticket`], trades it for a [`Seat`] when its turn comes, and starts a [`Run`].

use std::pin::pin;
use std::sync::Arc;

use axum::Extension;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::Server;
use super::log::Entry;
use super::refusal::Refusal;
use crate::cli::runner::{Conversation, Turn};
use crate::event::{Events, Outcome};
use crate::failure::{Code, Failure};
use crate::session::Scope;

pub(super) struct Jobs {
    /// One for each request that is arriving, waiting or running. This bounds memory.
    places: Arc<Semaphore>,
    seats: Arc<Semaphore>,
    /// Every run holds a receiver.
    halt: watch::Sender<Option<Failure>>,
}

impl Jobs {
    pub fn new(running: usize, waiting: usize) -> Self {
        Self {
            places: Arc::new(Semaphore::new(running + waiting)),
            seats: Arc::new(Semaphore::new(running)),
            halt: watch::Sender::new(None),
        }
    }

    pub fn running(&self) -> usize {
        self.halt.receiver_count()
    }

    /// Turns away every request that is not running yet.
    pub fn close(&self) {
        self.seats.close();
    }

    pub fn halt(&self, reason: Failure) {
        self.halt.send_replace(Some(reason));
    }

    pub async fn idle(&self) {
        self.halt.closed().await;
    }
}

/// A place in the queue.
pub(super) struct Ticket {
    server: Arc<Server>,
    entry: Arc<Entry>,
    _place: OwnedSemaphorePermit,
}

impl FromRequestParts<Arc<Server>> for Ticket {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Result<Self, Response> {
        let entry = Extension::from_request_parts(parts, server).await;
        let Extension(entry) = entry.map_err(IntoResponse::into_response)?;
        let place = server
            .jobs
            .places
            .clone()
            .try_acquire_owned()
            .map_err(|_| {
                let message = "every job is busy and the queue is full; try again shortly";
                Refusal::later("queue_full", message, 1).into_response()
            })?;
        Ok(Self {
            server: server.clone(),
            entry,
            _place: place,
        })
    }
}

impl Ticket {
    /// Waits for a free job, and opens the session `name` or a new one.
    pub async fn seat(self, name: Option<&str>) -> Result<Seat, Refusal> {
        let Server {
            jobs,
            runner,
            saves,
            ..
        } = &*self.server;
        if name.is_some() && !saves {
            let message = "this server keeps no sessions (--no-save); leave out \"session\"";
            return Err(Refusal::bad(message));
        }
        let seat = jobs.seats.clone().acquire_owned().await.map_err(|_| {
            let message = "the server is stopping, and the task was not started";
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "stopping", message)
        })?;
        Ok(Seat {
            conversation: runner.conversation(Scope::Serve, name)?,
            ticket: self,
            _seat: seat,
        })
    }
}

/// The right to run now.
pub(super) struct Seat {
    pub conversation: Conversation,
    ticket: Ticket,
    _seat: OwnedSemaphorePermit,
}

impl Seat {
    /// The name under which a caller continues this conversation: its id without the scope.
    pub fn session(&self) -> Option<String> {
        let id = self.conversation.id()?;
        Some(id.split_once('@').map_or(id, |(_, name)| name).to_owned())
    }

    /// The run is a task of its own, which outlives a caller that hangs up just long enough to
    /// end its session properly.
    pub fn start(self, turn: Turn, events: Events) -> Run {
        let (mut caller, outcome) = oneshot::channel();
        let mut halt = self.ticket.server.jobs.halt.subscribe();
        tokio::spawn(async move {
            let unwanted = async {
                tokio::select! {
                    () = caller.closed() => Failure::new(Code::Interrupted, "the caller hung up"),
                    Ok(Some(reason)) = async { halt.wait_for(Option::is_some).await.map(|reason| reason.clone()) } => reason,
                }
            };
            // The session and the seat are free before the caller hears, so it can go straight on.
            let outcome = self.run(turn, &events, unwanted).await;
            let _ = caller.send(outcome);
        });
        Run(outcome)
    }

    async fn run(
        mut self,
        turn: Turn,
        events: &Events,
        unwanted: impl Future<Output = Failure>,
    ) -> Outcome {
        let outcome = {
            let runner = &self.ticket.server.runner;
            let mut running = pin!(runner.turn(&mut self.conversation, turn, events));
            tokio::select! {
                outcome = &mut running => outcome,
                reason = unwanted => {
                    events.halt(reason);
                    running.await
                }
            }
        };
        self.ticket.entry.ran(&outcome, self.conversation.id());
        outcome
    }
}

/// A task in progress. Dropping this halts it.
pub(super) struct Run(oneshot::Receiver<Outcome>);

impl Run {
    /// May be cancelled and called again, but not after it has returned.
    pub async fn outcome(&mut self) -> Outcome {
        let lost = |_| Failure::new(Code::Other, "the run crashed; see the server's log").into();
        (&mut self.0).await.unwrap_or_else(lost)
    }
}
