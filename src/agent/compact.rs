//! Making a history fit the context window: older steps become a summary.

use std::time::Instant;

use super::Agent;
use super::history::{History, message_tokens};
use super::run::Run;
use crate::event::{Compaction, Event, Events};
use crate::failure::{Code, Failure};
use crate::message::{Message, Usage};
use crate::model::Request;
use crate::text::{head, tokens};

const SUMMARISE: &str = "Summarise the conversation above in a few lines, for an assistant who will carry it on. \
    Keep every name, number, path, URL and fact that may be needed, and say what is done and what remains.";
/// A result is never cut shorter than this, which leaves a little beside the note on how to read on.
const LEAST_RESULT_CHARS: usize = 300;

impl Run<'_> {
    /// Compacts the history if the next request, with `overhead` beside it, is near the window.
    pub(super) async fn make_room(&mut self, overhead: u64) -> Result<(), Failure> {
        let fit = self.fit();
        let (Some(comfortable), Some(most)) = (fit.comfortable(), fit.most()) else {
            return Ok(());
        };
        if overhead + self.history.tokens() <= comfortable {
            return Ok(());
        }
        let fixed = overhead
            + self
                .history
                .messages()
                .get(self.history.task_at)
                .map_or(0, message_tokens);
        if fixed <= most {
            let room = comfortable.saturating_sub(fixed).max((most - fixed) / 2);
            if overhead + self.history.tokens() > fixed + room {
                self.compact(room).await;
                self.budget.check()?;
            }
        }
        if overhead + self.history.tokens() <= most {
            return Ok(());
        }
        let window = fit.window.unwrap_or(most);
        let message = format!(
            "the task and the tools need about {} tokens, too many for a context window of {window}; \
             send less, or use a model with a larger one (--context-window)",
            fixed.saturating_mul(window) / most.max(1)
        );
        Err(Failure::new(Code::ContextOverflow, message))
    }

    /// Brings everything but the task well within `room` tokens.
    async fn compact(&mut self, room: u64) {
        let began = Instant::now();
        let (messages, task_at) = (self.history.messages(), self.history.task_at);
        let (replaced, result_chars) = plan(messages, task_at, room);
        let mut compaction = Compaction {
            result_chars,
            ..Compaction::default()
        };
        if (0..replaced).any(|at| at != task_at) {
            let (older, limit) = (&messages[..replaced], room / 6);
            let (gist, usage) = self.gist(older, limit).await;
            let gist = gist.unwrap_or_else(|cause| {
                self.events.warn(format!(
                    "could not summarise, so the oldest results are dropped: {cause}"
                ));
                without_results(older, limit)
            });
            (compaction.replaced, compaction.usage) = (replaced, usage);
            compaction.summary = self.summary(&gist, limit);
        }
        self.budget.spend(0, compaction.usage);
        self.record(&Event::Compaction(Compaction {
            seconds: began.elapsed().as_secs_f64(),
            ..compaction
        }));
    }

    /// The model's account of `older`, in at most `limit` tokens, and what asking cost.
    async fn gist(&self, older: &[Message], limit: u64) -> (Result<String, Failure>, Usage) {
        let room = self.fit().comfortable().unwrap_or(u64::MAX) / 4 * 3;
        let prompt = format!(
            "{}\n\n{SUMMARISE}",
            within(older.iter().map(as_line).collect(), room)
        );
        let guess = Usage {
            input_tokens: tokens(&prompt),
            estimated: true,
            ..Usage::default()
        };
        let request = Request {
            system: "You write short, exact summaries.",
            messages: &[Message::User(prompt)],
            tools: &[],
            schema: None,
        };
        self.events.emit(&Event::Request);
        let answered = self
            .agent
            .brain
            .model
            .reply(request, &self.events.without_text())
            .await;
        let usage = answered
            .as_ref()
            .map_or(Usage::default(), |reply| reply.usage.unwrap_or(guess));
        let gist = answered.and_then(|reply| match reply.text.trim() {
            "" => Err(Failure::new(Code::BadReply, "the summary was empty")),
            _ => Ok(within(vec![reply.text], limit)),
        });
        (gist, usage)
    }

    /// What stands in for the older steps: `gist`, and at most `limit` tokens more.
    fn summary(&self, gist: &str, limit: u64) -> String {
        let mut text = format!("[Summary of the earlier part of this conversation]\n{gist}");
        // A weak model's summary loses facts, and the user's own words are the likeliest to matter.
        if let [earlier @ .., _] = self.history.tasks.as_slice()
            && !earlier.is_empty()
        {
            text += &format!(
                "\n[What the user said earlier]\n{}",
                within(earlier.to_vec(), limit)
            );
        }
        text + "\n[End of summary]"
    }
}

