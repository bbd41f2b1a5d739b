//! The text of a task: its words, what is piped in, and `--file`s.

use std::fs::File;
use std::io::{IsTerminal, Read, stdin};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::event::Events;
use crate::failure::{Code, Failure};
use crate::text;

const MOST_MEBIBYTES: u64 = 64;
const SILENCE: Duration = Duration::from_secs(2);

/// Standard input, read to its end, unless it is a terminal.
pub(super) async fn piped(warnings: &Events) -> Result<String, Failure> {
    if stdin().is_terminal() {
        return Ok(String::new());
    }
    let (began, beginning) = tokio::sync::oneshot::channel::<()>();
    let events = warnings.clone();
    let reading = spawn_blocking(move || {
        let mut input = stdin().lock();
        // An error will come again from the read below.
        let _ = std::io::BufRead::fill_buf(&mut input);
        drop(began);
        read(input, "standard input", &events)
    });
    if tokio::time::timeout(SILENCE, beginning).await.is_err() {
        warnings.warn("waiting for standard input to end; if the task needs none, use --no-stdin");
    }
    finish(reading).await
}

pub(super) async fn files(paths: &[PathBuf], warnings: &Events) -> Result<String, Failure> {
    if paths.is_empty() {
        return Ok(String::new());
    }
    let (paths, events) = (paths.to_vec(), warnings.clone());
    // One may be a pipe, which must not hold up signals.
    let reading = spawn_blocking(move || {
        paths.iter().try_fold(String::new(), |all, path| {
            let name = path.display().to_string();
            let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
            let text = read(file, &name, &events)?;
            Ok(joined(all, &format!("File {name}:\n{text}")))
        })
    });
    finish(reading).await
}

/// Two texts with a blank line between them, if there are two.
pub(super) fn joined(first: String, second: &str) -> String {
    match (first.trim().is_empty(), second.trim().is_empty()) {
        (_, true) => first,
        (true, false) => second.to_owned(),
        (false, false) => first + "\n\n" + second,
    }
}

/// A log or a diff with a few stray bytes is still worth reading. Text in another encoding is not.
fn read(source: impl Read, name: &str, warnings: &Events) -> anyhow::Result<String> {
    let bytes = text::read_limited(source, MOST_MEBIBYTES)
        .with_context(|| format!("cannot read {name}"))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let lost = text.matches(char::REPLACEMENT_CHARACTER).count();
        ensure!(
            !text.contains('\0'),
            "{name} is not text; only text can be given to the model"
        );
        ensure!(
            lost <= 4 || lost * 100 < text.len(),
            "{name} is not UTF-8 text; convert it, as with `iconv -f GBK -t UTF-8`"
        );
        let lost = text::counted(lost, "character");
        warnings.warn(format!("{name} is not all UTF-8; {lost} replaced"));
    }
    Ok(text.replace("\r\n", "\n").trim_end_matches('\n').to_owned())
}

async fn finish<T>(reading: JoinHandle<anyhow::Result<T>>) -> Result<T, Failure> {
    let read = reading.await.unwrap_or_else(|panic| Err(panic.into()));
    read.map_err(|error| Failure::from_error(error, Code::Usage))
}
