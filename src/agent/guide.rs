//! Guidance for a small model, under the `schema` protocol: which actions it may take at this step,
//! what it is reminded of, and whether it can be done yet.
//!
//! Such a model computes before it has read, translates file names, and claims writes that it never
//! made. A schema that leaves those moves out works where an instruction does not.

use std::path::Path;

use serde_json::{Value, json};

use super::mentions::{Mentions, NamedFile};
use super::progress::{Progress, Step};
use crate::prompt::{self, Undone};
use crate::protocol::schema::{action, any_of, finish, usual_arguments};
use crate::tool::ToolSpec;

pub(super) struct Guide {
    /// The JSON Schema of the reply.
    pub actions: Value,
    /// Follows the latest result.
    pub reminder: Option<String>,
    /// Why an answer now would be premature.
    pub undone: Option<Undone>,
}

impl Guide {
    pub fn new(
        progress: &Progress,
        tools: &[&ToolSpec],
        folder: &Path,
        answer: Option<&Value>,
    ) -> Self {
        let offers = |name: &str| tools.iter().any(|spec| spec.name == name);
        let mut task = Mentions::new(&progress.task, folder);
        task.files.retain(|_| offers("read_file"));
        task.urls.retain(|_| offers("fetch"));
        let state = State {
            task,
            steps: &progress.steps,
            can_write: offers("write_file"),
        };
        let undone = state.undone();
        let mut actions = Vec::from_iter(tools.iter().filter_map(|spec| state.action(spec)));
        if actions.is_empty() || !matches!(undone, Some(Undone::Unread(_))) {
            actions.push(finish(answer));
        }
        let has_begun = !progress.steps.is_empty();
        Self {
            actions: any_of(actions),
            reminder: has_begun.then(|| prompt::reminder(&progress.task, undone.as_ref())),
            undone,
        }
    }
}

struct State<'a> {
    task: Mentions,
    steps: &'a [Step],
    can_write: bool,
}

impl State<'_> {
    /// The schema of a call of `spec`, if that makes sense now.
    fn action(&self, spec: &ToolSpec) -> Option<Value> {
        let (last, unread) = (self.steps.last(), self.unread());
        let mut arguments = usual_arguments(spec);
        if last.is_some_and(|last| last.has_more)
            && spec.parameters["properties"]["start"].is_object()
        {
            arguments["properties"]["start"] = json!({"type": "integer"});
        }
        let paths = match spec.name.as_str() {
            _ if spec.gives_up => None,
            name if last.is_some_and(|last| last.is_repeat && last.tool == name)
                && unread.is_empty() =>
            {
                return None;
            }
            "read_file" if !unread.is_empty() => Some(unread),
            "calculator" | "write_file" | "edit_file" if !unread.is_empty() => return None,
            "read_file" | "edit_file" => self.readable(),
            "write_file" => {
                if self.appends() {
                    arguments["properties"]["append"] = json!({"enum": [true]});
                    arguments["required"].as_array_mut()?.push("append".into());
                }
                self.writable()
            }
            _ => None,
        };
        match paths {
            Some(paths) if paths.is_empty() => return None,
            Some(paths) => arguments["properties"]["path"] = json!({"enum": paths}),
            None => {}
        }
        Some(action(&spec.name, arguments))
    }

    fn undone(&self) -> Option<Undone> {
        let real = || self.steps.iter().filter(|step| !step.is_repeat);
        let failed_read =
            real().find(|step| step.reads() && step.failed && !self.is_output(&step.target));
        let has_input = real().any(|step| {
            !step.failed
                && !["write_file", "calculator"].contains(&step.tool.as_str())
                && step.tool != "list_files"
        });
        let missing = |file: &&NamedFile| {
            !file.exists
                && (self.task.writes() && self.can_write || self.touched(file).next().is_some())
        };
        let unfetched = self
            .task
            .urls
            .first()
            .filter(|_| !self.task.changes && !has_input);
        let must_write =
            self.can_write && (self.task.changes && self.has_files() || self.output().is_some());
        if let Some(path) = self.unread().first() {
            Some(Undone::Unread(path.clone()))
        } else if let Some(step) = failed_read.filter(|_| !has_input) {
            Some(Undone::Unavailable(step.target.clone()))
        } else if let Some(url) = unfetched {
            Some(Undone::Unfetched(url.clone()))
        } else if let Some(file) = self.task.files.iter().find(missing) {
            Some(
                match self.is_output(file.name()) || self.touched(file).next().is_none() {
                    true => Undone::Unwritten(file.name().to_owned()),
                    false => Undone::Unavailable(file.name().to_owned()),
                },
            )
        } else if must_write && !real().any(Step::wrote) {
            Some(Undone::Unchanged)
        } else {
            real()
                .next_back()
                .filter(|last| last.failed && last.tool != "calculator")
                .map(|_| Undone::LastCallFailed)
        }
    }

    /// The file that the task asks to have written, if it names one.
    fn output(&self) -> Option<&NamedFile> {
        let last = self.task.files.last().filter(|_| self.task.writes())?;
        let was_created = self.touched(last).next().is_some_and(Step::wrote);
        (!last.exists || last.is_destination || was_created || !self.task.creates).then_some(last)
    }

    fn is_output(&self, path: &str) -> bool {
        self.task.creates && self.output().is_some_and(|file| file.is(path))
    }

    fn has_files(&self) -> bool {
        !self.task.files.is_empty() || self.steps.iter().any(|step| step.tool.contains("_file"))
    }

    /// A task that only adds to a file must not replace what is there.
    fn appends(&self) -> bool {
        self.task.adds && !self.task.creates && self.output().is_some_and(|file| file.exists)
    }

    /// The files that the task names, and that the model should see before it does anything else.
    fn unread(&self) -> Vec<String> {
        let is_input = |file: &&NamedFile| {
            let only_written = (self.task.creates || self.appends())
                && self.output().is_some_and(|output| output.is(file.name()));
            file.exists && !only_written && self.touched(file).next().is_none()
        };
        let files = self.task.files.iter().filter(is_input);
        files.map(|file| file.name().to_owned()).collect()
    }

    /// `None` for any path.
    fn readable(&self) -> Option<Vec<String>> {
        let mut paths = self.task.folder.clone()?;
        for file in &self.task.files {
            if file.exists || !self.is_output(file.name()) {
                paths.extend(file.spellings.iter().cloned());
            }
        }
        paths.sort();
        paths.dedup();
        Some(paths)
    }

    /// Only a name that is not ASCII is held to, since that is the kind that a model translates.
    fn writable(&self) -> Option<Vec<String>> {
        // With its input missing, the model could only invent the content.
        if matches!(self.undone(), Some(Undone::Unavailable(_))) {
            return Some(Vec::new());
        }
        let output = self
            .output()
            .filter(|file| !file.name().is_ascii() || self.appends())?;
        let others = self
            .task
            .files
            .iter()
            .filter(|file| !file.exists && !output.is(file.name()));
        Some(
            [output]
                .into_iter()
                .chain(others)
                .flat_map(|file| file.spellings.clone())
                .collect(),
        )
    }

    fn touched(&self, file: &NamedFile) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| file.is(&step.target))
    }
}
