//! Which program a child runs, and which variables it inherits.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::process::Command;

/// The environment of this process, less the model's keys.
///
/// Everything else is passed on: launchers need proxies, certificates, locale and more.
#[derive(Clone, Default)]
pub(crate) struct Environment {
    names: Arc<[String]>,
    values: Arc<[String]>,
}

impl Environment {
    /// Withholds every `OPENAI_*` variable, these `names`, and any variable that holds one of
    /// these `values`.
    pub fn without(names: Vec<String>, mut values: Vec<String>) -> Self {
        values.retain(|value| !value.is_empty());
        Self {
            names: names.into(),
            values: values.into(),
        }
    }

    pub fn withholds(&self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> bool {
        let name = name.as_ref().to_string_lossy().to_ascii_uppercase();
        let value = value.as_ref().to_string_lossy();
        name.starts_with("OPENAI_")
            || self.names.iter().any(|it| it.eq_ignore_ascii_case(&name))
            || self.values.iter().any(|secret| secret == value.trim())
    }

    /// The variables that a child gets.
    pub fn inherited(&self) -> impl Iterator<Item = (String, String)> {
        std::env::vars_os()
            .filter(|(name, value)| !self.withholds(name, value))
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
    }

    /// A command that runs `program` in `folder`. Its `own` variables are never withheld.
    pub fn command(&self, program: &str, folder: &Path, own: &[(String, String)]) -> Command {
        let mut command = Command::new(locate(program, folder, own));
        for (name, value) in std::env::vars_os() {
            if self.withholds(&name, value) {
                command.env_remove(name);
            }
        }
        command
            .current_dir(folder)
            .env("PWD", folder)
            .envs(own.iter().cloned());
        command
    }
}

/// `path` with a leading `~` replaced by the user's home folder.
pub(crate) fn expand_home(path: &str) -> String {
    match (path.strip_prefix('~'), std::env::home_dir()) {
        (Some(rest), Some(home)) if rest.chars().next().is_none_or(std::path::is_separator) => {
            format!("{}{rest}", home.display())
        }
        _ => path.to_owned(),
    }
}

/// The file to start for `program`. A relative path is taken from `folder`.
fn locate(program: &str, folder: &Path, own: &[(String, String)]) -> PathBuf {
    let program = expand_home(program);
    if cfg!(windows) {
        // `Command` tries `.exe` alone, and `npx` is `npx.cmd`.
        let search = own
            .iter()
            .rfind(|(name, _)| name.eq_ignore_ascii_case("PATH"));
        let search = search.map(|(_, value)| value.into());
        let search = search.or_else(|| std::env::var_os("PATH"));
        if let Ok(found) = which::which_in(&program, search, folder) {
            return found;
        }
    }
    if program.contains(std::path::is_separator) {
        folder.join(program)
    } else {
        program.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_withheld_by_prefix_name_and_value() {
        let environment = Environment::without(
            vec!["GROQ_API_KEY".into()],
            vec!["sk-1".into(), String::new()],
        );
        assert!(environment.withholds("OPENAI_BASE_URL", "x"));
        assert!(environment.withholds("GROQ_API_KEY", "x"));
        assert!(environment.withholds("COPY", "sk-1\n"));
        assert!(!environment.withholds("HTTPS_PROXY", "http://proxy"));
        assert!(!environment.withholds("EMPTY", ""));
    }
}
