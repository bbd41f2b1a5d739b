//! All of an agent but its model, built from the settings.

use std::sync::Arc;

use anyhow::Context;

use crate::agent::delegate::Profile;
use crate::agent::schema::Schema;
use crate::agent::{Agent, Brain};
use crate::event::Events;
use crate::mcp::{self, Servers};
use crate::memory::Memory;
use crate::permission::hosts::Hosts;
use crate::permission::{Approvals, Approver, Policy};
use crate::settings::{ProfileSettings, Settings};
use crate::text;
use crate::tool::calculator::Calculator;
use crate::tool::clock::Clock;
use crate::tool::program::Program;
use crate::tool::shell::Shell;
use crate::tool::toolbox::{Toolbox, nearest_tool};
use crate::tool::web::{Fetch, WebSearch};
use crate::tool::{Source, Tool, files, notes};

pub(super) struct Kit {
    pub toolbox: Toolbox,
    pub servers: Servers,
    pub memory: Option<Arc<Memory>>,
    pub hosts: Hosts,
    schema: Option<Arc<Schema>>,
}

impl Kit {
    /// Checks everything that can be checked, and starts nothing.
    pub fn built_in(
        settings: &Settings,
        approver: Option<Arc<dyn Approver>>,
    ) -> anyhow::Result<Self> {
        let mut toolbox = Toolbox::default();
        toolbox.policy = settings.policy()?;
        if !settings.options.no_builtin {
            toolbox.tools = built_in(settings, &toolbox.policy, approver.is_some())?;
        }
        let memory = settings
            .options
            .memory
            .enabled
            .then(|| super::endpoints::memory(settings))
            .transpose()?
            .map(Arc::new);
        toolbox
            .tools
            .extend(memory.clone().into_iter().flat_map(notes::tools));
        toolbox.approvals = Arc::new(Approvals::new(approver));
        Ok(Self {
            toolbox,
            memory,
            servers: Servers::default(),
            hosts: settings.hosts()?,
            schema: schema(settings)?,
        })
    }

    pub fn with_programs(mut self, settings: &Settings) -> anyhow::Result<Self> {
        for (name, program) in &settings.options.tools {
            let taken = self
                .toolbox
                .tools
                .iter()
                .any(|tool| tool.spec().name == *name);
            anyhow::ensure!(
                !taken,
                "[tools.{name}] has the name of a built-in tool; give it another"
            );
            let program = Program::new(name, program, &settings.folder, settings.environment())?;
            self.toolbox.tools.push(Arc::new(program));
        }
        Ok(self)
    }

    /// Adds the user's programs and servers. Unless `cached`, it waits for every server's own list.
    pub async fn with_own(
        mut self,
        settings: &Settings,
        cached: bool,
        warnings: &Events,
    ) -> anyhow::Result<Self> {
        self = self.with_programs(settings)?;
        let configs = settings.servers()?;
        if !configs.is_empty() {
            self.servers = Servers::start(configs, mcp_options(settings, cached, warnings)).await?;
            self.toolbox.source = Some(Arc::new(self.servers.clone()));
        }
        self.warn_of_misspelling(warnings);
        Ok(self)
    }

    /// The agent that thinks with `brain`, and whose delegates think with what `brain_of` gives.
    pub fn agent(
        &self,
        settings: &Settings,
        brain: Arc<Brain>,
        brain_of: impl Fn(&str, &ProfileSettings) -> Arc<Brain>,
    ) -> anyhow::Result<Agent> {
        let member = |(name, description, profile): (&str, &str, &ProfileSettings)| -> anyhow::Result<Profile> {
            Ok(Profile {
                name: name.to_owned(),
                description: description.to_owned(),
                system: profile.system.clone(),
                policy: profile.restrictions().with_context(|| format!("[profiles.{name}]"))?,
                brain: brain_of(name, profile),
            })
        };
        Ok(Agent {
            system: settings.system(),
            limits: settings.limits(),
            schema: self.schema.clone(),
            team: settings.team().map(member).collect::<anyhow::Result<_>>()?,
            ..Agent::of(brain, self.toolbox.clone())
        })
    }

    /// A `--deny` that matches nothing would protect nothing, in silence.
    fn warn_of_misspelling(&self, warnings: &Events) {
        const SOMETIMES_OFFERED: [&str; 5] =
            ["shell", "web_search", "remember", "recall", "delegate"];
        if self.toolbox.policy.deny.is_empty() {
            return;
        }
        let tools = [self.toolbox.tools.clone(), self.servers.tools()].concat();
        let names = tools.iter().map(|tool| tool.spec().name.as_str());
        let names: Vec<&str> = names.chain(SOMETIMES_OFFERED).collect();
        for pattern in &self.toolbox.policy.deny {
            let glob = pattern.as_str();
            if !names.iter().any(|name| pattern.matches(name))
                && let Some(near) = nearest_tool(glob, &names)
            {
                warnings.warn(format!(
                    "--deny {glob} matches no tool; did you mean {near}?"
                ));
            }
        }
    }
}

fn built_in(
    settings: &Settings,
    policy: &Policy,
    can_ask: bool,
) -> anyhow::Result<Vec<Arc<dyn Tool>>> {
    // A small model reaches for the first tools when in doubt, so the harmless ones lead.
    let mut tools: Vec<Arc<dyn Tool>> = vec![Arc::new(Calculator::new()), Arc::new(Clock::new())];
    tools.extend(files::tools(Arc::new(settings.workplace()?)));
    tools.push(Arc::new(Fetch::new(settings.options.user_agent.clone())));
    // A shell that could only be refused would lure the model away from the tools that work.
    if can_ask || policy.yes || policy.allow.iter().any(|pattern| pattern.matches("shell")) {
        tools.push(Arc::new(Shell::new(
            &settings.folder,
            settings.environment(),
        )));
    }
    if let Some(search) = &settings.options.search {
        tools.push(Arc::new(WebSearch::new(search, &|name| {
            settings.variables.get(name)
        })?));
    }
    Ok(tools)
}

pub(super) fn mcp_options(settings: &Settings, cached: bool, warnings: &Events) -> mcp::Options {
    mcp::Options {
        folder: settings.folder.clone(),
        environment: settings.environment(),
        timeout: settings.mcp_timeout(),
        cache: cached.then(|| settings.home.cache.clone()),
        events: warnings.clone(),
    }
}

fn schema(settings: &Settings) -> anyhow::Result<Option<Arc<Schema>>> {
    let Some(path) = &settings.options.schema else {
        return Ok(None);
    };
    let schema = text::decode(&text::read_settings(path)?).and_then(|text| Schema::parse(&text));
    Ok(Some(Arc::new(schema.with_context(|| {
        format!("--schema {}", path.display())
    })?)))
}
