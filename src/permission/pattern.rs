//! What `--allow` and `--deny` are given: `fs__*`, `fetch(POST)` or `shell(git *)`.

use anyhow::{Context, ensure};
use globset::{Glob, GlobMatcher};

use super::commands::Command;

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    text: String,
    glob: GlobMatcher,
    /// Whether `glob` is over the shell's commands, and not over names of tools.
    is_for_commands: bool,
}

/// No tool's name has a comma, so outside brackets one can only separate two patterns.
pub(crate) fn patterns(globs: &[String]) -> anyhow::Result<Vec<Pattern>> {
    let each = globs.iter().flat_map(|list| {
        let mut depth = 0;
        list.split(move |c| {
            depth += i32::from(matches!(c, '{' | '(')) - i32::from(matches!(c, '}' | ')'));
            c == ',' && depth == 0
        })
    });
    each.map(|glob| Pattern::new(glob.trim()).context("--allow or --deny"))
        .collect()
}

impl Pattern {
    fn new(text: &str) -> anyhow::Result<Self> {
        let inside = |tool: &str| {
            text.strip_prefix(tool)?
                .strip_prefix('(')?
                .strip_suffix(')')
        };
        let glob = match (inside("shell"), inside("fetch")) {
            (Some(command), _) => {
                let words = Vec::from_iter(command.split_whitespace());
                ensure!(
                    words
                        .first()
                        .is_some_and(|program| !program.ends_with(":*")),
                    "{text} names no program; write it like 'shell(git *)'"
                );
                words.join(" ")
            }
            (_, Some(method)) => format!("fetch({})", method.trim().to_uppercase()),
            _ => text.to_owned(),
        };
        Ok(Self {
            text: text.to_owned(),
            glob: Glob::new(&glob)?.compile_matcher(),
            is_for_commands: inside("shell").is_some(),
        })
    }

    /// For the commands that begin with exactly these words.
    pub(super) fn of_prefix(prefix: &str) -> anyhow::Result<Self> {
        Self::new(&format!("shell({} *)", globset::escape(prefix)))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_for_commands(&self) -> bool {
        self.is_for_commands
    }

    pub fn matches(&self, name: &str) -> bool {
        !self.is_for_commands && self.glob.is_match(name)
    }

    /// `git *` covers a bare `git` too.
    pub(super) fn matches_command(&self, command: &str) -> bool {
        self.is_for_commands
            && (self.glob.is_match(command) || self.glob.is_match(format!("{command} ")))
    }

    /// Whether `command` may be what this is for, though it does not match: `git -C . push` and
    /// `git $ACTION` beside `git push *`.
    pub(super) fn is_close_to(&self, command: &Command) -> bool {
        let mut wanted = self
            .glob
            .glob()
            .glob()
            .split(' ')
            .filter(|word| *word != "*");
        let Some((program, arguments)) = command.0.split_first() else {
            return false;
        };
        let subcommand = arguments.iter().find(|word| !word.text.starts_with('-'));
        let mut rest = arguments.iter();
        self.is_for_commands
            && wanted.next() == Some(&program.text)
            && (subcommand.is_some_and(|word| word.expands)
                || wanted.all(|word| rest.any(|given| given.text == word)))
    }
}
