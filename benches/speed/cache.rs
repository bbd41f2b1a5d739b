//! How much of a long task's input a provider's prompt cache can serve, on each wire API.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::http::{Received, Server};
use crate::report::{Figure, Target, Unit};
use crate::stage::Stage;
use crate::wire::{APIS, Said, cacheable_share, reply_on};

const STEPS: usize = 20;

pub fn cache(stage: &Stage) -> Result<Vec<Figure>> {
    for n in 1..STEPS {
        let text = format!("Line of page {n:02}.\n").repeat(120);
        fs::write(stage.path(&format!("work/page{n}.txt")), text)?;
    }
    let names = [
        "Input of 20 steps that is not cacheable: chat",
        "Input of 20 steps that is not cacheable: responses",
        "Input of 20 steps that is not cacheable: messages",
    ];
    let figure = |(api, name)| {
        let figure = Figure::ours(name, Unit::Percent, 100.0 * (1.0 - share(stage, api)?));
        Ok(figure.target(Target::AtMost(15.0)))
    };
    APIS.into_iter().zip(names).map(figure).collect()
}

fn share(stage: &Stage, api: &'static str) -> Result<f64> {
    let steps = AtomicUsize::new(1);
    let server = Server::start(move |_| {
        let n = steps.fetch_add(1, SeqCst);
        let path = json!({"path": format!("page{n}.txt")});
        let last = match n {
            STEPS => Said::Text("done".into()),
            _ => Said::Call(format!("call{n}"), "read_file", path),
        };
        reply_on(api, &[Said::Thought(format!("Step {n}.")), last])
    });
    stage.run(
        &stage.agent,
        &["--api", api, "read the pages"],
        &server.at("/v1"),
    )?;
    let requests = Vec::from_iter(server.requests().iter().map(Received::json));
    ensure!(requests.len() == STEPS, "{} requests", requests.len());
    let read_all = requests[STEPS - 1].to_string().contains("Line of page 19");
    ensure!(read_all, "the pages were not read");
    Ok(cacheable_share(api, &requests))
}
