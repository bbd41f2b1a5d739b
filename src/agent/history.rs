//! The conversation as the model sees it: a fold over events, live or read from a log.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::window::ContextWindow;
use crate::event::{Compaction, Event, Outcome};
use crate::failure::Code;
use crate::image::Image;
use crate::message::{Message, Reply, ToolCall, ToolResult};
use crate::prompt;
use crate::text::{brief, paragraphs, tokens};
use crate::tool::find_tools::FoundTools;
use crate::tool::read_more::LongResults;

/// What an endpoint adds to each message.
const MESSAGE_TOKENS: u64 = 8;

/// A conversation. After any event, every call in it has a result.
#[derive(Default)]
pub struct History {
    messages: Vec<Message>,
    tokens: u64,
    /// Where the current task stands among the messages.
    task_at: usize,
    /// The first words of every task so far.
    tasks: Vec<String>,
    /// Whether the current task has yet to end with an answer.
    unfinished: bool,
    /// The calls of the last reply that are still to run.
    open_calls: Vec<ToolCall>,
    /// Replies in a row that could not be used.
    corrections: u32,
    call_ids: HashSet<String>,

    // The rest is not in the log, and starts afresh in each process.
    pub(super) long_results: Arc<LongResults>,
    pub(super) found_tools: Arc<FoundTools>,
    /// What the endpoint has shown of its window, in counting or rejecting this conversation.
    pub(super) window: ContextWindow,
}

/// What the loop does next.
pub(super) enum Next {
    AskModel,
    RunCalls(Vec<ToolCall>),
    Answer(String),
}

