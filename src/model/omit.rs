//! Leaving out of a history what this endpoint cannot use: reasoning that is stale or another
//! model's, and images. The history itself keeps them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::passback::{MODEL, PHASE, has_reasoning};
use super::wire::ImageLimits;
use crate::failure::{Code, Failure};
use crate::image::Image;
use crate::message::{Message, Reply};

/// A server that runs for long forgets beyond this many, at the cost of being refused once more.
const MOST_REFUSED: usize = 100_000;

/// The reasoning and the images that an endpoint has refused, by their hashes. So one conversation's
/// refusal takes nothing from another, nor from its own later steps.
#[derive(Clone, Default)]
pub(super) struct Refused {
    hashes: HashSet<u64>,
    pub all_images: bool,
}

impl Refused {
    /// False if `messages` hold no reasoning.
    pub fn add_reasoning(&mut self, messages: &[Message]) -> bool {
        self.add(messages.iter().filter_map(|message| match message {
            Message::Assistant(reply) if has_reasoning(reply) => Some(hash(&reply.passback)),
            _ => None,
        }))
    }

    /// False if `messages` hold no image that the task can do without.
    pub fn add_images(&mut self, messages: &[Message]) -> bool {
        let optional = messages
            .iter()
            .flat_map(images)
            .filter(|(_, optional)| *optional);
        self.add(optional.map(|(image, _)| hash(&image.base64)))
    }

    fn add(&mut self, hashes: impl Iterator<Item = u64>) -> bool {
        if self.hashes.len() > MOST_REFUSED {
            self.hashes.clear();
        }
        hashes.map(|hash| self.hashes.insert(hash)).count() > 0
    }

    fn has(&self, part: &impl Hash) -> bool {
        !self.hashes.is_empty() && self.hashes.contains(&hash(part))
    }

    /// `messages` as `model` can take them. It fails on a user's image that is past `limits`.
    pub fn omit_from<'a>(
        &self,
        messages: &'a [Message],
        model: &str,
        limits: ImageLimits,
    ) -> Result<Cow<'a, [Message]>, Failure> {
        let is_stale = |reply: &Reply| {
            has_reasoning(reply)
                && (reply
                    .passback
                    .get(MODEL)
                    .is_some_and(|author| author != model)
                    || self.has(&reply.passback))
        };
        let fault = |image: &Image, optional: bool| {
            let refused = optional && (self.all_images || self.has(&image.base64));
            (limits.exceeded_by(image))
                .or_else(|| refused.then(|| "the endpoint does not take it".to_owned()))
        };
        let is_usable = |message: &Message| match message {
            Message::Assistant(reply) => !is_stale(reply),
            _ => images(message).all(|(image, optional)| fault(image, optional).is_none()),
        };
        if messages.iter().all(is_usable) {
            return Ok(messages.into());
        }
        let mut usable = Vec::with_capacity(messages.len());
        for message in messages {
            let (mut shown, mut lines) = (Vec::new(), Vec::new());
            for (image, optional) in images(message) {
                let name = &image.name;
                match fault(image, optional) {
                    None => shown.push(image.clone()),
                    Some(why) if optional => {
                        lines.push(format!("[The image {name} is not shown: {why}.]"))
                    }
                    Some(why) => {
                        let message = format!("cannot send the image {name}: {why}; scale it down");
                        return Err(Failure::new(Code::BadRequest, message));
                    }
                }
            }
            let mut message = message.clone();
            match &mut message {
                Message::Assistant(reply) if is_stale(reply) => {
                    reply.passback.retain(|key, _| key == PHASE)
                }
                Message::Tool(result) => {
                    result.images = shown;
                    result
                        .output
                        .extend(lines.iter().flat_map(|line| ["\n", line]));
                }
                Message::Images(_) => {
                    usable.extend((!shown.is_empty()).then_some(Message::Images(shown)));
                    usable.extend((!lines.is_empty()).then(|| Message::User(lines.join("\n"))));
                    continue;
                }
                _ => {}
            }
            usable.push(message);
        }
        Ok(usable.into())
    }
}

/// The images of `message`, each with whether the task can do without it.
pub(super) fn images(message: &Message) -> impl Iterator<Item = (&Image, bool)> {
    let (images, of_tool) = match message {
        Message::Images(images) => (images.as_slice(), false),
        Message::Tool(result) => (result.images.as_slice(), true),
        _ => (&[][..], false),
    };
    images
        .iter()
        .map(move |image| (image, of_tool || image.is_optional))
}

fn hash(part: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    part.hash(&mut hasher);
    hasher.finish()
}
