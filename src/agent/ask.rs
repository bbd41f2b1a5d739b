//! The first half of a step: getting one usable reply from the model.

use std::sync::Arc;
use std::time::Instant;

use super::delegate::Delegate;
use super::history::{message_tokens, reply_tokens};
use super::run::Run;
use crate::event::Event;
use crate::failure::{Code, Failure, Remedy};
use crate::lock::lock;
use crate::message::{Reply, Usage};
use crate::model::Request;
use crate::protocol::Choice;
use crate::text::tokens;
use crate::tool::ToolSpec;
use crate::tool::desk::Offer;

const MOST_CORRECTIONS: u32 = 3;
/// How often one request is changed and sent again after a refusal.
const MOST_REMEDIES: u32 = 6;

impl Run<'_> {
    /// The next reply and the tools that it was offered, or `None` if it had to be corrected.
    pub(super) async fn ask(&mut self) -> Result<Option<(Reply, Offer)>, Failure> {
        let mut attempt = 0;
        loop {
            let (system, offer, choice) =
                (self.agent.prompt(), self.offer(), self.agent.brain.choice());
            let tools = offer.specs();
            // Without tools there is no form to teach.
            let protocol = if tools.is_empty() {
                Choice::Native
            } else {
                choice
            }
            .protocol();
            let bare = Request {
                system: &system,
                messages: &[],
                tools: &tools,
                schema: None,
            };
            let overhead = overhead(protocol.encode(bare).request());
            self.make_room(overhead).await?;
            let (estimate, began) = (overhead + self.history.tokens(), Instant::now());

            self.events.emit(&Event::Request);
            self.events.check()?;
            let encoded = protocol.encode(Request {
                messages: self.history.messages(),
                ..bare
            });
            let events = if protocol.streams() {
                self.events.clone()
            } else {
                self.events.without_text()
            };
            let mut reply = match self
                .agent
                .brain
                .model
                .reply(encoded.request(), &events)
                .await
            {
                Ok(reply) => reply,
                Err(failure) => {
                    attempt += 1;
                    self.remedy(failure, attempt, choice, estimate)?;
                    continue;
                }
            };

            self.account(&mut reply, estimate);
            let decoded = protocol.decode(&mut reply, &tools);
            reply.rejected = decoded.is_err();
            if !protocol.streams() && !reply.rejected && !reply.text.is_empty() {
                self.events.text(&reply.text);
            }
            let reply = self.accept(reply, decoded, began)?;
            return Ok(reply.map(|reply| (reply, offer)));
        }
    }

    fn offer(&self) -> Offer {
        let mut toolbox = self.agent.toolbox.clone();
        toolbox
            .tools
            .extend(Delegate::of(self).map(|tool| Arc::new(tool) as _));
        self.history
            .desk
            .offer(toolbox.available(), self.fit().schema_bytes())
    }

    /// Changes what the endpoint refused, or gives the failure back if nothing can be changed.
    fn remedy(
        &mut self,
        failure: Failure,
        attempt: u32,
        choice: Choice,
        estimate: u64,
    ) -> Result<(), Failure> {
        let brain = &self.agent.brain;
        match failure.remedy.filter(|_| attempt <= MOST_REMEDIES) {
            Some(Remedy::TextProtocol) if choice == Choice::Auto => {
                if std::mem::replace(&mut *lock(&brain.choice), Choice::Json) == Choice::Auto {
                    self.events.warn(format!(
                        "{} takes no tools, so they go in the prompt (--protocol json)",
                        brain.model.name()
                    ));
                }
                return Ok(());
            }
            Some(Remedy::FewerTools) if attempt < 3 => lock(&brain.fit).few_tools = true,
            Some(Remedy::Shrink { window }) => {
                let known = self.fit().window;
                lock(&brain.fit).narrow(window);
                if !self.history.is_only_task() {
                    self.guessed_window = self.fit().window_refusing(estimate);
                } else if self.fit().window == known {
                    // A smaller window may mean fewer tools, but nothing else here can shrink.
                    let message =
                        format!("the input does not fit the context window; send less. {failure}");
                    return Err(Failure::new(failure.code, message));
                }
            }
            _ => return Err(failure),
        }
        self.events.emit(&Event::Retry {
            attempt,
            seconds: 0.0,
            reason: failure.message,
        });
        Ok(())
    }

    fn account(&self, reply: &mut Reply, estimate: u64) {
        if let Some(usage) = reply.usage {
            lock(&self.agent.brain.fit).calibrate(estimate, usage.input_tokens);
        }
        let guess = || Usage {
            input_tokens: estimate,
            output_tokens: reply_tokens(reply),
            estimated: true,
            ..Usage::default()
        };
        let usage = reply.usage.unwrap_or_else(guess);
        reply.usage = Some(usage);
        self.budget.spend(1, usage);
    }

    /// Records the reply, with a correction if it needs one.
    fn accept(
        &mut self,
        mut reply: Reply,
        decoded: Result<(), String>,
        began: Instant,
    ) -> Result<Option<Reply>, Failure> {
        let schema = self
            .agent
            .schema
            .as_ref()
            .filter(|_| reply.calls.is_empty());
        let fault = match (decoded, schema.map(|schema| schema.read(&reply.text))) {
            _ if reply.cut => None,
            (Err(correction), _) => Some((Code::BadReply, correction)),
            (_, Some(Err(correction))) => Some((Code::Schema, correction)),
            _ => None,
        };
        if reply.cut {
            reply.calls.clear();
        }
        self.history.give_ids(&mut reply.calls);
        let correction = fault.as_ref().map(|(_, correction)| correction.clone());
        self.record(&Event::Reply {
            reply: reply.clone(),
            correction,
            seconds: began.elapsed().as_secs_f64(),
        });
        if reply.cut {
            return Err(Failure::new(
                Code::Length,
                "the reply was cut at the limit on its length; raise --max-tokens, or ask for less",
            ));
        }
        self.corrections = if fault.is_some() {
            self.corrections + 1
        } else {
            0
        };
        match fault {
            None => Ok(Some(reply)),
            Some(_) if self.corrections <= MOST_CORRECTIONS => Ok(None),
            Some((code, correction)) => {
                let last = correction.lines().next().unwrap_or_default();
                let message = format!(
                    "no usable reply after {MOST_CORRECTIONS} corrections; try another model or --protocol. The last was: {last}"
                );
                Err(Failure::new(code, message))
            }
        }
    }
}

/// The tokens of a request that has no history yet.
fn overhead(bare: Request<'_>) -> u64 {
    let tools: usize = bare.tools.iter().copied().map(ToolSpec::bytes).sum();
    tokens(bare.system) + tools as u64 / 4 + bare.messages.iter().map(message_tokens).sum::<u64>()
}
