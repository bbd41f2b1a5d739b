//! `agent undo`: putting back what a run's file tools changed.

use crate::failure::{Code, Failure};
use crate::output;
use crate::settings::Settings;
use crate::text::counted;
use crate::undo::{Undone, undo};

pub(crate) fn run(session: Option<&str>, settings: &Settings) -> Result<(), Failure> {
    reporting(session, settings, output::out)
}

/// Gives `report` a line for each file that was put back.
pub(super) fn reporting(
    session: Option<&str>,
    settings: &Settings,
    report: fn(&str) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let folder = settings.workplace().map_err(Failure::settings)?;
    let Undone {
        restored,
        removed,
        left,
    } = undo(&settings.home, &folder, session).map_err(Failure::other)?;
    let restored = restored.iter().map(|path| format!("restored {path}\n"));
    let done: String = restored
        .chain(removed.iter().map(|path| format!("removed {path}\n")))
        .collect();
    report(&done)?;
    if !left.is_empty() {
        let message = format!(
            "left {} untouched:\n  {}",
            counted(left.len(), "file"),
            left.join("\n  ")
        );
        return Err(Failure::new(Code::Other, message));
    }
    if done.is_empty() {
        output::note("The files were already as before that run.");
    }
    Ok(())
}
