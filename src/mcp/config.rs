//! How to reach one server, and the `--mcp` flag that says so.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::{HeaderName, HeaderValue};
use url::{Host, Url};

use crate::event::Events;
use crate::process::{self, Environment};

/// What all servers of a run have in common.
#[derive(Clone)]
pub(crate) struct Options {
    pub folder: PathBuf,
    pub environment: Environment,
    /// How long a server may take to start and list its tools.
    pub timeout: Duration,
    /// The folder for cached tool lists. Without one, every server is waited for.
    pub cache: Option<PathBuf>,
    /// Takes warnings.
    pub events: Events,
}

#[derive(Clone)]
pub(crate) struct ServerConfig {
    pub name: String,
    pub(super) address: Address,
}

#[derive(Clone)]
pub(super) enum Address {
    Stdio(Launch),
    Http(Endpoint),
}

#[derive(Clone, Default)]
pub(super) struct Launch {
    pub program: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    /// From `envFile`, which is often a whole `.env`, so model keys in it are not passed on.
    pub file_env: Vec<(String, String)>,
    /// Relative to the working folder.
    pub cwd: Option<PathBuf>,
}

#[derive(Clone)]
pub(super) struct Endpoint {
    pub url: Url,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// Whether it seems to speak HTTP+SSE, which came before Streamable HTTP.
    pub sse: bool,
}

/// Shows the name alone, since arguments, variables, headers and URLs can all hold secrets.
impl fmt::Debug for ServerConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "ServerConfig({:?})", self.name)
    }
}

impl ServerConfig {
    /// Reads `[NAME=]COMMAND` or `[NAME=]URL`.
    pub fn from_flag(text: &str) -> anyhow::Result<Self> {
        let (name, target) = match assignment(text.trim()) {
            Some((name, target)) => (Some(name), target.trim()),
            None => (None, text.trim()),
        };
        let address = if matches!(target.split_once("://"), Some((scheme, _)) if is_word(scheme)) {
            Address::Http(Endpoint::at(target)?)
        } else if has_port(target) {
            bail!("a URL must begin with http:// or https://")
        } else {
            Address::Stdio(Launch::from_line(target)?)
        };
        let name = name.unwrap_or_else(|| address.default_name()).to_owned();
        Ok(Self { name, address })
    }
}

impl Launch {
    /// Reads `[VARIABLE=VALUE]... PROGRAM [ARGUMENT]...`.
    pub fn from_line(line: &str) -> anyhow::Result<Self> {
        let words = process::split(line).context("the command has a quote that is not closed")?;
        let (mut words, mut env) = (words.iter(), Vec::new());
        while let Some(word) = words.next() {
            if let Some((name, value)) = assignment(word) {
                env.push((name.to_owned(), value.to_owned()));
                continue;
            }
            let args = words.map(|word| process::expand_home(word)).collect();
            return Ok(Self {
                program: word.clone(),
                args,
                env,
                ..Self::default()
            });
        }
        bail!("the command is empty; write it like 'fs=npx -y PACKAGE'")
    }
}

impl Endpoint {
    pub fn at(url: &str) -> anyhow::Result<Self> {
        let url = Url::parse(url.trim()).context("the URL is not valid")?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the URL must begin with http:// or https://"
        );
        Ok(Self {
            sse: url.path().ends_with("/sse"),
            url,
            headers: Vec::new(),
        })
    }
}

fn assignment(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').filter(|(name, _)| is_word(name))
}

/// Whether `text` begins like `localhost:8000/mcp`, which is no program's name.
fn has_port(text: &str) -> bool {
    let authority = text.split('/').next().unwrap_or_default();
    authority
        .split_once(':')
        .is_some_and(|(host, port)| is_word(host) && port.parse::<u16>().is_ok())
}

fn is_word(text: &str) -> bool {
    let is_word_char = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    !text.is_empty() && text.chars().all(is_word_char)
}

/// Words of a command or a host that say nothing of what the server is.
const GENERIC: [&str; 29] = [
    "api", "bash", "build", "bun", "bunx", "cmd", "deno", "dist", "dlx", "docker", "exec", "index",
    "main", "mcp", "node", "npm", "npx", "pipx", "pnpm", "py", "python", "python3", "run",
    "server", "sh", "src", "uv", "uvx", "www",
];

impl Address {
    /// `filesystem` for `npx -y @modelcontextprotocol/server-filesystem .`.
    fn default_name(&self) -> &str {
        let is_specific = |word: &&str| is_word(word) && !GENERIC.contains(word);
        let name = match self {
            Self::Http(endpoint) => match endpoint.url.host() {
                Some(Host::Domain(domain)) => domain.split('.').find(is_specific),
                _ => None,
            },
            Self::Stdio(launch) => std::iter::once(&launch.program)
                .chain(&launch.args)
                .filter(|word| !word.starts_with('-'))
                .flat_map(|word| word.rsplit(['/', '\\']).take(2))
                .map(stem)
                .find(is_specific),
        };
        name.unwrap_or("mcp")
    }
}

/// A file's or package's name without extension, version, or the words "mcp" and "server".
fn stem(word: &str) -> &str {
    let word = word.trim_start_matches('@');
    let mut word = word.split(['.', '@', ':', '=']).next().unwrap_or(word);
    for prefix in ["mcp-", "mcp_", "server-", "server_"] {
        word = word.trim_start_matches(prefix);
    }
    for suffix in ["-server", "_server", "-mcp", "_mcp"] {
        word = word.trim_end_matches(suffix);
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_by_the_flag_or_after_what_it_runs() {
        for (flag, name) in [
            ("fs=npx -y anything", "fs"),
            (
                "npx -y @modelcontextprotocol/server-filesystem .",
                "filesystem",
            ),
            ("npx -y mcp-fetch-server@1.1.2", "fetch"),
            ("npx @playwright/mcp@latest", "playwright"),
            ("uvx mcp-server-time --zone=UTC", "time"),
            ("python3 weather/server.py", "weather"),
            ("https://mcp.example.com/mcp?key=1", "example"),
            ("docs=http://127.0.0.1:8000/mcp", "docs"),
            ("http://127.0.0.1:8000/mcp", "mcp"),
        ] {
            assert_eq!(ServerConfig::from_flag(flag).unwrap().name, name, "{flag}");
        }
    }

    #[test]
    fn a_command_is_split_into_variables_program_and_arguments() {
        let launch = Launch::from_line("A=1 tool 'two words' b=$HOME").unwrap();
        assert_eq!(launch.env, [("A".to_owned(), "1".to_owned())]);
        assert_eq!(launch.program, "tool");
        assert_eq!(launch.args, ["two words", "b=$HOME"]);
    }

    #[test]
    fn a_bad_flag_is_refused_with_its_cause() {
        for (flag, cause) in [
            ("fs=", "empty"),
            ("a 'b", "quote"),
            ("ws://host", "http://"),
            ("docs=localhost:8000/mcp", "http://"),
        ] {
            let error = ServerConfig::from_flag(flag).unwrap_err();
            assert!(error.to_string().contains(cause), "{flag}: {error}");
        }
    }
}
