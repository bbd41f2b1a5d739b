//! `agent mcp`: the built-in tools for other MCP clients, under the rules of a run.

use std::sync::Arc;

use futures_util::FutureExt;

use super::kit::Kit;
use super::signals::Signals;
use crate::failure::Failure;
use crate::message::ToolCall;
use crate::output;
use crate::settings::Settings;
use crate::tool::Context;
use crate::undo::Journal;

pub(crate) async fn run(settings: &Settings) -> Result<(), Failure> {
    let mut signals = Signals::listen()?;
    let Kit { toolbox, hosts, .. } = Kit::built_in(settings, None).map_err(Failure::settings)?;
    let specs = toolbox
        .available()
        .iter()
        .map(|tool| tool.spec().clone())
        .collect();
    let mut context = Context::default();
    context.hosts = hosts;
    context.events = output::warnings();
    context.timeout = settings.limits().tool_timeout;
    let (home, folder) = (settings.home.clone(), settings.folder.clone());
    let call = move |name, arguments| {
        let (toolbox, mut context) = (toolbox.clone(), context.for_call(""));
        // The server may run for days, so each call is undone by itself.
        context.journal = Arc::new(Journal::new(&home, &folder, None));
        let answer = async move {
            match toolbox
                .admit(&toolbox.available(), &ToolCall::new(name, arguments))
                .await
            {
                Ok(admitted) => admitted.run(&context).await,
                Err(refused) => Err(refused.told()),
            }
        };
        answer
            .map(|answer| answer.map_err(|reason| format!("Error: {reason}")))
            .boxed()
    };
    signals
        .unless(crate::mcp::serve(specs, call))
        .await?
        .map_err(Failure::other)
}
