//! `agent mcp`: the built-in tools for other MCP clients, under the rules of a run.

use std::sync::Arc;

use futures_util::FutureExt;

use super::setup::{Setup, no_model};
use super::signals::Signals;
use crate::failure::Failure;
use crate::message::ToolCall;
use crate::output;
use crate::settings::Settings;
use crate::tool::Context;
use crate::undo::Journal;

pub(crate) async fn run(settings: &Settings) -> Result<(), Failure> {
    let (mut signals, warnings) = (Signals::listen()?, output::warnings());
    let setup = Setup::new(settings, no_model(), None, &warnings).map_err(Failure::settings)?;
    let agent = setup.builder.build().await?;
    let specs = agent
        .tools()
        .iter()
        .map(|tool| tool.spec().clone())
        .collect();
    let (home, folder) = (settings.home.clone(), settings.folder.clone());
    let call = move |name, arguments| {
        let (agent, mut context) = (agent.clone(), Context::default());
        context.hosts = agent.hosts.clone();
        context.events = output::warnings();
        context.timeout = agent.limits.tool_timeout;
        // The server may run for days, so each call is undone by itself.
        context.journal = Arc::new(Journal::new(&home, &folder, None));
        let answer = async move {
            let call = ToolCall::new(name, arguments);
            let result = match agent.toolbox.prepare(&agent.tools(), &call).await {
                Ok(prepared) => prepared.run(&call, &context).await,
                Err(reason) => reason.result(&call),
            };
            if result.is_error {
                Err(result.output)
            } else {
                Ok(result.output)
            }
        };
        answer.boxed()
    };
    signals
        .unless(crate::mcp::serve(specs, call))
        .await?
        .map_err(Failure::other)
}
