//! The rows that run one task.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::http::{Reply, Server};
use crate::report::{Figure, Target, Unit, median};
use crate::script::{call, calls, say};
use crate::stage::{Cost, Stage, Tools, Who};

const READY: Option<Tools> = Some(Tools {
    count: 2,
    delay: 0.0,
});
const WITH_MCP: [Who; 2] = [Who::Agent, Who::Bare];

pub fn start(stage: &Stage) -> Result<Vec<Figure>> {
    let runs = Work::new(None, [], 0).race(stage, &Who::ALL, 41)?;
    Ok(vec![
        runs.figure("Spawn to first request", Unit::Ms, |run| run.first_ms)
            .target(Target::Beside(Who::Aichat, 1.0)),
        runs.figure("Peak memory", Unit::Mib, |run| run.cost.peak_mib)
            .target(Target::Beside(Who::Aichat, 1.0)),
    ])
}

pub fn slow_server(stage: &Stage) -> Result<Vec<Figure>> {
    let slow = Tools {
        count: 2,
        delay: 1.5,
    };
    let runs = Work::new(Some(slow), [], 0).race(stage, &WITH_MCP, 7)?;
    let name = "Spawn to first request, with a known 1.5 s MCP server";
    let figure = runs.figure(name, Unit::Ms, |run| run.first_ms);
    Ok(vec![figure.target(Target::Beside(Who::Bare, 0.01))])
}

pub fn steps(stage: &Stage) -> Result<Vec<Figure>> {
    let runs = Work::echoes(200).race(stage, &Who::ALL, 5)?;
    Ok(vec![
        runs.figure("Added to each of 200 steps", Unit::Ms, |run| {
            run.step_ms(0..200)
        })
        .target(Target::Beside(Who::Bare, 1.75)),
        runs.figure("Connections for 200 steps", Unit::Count, |run| {
            run.connections as f64
        })
        .target(Target::AtMost(1.0)),
    ])
}

/// A late step of the bare client costs more only for the bytes that it sends, so the ratio to it
/// shows whether anything else grows.
pub fn long_run(stage: &Stage) -> Result<Vec<Figure>> {
    let runs = Work::echoes(2000).race(stage, &WITH_MCP, 3)?;
    let name = "Added to each of steps 1,801 to 2,000";
    let figure = runs.figure(name, Unit::Ms, |run| run.step_ms(1800..2000));
    Ok(vec![figure.target(Target::Beside(Who::Bare, 1.75))])
}

pub fn parallel(stage: &Stage) -> Result<Vec<Figure>> {
    let naps = |name, count: usize| -> Result<Figure> {
        let naps = (0..count).map(|n| ("work__nap", json!({"value": format!("n{n}")})));
        let runs = Work::new(READY, [calls(naps)], count).race(stage, &Who::ALL, 3)?;
        Ok(runs.figure(name, Unit::Ms, |run| run.step_ms(0..1)))
    };
    let one = naps("One 0.5 s call", 1)?;
    let eight = naps("Eight 0.5 s calls in one reply", 8)?.target(one.times(1.04, "one call"));
    Ok(vec![one, eight])
}

pub fn deltas(stage: &Stage) -> Result<Vec<Figure>> {
    let streamed = |count: usize| {
        let piece = "word,".repeat(20_000 / count);
        let reply = (0..count).fold(Reply::sse(), |reply, _| reply.text(&piece));
        let work = Work {
            replies: [reply.end("stop")].into(),
            answer: piece.repeat(count),
            ..Work::new(None, [], 0)
        };
        work.race(stage, &Who::ALL, 9)
    };
    let (few, many) = (streamed(200)?, streamed(20_000)?);
    let peak = |run: &Run| run.cost.peak_mib;
    let base = few.figure("Peak memory, 100 kB in 200 deltas", Unit::Mib, peak);
    let flat = base.times(1.1, "200 deltas");
    Ok(vec![
        many.figure("20,000 deltas, spawn to exit", Unit::Ms, |run| run.cost.ms)
            .target(Target::Beside(Who::Aichat, 0.5)),
        base,
        many.figure("Peak memory, 100 kB in 20,000 deltas", Unit::Mib, peak)
            .target(flat),
    ])
}

