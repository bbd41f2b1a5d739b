//! Changing how the model is asked, by what the endpoint rejects and by what the model shows.

use std::sync::atomic::Ordering::Relaxed;

use super::judge::Fault;
use super::request::Prompt;
use super::run::Run;
use crate::event::Event;
use crate::failure::{Code, Failure, Remedy};
use crate::protocol::choice::ProtocolChoice::{Auto, Json, Schema};

/// How many rejected requests in a row are changed and sent again.
const MOST_REJECTIONS: u32 = 6;
/// If fewer tools do not help at once, their number was not the cause.
const MOST_TOOL_REJECTIONS: u32 = 2;
/// Models with fewer parameters mostly answer in prose where they should call a tool.
const SMALL_MODEL: u64 = 4_000_000_000;

impl Run<'_> {
    /// Moves a model that is known to be small to the `schema` protocol.
    pub(super) async fn choose_protocol_by_size(&self) {
        let (model, state) = (&self.agent.model, &self.agent.model.protocol);
        if state.may_pick_schema()
            && let Some(size) = model.parameter_count().await
            && size < SMALL_MODEL
            && state.switch(state.current(), Schema)
        {
            state.remember();
        }
        if state.take_notice() {
            let name = model.name();
            let notice =
                format!("{name} is too weak for native calls, so it is guided (--protocol schema)");
            self.events.warn(notice);
        }
    }

    /// A server is known to be Ollama or llama.cpp, and can be asked for its model's size, only after
    /// its first reply. True if the protocol has changed since `prompt`, so that its reply is void.
    pub(super) async fn switch_if_small_model(&self, prompt: &Prompt) -> bool {
        self.choose_protocol_by_size().await;
        let again = self.is_guided() && prompt.choice != Schema && !prompt.tools.specs().is_empty();
        if again {
            self.events.emit(&Event::Retry {
                attempt: 1,
                seconds: 0.0,
                reason: "asking again, under --protocol schema".to_owned(),
            });
        }
        again
    }

    /// Two unusable replies in a row show that the protocol does not suit the server or the model.
    pub(super) async fn adapt_to_fault(&self, fault: &Fault, prompt: &Prompt) {
        let state = &self.agent.model.protocol;
        match prompt.choice {
            _ if self.history.corrections() < 2 || fault.failure.code != Code::BadReply => {}
            Auto if fault.is_call_as_text => {
                self.switch(prompt, "gets its calls passed on as text")
                    .await
            }
            Json if state.may_pick_schema() => _ = state.switch(Json, Schema),
            _ => {}
        }
    }

    async fn switch(&self, prompt: &Prompt, why: &str) {
        let model = &self.agent.model;
        // Of the tasks that share the model, only the first says so.
        if model.protocol.switch(prompt.choice, Json) {
            let name = model.name();
            let notice = format!("{name} {why}, so tools go in the prompt (--protocol json)");
            self.events.warn(notice);
            // A hosted model may be mended tomorrow, and always starts native.
            if model.parameter_count().await.is_some() {
                model.protocol.remember();
            }
        }
    }

    /// Makes the next prompt avoid what the endpoint rejected, or else gives the failure back.
    pub(super) async fn adapt_to_rejection(
        &mut self,
        failure: Failure,
        prompt: &Prompt,
    ) -> Result<(), Failure> {
        let model = &self.agent.model;
        self.rejections += 1;
        match failure.remedy {
            _ if self.rejections > MOST_REJECTIONS => return Err(failure),
            Some(Remedy::TextProtocol) if prompt.choice == Schema => {
                model.protocol.refuse_schema();
                self.switch(prompt, "cannot be held to a schema").await;
                return Ok(());
            }
            Some(Remedy::TextProtocol) if prompt.choice == Auto => {
                self.switch(prompt, "takes no tools").await;
                return Ok(());
            }
            Some(Remedy::FewerTools) if self.rejections <= MOST_TOOL_REJECTIONS => {
                model.few_tools.store(true, Relaxed)
            }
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
