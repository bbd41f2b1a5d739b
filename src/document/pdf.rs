//! The text of a PDF, page by page.
//!
//! The library trusts its input. A panic in it costs one page, but it would also follow a cycle
//! until the stack overflows, and inflate a stream until memory runs out: those are looked for first.

use std::io::{self, Read};
use std::iter::successors;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::Instant;

use anyhow::{anyhow, ensure};
use flate2::read::ZlibDecoder;
use pdf_extract::content::Content;
use pdf_extract::{
    Dictionary, Document, LoadOptions, Object, ObjectId, PlainTextOutput, output_doc_page,
};
use regex::Regex;

/// A page tree or a nest of XObjects (reusable drawings) that is deeper is taken for a cycle.
const MAX_DEPTH: usize = 32;

const MAX_STREAM_BYTES: u64 = 16 << 20;

/// The row of dots before a page number, which is most of a table of contents.
static DOT_LEADER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?: ?\.){6,} ?").expect("the pattern is valid"));

pub(super) fn to_text(bytes: &[u8], deadline: Instant) -> anyhow::Result<String> {
    let options = LoadOptions::with_filter(without_large_streams);
    let pdf = Document::load_mem_with_options(bytes, options)
        .map_err(|error| anyhow!("it is a damaged PDF ({error})"))?;
    ensure!(!pdf.is_encrypted(), "it is a PDF that needs a password");
    let (mut parts, mut has_text) = (Vec::new(), false);
    for (number, id) in pdf.get_pages() {
        if Instant::now() > deadline {
            let note = format!("[Only the pages before {number}: the rest take too long.]");
            parts.insert(0, note);
            break;
        }
        let is_safe = is_acyclic(&pdf, id, deadline) == Some(true);
        let text = is_safe.then(|| page_text(&pdf, number)).flatten();
        has_text |= text.is_some();
        parts.push(match text {
            Some(text) => format!("[Page {number}]\n{text}"),
            None => format!("[Page {number} has no text that can be read]"),
        });
    }
    ensure!(
        has_text,
        "it is a PDF with no text that can be read; it may be a scan"
    );
    Ok(parts.join("\n\n"))
}

fn page_text(pdf: &Document, number: u32) -> Option<String> {
    let laid_out = || {
        let mut text = String::new();
        output_doc_page(pdf, &mut PlainTextOutput::new(&mut text), number).ok()?;
        Some(text)
    };
    // The second extractor ignores layout, but reads fonts that the first cannot, Chinese among them.
    let in_stream_order = || pdf.extract_text(&[number]).ok();
    let attempt = |read: &dyn Fn() -> Option<String>| catch_unwind(AssertUnwindSafe(read)).ok()?;
    let text = attempt(&laid_out).or_else(|| attempt(&in_stream_order))?;
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let text = lines.collect::<Vec<_>>().join("\n");
    Some(DOT_LEADER.replace_all(&text, " … ").into_owned()).filter(|text| !text.is_empty())
}

/// Empties pictures, which would be parsed as if they were text, and oversized streams.
fn without_large_streams(id: ObjectId, object: &mut Object) -> Option<(ObjectId, Object)> {
    if let Ok(stream) = object.as_stream_mut() {
        let subtype = stream.dict.get(b"Subtype").and_then(Object::as_name);
        if subtype.is_ok_and(|name| name == b"Image") || is_oversized(&stream.content) {
            stream.set_plain_content(b" ".to_vec());
        }
    }
    Some((id, object.clone()))
}

fn is_oversized(compressed: &[u8]) -> bool {
    let mut inflated = ZlibDecoder::new(compressed).take(MAX_STREAM_BYTES);
    io::copy(&mut inflated, &mut io::sink()).is_ok_and(|bytes| bytes == MAX_STREAM_BYTES)
}

/// Whether neither the ancestors of a page nor the XObjects that it draws form a cycle.
fn is_acyclic(pdf: &Document, page: ObjectId, deadline: Instant) -> Option<bool> {
    let ancestry = successors(pdf.get_dictionary(page).ok(), |node| {
        child(pdf, node, b"Parent")
    });
    let ancestry: Vec<_> = ancestry.take(MAX_DEPTH).collect();
    let mut resources = ancestry
        .iter()
        .filter_map(|node| child(pdf, node, b"Resources"));
    let content = pdf.get_page_content(page).ok()?;
    let ends = |resources| xobjects_end(pdf, &content, resources, MAX_DEPTH, deadline);
    Some(ancestry.len() < MAX_DEPTH && resources.next().is_none_or(ends))
}

fn xobjects_end(
    pdf: &Document,
    content: &[u8],
    resources: &Dictionary,
    depth: usize,
    deadline: Instant,
) -> bool {
    let Some(drawings) = child(pdf, resources, b"XObject") else {
        return true;
    };
    let operations = Content::decode(content).map_or(Vec::new(), |content| content.operations);
    let mut drawn = operations
        .iter()
        .filter(|operation| operation.operator == "Do")
        .filter_map(|operation| operation.operands.first()?.as_name().ok())
        .filter_map(|name| drawings.get_deref(name, pdf).ok()?.as_stream().ok());
    drawn.all(|drawing| {
        let content = drawing.decompressed_content();
        let content = content.as_ref().unwrap_or(&drawing.content);
        let resources = child(pdf, &drawing.dict, b"Resources").unwrap_or(resources);
        depth > 0
            && Instant::now() < deadline
            && xobjects_end(pdf, content, resources, depth - 1, deadline)
    })
}

fn child<'a>(pdf: &'a Document, outer: &'a Dictionary, key: &[u8]) -> Option<&'a Dictionary> {
    outer.get_deref(key, pdf).ok()?.as_dict().ok()
}