pub fn bytes(stage: &Stage) -> Result<Vec<Figure>> {
    let size = |name, tools, who: &[Who], most| -> Result<Figure> {
        let runs = Work::new(tools, [], 0).race(stage, who, 1)?;
        let figure = runs.figure(name, Unit::Bytes, |run| run.first_bytes as f64);
        Ok(figure.target(Target::AtMost(most)))
    };
    let many = Some(Tools {
        count: 300,
        delay: 0.0,
    });
    Ok(vec![
        size("First request, built-in tools", None, &[Who::Agent], 4000.0)?,
        size("First request, 300 MCP tools", many, &WITH_MCP, 15_000.0)?,
    ])
}

/// A task as the endpoint scripts it.
struct Work {
    tools: Option<Tools>,
    replies: Arc<[Reply]>,
    /// How many results of calls the last request must hold.
    results: usize,
    answer: String,
}

impl Work {
    fn new(tools: Option<Tools>, calls: impl IntoIterator<Item = Reply>, results: usize) -> Self {
        Self {
            tools,
            replies: calls.into_iter().chain([say("done")]).collect(),
            results,
            answer: "done".into(),
        }
    }

    fn echoes(steps: usize) -> Self {
        let echo = |n| call("work__echo", json!({"value": format!("n{n}")}));
        Self::new(READY, (0..steps).map(echo), steps)
    }

    /// The contenders take turns, so that a busy moment falls on all of them. A first round that
    /// fills the caches does not count.
    fn race(&self, stage: &Stage, contenders: &[Who], rounds: usize) -> Result<Runs> {
        let mut runs = Runs::default();
        for round in 0..=rounds {
            for &who in contenders.iter().filter(|&&who| stage.has(who)) {
                let run = self.run(stage, who).context(who.name())?;
                if round > 0 {
                    runs.0[who as usize].push(run);
                }
            }
        }
        Ok(runs)
    }

    /// One run, which counts only if all the work was really done.
    fn run(&self, stage: &Stage, who: Who) -> Result<Run> {
        let seen = Arc::new(Mutex::new(Seen::default()));
        let (shared, replies) = (seen.clone(), self.replies.clone());
        // Copied beforehand, so that copying is not timed.
        let unsent = Mutex::new(Vec::from(&*replies).into_iter());
        let server = Server::unrecorded(move |request| {
            let mut seen = shared.lock().unwrap();
            seen.arrivals.push(request.at);
            if seen.arrivals.len() == 1 {
                seen.first = Some((SystemTime::now() - request.at.elapsed(), request.body.len()));
            }
            if seen.arrivals.len() == replies.len() {
                seen.results = request.text().matches("returned ").count();
            }
            unsent.lock().unwrap().next().unwrap_or(Reply::new(400))
        });
        let (cost, output) = stage.run_task(who, &server.at("/v1"), self.tools)?;
        let Seen {
            arrivals,
            first,
            results,
        } = std::mem::take(&mut *seen.lock().unwrap());
        ensure!(
            output.trim_end().ends_with(&self.answer),
            "wrong answer: {output:.200}"
        );
        ensure!(
            arrivals.len() == self.replies.len(),
            "{} requests",
            arrivals.len()
        );
        ensure!(results >= self.results, "only {results} calls succeeded");
        let (first, first_bytes) = first.context("no request")?;
        Ok(Run {
            first_ms: first.duration_since(cost.started)?.as_secs_f64() * 1e3,
            first_bytes,
            connections: server.connections(),
            arrivals,
            cost,
        })
    }
}

/// What the endpoint noted during a run.
#[derive(Default)]
struct Seen {
    arrivals: Vec<Instant>,
    /// When the first request came, by the clock that processes share, and its size.
    first: Option<(SystemTime, usize)>,
    results: usize,
}

struct Run {
    cost: Cost,
    first_ms: f64,
    first_bytes: usize,
    connections: usize,
    arrivals: Vec<Instant>,
}

impl Run {
    /// The median time from one request to the next.
    fn step_ms(&self, steps: Range<usize>) -> f64 {
        let gap = |n: usize| (self.arrivals[n + 1] - self.arrivals[n]).as_secs_f64() * 1e3;
        median(steps.map(gap)).unwrap_or(f64::NAN)
    }
}

/// The runs of each contender.
#[derive(Default)]
struct Runs([Vec<Run>; 3]);

impl Runs {
    fn figure(&self, name: &'static str, unit: Unit, value: impl Fn(&Run) -> f64) -> Figure {
        let medians = self
            .0
            .each_ref()
            .map(|runs| median(runs.iter().map(&value)));
        Figure::new(name, unit, medians)
    }
}
