//! Bytes to text or an image, in the same way for files, standard input and the web.

pub(crate) mod child;
mod docx;
pub(crate) mod escapes;
pub(crate) mod html;
mod notebook;
mod office;
mod pdf;
mod pptx;
pub(crate) mod sheet;

use anyhow::{Context, bail};

use self::child::Conversion;
use crate::image::Image;

/// How much of a file shows its kind.
pub(crate) const SNIFF_BYTES: usize = 1024;

/// What is not plain text, going by the bytes. Names and labels are too often wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Pdf,
    /// `.docx`, `.xlsx` and `.pptx` are ZIP archives.
    Zip,
    /// `.doc`, `.xls` and `.ppt`, and the newer ones if they have a password.
    OldOffice,
    Image,
}

impl Kind {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let start = bytes.get(..SNIFF_BYTES).unwrap_or(bytes);
        let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
        if text.trim_ascii_start().starts_with(b"%PDF-") {
            Some(Self::Pdf)
        } else if start.starts_with(b"PK\x03\x04") {
            Some(Self::Zip)
        } else if start.starts_with(b"\xD0\xCF\x11\xE0") {
            Some(Self::OldOffice)
        } else {
            // Every image has a zero in its header, unlike a text that begins with "GIF8".
            (imagesize::image_type(start).is_ok() && start.contains(&0)).then_some(Self::Image)
        }
    }
}

/// What a model is given of a document.
pub(crate) enum Content {
    Text(String),
    Image(Image),
}

/// The content of a document, a notebook or an image. `None` for anything else, such as plain text.
pub(crate) async fn read(name: &str, bytes: &[u8]) -> anyhow::Result<Option<Content>> {
    match Kind::of(bytes) {
        Some(kind) => read_as(kind, name, bytes).await.map(Some),
        None => Ok(notebook::to_text(bytes).map(Content::Text)),
    }
}

pub(crate) async fn read_as(kind: Kind, name: &str, bytes: &[u8]) -> anyhow::Result<Content> {
    Ok(match kind {
        Kind::Pdf => Content::Text(child::convert(Conversion::Pdf, bytes).await?),
        Kind::Zip => Content::Text(child::convert(Conversion::Office, bytes).await?),
        Kind::OldOffice => bail!(OLD_OFFICE),
        Kind::Image => Content::Image(
            Image::new(name, bytes)
                .context("it is a damaged image, or not a PNG, JPEG, GIF or WebP")?,
        ),
    })
}

pub(crate) const OLD_OFFICE: &str = "it is in an old Office format, or has a password; \
    save it as .docx, .xlsx or .pptx, without one";

pub(crate) fn is_notebook(bytes: &[u8]) -> bool {
    notebook::to_text(bytes).is_some()
}