impl History {
    /// The messages that the next request will carry.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(super) fn next(&self) -> Next {
        match self.messages.last() {
            _ if !self.open_calls.is_empty() => Next::RunCalls(self.open_calls.clone()),
            Some(Message::Assistant(reply)) => Next::Answer(reply.text.clone()),
            _ => Next::AskModel,
        }
    }

    pub(crate) fn tokens(&self) -> u64 {
        self.tokens
    }

    pub(super) fn corrections(&self) -> u32 {
        self.corrections
    }

    pub(crate) fn is_unfinished(&self) -> bool {
        self.unfinished
    }

    /// The current task's text, and its images if it has any.
    pub(super) fn task(&self) -> &[Message] {
        self.messages.get(self.task_range()).unwrap_or_default()
    }

    pub(super) fn task_range(&self) -> Range<usize> {
        let after = self.messages.get(self.task_at + 1);
        self.task_at..self.task_at + 1 + usize::from(matches!(after, Some(Message::Images(_))))
    }

    pub(super) fn is_only_task(&self) -> bool {
        self.messages.len() <= self.task().len()
    }

    pub(super) fn earlier_tasks(&self) -> &[String] {
        self.tasks.split_last().map_or(&[], |(_, earlier)| earlier)
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::Start {
                task,
                notes,
                images,
                ..
            } => self.start(task, notes.as_deref(), images),
            Event::Resume { .. } => self.resume(),
            Event::Reply {
                reply, correction, ..
            } => self.add_reply(reply, correction.as_deref()),
            Event::ToolResult { result, .. } => self.add_result(result),
            Event::Compaction(compaction) => self.compact(compaction),
            Event::End(outcome) => self.end(outcome),
            _ => {}
        }
    }

    fn start(&mut self, task: &str, notes: Option<&str>, images: &[Image]) {
        self.open_calls.clear();
        (self.task_at, self.unfinished, self.corrections) = (self.messages.len(), true, 0);
        self.tasks.push(brief(task, 400));
        self.push(Message::User(paragraphs(&[
            notes.unwrap_or_default(),
            task,
        ])));
        if !images.is_empty() {
            self.push(Message::Images(images.to_vec()));
        }
    }

    fn resume(&mut self) {
        // A call that was interrupted may have taken effect, so it never runs again.
        self.open_calls.clear();
        self.corrections = 0;
        // A reply that was cut at its length is no answer, and is asked for again.
        let is_cut = |last: &mut Message| matches!(last, Message::Assistant(reply) if reply.cut);
        if let Some(cut) = self.messages.pop_if(is_cut) {
            self.tokens -= message_tokens(&cut);
        }
    }

    fn add_reply(&mut self, reply: &Reply, correction: Option<&str>) {
        if !reply.is_empty() {
            self.push(Message::Assistant(reply.clone()));
        }
        // Endpoints reject a call without a result, so each gets a stand-in until its own arrives.
        for call in &reply.calls {
            self.call_ids.insert(call.id.clone());
            let stand_in = ToolResult::new(call, Err(prompt::INTERRUPTED.to_owned()));
            self.push(Message::Tool(stand_in));
        }
        self.open_calls.clone_from(&reply.calls);
        self.corrections = correction.map_or(0, |_| self.corrections + 1);
        if let Some(correction) = correction {
            self.push(Message::User(correction.to_owned()));
        }
    }

    fn add_result(&mut self, result: &ToolResult) {
        self.open_calls.retain(|call| call.id != result.id);
        let Some(stand_in) = last_results(&mut self.messages).find(|held| held.id == result.id)
        else {
            return;
        };
        self.tokens = self.tokens + result_tokens(result) - result_tokens(stand_in);
        *stand_in = result.clone();
    }

    fn end(&mut self, outcome: &Outcome) {
        self.unfinished = outcome.answer.is_none();
        let ends_with_task = self.task_range().end == self.messages.len();
        // What the endpoint will not take is withdrawn, or it would fail every later turn as well.
        match outcome.failure.as_ref().map(|failure| failure.code) {
            Some(Code::Refusal | Code::ContextOverflow) if ends_with_task => {
                self.messages.truncate(self.task_at);
                self.tasks.pop();
                self.unfinished = false;
            }
            Some(Code::Refusal) => {}
            _ => return,
        }
        for result in last_results(&mut self.messages) {
            result.output = prompt::WITHHELD.to_owned();
            result.images.clear();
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
            let mut number = self.call_ids.len();
            while call.id.is_empty() || !self.call_ids.insert(call.id.clone()) {
                // Nine letters and digits, as Mistral demands.
                call.id = format!("c{number:08}");
                number += 1;
            }
        }
    }

    /// Leaves the task if it was among the replaced messages, then the summary, then the rest.
    fn compact(&mut self, compaction: &Compaction) {
        let task = self.task_range();
        let mut older = std::mem::take(&mut self.messages);
        let cut = (compaction.replaced..older.len())
            .find(|at| starts_turn(&older[*at]))
            .unwrap_or(older.len());
        let kept = older.split_off(cut);
        let summary = (cut > 0 && !compaction.summary.is_empty())
            .then(|| Message::User(compaction.summary.clone()));
        self.task_at = match task.start.checked_sub(cut) {
            Some(among_kept) => among_kept + usize::from(summary.is_some()),
            None => 0,
        };
        self.tokens = 0;
        let task = older.into_iter().skip(task.start).take(task.len());
        for mut message in task.chain(summary).chain(kept) {
            if let (Message::Tool(result), Some(chars)) = (&mut message, compaction.result_chars) {
                self.long_results.shorten(result, chars);
            }
            self.push(message);
        }
    }
}

/// The results at the end of `messages`, which answer the last reply.
fn last_results(messages: &mut [Message]) -> impl Iterator<Item = &mut ToolResult> {
    let from_the_end = messages.iter_mut().rev();
    from_the_end.map_while(|message| match message {
        Message::Tool(result) => Some(result),
        _ => None,
    })
}

/// Whether a history can be cut before `message`. Results stay with calls, and images with text.
pub(super) fn starts_turn(message: &Message) -> bool {
    matches!(message, Message::User(_) | Message::Assistant(_))
}

pub(super) fn message_tokens(message: &Message) -> u64 {
    MESSAGE_TOKENS
        + match message {
            Message::User(text) => tokens(text),
            Message::Images(images) => images.iter().map(Image::tokens).sum(),
            Message::Assistant(reply) => reply_tokens(reply),
            Message::Tool(result) => result_tokens(result),
        }
}

fn result_tokens(result: &ToolResult) -> u64 {
    tokens(&result.output) + result.images.iter().map(Image::tokens).sum::<u64>()
}

pub(super) fn reply_tokens(reply: &Reply) -> u64 {
    let calls = reply
        .calls
        .iter()
        .map(|call| MESSAGE_TOKENS * 2 + tokens(&call.name) + tokens(&call.arguments.to_string()));
    tokens(&reply.text) + tokens(&reply.reasoning) + calls.sum::<u64>()
}
