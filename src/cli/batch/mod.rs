//! `agent batch`: many tasks side by side, one line of JSON for each.
//!
//! A file becomes [`lines`], then rows ([`source`]), then a checked [`queue`] of tasks. [`jobs`]
//! runs them, and [`results`] writes their rows to `--out`.

mod cells;
mod jobs;
mod lines;
pub(super) mod open_files;
mod queue;
mod results;
mod row;
mod source;
mod table;
mod template;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use tokio::task::spawn_blocking;

use self::jobs::Jobs;
use self::queue::{Queue, Shard};
use self::results::Results;
use self::source::{Source, is_standard_stream};
use self::template::Template;
use super::runner::{Runner, require_prices};
use super::signals::Signals;
use crate::agent::price::Dollars;
use crate::failure::{Code, Failure};
use crate::model::retry::RateLimiter;
use crate::output::{self, progress::Progress};
use crate::settings::Settings;

#[derive(Clone, clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    source: Source,
    /// How many tasks run at once
    #[arg(short, long, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
    /// The most model requests a minute, across all jobs
    #[arg(long, value_name = "N")]
    rpm: Option<NonZeroU32>,
    /// Add the results to this file, and do only the tasks that have no ok row there
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Start no more tasks once this run has cost so many US dollars
    #[arg(long, value_name = "USD")]
    budget: Option<Dollars>,
    /// Take only tasks I, I+N, I+2N and so on
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

pub(crate) async fn run(flags: Flags, settings: Settings) -> Result<(), Failure> {
    let mut signals = Signals::listen()?;
    let (wanted, limiter) = (flags.jobs.get(), RateLimiter::per_minute(flags.rpm));
    let budget = flags.budget.map(|most| most.0);
    let expect = Vec::from_iter(
        settings
            .options
            .expect
            .iter()
            .map(|file| Template::new(file)),
    );
    let prepared = signals
        .unless(spawn_blocking(move || prepare(&flags, &expect)))
        .await?;
    let (queue, results, earlier) = prepared
        .unwrap_or_else(|panic| Err(panic.into()))
        .map_err(|error| Failure::from_error(error, Code::Usage))?;
    if queue.len() == 0 {
        return Progress::new(0, earlier, &settings).finish();
    }
    let (width, _) = open_files::fit(wanted.min(queue.len()), 0);
    let warnings = output::warnings();
    let starting = Runner::start(&settings, None, limiter, &warnings);
    let runner = Arc::new(signals.unless(starting).await??);
    if budget.is_some() {
        require_prices(&runner.agent, "--budget")?;
    }
    let progress = Arc::new(Progress::new(queue.len(), earlier, &settings));
    let jobs = Jobs::new(runner.clone(), results, budget, progress.clone());
    let stopped = jobs.run(queue, width, &mut signals).await;
    let verdict = progress.finish();
    runner.shutdown().await;
    stopped.and(verdict)
}

/// The tasks to do, the `--out` file, and how many tasks it shows as done already.
fn prepare(flags: &Flags, expect: &[Template]) -> anyhow::Result<(Queue, Option<Results>, usize)> {
    let name = match is_standard_stream(&flags.source.file) {
        true => "standard input".to_owned(),
        false => flags.source.file.display().to_string(),
    };
    let mut queue = Queue::read(&flags.source, expect, flags.shard).context(name)?;
    let all = queue.len();
    let out = flags.out.as_ref().filter(|path| !is_standard_stream(path));
    let results = out.map(|path| {
        Results::open(path, &flags.source.file, |id| queue.skip(id))
            .with_context(|| format!("--out {}", path.display()))
    });
    let (results, earlier) = (results.transpose()?, all - queue.len());
    Ok((queue, results, earlier))
}
