//! What the user says that "done" is: files that must be written, and commands that must succeed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use super::run::Run;
use crate::event::Event;
use crate::failure::{Code, Failure};
use crate::text::ends;
use crate::tool::shell::Shell;

#[derive(Clone, Default)]
pub(crate) struct Checks {
    /// Relative to the working folder.
    pub files: Vec<String>,
    pub commands: Vec<String>,
    /// How many answers that fail are sent back.
    pub retries: u32,
    /// Runs the commands, confined, since they may run code that the model wrote.
    pub shell: Option<Arc<Shell>>,
    /// Variables for the commands.
    pub variables: Vec<(String, String)>,
}

/// Enough about a file to tell that it has been written since: its time, length and inode.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp(SystemTime, u64, u64);

pub(super) fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok().filter(|found| found.is_file())?;
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(&file);
    #[cfg(not(unix))]
    let inode = 0;
    Some(Stamp(file.modified().ok()?, file.len(), inode))
}

impl Run<'_> {
    /// Puts `answer` to every check. Each one that fails adds a message to the history.
    pub(super) async fn check(&mut self, answer: &str) -> Result<(), Failure> {
        let (checks, mut failures) = (&self.agent.checks, Vec::new());
        for name in &checks.files {
            let path = self.agent.folder.join(name);
            let output = match stamp(&path) {
                None => Err(format!("{name} does not exist")),
                Some(Stamp(_, 0, _)) => Err(format!("{name} is empty")),
                Some(_) if !self.has_written(name, &self.files()) => {
                    Err(format!("{name} was not written by this task"))
                }
                Some(_) => Ok(String::new()),
            };
            failures.extend(self.record_check(name, output, Instant::now()));
        }
        // The commands get what standard output would.
        let schema = self.agent.schema.as_ref();
        let input = match schema.and_then(|schema| schema.read(answer).ok()) {
            Some(value) => format!("{value}\n"),
            None => format!("{answer}\n"),
        };
        for (line, shell) in checks.commands.iter().zip(checks.shell.iter().cycle()) {
            let (began, timeout) = (Instant::now(), self.agent.limits.tool_timeout);
            let output = shell
                .run(line, Some(&input), &checks.variables, timeout)
                .await;
            let output = output.map_err(|error| format!("{error:#}"));
            let failure = self.record_check(line, output, began);
            failures.extend(failure.map(|output| format!("`{line}`: {output}")));
        }
        if failures.is_empty() {
            return Ok(());
        }
        self.failed_checks += 1;
        let message = format!("the job is not done: {}", failures.join("\n"));
        Err(Failure::new(Code::CheckFailed, message))
    }

    /// Gives the output of a check that failed.
    fn record_check(
        &mut self,
        name: &str,
        output: Result<String, String>,
        began: Instant,
    ) -> Option<String> {
        let (Ok(text) | Err(text)) = &output;
        self.record(&Event::Check {
            name: name.to_owned(),
            passed: output.is_ok(),
            output: ends(text, self.window().page_chars() / 3),
            seconds: began.elapsed().as_secs_f64(),
        });
        output.err().map(|text| ends(&text, 2000))
    }

    /// What the task has written: before it was resumed, with the file tools, and, of the expected
    /// files, in any other way.
    pub(super) fn files(&self) -> Vec<String> {
        let mut files = [self.history.files(), &self.journal.files()].concat();
        for (name, before) in self.agent.checks.files.iter().zip(&self.stamps) {
            let now = stamp(&self.agent.folder.join(name));
            if now.is_some() && now != *before && !self.has_written(name, &files) {
                files.push(name.clone());
            }
        }
        let mut seen = std::collections::HashSet::new();
        files.retain(|file| seen.insert(file.clone()));
        files
    }

    fn has_written(&self, name: &str, files: &[String]) -> bool {
        let real =
            |name: &str| -> Option<PathBuf> { self.agent.folder.join(name).canonicalize().ok() };
        let expected = real(name);
        files.iter().any(|file| real(file) == expected)
    }
}
