//! The main job as a library call, with one tool of our own and one MCP server.
//!
//! Set `OPENAI_API_KEY`, and run: cargo run --example crawl -- "crawl example.com and save to page.md"

use agent::{Agent, Effect, Endpoint, Events, FnTool, History, ToolSpec};

#[tokio::main(flavor = "current_thread")]
#[expect(clippy::print_stdout)]
async fn main() -> anyhow::Result<()> {
    let task = Vec::from_iter(std::env::args().skip(1)).join(" ");
    let spec = ToolSpec::new("home_town", "Where the user lives.", Effect::ReadOnly);
    let agent = Agent::builder(Endpoint::from_env()?)
        .built_in_tools()
        .tool(FnTool::new(spec, async |_| Ok("Lisbon".to_owned())))
        .mcp_server("time=uvx mcp-server-time")
        .build()
        .await?;
    let outcome = agent
        .run(&task, &mut History::default(), &Events::default())
        .await;
    agent.shutdown().await;
    outcome.failure.map_or(Ok(()), Err)?;
    println!("{}", outcome.answer.unwrap_or_default());
    Ok(())
}
