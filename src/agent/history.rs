//! The conversation as the model sees it: a fold over events, live or read from a log.

use std::collections::HashSet;
use std::sync::Arc;

use crate::event::{Compaction, Event};
use crate::failure::Code;
use crate::message::{Message, Reply, ToolCall, ToolResult};
use crate::text::{brief, tokens};
use crate::tool::desk::Desk;

/// What an endpoint adds to each message.
const MESSAGE_TOKENS: u64 = 8;

/// A conversation. After any event, every call in it has a result.
#[derive(Default)]
pub struct History {
    messages: Vec<Message>,
    tokens: u64,
    /// Where the current task stands among the messages.
    pub(super) task_at: usize,
    /// The start of every task so far.
    pub(super) tasks: Vec<String>,
    ids: HashSet<String>,
    pub(super) desk: Arc<Desk>,
}

impl History {
    /// The messages that the next request will carry.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(crate) fn tokens(&self) -> u64 {
        self.tokens
    }

    pub(super) fn is_only_task(&self) -> bool {
        self.messages.len() <= 1
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::Start { task, notes, .. } => {
                self.task_at = self.messages.len();
                self.tasks.push(brief(task, 400));
                self.push(Message::User(notes.as_ref().map_or_else(
                    || task.clone(),
                    |notes| format!("{notes}\n\n{task}"),
                )));
            }
            Event::Reply {
                reply, correction, ..
            } => {
                if !reply.is_empty() {
                    self.push(Message::Assistant(reply.clone()));
                }
                // Each call is answered at once, so that no interruption can leave it open.
                for call in &reply.calls {
                    self.ids.insert(call.id.clone());
                    let interrupted = "the run was interrupted before this call ended. It may or may not have taken effect.";
                    self.push(Message::Tool(ToolResult::new(
                        call,
                        Err(interrupted.to_owned()),
                    )));
                }
                if let Some(correction) = correction {
                    self.push(Message::User(correction.clone()));
                }
            }
            Event::ToolResult { result, .. } => {
                let mut open = self
                    .messages
                    .iter_mut()
                    .rev()
                    .take_while(|message| matches!(message, Message::Tool(_)));
                if let Some(place) = open
                    .find(|message| matches!(message, Message::Tool(held) if held.id == result.id))
                {
                    let stand_in = std::mem::replace(place, Message::Tool(result.clone()));
                    self.tokens = self.tokens + message_tokens(place) - message_tokens(&stand_in);
                }
            }
            Event::Compaction(compaction) => self.compact(compaction),
            Event::End(outcome) => match outcome.failure.as_ref().map(|failure| failure.code) {
                Some(Code::Refusal) => self.withdraw_unanswered(),
                Some(Code::ContextOverflow) if self.ends_with_task() => self.withdraw_unanswered(),
                _ => {}
            },
            _ => {}
        }
    }

    fn ends_with_task(&self) -> bool {
        self.task_at + 1 == self.messages.len()
    }

    /// What the endpoint will not take would otherwise fail every later turn as well.
    fn withdraw_unanswered(&mut self) {
        if self.ends_with_task() {
            self.messages.pop();
            self.tasks.pop();
        }
        for message in self.messages.iter_mut().rev() {
            let Message::Tool(result) = message else {
                break;
            };
            result.output =
                "[This result is withheld: the endpoint declined to go on after it.]".to_owned();
        }
        self.tokens = self.messages.iter().map(message_tokens).sum();
    }

    /// Adds a message of a conversation that was held elsewhere.
    pub(crate) fn push(&mut self, message: Message) {
        self.tokens += message_tokens(&message);
        self.messages.push(message);
    }

    /// Keeps each id that the endpoint gave, unless it is empty or was used before.
    pub(super) fn give_ids(&mut self, calls: &mut [ToolCall]) {
        for call in calls {
            let mut number = self.ids.len();
            while call.id.is_empty() || !self.ids.insert(call.id.clone()) {
                // Nine letters and digits, as Mistral demands.
                call.id = format!("c{number:08}");
                number += 1;
            }
        }
    }

    fn compact(&mut self, compaction: &Compaction) {
        let mut older = std::mem::take(&mut self.messages);
        let parts_no_pair = |at: &usize| !matches!(older[*at], Message::Tool(_));
        let cut = (compaction.replaced..older.len())
            .find(parts_no_pair)
            .unwrap_or(older.len());
        let kept = older.split_off(cut);
        let summary = (cut > 0 && !compaction.summary.is_empty())
            .then(|| Message::User(compaction.summary.clone()));
        let task = older.into_iter().nth(self.task_at);
        self.task_at = if task.is_some() {
            0
        } else {
            self.task_at.saturating_sub(cut) + usize::from(summary.is_some())
        };
        self.tokens = 0;
        for mut message in task.into_iter().chain(summary).chain(kept) {
            if let (Message::Tool(result), Some(chars)) = (&mut message, compaction.result_chars) {
                result.output =
                    self.desk
                        .shorten(&result.id, std::mem::take(&mut result.output), chars);
            }
            self.push(message);
        }
    }
}

pub(super) fn message_tokens(message: &Message) -> u64 {
    MESSAGE_TOKENS
        + match message {
            Message::User(text) => tokens(text),
            Message::Assistant(reply) => reply_tokens(reply),
            Message::Images(images) => images.iter().map(crate::Image::tokens).sum(),
            Message::Tool(result) => tokens(&result.output),
        }
}

pub(super) fn reply_tokens(reply: &Reply) -> u64 {
    let calls = reply
        .calls
        .iter()
        .map(|call| MESSAGE_TOKENS * 2 + tokens(&call.name) + tokens(&call.arguments.to_string()));
    tokens(&reply.text) + tokens(&reply.reasoning) + calls.sum::<u64>()
}
