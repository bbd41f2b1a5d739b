//! What goes with the words of a task: standard input and `--file`s, as text or images.

use std::fs::File;
use std::io::{IsTerminal, Read, stdin};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::event::Events;
use crate::failure::{Code, Failure};
use crate::image::Image;
use crate::{encoding, text};

const MOST_MEBIBYTES: u64 = 64;
const SILENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub(super) struct Input {
    pub text: String,
    pub images: Vec<Image>,
}

/// Standard input, read to its end, unless it is a terminal.
pub(super) async fn piped(warnings: &Events) -> Result<Input, Failure> {
    if stdin().is_terminal() {
        return Ok(Input::default());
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

pub(super) async fn files(paths: &[PathBuf], warnings: &Events) -> Result<Input, Failure> {
    if paths.is_empty() {
        return Ok(Input::default());
    }
    let (paths, events) = (paths.to_vec(), warnings.clone());
    // One may be a pipe, which must not hold up signals.
    let reading = spawn_blocking(move || {
        paths.iter().try_fold(Input::default(), |mut all, path| {
            let name = path.display().to_string();
            let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
            let Input { text, images } = read(file, &name, &events)?;
            let text = if images.is_empty() {
                &text
            } else {
                "(the attached image)"
            };
            all.text = joined(all.text, &format!("File {name}:\n{text}"));
            all.images.extend(images);
            Ok(all)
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

fn read(source: impl Read, name: &str, warnings: &Events) -> anyhow::Result<Input> {
    let bytes = text::read_limited(source, MOST_MEBIBYTES)
        .with_context(|| format!("cannot read {name}"))?;
    let mut input = Input::default();
    // Every image has a zero in its header, unlike a text that begins with "GIF8".
    match Image::new(name, &bytes).filter(|_| bytes.contains(&0)) {
        Some(image) => input.images.push(image),
        None => input.text = decode(&bytes, name, warnings)?,
    }
    Ok(input)
}

/// A log or a diff with a few stray bytes is still worth reading. Text in another encoding is not.
fn decode(bytes: &[u8], name: &str, warnings: &Events) -> anyhow::Result<String> {
    let (text, _, malformed) = encoding::detect(bytes).decode(bytes);
    // Zeros alone may part the names from `find -print0`. Among other control codes they are noise.
    let controls = || text.bytes().filter(|byte| (1..7).contains(byte)).count();
    ensure!(
        !text.contains('\0') || (!malformed && controls() * 10 < text.len()),
        "{name} is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image"
    );
    if malformed {
        let lost = text.matches(char::REPLACEMENT_CHARACTER).count();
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
