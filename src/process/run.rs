//! Running a command to its end, for its output.

use std::process::Stdio;
use std::time::Duration;

use anyhow::bail;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::capture::Capture;
use super::group::{describe_exit, spawn};

/// How much of each end of standard output is kept.
const OUTPUT_BYTES: usize = 4 << 20;
const ERROR_BYTES: usize = 4 << 10;

/// The standard output of `command`, given `input`. Nothing that it started is left running.
///
/// If it fails or takes longer than `limit`, the error holds what it wrote to both streams.
pub(crate) async fn run(
    mut command: Command,
    input: Option<&str>,
    limit: Duration,
) -> anyhow::Result<String> {
    command
        .stdin(input.map_or_else(Stdio::null, |_| Stdio::piped()))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let (mut child, group) = spawn(command)?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let output = Capture::new(OUTPUT_BYTES, OUTPUT_BYTES);
    let errors = Capture::new(ERROR_BYTES, ERROR_BYTES);
    let feed = async {
        if let (Some(mut stdin), Some(input)) = (stdin, input) {
            // A program is free not to read its input.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    let pipes = async { tokio::join!(feed, output.drain(stdout), errors.drain(stderr)) };
    let cause = match timeout(limit, group.wait(&mut child, pipes)).await {
        Ok(status) => match status? {
            status if status.success() => return Ok(output.text()),
            status => describe_exit(status),
        },
        Err(_) => format!("timed out after {} s and was stopped", limit.as_secs_f64()),
    };
    let written = format!("{}\n{}", errors.text(), output.text());
    match written.trim_matches('\n') {
        "" => bail!("{cause}\n(no output)"),
        written => bail!("{cause}\n{written}"),
    }
}
