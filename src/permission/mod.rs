//! Run, ask or refuse: decided here and nowhere else.
//!
//! This file decides for tools, `paths` for the files they touch and `hosts` for the addresses they reach.

pub(crate) mod hosts;
pub(crate) mod paths;

use std::collections::HashSet;
use std::sync::Mutex;

use anyhow::Context;
use async_trait::async_trait;
use globset::{Glob, GlobMatcher};
use serde_json::Value;

use crate::lock::lock;

/// What a tool can do to the world, which decides whether it runs unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Changes nothing. It runs unasked, side by side with its read-only neighbours.
    ReadOnly,
    /// Changes only what can be put back. It runs unasked, in order.
    Undoable,
    /// Anything else. It needs approval.
    Asks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Permission {
    Run,
    Ask,
    /// Neither offered nor run.
    Withdrawn,
}

/// A pattern over tool names, such as `fs__*`.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(GlobMatcher);

/// No tool's name has a comma, so outside braces one can only separate two patterns.
pub(crate) fn patterns(globs: &[String]) -> anyhow::Result<Vec<Pattern>> {
    let each = globs
        .iter()
        .flat_map(|glob| glob.split(|c| c == ',' && !glob.contains('{')));
    let compile = |glob: &str| Glob::new(glob.trim()).map(|glob| Pattern(glob.compile_matcher()));
    each.map(|glob| compile(glob).context("--allow or --deny"))
        .collect()
}

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }

    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }
}

/// Which tools the user has allowed or denied in advance.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub allow: Vec<Pattern>,
    pub deny: Vec<Pattern>,
    pub yes: bool,
    pub read_only: bool,
}

impl Policy {
    pub fn permission(&self, name: &str, effect: Effect) -> Permission {
        let denied = self.deny.iter().any(|pattern| pattern.matches(name));
        if denied || (self.read_only && effect != Effect::ReadOnly) {
            Permission::Withdrawn
        } else if effect != Effect::Asks || self.approves(name) {
            Permission::Run
        } else {
            Permission::Ask
        }
    }

    pub fn approves(&self, name: &str) -> bool {
        self.yes || self.allow.iter().any(|pattern| pattern.matches(name))
    }

    /// This policy under a profile's limits. What the profile allows is ignored, so that
    /// delegating never gains a right.
    pub fn narrowed_by(&self, profile: &Self) -> Self {
        let deny = [self.deny.as_slice(), &profile.deny].concat();
        Self {
            deny,
            read_only: self.read_only || profile.read_only,
            ..self.clone()
        }
    }
}

/// A call that waits for approval.
#[derive(Debug)]
#[non_exhaustive]
pub struct ApprovalRequest<'a> {
    /// The tool's name.
    pub tool: &'a str,
    /// Exactly what the tool will be given.
    pub arguments: &'a Value,
    /// What else the approver should know, such as that a command cannot be confined.
    pub caution: Option<&'a str>,
}

/// An approver's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// Run this call.
    Yes,
    /// Do not run it. The model is told, and the task goes on.
    No,
    /// Run it, and every later call of this tool by this agent.
    Always,
}

/// Someone who can be asked whether a call may run.
#[async_trait]
pub trait Approver: Send + Sync {
    /// `None` if nobody could be asked after all.
    async fn ask(&self, request: &ApprovalRequest<'_>) -> Option<Approval>;
}

/// Asks the approver, if there is one, and remembers "always".
#[derive(Default)]
pub(crate) struct Approvals {
    approver: Option<Box<dyn Approver>>,
    always: Mutex<HashSet<String>>,
}

impl Approvals {
    pub fn new(approver: impl Approver + 'static) -> Self {
        Self {
            approver: Some(Box::new(approver)),
            always: Mutex::default(),
        }
    }

    pub fn has_approver(&self) -> bool {
        self.approver.is_some()
    }

    pub async fn ask(&self, request: &ApprovalRequest<'_>) -> Option<Approval> {
        if lock(&self.always).contains(request.tool) {
            return Some(Approval::Always);
        }
        let approval = self.approver.as_ref()?.ask(request).await?;
        if approval == Approval::Always {
            lock(&self.always).insert(request.tool.to_owned());
        }
        Some(approval)
    }
}
