//! The tasks that are still to do.
//!
//! All are checked before the first runs. They wait in a temporary file, so that a batch may be
//! larger than memory, come from a pipe, or have its file edited while it runs.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::SpooledTempFile;

use super::row::Row;
use super::source::{self, Source};
use super::template::Template;
use crate::failure::{Code, Failure};
use crate::text::brief;

/// Fewer bytes of tasks than this never touch the disk.
const IN_MEMORY: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct QueuedTask {
    pub id: String,
    pub text: String,
    pub system: Option<String>,
    pub expect: Vec<String>,
}

pub(super) struct Queue {
    spool: BufReader<SpooledTempFile>,
    /// The line number of each task to do.
    waiting: HashMap<Fingerprint, u32>,
}

/// A hash of an id, so that long ids take no more memory than short ones.
type Fingerprint = [u8; 12];

fn fingerprint(id: &str) -> Fingerprint {
    let digest = Sha256::digest(id);
    std::array::from_fn(|index| digest[index])
}

impl Queue {
    pub fn read(source: &Source, expect: &[Template], shard: Option<Shard>) -> Result<Self> {
        let template = source.template.clone().unwrap_or_default();
        let mut spool = BufWriter::new(SpooledTempFile::new(IN_MEMORY));
        let (mut waiting, mut other_shards) = (HashMap::new(), HashMap::new());
        let mut count = 0;
        let mut add = |row: &Row| {
            count += 1;
            let id = row.filled("id");
            let expect = Result::from_iter(expect.iter().map(|file| file.fill(row)));
            let task = QueuedTask {
                id: id.map_or_else(|| count.to_string(), str::to_owned),
                text: template.fill(row)?,
                system: row.filled("system").map(str::to_owned),
                expect: expect.context("--expect")?,
            };
            let key = fingerprint(&task.id);
            if let Some(first) = waiting.get(&key).or(other_shards.get(&key)) {
                let id = brief(&task.id, 80);
                bail!("the id `{id}` is also that of line {first}; give each task its own");
            }
            let line = u32::try_from(row.line)?;
            if shard.is_some_and(|shard| !shard.takes(count)) {
                other_shards.insert(key, line);
                return Ok(());
            }
            waiting.insert(key, line);
            let record = serde_json::to_string(&task)?;
            Ok(writeln!(spool, "{record}").map_err(spool_failed)?)
        };
        source::read(source, |row| {
            add(&row).with_context(|| format!("line {}", row.line))
        })?;
        ensure!(count > 0, "it holds no tasks");
        spool.rewind().map_err(spool_failed)?;
        let spool = BufReader::new(spool.into_parts().0);
        Ok(Self { spool, waiting })
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn skip(&mut self, id: &str) {
        self.waiting.remove(&fingerprint(id));
    }

    pub fn next(&mut self) -> Result<Option<QueuedTask>, Failure> {
        for record in (&mut self.spool).lines() {
            let task: QueuedTask = record
                .and_then(|record| Ok(serde_json::from_str(&record)?))
                .map_err(spool_failed)?;
            if self.waiting.remove(&fingerprint(&task.id)).is_some() {
                return Ok(Some(task));
            }
        }
        Ok(None)
    }
}

fn spool_failed(error: io::Error) -> Failure {
    let message = format!("cannot keep the tasks in a temporary file: {error}; see TMPDIR");
    Failure::new(Code::Storage, message)
}

/// `I/N`: every Nth task, starting with the Ith.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    fn takes(self, number: u64) -> bool {
        number % self.count == self.index % self.count
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.trim().parse().ok();
        match text.split_once('/').map(|(i, n)| (number(i), number(n))) {
            Some((Some(index), Some(count))) if (1..=count).contains(&index) => {
                Ok(Self { index, count })
            }
            _ => Err("write I/N with I from 1 to N, such as 2/3"),
        }
    }
}
