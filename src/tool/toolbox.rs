//! The tools that an agent has, and the one way in which any of them is called.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::Value;

use super::arguments::{Checker, wrong_call};
use super::{Context, Tool, ToolSpec, read_more};
use crate::lock::lock;
use crate::message::{ToolCall, ToolResult};
use crate::permission::{Approval, ApprovalRequest, Approvals, Effect, Permission, Policy};
use crate::prompt;
use crate::text::nearest;

#[derive(Clone, Default)]
pub(crate) struct Toolbox {
    pub tools: Vec<Arc<dyn Tool>>,
    pub policy: Policy,
    pub approvals: Arc<Approvals>,
    /// Whether a call that nobody can be asked about stops the task, to wait for approval.
    pub pauses: bool,
    checker: Arc<Checker>,
}

/// Why a call does not run.
pub(crate) enum NotRun {
    /// The tool is unknown or the arguments are wrong, as the model is told.
    Invalid(String),
    /// With the user's reason, which may be empty.
    Declined(String),
    /// A small model has made this very call before.
    Repeated,
    /// It needs approval, and there is no approver.
    NobodyToAsk,
}

impl Toolbox {
    pub fn permission(&self, spec: &ToolSpec) -> Permission {
        self.policy.permission(&spec.name, spec.effect)
    }

    /// Whether a tool that needs approval has any way to get it.
    pub fn could_approve(&self, name: &str) -> bool {
        self.pauses || self.approvals.has_approver() || self.policy.approves(name)
    }

    /// Finds the tool among `tools`, checks the arguments, and gets approval if that is needed.
    pub async fn prepare(
        &self,
        tools: &[Arc<dyn Tool>],
        call: &ToolCall,
    ) -> Result<Prepared, NotRun> {
        let prepared = self.validate(tools, call)?;
        if !self.needs_approval(&prepared) {
            return Ok(prepared);
        }
        let spec = prepared.tool.spec();
        let request = ApprovalRequest {
            tool: &spec.name,
            arguments: &prepared.arguments,
            caution: spec.caution.as_deref(),
        };
        match self.approvals.ask(&request).await {
            Some(Approval::Yes | Approval::Always) => Ok(prepared),
            Some(Approval::No) => Err(NotRun::Declined(String::new())),
            None => Err(NotRun::NobodyToAsk),
        }
    }

    /// As `prepare`, for a call that has its approval already.
    pub fn validate(&self, tools: &[Arc<dyn Tool>], call: &ToolCall) -> Result<Prepared, NotRun> {
        let tool = find(tools, &call.name);
        let tool = tool.ok_or_else(|| NotRun::Invalid(unknown(tools, &call.name)))?;
        let spec = tool.spec();
        let arguments = match &call.fault {
            _ if spec.gives_up => Ok(Value::Null),
            Some(fault) => Err(wrong_call(&format!("{fault}. Nothing ran"), spec)),
            None => self.checker.check(spec, call.arguments.clone()),
        };
        let (tool, arguments) = (tool.clone(), arguments.map_err(NotRun::Invalid)?);
        Ok(Prepared { tool, arguments })
    }

    pub fn needs_approval(&self, prepared: &Prepared) -> bool {
        self.permission(prepared.tool.spec()) == Permission::Ask
    }
}

impl NotRun {
    pub fn result(self, call: &ToolCall) -> ToolResult {
        let reason = match self {
            Self::Invalid(reason) => reason,
            Self::Declined(reason) => prompt::declined(&reason),
            Self::Repeated => prompt::NOT_RUN_AGAIN.to_owned(),
            Self::NobodyToAsk => prompt::NOBODY_TO_ASK.to_owned(),
        };
        ToolResult::new(call, Err(reason))
    }
}

/// A call that may run.
pub(crate) struct Prepared {
    tool: Arc<dyn Tool>,
    arguments: Value,
}

impl Prepared {
    /// Whatever goes wrong in the tool, a hang or a panic too, becomes an error for the model.
    pub async fn run(self, call: &ToolCall, context: &Context) -> ToolResult {
        let context = context.for_call(&call.id);
        let running = AssertUnwindSafe(self.tool.call(self.arguments, &context)).catch_unwind();
        let outcome = tokio::select! {
            biased;
            ended = running => match ended {
                Ok(Ok(output)) if output.trim().is_empty() => Ok(prompt::NO_OUTPUT.to_owned()),
                Ok(outcome) => outcome.map_err(|error| format!("{error:#}")),
                Err(_) => Err(prompt::CRASHED.to_owned()),
            },
            () = context.expired() => Err(prompt::timed_out(context.timeout)),
        };
        let mut result = ToolResult::new(call, outcome);
        result.images = std::mem::take(&mut lock(&context.images));
        result
    }
}

/// Splits a reply's calls into runs that may go side by side: neighbours that only read.
pub(crate) fn side_by_side<'a>(
    tools: &[Arc<dyn Tool>],
    calls: &'a [ToolCall],
) -> Vec<&'a [ToolCall]> {
    let reads = |call: &ToolCall| {
        find(tools, &call.name)
            .is_some_and(|tool| tool.spec().effect == Effect::ReadOnly && !tool.spec().alone)
    };
    calls.chunk_by(|a, b| reads(a) && reads(b)).collect()
}

pub(crate) fn find<'a>(tools: &'a [Arc<dyn Tool>], name: &str) -> Option<&'a Arc<dyn Tool>> {
    tools.iter().find(|tool| tool.spec().name == name)
}

/// The tool that `wanted` most likely stands for. People and models often leave out the server.
pub(crate) fn nearest_tool<'a>(wanted: &str, names: &[&'a str]) -> Option<&'a str> {
    let is_own = |name: &&str| name.split_once("__").is_some_and(|(_, own)| own == wanted);
    let unprefixed = names.iter().copied().find(is_own);
    unprefixed.or_else(|| nearest(wanted, names.iter().copied()))
}

fn unknown(tools: &[Arc<dyn Tool>], name: &str) -> String {
    if name == read_more::NAME {
        return prompt::NOTHING_KEPT.to_owned();
    }
    let names: Vec<&str> = tools.iter().map(|tool| tool.spec().name.as_str()).collect();
    prompt::unknown_tool(name, nearest_tool(name, &names), &names)
}
