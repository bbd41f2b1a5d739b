//! The rows that run many tasks: `agent batch` and `agent serve`.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::sync::Barrier;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::http::{Client, Reply, Server};
use crate::report::{Figure, Target, Unit};
use crate::script::say;
use crate::stage::{Cost, Stage, Who};

const JOBS: &str = "100";
const REPLY_SECONDS: f64 = 0.1;
/// 60 MB.
const BATCH_MIB: f64 = 60e6 / (1 << 20) as f64;

pub fn batch(stage: &Stage) -> Result<Vec<Figure>> {
    let (ours, server) = (run_batch(stage, 10_000)?, endpoint(REPLY_SECONDS));
    let url = server.at("/v1");
    let args = ["--bare-batch", &url, "tasks.txt", JOBS];
    let (bare, _) = stage.run(&stage.myself, &args, &url)?;
    let both = |value: fn(&Cost) -> f64| [Some(value(&ours)), None, Some(value(&bare))];
    Ok(vec![
        Figure::new("Batch of 10,000 tasks", Unit::Ms, both(|cost| cost.ms))
            .target(Target::Beside(Who::Bare, 1.15)),
        Figure::new(
            "Peak memory, 10,000 tasks",
            Unit::Mib,
            both(|cost| cost.peak_mib),
        )
        .target(Target::AtMost(BATCH_MIB)),
    ])
}

pub fn big_batch(stage: &Stage) -> Result<Vec<Figure>> {
    let (small, alone) = (run_batch(stage, 10_000)?, Stage::new()?);
    let big = run_batch(&alone, 100_000)?;
    let stored = ignore::WalkBuilder::new(alone.path("agent"))
        .standard_filters(false)
        .build();
    let blocks = stored.map(|entry| Ok(entry?.metadata()?.blocks()));
    let blocks = blocks.collect::<Result<Vec<_>>>()?;
    let stored_mib = blocks.iter().sum::<u64>() as f64 * 512.0 / f64::from(1 << 20);
    Ok(vec![
        Figure::ours("Batch of 100,000 tasks", Unit::Ms, big.ms).target(Target::Own(
            "10,000 tasks",
            small.ms,
            10.5,
        )),
        Figure::ours("Peak memory, 100,000 tasks", Unit::Mib, big.peak_mib).target(Target::Own(
            "10,000 tasks",
            small.peak_mib,
            1.5,
        )),
        Figure::ours("Sessions of 100,000 tasks on disk", Unit::Mib, stored_mib)
            .target(Target::AtMost(100e6 / f64::from(1 << 20))),
        Figure::ours("Files that they take", Unit::Count, blocks.len() as f64)
            .target(Target::AtMost(999.0)),
    ])
}

fn endpoint(seconds: f64) -> Server {
    let reply = Reply::sse().pause(seconds).send(say("done").body());
    Server::unrecorded(move |_| reply.clone())
}

fn run_batch(stage: &Stage, count: usize) -> Result<Cost> {
    let tasks: String = (0..count).map(|n| format!("Task number {n}\n")).collect();
    fs::write(stage.path("work/tasks.txt"), tasks)?;
    let server = endpoint(REPLY_SECONDS);
    let out = format!("{}.jsonl", fastrand::u64(..));
    let args = ["batch", "tasks.txt", "-j", JOBS, "--out", &out];
    let (cost, _) = stage.run(&stage.agent, &args, &server.at("/v1"))?;
    let mut ids = HashSet::new();
    for line in fs::read_to_string(stage.path("work").join(out))?.lines() {
        let mut row: Value = serde_json::from_str(line)?;
        ensure!(
            row["answer"] == "done" && ids.insert(row["id"].take()),
            "a wrong row: {line}"
        );
    }
    ensure!(ids.len() == count, "{} rows for {count} tasks", ids.len());
    Ok(cost)
}

pub fn serve(stage: &Stage) -> Result<Vec<Figure>> {
    let slow = endpoint(REPLY_SECONDS);
    let crowd = Serving::start(stage, &slow)?.call(500, 1)?;
    let fast = endpoint(0.0);
    let serving = Serving::start(stage, &fast)?;
    let memory_after = |name, each| -> Result<Figure> {
        let tally = serving.call(20, each)?;
        ensure!(
            tally.answered == 20 * each,
            "of {} requests: {tally:?}",
            20 * each
        );
        Ok(Figure::ours(name, Unit::Mib, serving.resident_mib()?))
    };
    let early = memory_after("Server's memory after 2,000 requests", 100)?;
    let late = memory_after("Server's memory after 20,000 requests", 900)?;
    let late = late.target(early.times(1.1, "after 2,000"));
    let count = |name, count| Figure::ours(name, Unit::Count, count as f64);
    Ok(vec![
        count("500 callers at once: answered", crowd.answered),
        count("500 callers at once: refused with 429", crowd.refused),
        count("500 callers at once: neither", crowd.lost).target(Target::AtMost(0.0)),
        early,
        late,
    ])
}

#[derive(Debug, Default)]
struct Tally {
    answered: usize,
    refused: usize,
    lost: usize,
}

/// A running `agent serve`, which is ended when dropped.
struct Serving {
    child: Child,
    address: String,
}

impl Serving {
    fn start(stage: &Stage, endpoint: &Server) -> Result<Self> {
        let log = stage.path("serve.log");
        let mut command = stage.command(&stage.agent, &endpoint.at("/v1"));
        command.args(["serve", "--listen", "127.0.0.1:0", "-j", JOBS]);
        command
            .stdout(Stdio::null())
            .stderr(fs::File::create(&log)?);
        let mut serving = Self {
            child: command.spawn()?,
            address: String::new(),
        };
        let url = regex::Regex::new(r"http://(127\.0\.0\.1:\d+)\D")?;
        for _ in 0..1000 {
            let said = fs::read_to_string(&log)?;
            let mut addresses = url.captures_iter(&said).map(|found| found[1].to_owned());
            if let Some(address) = addresses.find(|address| *address != endpoint.host) {
                serving.address = address;
                return Ok(serving);
            }
            ensure!(serving.child.try_wait()?.is_none(), "it ended: {said}");
            thread::sleep(Duration::from_millis(10));
        }
        bail!("the server printed no URL")
    }

    /// Has `callers` connect at the same moment and send `each` requests.
    fn call(&self, callers: usize, each: usize) -> Result<Tally> {
        let together = Barrier::new(callers);
        let caller = || {
            together.wait();
            let mut client = Client::connect(&self.address).ok();
            let mut post = || {
                client
                    .as_mut()?
                    .post("/api/agent", &json!({"input": "go"}))
                    .ok()
            };
            (0..each).map(|_| post()).collect::<Vec<_>>()
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..callers).map(|_| scope.spawn(caller)).collect();
            let mut tally = Tally::default();
            for thread in threads {
                for response in thread.join().ok().context("a caller panicked")? {
                    match response {
                        Some(r) if r.status() == 200 && r.json()["answer"] == "done" => {
                            tally.answered += 1
                        }
                        Some(r) if r.status() == 429 && r.header("retry-after").is_some() => {
                            tally.refused += 1
                        }
                        _ => tally.lost += 1,
                    }
                }
            }
            Ok(tally)
        })
    }

    fn resident_mib(&self) -> Result<f64> {
        let pid = self.child.id().to_string();
        let ps = Command::new("ps").args(["-o", "rss=", "-p", &pid]).output();
        let kib = String::from_utf8(ps.context("cannot run ps")?.stdout)?;
        Ok(kib.trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
