//! Listing and searching folders, as `.gitignore` shows them.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use ignore::{DirEntry, WalkBuilder};
use regex::Regex;

use super::call::Call;
use crate::encoding::decode;
use crate::text::{brief, counted, fits, head, nearest};
use crate::undo::disk;

const MAX_LISTED: usize = 50_000;
/// A listing goes into subfolders for as long as it stays this short.
const OVERVIEW: usize = 200;
const MAX_MATCHES: usize = 10_000;
const MAX_LINE_CHARS: usize = 300;

pub(super) fn list(call: &Call) -> anyhow::Result<String> {
    let start = existing(call)?;
    if !start.is_dir() {
        return Ok(call.folder.relative(&start));
    }
    let children = |folder: &Path| walk(call, folder, Some(1)).filter(|entry| entry.depth() > 0);
    let mut top = children(&start);
    let mut entries: Vec<_> = top.by_ref().take(MAX_LISTED).collect();
    let unlisted = top.count();
    // Breadth first, so that one deep folder cannot crowd out its neighbours.
    let mut folders: VecDeque<_> = entries.iter().filter(|e| is_dir(e)).cloned().collect();
    let mut closed = 0;
    while entries.len() < OVERVIEW
        && let Some(folder) = folders.pop_front()
    {
        let room = OVERVIEW - entries.len();
        let inside: Vec<_> = children(folder.path()).take(room + 1).collect();
        if inside.len() > room {
            closed += 1;
        } else {
            folders.extend(inside.iter().filter(|entry| is_dir(entry)).cloned());
            entries.extend(inside);
        }
    }
    closed += folders.len();
    entries.sort_by(|a, b| a.path().cmp(b.path()));
    let mut lines: Vec<_> = entries.iter().map(|entry| shown(call, entry)).collect();
    if lines.is_empty() {
        lines.push("No files here, apart from any that are ignored or private.".into());
    }
    if unlisted > 0 {
        let note = format!("[And {unlisted} more. At most {MAX_LISTED} are listed.]");
        lines.push(note);
    }
    if closed > 0 {
        let folders = counted(closed, "folder");
        let note = format!("[{folders} not opened. To see inside one, give it as path.]");
        lines.push(note);
    }
    Ok(lines.join("\n"))
}

pub(super) fn search(call: &Call) -> anyhow::Result<String> {
    let start = existing(call)?;
    let (pattern, remark) = compile(call.text("pattern"))?;
    let (mut lines, mut skipped) = (Vec::new(), Vec::new());
    // Links are not followed: what they lead to is either searched anyway or out of bounds.
    let is_file = |entry: &DirEntry| entry.file_type().is_some_and(|kind| kind.is_file());
    for file in walk(call, &start, None).filter(is_file) {
        let name = call.folder.relative(file.path());
        let text =
            match disk::read(file.path()).and_then(|bytes| decode(&bytes.unwrap_or_default())) {
                Ok(text) => text,
                Err(why) if file.depth() == 0 => {
                    return Err(why.context(format!("cannot search {name}")));
                }
                Err(_) => {
                    skipped.push(name);
                    continue;
                }
            };
        let matches = text.lines().zip(1..).filter_map(|(line, number)| {
            let at = pattern.find(line)?.start();
            Some(format!("{name}:{number}: {}", excerpt(line, at)))
        });
        lines.extend(matches.take(MAX_MATCHES + 1 - lines.len()));
        if lines.len() > MAX_MATCHES {
            lines.pop();
            lines.push(format!(
                "[Only the first {MAX_MATCHES} matches are shown. Narrow the pattern or the path.]"
            ));
            break;
        }
    }
    if lines.is_empty() {
        lines.push("No matches.".into());
    }
    if let Some(example) = skipped.first() {
        let files = counted(skipped.len(), "file");
        lines.push(format!(
            "[Not searched: {files} too large, unreadable or not UTF-8 text, such as {example}.]"
        ));
    }
    lines.extend(remark.map(str::to_owned));
    Ok(lines.join("\n"))
}

