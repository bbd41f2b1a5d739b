//! What Tab offers in chat: commands, stored sessions, and files after `@`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;

use crate::home::Home;
use crate::output::sanitise;
use crate::session::SessionPath;

/// Each command, and what `/help` says of it.
pub(super) const COMMANDS: [(&str, &str); 10] = [
    ("/model", "show the model, or with a NAME, change it"),
    ("/retry", "ask again, in place of the last answer"),
    (
        "/resume",
        "go on with a stopped turn, or with an ID, in that session",
    ),
    ("/undo", "put back the files that the last turn changed"),
    ("/cost", "show the tokens and the money spent"),
    ("/compact", "summarise the conversation so far"),
    ("/clear", "start a new conversation"),
    ("/tools", "list the tools"),
    ("/help", "show this"),
    ("/exit", "leave, as Ctrl-D does"),
];

pub(super) struct Completion {
    pub home: Home,
    pub folder: PathBuf,
    /// The commands for the servers' prompts, once those have been listed.
    pub prompts: Arc<OnceLock<Vec<String>>>,
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..cursor];
        let (word, mut all) = if let Some(id) = typed.strip_prefix("/resume ") {
            let recent = SessionPath::recent(&self.home, &self.folder)
                .into_iter()
                .flatten();
            (id, Vec::from_iter(recent.take(20).map(|place| place.id)))
        } else if let Some((_, path)) = typed.rsplit_once('@') {
            let (parent, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
            let entries = self
                .folder
                .join(parent)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten();
            let shown = |entry: std::fs::DirEntry| {
                let slash = if entry.path().is_dir() { "/" } else { "" };
                sanitise(&entry.file_name().to_string_lossy()) + slash
            };
            let is_visible = |it: &String| name.starts_with('.') || !it.starts_with('.');
            (name, entries.map(shown).filter(is_visible).collect())
        } else {
            let own = COMMANDS.map(|(name, _)| name.to_owned());
            (
                typed,
                own.iter()
                    .chain(self.prompts.get().into_iter().flatten())
                    .cloned()
                    .collect(),
            )
        };
        all.retain(|candidate| candidate.starts_with(word));
        all.sort();
        Ok((cursor - word.len(), all))
    }
}

impl Hinter for Completion {
    type Hint = String;
}
impl Highlighter for Completion {}
impl Validator for Completion {}
impl rustyline::Helper for Completion {}
