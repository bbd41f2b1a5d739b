//! How a session stands and what it has spent, for listings.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::log::Entry;
use crate::event::Event;
use crate::message::Usage;

pub(crate) struct Summary {
    /// That of the last task, or `unfinished` if it is running or was killed.
    pub status: &'static str,
    pub usage: Usage,
    /// `None` if the price of any task is unknown.
    pub cost_usd: Option<f64>,
}

impl Summary {
    /// Only the lines that begin and end tasks are parsed, since a listing reads every log.
    pub fn read(path: &Path) -> io::Result<Self> {
        let (mut status, mut usage, mut costs) = ("unfinished", Usage::default(), Vec::new());
        for line in BufReader::new(File::open(path)?).split(b'\n') {
            let line = line?;
            let kind = line.strip_prefix(b"{\"type\":\"").unwrap_or_default();
            if kind.starts_with(b"start\"") || kind.starts_with(b"resume\"") {
                status = "unfinished";
            } else if kind.starts_with(b"end\"")
                && let Ok(Entry {
                    event: Event::End(outcome),
                    ..
                }) = serde_json::from_slice(&line)
            {
                status = outcome.status();
                usage += outcome.usage;
                costs.extend((outcome.usage.total() > 0).then_some(outcome.cost_usd));
            }
        }
        let cost_usd = costs.into_iter().reduce(|a, b| Some(a? + b?)).flatten();
        Ok(Self {
            status,
            usage,
            cost_usd,
        })
    }
}
