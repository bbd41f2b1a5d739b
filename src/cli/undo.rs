//! `agent undo`: putting back what a run's file tools changed.

use crate::failure::{Code, Failure};
use crate::output;
use crate::settings::Settings;
use crate::text::counted;
use crate::undo::undo;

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
    let undone = undo(&settings.home, &folder, session).map_err(Failure::other)?;
    let restored = undone.restored.iter().map(|it| format!("restored {it}\n"));
    let removed = undone.removed.iter().map(|it| format!("removed {it}\n"));
    let done: String = restored.chain(removed).collect();
    report(&done)?;
    if !undone.left.is_empty() {
        let files = counted(undone.left.len(), "file");
        let message = format!("left {files} untouched:\n  {}", undone.left.join("\n  "));
        return Err(Failure::new(Code::Other, message));
    }
    if done.is_empty() {
        output::note("The files were already as before that run.");
    }
    Ok(())
}
