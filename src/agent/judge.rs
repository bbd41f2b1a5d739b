//! Deciding whether a reply can be used, and recording it with that verdict.

use super::request::Prompt;
use super::run::Run;
use super::schema::Schema;
use crate::event::Event;
use crate::failure::{Code, Failure};
use crate::message::Reply;

pub(super) enum Verdict {
    /// Calls to run, or an answer.
    Usable,
    /// Empty, not in the protocol's form, or an answer that breaks the user's schema.
    Unusable(Fault),
    /// Stopped at the limit on its length. Asking again would only hit that limit again.
    CutOff,
}

pub(super) struct Fault {
    code: Code,
    /// What the model is told.
    pub correction: String,
}

/// Decodes `reply` in place, since a text protocol carries its calls in the text, and judges it.
/// It depends on its arguments alone.
///
/// A call with a wrong name or broken arguments is still usable: the toolbox answers that one call
/// with an error, and the others of the reply run.
pub(super) fn judge(reply: &mut Reply, prompt: &Prompt, schema: Option<&Schema>) -> Verdict {
    let decoded = prompt.protocol.decode(reply, &prompt.tools.specs());
    reply.rejected = decoded.is_err();
    if reply.cut {
        // Half of a call could look whole, and write half of a file.
        reply.calls.clear();
        return Verdict::CutOff;
    }
    let unusable = |code, correction| Verdict::Unusable(Fault { code, correction });
    if let Err(correction) = decoded {
        return unusable(Code::BadReply, correction);
    }
    let schema = schema.filter(|_| reply.calls.is_empty());
    match schema.map(|schema| schema.read(&reply.text)) {
        Some(Err(correction)) => unusable(Code::Schema, correction),
        _ => Verdict::Usable,
    }
}

impl Run<'_> {
    /// Adds the reply to the history, with its correction if it has one.
    pub(super) fn record_reply(
        &mut self,
        mut reply: Reply,
        verdict: &Verdict,
        prompt: &Prompt,
        seconds: f64,
    ) {
        // A text protocol's words could not be shown as they arrived, amid its markup.
        if !prompt.protocol.streams() && !reply.rejected && !reply.text.is_empty() {
            self.events.text(&reply.text);
        }
        self.history.give_ids(&mut reply.calls);
        let correction = match verdict {
            Verdict::Unusable(fault) => Some(fault.correction.clone()),
            Verdict::Usable | Verdict::CutOff => None,
        };
        self.record(&Event::Reply {
            reply,
            correction,
            seconds,
        });
    }
}

impl Fault {
    pub fn failure(&self, corrections: u32) -> Failure {
        let last = self.correction.lines().next().unwrap_or_default();
        let message = format!(
            "no usable reply after {corrections} corrections; try another model or --protocol. The last was: {last}"
        );
        Failure::new(self.code, message)
    }
}

pub(super) fn cut_off() -> Failure {
    let message =
        "the reply was cut at the limit on its length; raise --max-tokens, or ask for less";
    Failure::new(Code::Length, message)
}
