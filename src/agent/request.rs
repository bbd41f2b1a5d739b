//! One request to the model: building it, sending it, and changing it if it is rejected.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::history::{message_tokens, reply_tokens};
use super::run::Run;
use super::tools::Offer;
use crate::event::Event;
use crate::failure::{Failure, Remedy};
use crate::lock::lock;
use crate::message::{Message, Reply, Usage};
use crate::model::Request;
use crate::prompt;
use crate::protocol::choice::ProtocolChoice;
use crate::protocol::{Encoded, Protocol};
use crate::text::tokens;
use crate::tool::{Source, ToolSpec};

/// How many rejected requests in a row are changed and sent again.
const MOST_REJECTIONS: u32 = 6;

/// All of a request but the history.
pub(super) struct Prompt {
    system: String,
    pub tools: Offer,
    pub protocol: &'static dyn Protocol,
    choice: ProtocolChoice,
    /// What it adds to the tokens of the history.
    pub tokens: u64,
}

impl Prompt {
    fn encode<'a>(&'a self, messages: &'a [Message], tools: &'a [&'a ToolSpec]) -> Encoded<'a> {
        self.protocol.encode(Request {
            system: &self.system,
            messages,
            tools,
            schema: None,
        })
    }

    fn count_tokens(&self) -> u64 {
        let specs = self.tools.specs();
        let encoded = self.encode(&[], &specs);
        let request = encoded.request();
        let schemas: usize = request.tools.iter().map(|spec| spec.bytes()).sum();
        let examples: u64 = request.messages.iter().map(message_tokens).sum();
        tokens(request.system) + schemas as u64 / 4 + examples
    }
}

impl Run<'_> {
    pub(super) fn prompt(&self) -> Prompt {
        let (agent, tools, choice) = (self.agent, self.offer(), self.agent.model.protocol());
        let schema = agent.schema.as_ref().map(|schema| &schema.source);
        let mut prompt = Prompt {
            system: prompt::system(&agent.servers.instructions(), &agent.system, schema),
            // Without tools there is no syntax for calls to teach.
            protocol: match tools.specs().is_empty() {
                true => ProtocolChoice::Native.protocol(),
                false => choice.protocol(),
            },
            choice,
            tools,
            tokens: 0,
        };
        prompt.tokens = prompt.count_tokens();
        prompt
    }

    /// Our estimate of the whole request.
    pub(super) fn request_tokens(&self, prompt: &Prompt) -> u64 {
        prompt.tokens + self.history.tokens()
    }

    /// The model's reply, charged to the budget, and the seconds that it took.
    pub(super) async fn send(&mut self, prompt: &Prompt) -> Result<(Reply, f64), Failure> {
        self.events.emit(&Event::Request);
        self.events.check()?;
        let (began, estimate) = (Instant::now(), self.request_tokens(prompt));
        let events = match prompt.protocol.streams() {
            true => self.events.clone(),
            false => self.events.without_text(),
        };
        let specs = prompt.tools.specs();
        let encoded = prompt.encode(self.history.messages(), &specs);
        let mut reply = self.agent.model.reply(encoded.request(), &events).await?;

        self.rejections = 0;
        if let Some(usage) = reply.usage {
            self.history.window.calibrate(estimate, usage.input_tokens);
        }
        let usage = reply.usage.unwrap_or_else(|| Usage {
            input_tokens: estimate,
            output_tokens: reply_tokens(&reply),
            estimated: true,
            ..Usage::default()
        });
        reply.usage = Some(usage);
        self.budget.spend(1, usage);
        Ok((reply, began.elapsed().as_secs_f64()))
    }

    /// Makes the next prompt avoid what the endpoint rejected, or else gives the failure back.
    pub(super) fn adapt(&mut self, failure: Failure, prompt: &Prompt) -> Result<(), Failure> {
        let model = &self.agent.model;
        self.rejections += 1;
        match failure.remedy {
            _ if self.rejections > MOST_REJECTIONS => return Err(failure),
            Some(Remedy::TextProtocol) if prompt.choice == ProtocolChoice::Auto => {
                let before = std::mem::replace(&mut *lock(&model.protocol), ProtocolChoice::Json);
                // Of the tasks that share the model, only the first says so.
                if before == ProtocolChoice::Auto {
                    self.events.warn(format!(
                        "{} takes no tools, so they go in the prompt (--protocol json)",
                        model.name()
                    ));
                }
                return Ok(());
            }
            Some(Remedy::FewerTools) if self.rejections < 3 => model.few_tools.store(true, Relaxed),
            Some(Remedy::Shrink { window: stated }) => {
                let before = self.window().tokens;
                self.history.window.narrow(stated);
                if !self.history.is_only_task() {
                    self.guessed_window = self.window().too_small_for(self.request_tokens(prompt));
                } else if self.window().tokens == before {
                    // The task is never shortened. Only a smaller window, which offers fewer tools, could help.
                    let message =
                        format!("the input does not fit the context window; send less. {failure}");
                    return Err(Failure::new(failure.code, message));
                }
            }
            _ => return Err(failure),
        }
        self.events.emit(&Event::Retry {
            attempt: self.rejections,
            seconds: 0.0,
            reason: failure.message,
        });
        Ok(())
    }
}
