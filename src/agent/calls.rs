//! Running the calls of one reply.

use std::time::Instant;

use futures_util::{StreamExt, stream};

use super::budget::Budget;
use super::run::Run;
use crate::event::Event;
use crate::failure::Failure;
use crate::lock::lock;
use crate::message::{ToolCall, ToolResult};
use crate::tool::Context;
use crate::tool::toolbox::{NotRun, Prepared, side_by_side};

const MOST_AT_ONCE: usize = 32;

impl Run<'_> {
    /// Gives every call a result. It fails only on a halt, or if the model goes in circles.
    pub(super) async fn run_calls(&mut self, calls: &[ToolCall]) -> Result<(), Failure> {
        let (toolbox, tools) = (&self.agent.toolbox, &self.offer().callable);
        let (context, budget) = (&self.context(), &self.budget.clone());
        for together in side_by_side(tools, calls) {
            let run = |call| async move {
                let prepared = toolbox.prepare(tools, call).await;
                Ok((call, run_call(call, prepared, context, budget).await?))
            };
            let running: Vec<_> = together.iter().map(run).collect();
            let mut running = stream::iter(running).buffer_unordered(MOST_AT_ONCE);
            while let Some(ended) = running.next().await {
                let (call, (mut result, seconds)) = ended?;
                let long_results = &self.history.long_results;
                long_results.shorten(&mut result, context.page_chars);
                self.repetition.observe(call, &mut result);
                self.record(&Event::ToolResult { result, seconds });
            }
        }
        self.repetition.end_step()
    }

    fn context(&self) -> Context {
        let mut context = Context::default();
        context.hosts = self.hosts.clone();
        context.journal = self.journal.clone();
        context.events = self.events.clone();
        context.page_chars = self.window().page_chars();
        context.timeout = self.agent.limits.tool_timeout;
        context
    }
}

/// The result of a call, and the seconds that it took.
async fn run_call(
    call: &ToolCall,
    prepared: Result<Prepared, NotRun>,
    context: &Context,
    budget: &Budget,
) -> Result<(ToolResult, f64), Failure> {
    context.events.emit(&Event::ToolCall(call.clone()));
    // A signal that has arrived by now must be seen before anything is changed.
    tokio::task::yield_now().await;
    context.events.check()?;
    if let Err(NotRun::NobodyToAsk) = prepared {
        lock(&budget.spent).unapproved.insert(call.name.clone());
    }
    let began = Instant::now();
    let result = match prepared {
        Ok(prepared) => prepared.run(call, context).await,
        Err(reason) => reason.result(call),
    };
    Ok((result, began.elapsed().as_secs_f64()))
}
