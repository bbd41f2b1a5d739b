//! An agent made from the settings, and the conversations that it holds. Every command that
//! runs tasks runs them here.

use std::sync::Arc;
use std::time::Instant;

use super::endpoints::Endpoints;
use super::input;
use super::kit::Kit;
use crate::agent::history::History;
use crate::agent::{Agent, Task};
use crate::event::{Events, Outcome};
use crate::failure::Failure;
use crate::model::retry::RateLimiter;
use crate::permission::Approver;
use crate::permission::hosts::Hosts;
use crate::session::{self, Scope, Session, Slot};
use crate::settings::Settings;
use crate::undo::Journal;

pub(crate) struct Runner {
    pub(super) agent: Agent,
    kit: Kit,
    settings: Settings,
    /// The `--file`s, which go with the first task of each conversation.
    files: String,
}

#[derive(Default)]
pub(crate) struct Conversation {
    pub history: History,
    session: Option<Session>,
    /// `None` until the first turn of this process.
    hosts: Option<Hosts>,
    /// Whether the model has been given the `--file`s.
    has_files: bool,
}

#[derive(Default)]
pub(crate) struct Turn {
    pub text: String,
    /// Follows the instructions of the settings.
    pub system: Option<String>,
    /// The part of the text that the user typed, whose URLs may be fetched even if private.
    pub typed: Option<String>,
    /// When its time began to run, if that was before now.
    pub began: Option<Instant>,
}

/// Which stored session a command goes on with.
#[derive(Clone, Default, clap::Args)]
pub(crate) struct Resume {
    /// Create or continue this session
    #[arg(long, value_name = "NAME", help_heading = "Sessions")]
    session: Option<String>,
    /// Continue the latest session of this folder
    #[arg(
        short = 'c',
        long = "continue",
        conflicts_with = "session",
        help_heading = "Sessions"
    )]
    latest: bool,
}

pub(super) fn brain_of(
    link: &Endpoints<'_>,
    settings: &Settings,
    model: &str,
) -> Arc<crate::agent::Brain> {
    let options = &settings.options;
    let fit = crate::agent::fit::Fit::new(
        link.context_window(model),
        options.max_tokens.map(u64::from),
    );
    crate::agent::Brain::new(link.model(model), options.protocol.unwrap_or_default(), fit)
}

impl Runner {
    pub async fn start(
        settings: &Settings,
        approver: Option<Arc<dyn Approver>>,
        limiter: RateLimiter,
        warnings: &Events,
    ) -> Result<Self, Failure> {
        let started = async {
            let files = input::files(&settings.options.file, warnings).await?;
            let link = Endpoints::new(settings, limiter, warnings)?;
            let kit = Kit::built_in(settings, approver)?;
            let (model, kit) = tokio::try_join!(
                async { Ok(link.model_name().await?) },
                kit.with_own(settings, true, warnings)
            )?;
            let brain = brain_of(&link, settings, &model);
            let agent = kit.agent(settings, brain.clone(), |_, profile| match &profile.model {
                Some(own) if *own != model => brain_of(&link, settings, own),
                _ => brain.clone(),
            })?;
            Ok(Self {
                agent,
                kit,
                settings: settings.clone(),
                files,
            })
        };
        started.await.map_err(Failure::settings)
    }

    pub fn model(&self) -> &str {
        self.agent.brain.model.name()
    }

    /// The conversation called `name`, or a new one.
    pub fn conversation(&self, scope: Scope, name: Option<&str>) -> Result<Conversation, Failure> {
        let named = name.map(|name| Slot::named(&self.settings.home, scope, name));
        let mut conversation = Conversation::open(&self.settings, scope, named.transpose()?)?;
        conversation.has_files = !conversation.history.messages().is_empty();
        Ok(conversation)
    }

    pub async fn turn(
        &self,
        conversation: &mut Conversation,
        turn: Turn,
        events: &Events,
    ) -> Outcome {
        let events = conversation.storing(events);
        let began = turn.began.unwrap_or_else(Instant::now);
        let notes = self.notes(&turn.text, began, &events).await;
        let text = match std::mem::replace(&mut conversation.has_files, true) {
            false => input::joined(turn.text, &self.files),
            true => turn.text,
        };
        let journal = Arc::new(Journal::new(
            &self.settings.home,
            &self.settings.folder,
            conversation.id(),
        ));
        let hosts = conversation
            .hosts
            .get_or_insert_with(|| self.kit.hosts.clone());
        turn.typed
            .iter()
            .for_each(|typed| hosts.open_urls_in(typed));
        let task = Task {
            text,
            notes,
            hosts: hosts.clone(),
            journal,
            began: Some(began),
        };
        let mut agent = self.agent.clone();
        agent.system = input::joined(agent.system, &turn.system.unwrap_or_default());

        let mut outcome = agent
            .perform(task, &mut conversation.history, &events)
            .await;
        // An answer that could not be stored or shown is no success.
        outcome.failure = outcome.failure.or(events.check().err());
        outcome
    }

    pub async fn shutdown(&self) {
        self.kit.servers.shutdown().await;
    }

    /// What memory holds about `task`. A halt or a timeout is left for the task itself to report.
    async fn notes(&self, task: &str, began: Instant, events: &Events) -> Option<String> {
        let memory = self.kit.memory.as_ref()?;
        let briefing = tokio::select! {
            briefing = memory.briefing(task, events) => briefing,
            _ = events.halted() => return None,
            _ = self.agent.limits.out_of_time(began) => return None,
        };
        briefing
            .inspect_err(|error| events.warn(format!("memory is left out: {error:#}")))
            .ok()?
    }
}

impl Conversation {
    pub fn resume(settings: &Settings, resume: &Resume) -> Result<Self, Failure> {
        let slot = match &resume.session {
            Some(name) => Some(Slot::named(&settings.home, Scope::Cli, name)?),
            None if resume.latest => {
                Some(Slot::latest(&settings.home, &settings.folder).map_err(Failure::other)?)
            }
            None => None,
        };
        Self::open(settings, Scope::Cli, slot)
    }

    fn open(settings: &Settings, scope: Scope, slot: Option<Slot>) -> Result<Self, Failure> {
        if !settings.save {
            let history = slot
                .as_ref()
                .map(session::peek)
                .transpose()?
                .unwrap_or_default();
            return Ok(Self {
                history,
                ..Self::default()
            });
        }
        let slot = slot.map_or_else(|| Slot::fresh(&settings.home, scope), Ok)?;
        let (session, history) = Session::open(slot, &settings.folder)?;
        Ok(Self {
            history,
            session: Some(session),
            ..Self::default()
        })
    }

    pub fn id(&self) -> Option<&str> {
        self.session.as_ref().map(|session| session.id.as_str())
    }

    /// `events`, with each stored first, so that whatever has been shown survives a crash.
    pub(super) fn storing(&self, events: &Events) -> Events {
        let Some(store) = self.session.as_ref().map(Session::sink) else {
            return events.clone();
        };
        events.through(move |event, outer| {
            if let Err(failure) = store(event) {
                outer.halt(failure);
            }
            outer.emit(event);
        })
    }
}
