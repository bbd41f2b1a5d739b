//! Records of what the file tools replaced, and putting it back.

pub(crate) mod disk;
mod journal;
mod record;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};

pub(crate) use self::journal::Journal;
use self::record::{Change, Record};
use crate::home::{Home, digest};
use crate::permission::paths::Folder;

/// What an undo did. All three are empty if the files were already as before the task.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Undone {
    pub restored: Vec<String>,
    pub removed: Vec<String>,
    /// Each as "path: why".
    pub left: Vec<String>,
}

/// Undoes the latest task not yet undone: of `session` wherever it ran, or else in `folder`.
///
/// A task with a file left over stays the latest, so that trying again never takes back an
/// earlier one by surprise.
pub(crate) fn undo(home: &Home, folder: &Folder, session: Option<&str>) -> anyhow::Result<Undone> {
    let here = folder.root().to_string_lossy();
    for record in Record::all(home)? {
        let unreadable = || format!("cannot use the undo record {}", record.path().display());
        let Some(header) = record.header() else {
            continue;
        };
        header.check_version().with_context(unreadable)?;
        let wanted = match session {
            Some(_) => header.session.as_deref() == session,
            None => header.folder == here,
        };
        if !wanted {
            continue;
        }
        let Some(mut log) = record.open().with_context(unreadable)? else {
            continue;
        };
        let changes = log.changes().with_context(unreadable)?;
        if changes.is_empty() {
            continue;
        }
        let there = (header.folder != here).then(|| Folder::new(Path::new(&header.folder), home));
        let there = there.transpose()?;
        let undone = revert(&record, &changes, there.as_ref().unwrap_or(folder));
        if undone.left.is_empty() {
            record.remove()?;
        }
        return Ok(undone);
    }
    match session {
        Some(session) => bail!("session {session} has no changes left to undo"),
        None => bail!("there are no changes left to undo in {here}"),
    }
}

pub(crate) fn forget_session(home: &Home, session: &str) -> anyhow::Result<()> {
    forget(home, |record| {
        let header = record.header();
        header.is_some_and(|header| header.session.as_deref() == Some(session))
    })
}

pub(crate) fn forget_older_than(home: &Home, cutoff: SystemTime) -> anyhow::Result<()> {
    forget(home, |record| {
        record.changed().is_some_and(|changed| changed < cutoff)
    })
}

fn forget(home: &Home, unwanted: impl Fn(&Record) -> bool) -> anyhow::Result<()> {
    let records = Record::all(home)?;
    let mut unwanted = records.iter().filter(|record| unwanted(record));
    unwanted.try_for_each(Record::remove)
}

/// Every step can be repeated, so an undo that is killed is finished by the next.
fn revert(record: &Record, changes: &[Change], folder: &Folder) -> Undone {
    let mut by_path = BTreeMap::<&str, Vec<&Change>>::new();
    for change in changes {
        by_path.entry(&change.path).or_default().push(change);
    }
    let mut undone = Undone::default();
    for (name, changes) in by_path {
        let original = changes.first().and_then(|first| first.before.as_deref());
        if let Err(why) = revert_file(record, folder, name, &changes, original, &mut undone) {
            let copy = original.map_or(String::new(), |digest| {
                let copy = record.content(digest);
                format!("; its content before the run is in {}", copy.display())
            });
            undone.left.push(format!("{name}: {why:#}{copy}"));
        }
    }
    for name in changes.iter().rev().flat_map(|change| &change.folders) {
        // This fails, as it should, on a folder that is not empty.
        _ = locate(folder, name).map(fs::remove_dir);
    }
    undone
}

fn revert_file(
    record: &Record,
    folder: &Folder,
    name: &str,
    changes: &[&Change],
    original: Option<&str>,
    undone: &mut Undone,
) -> anyhow::Result<()> {
    let path = locate(folder, name)?;
    _ = fs::remove_file(disk::temp_path(&path, &record.name()));
    let found = disk::read(&path)?.as_deref().map(digest);
    let now = found.as_deref();
    if now == original {
        return Ok(());
    }
    let earlier = rewind(now, changes);
    if earlier == now {
        let how = if now.is_some() { "changed" } else { "removed" };
        bail!("it was {how} since the run wrote it");
    }
    if let Some(wanted) = earlier {
        let content = fs::read(record.content(wanted)).context("its copy cannot be read")?;
        ensure!(digest(&content) == wanted, "its copy is damaged");
        disk::replace(&path, &content, &record.name())?;
    } else {
        fs::remove_file(&path)?;
    }
    ensure!(
        earlier == original,
        "something else changed it during the run, so it was put back only as far as that change"
    );
    match earlier {
        Some(_) => undone.restored.push(name.to_owned()),
        None => undone.removed.push(name.to_owned()),
    }
    Ok(())
}

/// The digest that a file had before `changes`, given that it has `now`. If something else
/// changed the file in between, this goes back only as far as that change.
fn rewind<'a>(mut now: Option<&'a str>, changes: &[&'a Change]) -> Option<&'a str> {
    for change in changes.iter().rev() {
        // Finding `before` means that this write was recorded but never happened.
        if now != Some(&change.after) && now != change.before.as_deref() {
            break;
        }
        now = change.before.as_deref();
    }
    now
}

/// Paths are recorded with their links resolved, so one that now has a link is another file.
fn locate(folder: &Folder, name: &str) -> anyhow::Result<PathBuf> {
    let path = folder.writable(&format!("./{name}"))?;
    ensure!(folder.relative(&path) == name, "a link has taken its place");
    Ok(path)
}
