//! The context window: how much a model can take in one request.
//!
//! We have no tokenizer, so sizes are our own estimates, scaled by what the endpoint last counted.

use crate::tool::page::PAGE_CHARS;

/// The share of the window at which a history is compacted, which leaves room for the reply.
const COMPACT_AT: f64 = 0.8;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ContextWindow {
    /// Its size as the endpoint counts, if that is known.
    pub tokens: Option<u64>,
    /// `--max-tokens`, which endpoints count against the window.
    pub reserved: u64,
    /// A replay sends nothing, so its window only sizes results and tools as they were recorded.
    pub never_full: bool,
    /// The endpoint's tokens for each one of ours, once it has counted a request.
    ratio: Option<f64>,
}

impl ContextWindow {
    /// This window, corrected by what one conversation has `learnt` from the endpoint.
    pub(super) fn corrected(mut self, learnt: Self) -> Self {
        self.narrow(learnt.tokens);
        self.ratio = learnt.ratio;
        self
    }

    pub(crate) fn narrow(&mut self, tokens: Option<u64>) {
        self.tokens = tokens.into_iter().chain(self.tokens).min();
    }

    /// Ollama cuts a long prompt without an error, so a small count must not lower our estimates.
    pub(super) fn calibrate(&mut self, estimate: u64, counted: u64) {
        self.ratio = Some((counted as f64 / estimate.max(1) as f64).clamp(1.0, 4.0));
    }

    fn ratio(&self) -> f64 {
        self.ratio.unwrap_or(1.0)
    }

    /// An `estimate` of ours in the endpoint's tokens.
    pub(super) fn as_counted(&self, estimate: u64) -> u64 {
        (estimate as f64 * self.ratio()) as u64
    }

    /// The largest request that can be answered, in our tokens.
    pub(super) fn hard_limit(&self) -> Option<u64> {
        let tokens = self.tokens.filter(|_| !self.never_full)?;
        Some(((tokens - self.reserved.min(tokens / 2)) as f64 / self.ratio()) as u64)
    }

    /// The largest request that is sent without compacting first, in our tokens.
    pub(super) fn soft_limit(&self) -> Option<u64> {
        Some((self.hard_limit()? as f64 * COMPACT_AT) as u64)
    }

    /// A size of window that explains why a request of `estimate` tokens was rejected as too long.
    pub(super) fn too_small_for(&self, estimate: u64) -> Option<u64> {
        if self.hard_limit().is_some_and(|limit| limit < estimate) {
            return self.tokens;
        }
        Some(((estimate as f64 * self.ratio() * COMPACT_AT) as u64).saturating_add(self.reserved))
    }

    /// The most characters in a result. Chinese, at a token a character, then fills half the window.
    pub(super) fn page_chars(&self) -> usize {
        self.tokens.map_or(PAGE_CHARS, |tokens| {
            (tokens / 2).clamp(1000, PAGE_CHARS as u64) as usize
        })
    }

    /// The most bytes of tool schemas to send on every step: a sixteenth of the window, at four
    /// bytes a token.
    pub(super) fn schema_bytes(&self) -> usize {
        self.tokens
            .map_or(32_000, |tokens| (tokens / 4).clamp(1500, 64_000) as usize)
    }
}
