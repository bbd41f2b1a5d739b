//! Parsing a page piece by piece, so that a pathological one can be given up early.

use std::cell::Cell;
use std::time::Instant;

use dom_query::{Document, NodeId};
use html5ever::ParseOpts;
use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::Tracer;

const PIECE_BYTES: usize = 2048;

/// The parser searches its open elements at almost every tag, so deep nesting takes quadratic time.
const MAX_OPEN: usize = 2000;

/// Misnested formatting is copied into each later paragraph, so a small page can reach this.
const MAX_NODES: usize = 2_000_000;

/// The tree of `source`, or that of its beginning and why the rest is missing.
pub(super) fn parse(source: &str, deadline: Instant) -> (Document, Option<&'static str>) {
    let mut options = ParseOpts::default();
    // No script runs, so what `noscript` holds is part of the page.
    options.tree_builder.scripting_enabled = false;
    let mut parser = html5ever::parse_document(Document::default(), options);
    let (mut rest, mut cut) = (source, None);
    while !rest.is_empty() && cut.is_none() {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        parser.process(piece.into());

        let (builder, open) = (&parser.tokenizer.sink, Count::default());
        builder.trace_handles(&open);
        builder.sink.errors.borrow_mut().clear();
        if open.0.get() > MAX_OPEN {
            cut = Some("it is nested too deeply");
        } else if builder.sink.tree.len() > MAX_NODES {
            cut = Some("it has too many elements");
        } else if Instant::now() > deadline {
            cut = Some("it takes too long to convert");
        }
    }
    (parser.finish(), cut.filter(|_| !rest.is_empty()))
}

/// Counts the parser's open elements, which it shows only to a `Tracer`.
#[derive(Default)]
struct Count(Cell<usize>);

impl Tracer for Count {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.0.update(|count| count + 1);
    }
}
