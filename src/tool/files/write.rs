//! `write_file` and `edit_file`.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{anyhow, bail, ensure};

use super::browse;
use super::call::Call;
use super::edit::replace;
use crate::encoding::{decode, encode_like, line_ending, to_lf};
use crate::failure::Failure;
use crate::lock::lock;
use crate::text::counted;
use crate::undo::disk;

/// A file's next content.
struct Draft {
    bytes: Vec<u8>,
    /// Whether the model wrote all of it, and so knows it.
    whole: bool,
    report: String,
}

pub(super) fn write(call: &Call) -> anyhow::Result<String> {
    let (name, content) = (call.text("path"), call.text("content"));
    let append = call.arguments["append"] == true;
    let size = counted(content.chars().count(), "character");
    let mut report = format!(
        "{} {size} to {name}.",
        if append { "Added" } else { "Wrote" }
    );
    if content.trim().is_empty() {
        report += " content was empty. If that is a mistake, call write_file with the text.";
    }
    change(call, |path, before| {
        let bytes = match before.map(|bytes| (bytes, decode(bytes))) {
            None => content.into(),
            Some((_, Err(why))) if append => return Err(why),
            Some((_, Err(_))) => {
                report += " It was not UTF-8, and now is.";
                content.into()
            }
            Some((bytes, Ok(old))) => {
                let new = match line_ending(&old) {
                    Some(ending) => to_lf(content).replace('\n', ending),
                    None => content.to_owned(),
                };
                if !append && new != old {
                    let (reads, page) = (&call.context.journal.reads, call.context.page_chars);
                    reads.check_replacement(path, bytes, &old, &new, page)?;
                }
                encode_like(bytes, &if append { old + &new } else { new })
            }
        };
        let whole = !append || before.is_none();
        Ok(Draft {
            bytes,
            whole,
            report,
        })
    })
}

pub(super) fn edit(call: &Call) -> anyhow::Result<String> {
    change(call, |_, before| {
        let Some(before) = before else {
            let similar = browse::similar(call).unwrap_or_default();
            bail!("it does not exist. To make it, call write_file with path and content.{similar}");
        };
        let (text, line) = replace(&decode(before)?, call.text("old"), call.text("new"))?;
        let remark = if text.trim().is_empty() {
            " It is now empty."
        } else {
            ""
        };
        Ok(Draft {
            bytes: encode_like(before, &text),
            whole: false,
            report: format!("Edited {} at line {line}.{remark}", call.text("path")),
        })
    })
}

/// Gives a file the content that `make` derives from its present one, and returns its report.
fn change(
    call: &Call,
    make: impl FnOnce(&Path, Option<&[u8]>) -> anyhow::Result<Draft>,
) -> anyhow::Result<String> {
    static WRITING: Mutex<()> = Mutex::new(());
    let name = call.text("path");
    ensure!(
        !name.trim().is_empty() && !name.ends_with('/'),
        "path must name a file, such as \"notes.md\"; its folders are made as needed"
    );
    let path = call.folder.writable(name)?;
    let abandoned = || call.caller.is_closed();
    // Tasks and processes that edit one file at once must each see the other's edit.
    let _tasks = lock(&WRITING);
    let _processes = disk::lock_folders(call.folder.root(), &path, abandoned);
    let attempt = || {
        ensure!(!abandoned(), "the call was abandoned");
        let before = disk::read(&path)?;
        // Renaming over a read-only file would succeed.
        let read_only = fs::metadata(&path).is_ok_and(|file| file.permissions().readonly());
        ensure!(!read_only, "it is read-only");
        let draft = make(&path, before.as_deref())?;
        disk::check_size(draft.bytes.len() as u64, "would be")?;
        let journal = &call.context.journal;
        journal.write(&call.folder, &path, before.as_deref(), &draft.bytes)?;
        match before {
            Some(before) if !draft.whole => journal.reads.edited(&path, &before, &draft.bytes),
            _ => journal.reads.saw(&path, &draft.bytes, 0..usize::MAX),
        }
        Ok(draft.report)
    };
    attempt().map_err(|why: anyhow::Error| {
        // The model cannot mend our storage, and might well answer as if the file were written.
        if let Some(failure) = why.downcast_ref::<Failure>() {
            call.context.events.halt(failure.clone());
        }
        anyhow!("{name} was not written: {why:#}")
    })
}
