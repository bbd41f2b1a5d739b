//! Which tools the model is offered. Nothing else decides that.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::config::Agent;
use super::delegate::Delegate;
use super::history::History;
use super::run::Run;
use crate::event::Events;
use crate::permission::Permission;
use crate::permission::paths::Folder;
use crate::tool::calculator::Calculator;
use crate::tool::clock::Clock;
use crate::tool::find_tools::FindTools;
use crate::tool::give_up::GiveUp;
use crate::tool::read_more::ReadMore;
use crate::tool::shell::Shell;
use crate::tool::web::Fetch;
use crate::tool::{BUILT_IN, Source, Tool, ToolSpec, files};

/// Below the 128 that OpenAI takes.
const MOST_TOOLS: usize = 100;

/// The tools of one step.
pub(super) struct Offer {
    /// Every tool that may be called, whether or not its schema is sent.
    pub callable: Vec<Arc<dyn Tool>>,
    sent: Vec<Arc<dyn Tool>>,
}

impl Offer {
    pub fn specs(&self) -> Vec<&ToolSpec> {
        self.sent.iter().map(|tool| tool.spec()).collect()
    }

    pub fn has_give_up(&self) -> bool {
        self.sent.iter().any(|tool| tool.spec().gives_up)
    }
}

pub(super) fn built_in(
    folder: Arc<Folder>,
    fetch: Fetch,
    shell: Option<Arc<Shell>>,
) -> Vec<Arc<dyn Tool>> {
    // A small model reaches for the first tools when in doubt, so the harmless ones lead.
    let mut tools: Vec<Arc<dyn Tool>> = vec![Arc::new(Calculator::new()), Arc::new(Clock::new())];
    tools.extend(files::tools(folder));
    tools.push(Arc::new(fetch));
    tools.extend(shell.map(|shell| shell as _));
    tools
}

impl Agent {
    /// The tools with which a new task would start.
    pub(crate) fn tools(&self) -> Vec<Arc<dyn Tool>> {
        Run::new(self, &mut History::default(), &Events::default()).permitted_tools()
    }
}

impl Run<'_> {
    /// Where the schemas are too many to send on every step, the model is sent the built-in tools,
    /// `find_tools`, and those that it has found.
    pub(super) fn offer(&self) -> Offer {
        let mut callable = self.permitted_tools();
        if !self.history.long_results.is_empty() {
            callable.push(Arc::new(ReadMore::new(self.history.long_results.clone())));
        }
        let room = match self.agent.model.few_tools.load(Relaxed) {
            true => 0,
            false => self.window().schema_bytes(),
        };
        let is_built_in = |tool: &Arc<dyn Tool>| tool.spec().source == BUILT_IN;
        let (mut sent, others): (Vec<_>, Vec<_>) = callable.iter().cloned().partition(is_built_in);
        let bytes: usize = others.iter().map(|tool| tool.spec().bytes()).sum();
        if callable.len() <= MOST_TOOLS && bytes <= room {
            sent = callable.clone();
        } else {
            let finder = Arc::new(FindTools::new(others, self.history.found_tools.clone()));
            let found = finder.found(MOST_TOOLS / 2, room);
            callable.push(finder.clone());
            sent.push(finder);
            sent.extend(found);
        }
        Offer { callable, sent }
    }

    /// The agent's own tools, `delegate`, `give_up` and its servers', less those that the policy withdraws.
    fn permitted_tools(&self) -> Vec<Arc<dyn Tool>> {
        let toolbox = &self.agent.toolbox;
        let mut tools = toolbox.tools.clone();
        tools.extend(Delegate::new(self).map(|tool| Arc::new(tool) as _));
        tools.extend(self.agent.may_give_up.then(|| Arc::new(GiveUp::new()) as _));
        tools.extend(self.agent.servers.tools());
        // Endpoints reject two tools with one name, so the first is kept.
        let mut names = HashSet::new();
        tools.retain(|tool| {
            toolbox.permission(tool.spec()) != Permission::Withdrawn
                && names.insert(tool.spec().name.clone())
        });
        tools
    }
}
