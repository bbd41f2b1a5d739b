//! How each session stands and what it has spent, for listings.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::time::SystemTime;

use jiff::Timestamp;

use super::archive::Archive;
use super::log::Reader;
use super::store::{Scope, SessionPath};
use crate::event::Event;
use crate::home::Home;
use crate::message::Usage;

#[derive(Default)]
pub(crate) struct Summary {
    pub id: String,
    pub updated: Timestamp,
    pub folder: String,
    pub title: String,
    /// That of the last task, or `unfinished` if it is running or was killed.
    pub status: &'static str,
    pub usage: Usage,
    /// `None` if the price of any task is unknown.
    pub cost_usd: Option<f64>,
}

impl Summary {
    /// The sessions of `scopes`, the latest first. What cannot be read says why in its title.
    pub fn all(home: &Home, scopes: &[Scope]) -> anyhow::Result<Vec<Self>> {
        let mut all = Vec::new();
        for (place, changed) in SessionPath::all(home, scopes)? {
            let file = File::open(&place.path).map_err(anyhow::Error::from);
            all.extend(Self::of(place.id, changed, file.and_then(Self::read)));
        }
        // A task that went on after it was archived has a file again.
        let in_files: HashSet<String> = all.iter().map(|it| it.id.clone()).collect();
        for path in SessionPath::archives(home, scopes)? {
            let listed = Archive::open(&path).and_then(|archive| {
                archive.for_each(|member| {
                    let place = SessionPath::of_file(home, Scope::Batch, &member.name);
                    if let Some(place) = place.filter(|it| !in_files.contains(&it.id)) {
                        all.extend(Self::of(place.id, member.changed, Self::read(&*member.log)));
                    }
                })
            });
            if let Err(error) = listed {
                let name = path.display().to_string();
                all.extend(Self::of(name, SystemTime::UNIX_EPOCH, Err(error)));
            }
        }
        all.sort_by(|a, b| (b.updated, &b.id).cmp(&(a.updated, &a.id)));
        Ok(all)
    }

    fn of(id: String, changed: SystemTime, read: anyhow::Result<Option<Self>>) -> Option<Self> {
        let unreadable = |error| Self {
            title: format!("(unreadable: {error})"),
            status: "error",
            ..Self::default()
        };
        Some(Self {
            id,
            updated: changed.try_into().unwrap_or_default(),
            ..read.transpose()?.unwrap_or_else(unreadable)
        })
    }

    /// Only the lines that end tasks are parsed, since a listing reads every log.
    fn read(log: impl Read) -> anyhow::Result<Option<Self>> {
        let mut reader = Reader::new(log);
        let Some(header) = reader.header()? else {
            return Ok(None);
        };
        let (mut status, mut usage, mut costs) = ("unfinished", Usage::default(), Vec::new());
        for line in reader.into_lines() {
            let line = line?;
            let kind = line.strip_prefix(b"{\"type\":\"").unwrap_or_default();
            if kind.starts_with(b"start\"") || kind.starts_with(b"resume\"") {
                status = "unfinished";
            } else if kind.starts_with(b"end\"")
                && let Ok(Event::End(outcome)) = serde_json::from_slice(&line)
            {
                status = outcome.status();
                usage += outcome.usage;
                costs.extend((outcome.usage.total() > 0).then_some(outcome.cost_usd));
            }
        }
        Ok(Some(Self {
            folder: header.folder,
            title: header.title,
            status,
            usage,
            cost_usd: costs.into_iter().reduce(|a, b| Some(a? + b?)).flatten(),
            ..Self::default()
        }))
    }
}
