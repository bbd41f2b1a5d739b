//! A documentation site crawled into one file, beside `wget -r`, which converts nothing.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::http::{Reply, Server};
use crate::report::{Figure, Unit, median};
use crate::script::{call, say};
use crate::stage::{Cost, Stage};

const PAGES: usize = 200;
const RUNS: usize = 5;

pub fn crawl(stage: &Stage) -> Result<Vec<Figure>> {
    let wget = which::which("wget").context("wget is not on PATH")?;
    let mut figures = Vec::new();
    for (delay_ms, ours, theirs) in [
        (0, "Crawl of 200 pages, served at once", "The same by wget"),
        (
            10,
            "Crawl of 200 pages, each served in 10 ms",
            "The same by wget",
        ),
    ] {
        let (site, mut times) = (site(PAGES, delay_ms), [Vec::new(), Vec::new()]);
        for _ in 0..RUNS {
            times[0].push(by_agent(stage, &site, PAGES)?.ms);
            let args = [
                "-q",
                "-r",
                "-l",
                "inf",
                "-P",
                "mirror",
                &site.at("/docs/0.html"),
            ];
            times[1].push(stage.run(&wget, &args, "")?.0.ms);
            fs::remove_dir_all(stage.path("work/mirror"))?;
        }
        let [agent, wget] = times.map(|times| median(times.into_iter()).unwrap_or_default());
        let wget = Figure::ours(theirs, Unit::Ms, wget);
        let agent = Figure::ours(ours, Unit::Ms, agent).target(wget.times(1.5, "wget"));
        figures.extend([agent, wget]);
    }
    let peak = |pages| anyhow::Ok(by_agent(stage, &site(pages, 0), pages)?.peak_mib);
    let few = Figure::ours("Peak memory, 200 pages", Unit::Mib, peak(PAGES)?);
    let many = Figure::ours("Peak memory, 2,000 pages", Unit::Mib, peak(10 * PAGES)?);
    let many = many.target(few.times(1.2, "200 pages"));
    figures.extend([few, many]);
    Ok(figures)
}

/// Each page has 25 kB of prose, code and a menu, and links to twenty others.
fn site(pages: usize, delay_ms: u64) -> Server {
    let section = format!(
        "<h2>Options</h2><p>{}</p><pre><span class=k>let</span> size = 1;</pre>",
        "The <code>size</code> option sets how <em>large</em> a block may grow. ".repeat(16)
    );
    let text = section.repeat(20);
    Server::unrecorded(move |request| {
        std::thread::sleep(Duration::from_millis(delay_ms));
        let name = request.path().trim_start_matches("/docs/");
        let Ok(number) = name.trim_end_matches(".html").parse::<usize>() else {
            return Reply::new(404);
        };
        let link = |step| format!("<li><a href={0}.html>Part {0}</a>", (number + step) % pages);
        let menu = String::from_iter((1..=20).map(link));
        Reply::html(format!("<title>Part {number}</title><ul>{menu}</ul>{text}"))
    })
}

fn by_agent(stage: &Stage, site: &Server, pages: usize) -> Result<Cost> {
    let url = site.at("/docs/0.html");
    let arguments = json!({"url": url, "follow": "/docs/**", "limit": pages, "save": "docs.md"});
    let model = Server::start(
        move |request| match request.text().contains("tool_call_id") {
            false => call("fetch", arguments.clone()),
            true => say("done"),
        },
    );
    let (cost, _) = stage.run(&stage.agent, &[&format!("crawl {url}")], &model.url)?;
    let saved = fs::read_to_string(stage.path("work/docs.md"))?;
    fs::remove_file(stage.path("work/docs.md"))?;
    let count = saved.matches("Source: ").count();
    ensure!(count == pages, "{count} pages were saved, not {pages}");
    Ok(cost)
}
