//! What a running call knows of its task.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::page::PAGE_CHARS;
use crate::event::{Event, Events};
use crate::image::Image;
use crate::lock::lock;
use crate::permission::hosts::Hosts;
use crate::undo::Journal;

/// The surroundings of one call.
#[derive(Clone)]
pub struct Context {
    pub(crate) hosts: Hosts,
    pub(crate) journal: Arc<Journal>,
    pub(crate) events: Events,
    /// The most characters that a result may have; fewer than usual in a small context window.
    pub(crate) page_chars: usize,
    /// How long a call may go without ending or reporting progress.
    pub(crate) timeout: Duration,
    call_id: String,
    pub(super) images: Arc<Mutex<Vec<Image>>>,
    /// `None` while the call keeps its own time.
    deadline: Arc<watch::Sender<Option<Instant>>>,
}

impl Default for Context {
    fn default() -> Self {
        Self {
            hosts: Hosts::default(),
            journal: Arc::default(),
            events: Events::default(),
            page_chars: PAGE_CHARS,
            timeout: Self::TIMEOUT,
            call_id: String::new(),
            images: Arc::default(),
            deadline: Arc::new(watch::Sender::new(None)),
        }
    }
}

impl Context {
    pub(crate) const TIMEOUT: Duration = Duration::from_secs(120);

    /// Tells the user how far the call is, and starts its timeout afresh.
    pub fn progress(&self, text: &str) {
        self.deadline
            .send_modify(|deadline| *deadline = deadline.and(self.fresh_deadline()));
        self.events.emit(&Event::Progress {
            id: self.call_id.clone(),
            text: text.to_owned(),
        });
    }

    /// Adds an image to the call's result, for the model to look at.
    pub fn attach(&self, image: Image) {
        lock(&self.images).push(image);
    }

    /// Awaits `work` that has a limit of its own, with the call's timeout suspended.
    pub(crate) async fn untimed<T>(&self, work: impl Future<Output = T>) -> T {
        self.deadline.send_replace(None);
        let output = work.await;
        self.deadline.send_replace(self.fresh_deadline());
        output
    }

    /// The context of one call, whose time starts now.
    pub(crate) fn for_call(&self, id: &str) -> Self {
        let deadline = Arc::new(watch::Sender::new(self.fresh_deadline()));
        Self {
            call_id: id.to_owned(),
            images: Arc::default(),
            deadline,
            ..self.clone()
        }
    }

    /// Ends when the call has run out of time.
    pub(crate) async fn expired(&self) {
        let mut changes = self.deadline.subscribe();
        loop {
            let deadline = *changes.borrow_and_update();
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return,
            }
        }
    }

    fn fresh_deadline(&self) -> Option<Instant> {
        Instant::now().checked_add(self.timeout)
    }
}