impl Agent {
    /// Summarises all but the latest steps, near the window or not. A failure changes nothing.
    pub(crate) async fn compact(
        &self,
        history: &mut History,
        events: &Events,
    ) -> Result<Usage, Failure> {
        let room = history
            .tokens()
            .max(3000)
            .min(self.brain.fit().comfortable().unwrap_or(u64::MAX));
        let mut run = Run::new(self, history, events);
        let (began, replaced) = (
            Instant::now(),
            run.history.messages().len().saturating_sub(1),
        );
        let older = &run.history.messages()[..replaced];
        let (gist, usage) = run.gist(older, room / 6).await;
        let summary = run.summary(&gist?, room / 6);
        run.record(&Event::Compaction(Compaction {
            replaced,
            summary,
            result_chars: None,
            usage,
            seconds: began.elapsed().as_secs_f64(),
        }));
        Ok(usage)
    }
}

/// What is kept of `older` when there is no summary.
fn without_results(older: &[Message], limit: u64) -> String {
    let steps = older
        .iter()
        .filter(|message| !matches!(message, Message::Tool(_)));
    format!(
        "(The results of these steps were dropped.)\n{}",
        within(steps.map(as_line).collect(), limit)
    )
}

/// How many messages make way, and to what length the results of the rest must be cut.
fn plan(messages: &[Message], task_at: usize, room: u64) -> (usize, Option<usize>) {
    let (mut start, mut size) = (messages.len(), 0);
    for (at, message) in messages.iter().enumerate().rev() {
        size += if at == task_at {
            0
        } else {
            message_tokens(message)
        };
        // A reply and its results stay or go together, and the latest stay if they can.
        if !matches!(message, Message::Tool(_)) {
            if size > room / 3 && start < messages.len() {
                break;
            }
            start = at;
        }
    }
    let fits_at = |chars: usize| {
        let kept = messages
            .iter()
            .enumerate()
            .skip(start)
            .filter(|(at, _)| *at != task_at);
        kept.map(|(_, message)| message_tokens(message) - cut_off(message, chars))
            .sum::<u64>()
            <= room * 2 / 3
    };
    if fits_at(usize::MAX) {
        return (start, None);
    }
    let lengths = std::iter::successors(Some(room as usize * 4), |chars| Some(chars * 4 / 5));
    match lengths
        .take_while(|chars| *chars >= LEAST_RESULT_CHARS)
        .find(|chars| fits_at(*chars))
    {
        Some(chars) => (start, Some(chars)),
        None => (messages.len(), None),
    }
}

/// The tokens that a result loses when it is cut to `chars`.
fn cut_off(message: &Message, chars: usize) -> u64 {
    match message {
        Message::Tool(result) => {
            tokens(&result.output).saturating_sub(tokens(head(&result.output, chars)))
        }
        _ => 0,
    }
}

fn as_line(message: &Message) -> String {
    match message {
        Message::User(text) => format!("User: {text}"),
        Message::Images(_) => String::new(),
        Message::Tool(result) => format!("Result of {}: {}", result.name, result.output),
        Message::Assistant(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| format!(" (called {} with {})", call.name, call.arguments));
            format!("Assistant: {}{}", reply.text, calls.collect::<String>())
        }
    }
}

/// `lines` in about `limit` tokens. The longest are shortened first; if they are too many even
/// so, those in the middle go.
fn within(mut lines: Vec<String>, limit: u64) -> String {
    const LEAST_LINE_TOKENS: u64 = 24;
    let most_lines = usize::try_from(limit / LEAST_LINE_TOKENS)
        .unwrap_or(usize::MAX)
        .max(2);
    if lines.len() > most_lines && lines.iter().map(|line| tokens(line)).sum::<u64>() > limit {
        lines.splice(
            most_lines / 2..lines.len() - most_lines / 2,
            ["…".to_owned()],
        );
    }
    let mut by_size: Vec<(u64, &mut String)> =
        lines.iter_mut().map(|line| (tokens(line), line)).collect();
    by_size.sort_by_key(|(size, _)| *size);
    let (mut left, count) = (limit, by_size.len() as u64);
    for (done, (size, line)) in (0..).zip(by_size) {
        let share = left / (count - done);
        if size > share {
            *line = format!(
                "{}…",
                head(line, (line.chars().count() as u64 * share / size) as usize)
            );
        }
        left -= size.min(share);
    }
    lines.join("\n")
}
