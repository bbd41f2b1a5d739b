//! `agent chat`: a conversation, with its servers kept up between turns.

mod prompt;

use self::prompt::Prompt;
use super::runner::{Conversation, Runner, SessionFlags, Turn};
use super::signals::{SIGINT, Signals};
use super::{resume, tools, undo};
use crate::agent::run::Run;
use crate::event::Events;
use crate::failure::{Code, Failure};
use crate::message::Usage;
use crate::model::retry::RateLimiter;
use crate::output::view::{self, View};
use crate::output::{self, approve};
use crate::session::Scope;
use crate::settings::Settings;
use crate::text::counted;

const HELP: &str = "\
/clear    start a new conversation
/compact  summarise the conversation so far
/tools    list the tools
/usage    show the tokens spent
/undo     put back the files that the last turn changed
/exit     leave, as Ctrl-D does
Ctrl-C ends a turn and keeps the conversation. Alt-Enter starts a new line.";

struct Chat<'a> {
    settings: &'a Settings,
    runner: &'a Runner,
    signals: Signals,
    conversation: Conversation,
    /// Whether a person is typing, and not a script.
    attended: bool,
    steps: u32,
    usage: Usage,
    /// Turns that changed a file and have not been undone.
    undoable: u32,
}

pub(crate) async fn run(session: &SessionFlags, settings: &Settings) -> Result<(), Failure> {
    let starting = async {
        let (mut signals, warnings) = (Signals::listen()?, output::warnings());
        let conversation = Conversation::chosen(settings, session)?;
        let runner = Runner::start(
            settings,
            approve::user(settings),
            RateLimiter::default(),
            &warnings,
        );
        let runner = signals.unless(runner).await??;
        Ok::<_, Failure>((signals, conversation, runner, Prompt::new(settings)?))
    };
    let (signals, conversation, runner, prompt) = match starting.await {
        Ok(started) => started,
        // A script that asked for JSON gets its result even so.
        Err(failure) => return View::new(settings).finish(&failure.into()),
    };
    let chat = Chat {
        settings,
        runner: &runner,
        signals,
        conversation,
        attended: prompt.is_attended(),
        steps: 0,
        usage: Usage::default(),
        undoable: 0,
    };
    let ended = chat.converse(prompt).await;
    runner.shutdown().await;
    ended
}

impl Chat<'_> {
    async fn converse(mut self, prompt: Prompt) -> Result<(), Failure> {
        if self.attended && !self.settings.quiet {
            let earlier = match self.conversation.history.messages().len() {
                0 => String::new(),
                count => format!(", continuing after {}", counted(count, "message")),
            };
            output::note(&format!(
                "Chatting with {}{earlier}. /help lists commands; Ctrl-D leaves.",
                self.runner.model()
            ));
        }
        while let Some(line) = self.line(&prompt).await? {
            let done = match line.trim() {
                "" => continue,
                "/exit" | "/quit" => break,
                command if is_command(command) => self.run_command(command).await,
                text => self.turn(text).await,
            };
            match done {
                // A person can try again. A script's later turns would build on a missing answer.
                Err(failure) if self.attended && !ends_chat(&failure) => output::fail(&failure),
                done => done?,
            }
        }
        Ok(())
    }

    async fn line(&mut self, prompt: &Prompt) -> Result<Option<String>, Failure> {
        let mut line = std::pin::pin!(prompt.line());
        loop {
            match self.signals.unless(&mut line).await {
                // A second Ctrl-C can come after the turn has ended and before the editor listens.
                Err(signal) if self.attended && !ends_chat(&signal) => {}
                line => return line?,
            }
        }
    }

    async fn turn(&mut self, text: &str) -> Result<(), Failure> {
        let view = View::new(self.settings);
        view.set_session(self.conversation.id());
        let events = view.events();
        let turn = Turn {
            text: text.to_owned(),
            typed: self.attended.then(|| text.to_owned()),
            ..Turn::default()
        };
        let running = self.runner.turn(&mut self.conversation, turn, &events);
        let outcome = self.signals.halting(&events, running).await;
        self.steps += outcome.steps;
        self.usage += outcome.usage;
        self.undoable += u32::from(!outcome.files.is_empty());
        // A person goes on by typing. A script's chat ends here, and frees its session.
        let next = resume::next_command(&self.conversation).filter(|_| !self.attended);
        view.finish(&outcome)
            .map_err(|failure| resume::followed_by(failure, next))
    }

    async fn run_command(&mut self, command: &str) -> Result<(), Failure> {
        match command {
            "/help" => output::note(HELP),
            "/clear" => {
                self.conversation = self.runner.conversation(Scope::Cli, None)?;
                output::note("Started a new conversation.");
            }
            "/compact" if self.conversation.history.messages().len() <= 2 => {
                output::note("There is too little to summarise.")
            }
            "/compact" => self.compact().await?,
            "/tools" => output::note(tools::table(&tools::offered(&self.runner.agent)).trim_end()),
            "/usage" => {
                let (agent, history) = (&self.runner.agent, &mut self.conversation.history);
                let window = Run::new(agent, history, &Events::default()).window().tokens;
                output::note(&format!(
                    "{}, {}. The conversation holds about {} tokens{}.",
                    counted(self.steps, "step"),
                    view::tokens(self.usage),
                    self.conversation.history.tokens(),
                    window
                        .map(|window| format!(" of {window}"))
                        .unwrap_or_default()
                ));
            }
            // Without a session to go by, the folder's last run could be somebody else's.
            "/undo" if self.conversation.id().is_none() && self.undoable == 0 => {
                output::note("This chat has no changes left to undo.")
            }
            "/undo" => {
                // Standard output is for answers alone.
                undo::reporting(self.conversation.id(), self.settings, |done| {
                    done.lines().for_each(output::note);
                    Ok(())
                })?;
                self.undoable = self.undoable.saturating_sub(1);
            }
            _ => output::warn(&format!("{command} is not a command; /help lists them")),
        }
        Ok(())
    }

    async fn compact(&mut self) -> Result<(), Failure> {
        let (view, before) = (View::new(self.settings), self.conversation.history.tokens());
        let events = self.conversation.storing(&view.events());
        view.waiting("summarising");
        let run = Run::new(&self.runner.agent, &mut self.conversation.history, &events);
        let compacted = self.signals.unless(run.compact_now()).await;
        view.settle()?;
        self.usage += compacted??;
        output::note(&format!(
            "From about {before} tokens to {}.",
            self.conversation.history.tokens()
        ));
        events.check()
    }
}

/// Any signal but Ctrl-C does, and so does a closed pipe.
fn ends_chat(failure: &Failure) -> bool {
    failure.code == Code::Interrupted && failure.exit_status() != 128 + SIGINT
}

/// A line such as `/etc/hosts is odd` is a task.
fn is_command(line: &str) -> bool {
    line.strip_prefix('/')
        .is_some_and(|word| word.chars().all(|c| c.is_ascii_alphabetic()))
}
