//! The agent, and its loop.

mod adapt;
pub(crate) mod budget;
pub(crate) mod builder;
mod calls;
pub(crate) mod checks;
mod compact;
pub(crate) mod config;
mod delegate;
mod guide;
pub(crate) mod history;
mod judge;
mod mentions;
pub(crate) mod price;
mod progress;
mod repetition;
mod request;
pub(crate) mod run;
pub(crate) mod schema;
mod tools;
pub(crate) mod window;

use self::calls::Calls;
use self::history::Next;
use self::judge::{Verdict, judge};
use self::run::Run;
use crate::failure::{Code, Failure};

impl Run<'_> {
    /// Ask the model, run the tools that it calls, and go round until it answers.
    ///
    /// Each round adds to the history, and the history alone says what the next one does. So a new
    /// task and a stored one enter here alike, and this future can be dropped at any point.
    async fn work(&mut self) -> Result<String, Failure> {
        loop {
            match self.history.next() {
                Next::AskModel => {
                    self.budget.check_steps()?;
                    self.choose_protocol_by_size().await;
                    let mut prompt = self.prompt();
                    if self.is_near_window(&prompt) {
                        self.compact(&prompt).await?;
                        prompt = self.prompt();
                    }
                    self.check_budget(self.request_tokens(&prompt))?;
                    // A 429, a 5xx or a cut stream has had all its retries inside `Model::reply`.
                    let (mut reply, seconds) = match self.send(&prompt).await {
                        Ok(replied) => replied,
                        // If the request was too long, or its tools were rejected, the next round
                        // builds another. Any other failure ends the task.
                        Err(failure) => {
                            self.adapt_to_rejection(failure, &prompt).await?;
                            continue;
                        }
                    };
                    // A local model that turns out to be small is asked again, with guidance.
                    if self.switch_if_small_model(&prompt).await {
                        continue;
                    }
                    let verdict = judge(&mut reply, &prompt, self.agent.schema.as_deref());
                    self.record_reply(reply, &verdict, &prompt, seconds);
                    match verdict {
                        Verdict::Usable => {}
                        // The history now ends with the correction, for the model to try again.
                        Verdict::Unusable(fault)
                            if self.history.corrections() <= fault.max_corrections =>
                        {
                            self.adapt_to_fault(&fault, &prompt).await
                        }
                        Verdict::Unusable(fault) => return Err(fault.failure),
                        Verdict::CutOff => return Err(judge::cut_off()),
                    }
                }
                // A call that is unknown, malformed, denied or failing gets an error as its result.
                Next::RunCalls(calls) => match self.run_calls(&calls).await? {
                    Calls::Done => {}
                    Calls::GaveUp(reason) => return Err(Failure::new(Code::GaveUp, reason)),
                    Calls::Paused => return Err(self.paused()),
                },
                Next::Answer(answer) => match self.check(&answer).await {
                    Ok(()) => return Ok(answer),
                    // The history now ends with what failed, for the model to put right.
                    Err(_) if self.failed_checks <= self.agent.checks.retries => {}
                    Err(failure) => return Err(failure),
                },
            }
        }
    }
}
