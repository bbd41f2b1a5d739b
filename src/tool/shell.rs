//! The `shell` tool.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Context, Tool, ToolSpec};
use crate::permission::Effect;
use crate::process::{self, Environment, sandbox};

/// Runs a command line that can write only in the working folder and a `TMPDIR` of its own.
pub(crate) struct Shell {
    spec: ToolSpec,
    folder: PathBuf,
    environment: Environment,
}

impl Shell {
    pub fn new(folder: &Path, environment: Environment) -> Self {
        let description = if cfg!(windows) {
            "Run a cmd.exe command in the working folder."
        } else {
            "Run a shell command in the working folder. Write only there or in $TMPDIR."
        };
        let mut spec = ToolSpec::new("shell", description, Effect::Asks)
            .required("command", json!({"type": "string"}));
        if !sandbox::is_available() {
            let caution = "this system cannot confine the command: it can write wherever you can";
            spec.caution = Some(caution.to_owned());
        }
        Self {
            spec,
            folder: folder.to_owned(),
            environment,
        }
    }

    /// The output of `line`, confined, with `input` on its standard input and `env` set.
    pub(crate) async fn run(
        &self,
        line: &str,
        input: Option<&str>,
        env: &[(String, String)],
        timeout: Duration,
    ) -> anyhow::Result<String> {
        ensure!(!line.trim().is_empty(), "the command is empty");
        let temp = process::private_temp_dir().context("cannot make a temporary folder")?;
        let mut command = process::shell(line, &self.folder, &self.environment);
        command.envs(env.iter().cloned()).env("TMPDIR", temp.path());
        sandbox::confine(&mut command, &[&self.folder, temp.path()])
            .context("cannot confine the command, so it was not run")?;
        process::run(command, input, timeout).await
    }
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Value, context: &Context) -> anyhow::Result<String> {
        let line = arguments["command"].as_str().unwrap_or_default();
        let running = self.run(line, None, &[], context.timeout);
        context.untimed(running).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spec_costs_few_bytes() {
        let shell = Shell::new(Path::new("."), Environment::default());
        assert!(serde_json::to_string(shell.spec()).unwrap().len() < 230);
    }
}
