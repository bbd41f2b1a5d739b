//! A model that tries again, and the pace that all its callers share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Model, Request};
use crate::event::{Event, Events};
use crate::failure::{Code, Failure, LONGEST_WAIT, Remedy};
use crate::lock::lock;
use crate::message::Reply;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub(crate) struct Retry<M> {
    pub model: M,
    /// Tries after the first.
    pub retries: u32,
    pub limiter: Arc<RateLimiter>,
}

#[async_trait]
impl<M: Model> Model for Retry<M> {
    fn name(&self) -> &str {
        self.model.name()
    }

    async fn reply(&self, request: Request<'_>, events: &Events) -> Result<Reply, Failure> {
        let mut attempt = 0;
        loop {
            self.limiter.turn().await;
            let mut failure = match self.model.reply(request, events).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let Some(Remedy::Retry { after }) = failure.remedy else {
                return Err(failure);
            };
            let wait = after.unwrap_or_else(|| backoff(attempt));
            if wait > LONGEST_WAIT {
                failure.message += &format!(
                    " — it asks for a wait of {} s; try again then",
                    wait.as_secs()
                );
                return Err(failure);
            }
            if failure.code == Code::RateLimit {
                self.limiter.hold(wait);
            }
            if attempt == self.retries {
                if attempt > 0 {
                    failure.message +=
                        &format!(" (tried {} times; see --retries)", u64::from(attempt) + 1);
                }
                return Err(failure);
            }
            attempt += 1;
            events.emit(&Event::Retry {
                attempt,
                seconds: wait.as_secs_f64(),
                reason: failure.message,
            });
            sleep(wait).await;
        }
    }
}

/// Doubles each time. The jitter keeps many jobs from coming back at once.
fn backoff(attempt: u32) -> Duration {
    let full = FIRST_WAIT
        .saturating_mul(2u32.saturating_pow(attempt))
        .min(LONGEST_BACKOFF);
    full.mul_f64(0.75 + fastrand::f64() / 2.0)
}

/// Spaces out the requests of all jobs, and holds them all back when one is told to wait.
#[derive(Default)]
pub(crate) struct RateLimiter {
    interval: Duration,
    /// Fair, so requests go in the order in which they came.
    queue: tokio::sync::Mutex<()>,
    not_before: Mutex<Option<Instant>>,
}

impl RateLimiter {
    pub fn per_minute(requests: Option<std::num::NonZeroU32>) -> Self {
        let interval = requests.map(|requests| Duration::from_secs(60) / requests.get());
        Self {
            interval: interval.unwrap_or_default(),
            ..Self::default()
        }
    }

    async fn turn(&self) {
        let _place = self.queue.lock().await;
        let pending = || lock(&self.not_before).filter(|time| *time > Instant::now());
        while let Some(time) = pending() {
            sleep_until(time).await;
        }
        self.hold(self.interval);
    }

    fn hold(&self, wait: Duration) {
        let mut not_before = lock(&self.not_before);
        *not_before = not_before.max(Some(Instant::now() + wait));
    }
}