/// Says that the call's path does not exist, and what may have been meant.
pub(super) fn missing(call: &Call) -> anyhow::Error {
    const NAMES_SHOWN: usize = 8;
    let name = call.text("path");
    let first = name.split('/').next().unwrap_or_default();
    let domains = [".com", ".org", ".net", ".io", ".cn", ".gov", ".edu"];
    if first.starts_with("www.") || domains.iter().any(|it| first.ends_with(it)) {
        return anyhow!("{name} does not exist. If it is a URL, call fetch with it as url");
    }
    if let Some(similar) = similar(call) {
        return anyhow!("{name} does not exist.{similar}");
    }
    let top = walk(call, call.folder.root(), Some(1)).filter(|entry| entry.depth() > 0);
    let top = top.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut names: Vec<_> = top
        .take(NAMES_SHOWN + 1)
        .map(|entry| brief(&shown(call, &entry), 60))
        .collect();
    if let Some(more) = names.get_mut(NAMES_SHOWN) {
        *more = "and more; call list_files".into();
    }
    match names.join(", ").as_str() {
        "" => anyhow!("{name} does not exist. The working folder has no visible files"),
        names => anyhow!("{name} does not exist. The working folder holds: {names}"),
    }
}

/// A sentence that names the existing path most like the call's, if there is one.
pub(super) fn similar(call: &Call) -> Option<String> {
    const FILES_COMPARED: usize = 5000;
    let name = call.text("path");
    let wanted = call.folder.root().join(name);
    let file_name = |path: &Path| Some(path.file_name()?.to_str()?.to_owned());
    // The folder that the path names comes first, so that it wins among files of one name.
    let parent = wanted.parent().and_then(Path::to_str);
    let parent = parent.and_then(|parent| call.folder.readable(parent).ok());
    let near = parent.iter().flat_map(|parent| walk(call, parent, Some(1)));
    let known: Vec<_> = near
        .chain(walk(call, call.folder.root(), None))
        .filter(|entry| entry.depth() > 0)
        .take(FILES_COMPARED)
        .filter_map(|entry| Some((file_name(entry.path())?, entry.into_path())))
        .collect();
    let names = known.iter().map(|(name, _)| name.as_str());
    let best = nearest(&file_name(&wanted)?, names)?;
    let (_, path) = known.iter().find(|(name, _)| name == best)?;
    Some(format!(" Did you mean {}?", call.folder.relative(path)))
}

fn existing(call: &Call) -> anyhow::Result<PathBuf> {
    let path = call.folder.readable(call.text("path"))?;
    ensure!(path.exists(), missing(call));
    if path.is_dir() {
        // The walk would pass over a folder that cannot be opened as if it were empty.
        path.read_dir()
            .map_err(|why| anyhow!("cannot open {}: {why}", call.text("path")))?;
    }
    Ok(path)
}

/// `start` and what is under it, by name.
fn walk<'a>(
    call: &'a Call,
    start: &Path,
    depth: Option<usize>,
) -> impl Iterator<Item = DirEntry> + use<'a> {
    let folder = call.folder.clone();
    // Inside a repository, `require_git` keeps a `.gitignore` above its root from applying.
    // Outside one, it would turn off every `.gitignore`.
    let root = folder.root();
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    WalkBuilder::new(start)
        .hidden(false)
        .git_global(false)
        .require_git(in_repository)
        .max_depth(depth)
        .sort_by_file_name(OsStr::cmp)
        .filter_entry(move |entry| entry.file_name() != ".git" && !folder.is_private(entry.path()))
        .build()
        .take_while(|_| !call.caller.is_closed())
        .flatten()
}

fn shown(call: &Call, entry: &DirEntry) -> String {
    call.folder.relative(entry.path()) + if is_dir(entry) { "/" } else { "" }
}

fn is_dir(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// The pattern, and a remark if it had to be taken as plain text, as `main(` must.
fn compile(pattern: &str) -> anyhow::Result<(Regex, Option<&'static str>)> {
    ensure!(
        !pattern.is_empty(),
        "pattern is empty; to see the files, call list_files"
    );
    ensure!(
        pattern.len() <= 10_000,
        "pattern is longer than 10,000 bytes"
    );
    if let Ok(regex) = Regex::new(pattern) {
        return Ok((regex, None));
    }
    let remark = "[The pattern is not a valid regex, so it was searched for as plain text.]";
    Ok((Regex::new(&regex::escape(pattern))?, Some(remark)))
}

/// The part of a line around byte `at`; a minified file is one huge line.
fn excerpt(line: &str, at: usize) -> String {
    if fits(line, MAX_LINE_CHARS) {
        return line.to_owned();
    }
    let from = line.floor_char_boundary(at.saturating_sub(100));
    let part = head(&line[from..], MAX_LINE_CHARS);
    let mark = |cut| if cut { "…" } else { "" };
    [mark(from > 0), part, mark(from + part.len() < line.len())].concat()
}
