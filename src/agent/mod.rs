//! The agent, and its loop.

pub(crate) mod budget;
pub(crate) mod builder;
mod calls;
mod compact;
pub(crate) mod config;
mod delegate;
pub(crate) mod history;
mod judge;
mod repetition;
mod request;
pub(crate) mod run;
pub(crate) mod schema;
mod tools;
pub(crate) mod window;

use self::history::Next;
use self::judge::{Verdict, judge};
use self::run::Run;
use crate::failure::Failure;

/// How many unusable replies in a row are sent back before the task fails.
const MOST_CORRECTIONS: u32 = 3;

impl Run<'_> {
    /// Ask the model, run the tools that it calls, and go round until it answers.
    ///
    /// Each round adds to the history, and the history alone says what the next one does. So a new
    /// task and a stored one enter here alike, and this future can be dropped at any point.
    async fn work(&mut self) -> Result<String, Failure> {
        loop {
            match self.history.next() {
                // A call that is unknown, malformed, denied or failing gets an error as its result.
                Next::RunCalls(calls) => self.run_calls(&calls).await?,
                Next::Answer(answer) => return Ok(answer),
                Next::AskModel => {
                    self.budget.check()?;
                    let prompt = self.prompt();
                    if self.is_near_window(&prompt) {
                        self.compact(&prompt).await?;
                    }
                    // A 429, a 5xx or a cut stream has had all its retries inside `Model::reply`.
                    let (mut reply, seconds) = match self.send(&prompt).await {
                        Ok(replied) => replied,
                        // If the request was too long, or its tools were rejected, the next round
                        // builds another. Any other failure ends the task.
                        Err(failure) => {
                            self.adapt(failure, &prompt)?;
                            continue;
                        }
                    };
                    let verdict = judge(&mut reply, &prompt, self.agent.schema.as_deref());
                    self.record_reply(reply, &verdict, &prompt, seconds);
                    match verdict {
                        Verdict::Usable => {}
                        // The history now ends with the correction, for the model to try again.
                        Verdict::Unusable(_) if self.history.corrections() <= MOST_CORRECTIONS => {}
                        Verdict::Unusable(fault) => return Err(fault.failure(MOST_CORRECTIONS)),
                        Verdict::CutOff => return Err(judge::cut_off()),
                    }
                }
            }
        }
    }
}
