//! `agent replay`: recorded replies in place of the model, and tools that really run.

mod recording;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use self::recording::{Recorded, Results, Speaker};
use super::kit::Kit;
use super::sessions;
use super::signals::Signals;
use crate::agent::fit::Fit;
use crate::agent::history::History;
use crate::agent::{Agent, Brain, Task};
use crate::event::{Event, Events, Outcome};
use crate::failure::{Code, Failure};
use crate::lock::lock;
use crate::model::replay::Replay;
use crate::output::view::View;
use crate::output::{self, approve};
use crate::protocol::Choice;
use crate::settings::Settings;
use crate::text::counted;
use crate::undo::Journal;

pub(crate) async fn run(name: &str, settings: &Settings) -> Result<(), Failure> {
    let view = View::new(settings);
    let outcome = replay(name, settings, &view).await;
    view.finish(&outcome.unwrap_or_else(Outcome::from))
}

/// The outcome has the last task's answer, and what all of them did.
async fn replay(name: &str, settings: &Settings, view: &View) -> Result<Outcome, Failure> {
    let (mut signals, events, began) = (Signals::listen()?, view.events(), Instant::now());
    let record = sessions::find(&settings.home, name)?;
    let kit = Kit::built_in(settings, approve::user(settings)).map_err(Failure::settings)?;
    let kit = signals
        .unless(kit.with_own(settings, false, &events))
        .await?
        .map_err(Failure::settings)?;
    if !settings.quiet {
        output::note(&format!(
            "This is a replay of {}: the replies are recorded, and the tools really run.",
            record.id
        ));
    }
    let journal = Arc::new(Journal::new(&settings.home, &settings.folder, None));
    let (mut history, differences) = (History::default(), Arc::new(AtomicUsize::new(0)));
    let mut outcome = Outcome::from(Failure::new(
        Code::Usage,
        format!("{name} holds no task to replay"),
    ));
    for Recorded {
        task,
        notes,
        speakers,
        results,
    } in recording::tasks(&record.entries)
    {
        let agent = cast(&kit, settings, speakers)?;
        let events = comparing(&events, results, differences.clone());
        let task = Task {
            text: task,
            notes,
            hosts: kit.hosts.clone(),
            journal: journal.clone(),
            began: Some(began),
        };
        let steps = outcome.steps;
        outcome = signals
            .halting(&events, agent.perform(task, &mut history, &events))
            .await;
        outcome.steps += steps;
        // Only the recording's own failures are passed over, as its conversation went on after them.
        if outcome.failure.as_ref().is_some_and(|failure| {
            !matches!(
                failure.code,
                Code::Other | Code::ReplayDiffers | Code::Repetition
            )
        }) {
            break;
        }
    }
    kit.servers.shutdown().await;
    let differences = differences.load(Relaxed);
    if differences > 0 && outcome.failure.is_none() {
        let message = format!(
            "the replay differs from its recording in {}",
            counted(differences, "result")
        );
        outcome.failure = Some(Failure::new(Code::ReplayDiffers, message));
    }
    Ok(outcome)
}

/// An agent whose models say what the recorded ones said.
fn cast(
    kit: &Kit,
    settings: &Settings,
    speakers: HashMap<Option<String>, Speaker>,
) -> Result<Agent, Failure> {
    let brain = |Speaker { window, replies }| {
        Brain::new(
            Arc::new(Replay::new(replies)),
            Choice::Native,
            Fit::of_replay(window),
        )
    };
    let brains: HashMap<_, _> = speakers
        .into_iter()
        .map(|(profile, speaker)| (profile, brain(speaker)))
        .collect();
    let of = |profile: Option<&str>| {
        brains
            .get(&profile.map(str::to_owned))
            .cloned()
            .unwrap_or_else(|| brain(Speaker::default()))
    };
    let mut agent = kit
        .agent(settings, of(None), |name, _| of(Some(name)))
        .map_err(Failure::settings)?;
    // The recording has an end of its own.
    agent.limits.max_steps = settings.options.max_steps.map_or(u32::MAX, Into::into);
    Ok(agent)
}

fn comparing(events: &Events, results: Results, differences: Arc<AtomicUsize>) -> Events {
    let results = Mutex::new(results);
    events.through(move |event, outer| {
        outer.emit(event);
        if let (Event::ToolResult { result, .. }, depth) = event.innermost()
            && let Some(difference) = lock(&results).difference(result, depth)
        {
            differences.fetch_add(1, Relaxed);
            outer.warn(difference);
        }
    })
}
