//! Configuration files, in the dialects of Claude Desktop, Cursor and VS Code.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use http::{HeaderName, HeaderValue};
use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::config::{Address, Endpoint, Launch, ServerConfig};
use crate::{process, text};

const JSON_ADVICE: &str =
    r#"Check for braces around the whole, straight quotes ("), and \\ for each \ in a path"#;

/// Where in a server's entry a variable is used.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum VariableUse {
    /// It chooses what is started or reached.
    Address,
    /// It is only handed to the server, in `env` or `headers`.
    Value,
}

/// The value of a variable, or the reason why it cannot be used there.
type Lookup<'a> = &'a dyn Fn(&str, VariableUse) -> anyhow::Result<Option<String>>;

/// The enabled servers of a file. Keys that only matter to other clients are ignored.
pub(crate) fn parse_config(
    text: &str,
    folder: &Path,
    variable: Lookup<'_>,
) -> anyhow::Result<Vec<ServerConfig>> {
    // JSON5's escapes would silently turn "C:\Users" into "C:Users".
    let options = ParseOptions {
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let file: Value = jsonc_parser::parse_to_serde_value(text, &options)
        .map_err(|error| anyhow!("it is not valid JSON: {error}. {JSON_ADVICE}"))?;
    // The last is the form in VS Code's settings.json.
    let tables = [
        &file["mcpServers"],
        &file["servers"],
        &file["mcp"]["servers"],
    ];
    let empty = file.is_null() || file.as_object().is_some_and(|file| file.is_empty());
    ensure!(
        empty || tables.iter().any(|table| !table.is_null()),
        r#"it has no "mcpServers" or "servers"; write it like {{"mcpServers": {{"NAME": {{"command": "…"}}}}}}"#
    );
    let reader = Reader {
        folder,
        variable,
        file: &file,
        usage: VariableUse::Address,
    };
    let mut servers = Vec::new();
    for table in tables.into_iter().filter(|table| !table.is_null()) {
        let table = table
            .as_object()
            .context("the servers must be an object, with their names as keys")?;
        for (name, entry) in table {
            if entry["disabled"] != true && entry["enabled"] != false {
                let (name, address) = (name.clone(), reader.address(entry));
                let address = address.with_context(|| format!("MCP server `{name}`"))?;
                servers.push(ServerConfig { name, address });
            }
        }
    }
    Ok(servers)
}

struct Reader<'a> {
    folder: &'a Path,
    variable: Lookup<'a>,
    file: &'a Value,
    usage: VariableUse,
}

impl Reader<'_> {
    fn address(&self, entry: &Value) -> anyhow::Result<Address> {
        if let Some(command) = self.field(entry, "command")? {
            return self.launch(command, entry).map(Address::Stdio);
        }
        for key in ["url", "serverUrl", "httpUrl"] {
            if let Some(url) = self.field(entry, key)? {
                return self.endpoint(&url, entry).map(Address::Http);
            }
        }
        bail!(r#"it needs a "command" or a "url""#)
    }

    fn launch(&self, program: String, entry: &Value) -> anyhow::Result<Launch> {
        // Cursor takes a whole command line here. A path with spaces in it is not one.
        let first = program.split(' ').next().unwrap_or_default();
        let is_line = first != program
            && !self.folder.join(process::expand_home(&program)).exists()
            && (!first.contains(['/', '\\']) || self.folder.join(first).is_file());
        let mut launch = match is_line {
            true => Launch::from_line(&program)?,
            false => Launch {
                program,
                ..Launch::default()
            },
        };
        match &entry["args"] {
            Value::Null => {}
            Value::Array(args) => {
                for arg in args {
                    launch.args.push(self.text(arg).context(r#"in "args""#)?);
                }
            }
            _ => bail!(r#""args" must be a list, like ["-y", "PACKAGE"]"#),
        }
        launch.env.extend(self.pairs(entry, "env")?);
        launch.cwd = self
            .field(entry, "cwd")?
            .map(|cwd| process::expand_home(&cwd).into());
        if let Some(path) = self.field(entry, "envFile")? {
            let path = self.folder.join(process::expand_home(&path));
            launch.file_env =
                read_env_file(&path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(launch)
    }

    fn endpoint(&self, url: &str, entry: &Value) -> anyhow::Result<Endpoint> {
        let mut endpoint = Endpoint::at(url)?;
        endpoint.sse |= entry["type"] == "sse";
        for (name, value) in self.pairs(entry, "headers")? {
            let illegal = || format!("the header {name:?} has a character that HTTP forbids");
            let mut value = HeaderValue::try_from(value.trim()).with_context(illegal)?;
            value.set_sensitive(true);
            let name = HeaderName::try_from(&name).with_context(illegal)?;
            endpoint.headers.push((name, value));
        }
        Ok(endpoint)
    }

    fn field(&self, entry: &Value, key: &str) -> anyhow::Result<Option<String>> {
        let value = &entry[key];
        let text = (!value.is_null() && value != "").then(|| self.text(value));
        text.transpose().with_context(|| format!("in {key:?}"))
    }

    fn pairs(&self, entry: &Value, key: &str) -> anyhow::Result<Vec<(String, String)>> {
        let table = &entry[key];
        ensure!(
            table.is_null() || table.is_object(),
            r#"{key:?} must be an object, like {{"NAME": "value"}}"#
        );
        let usage = VariableUse::Value;
        let reader = Reader { usage, ..*self };
        let pairs = table.as_object().into_iter().flatten();
        pairs
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| Ok((name.clone(), reader.text(value)?)))
            .collect::<anyhow::Result<_>>()
            .with_context(|| format!("in {key:?}"))
    }

    fn text(&self, value: &Value) -> anyhow::Result<String> {
        match value {
            Value::String(text) => self.expand(text),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => bail!("a string is expected"),
        }
    }

    /// Replaces each `${…}` once: a value that holds one stays as it is.
    fn expand(&self, mut rest: &str) -> anyhow::Result<String> {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            expanded += before;
            expanded += &self.placeholder(inside)?;
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn placeholder(&self, inside: &str) -> anyhow::Result<String> {
        if let Some(id) = inside.strip_prefix("input:") {
            return self.input(id);
        }
        let reference = inside.strip_prefix("env:").unwrap_or(inside);
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default)));
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let basename = self.folder.file_name().unwrap_or_default();
        Ok(match inside {
            "workspaceFolder" | "workspaceRoot" | "cwd" => self.folder.display().to_string(),
            "workspaceFolderBasename" => basename.display().to_string(),
            "userHome" => process::expand_home("~"),
            "pathSeparator" | "/" => std::path::MAIN_SEPARATOR.to_string(),
            // Such as `${1}` in a script for `sh -c`.
            _ if !is_name => format!("${{{inside}}}"),
            _ => (self.variable)(name, self.usage)?
                .filter(|value| !value.is_empty() || default.is_none())
                .or(default.map(str::to_owned))
                .ok_or_else(|| {
                    anyhow!("the variable {name} is not set; set it, or write ${{{name}:-default}}")
                })?,
        })
    }

    /// VS Code would ask for this value. Here `api-key` comes from the variable `API_KEY`.
    fn input(&self, id: &str) -> anyhow::Result<String> {
        let name = id
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            .to_ascii_uppercase();
        let declared = [&self.file["inputs"], &self.file["mcp"]["inputs"]];
        let mut declared = declared.into_iter().filter_map(Value::as_array).flatten();
        let default = declared
            .find(|input| input["id"] == id)
            .and_then(|input| input["default"].as_str());
        (self.variable)(&name, self.usage)?
            .or(default.map(str::to_owned))
            .ok_or_else(|| anyhow!("${{input:{id}}} is a value that VS Code asks for; set the variable {name} to it"))
    }
}

fn read_env_file(path: &Path) -> anyhow::Result<Vec<(String, String)>> {
    let text = text::decode(&std::fs::read(path)?)?;
    let mut lines = text.lines().filter_map(|line| line.split_once('='));
    let pairs = dotenvy::from_read_iter(text.as_bytes()).filter_map(|pair| match pair {
        // Editors take an unquoted space or backslash as it stands. The error holds only the value.
        Err(dotenvy::Error::LineParse(value, _)) => lines
            .find(|(_, written)| written.trim() == value.trim())
            .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())),
        pair => pair.ok(),
    });
    Ok(pairs.collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_in(folder: &Path, text: &str) -> anyhow::Result<Vec<ServerConfig>> {
        parse_config(text, folder, &|name, _| {
            Ok(match name {
                "GIVEN" | "API_KEY" => Some("yes".to_owned()),
                "EMPTY" => Some(String::new()),
                "NESTED" => Some("${GIVEN}".to_owned()),
                _ => None,
            })
        })
    }

    fn parse(text: &str) -> anyhow::Result<Vec<ServerConfig>> {
        parse_in(Path::new("/project"), text)
    }

    fn launch(mut servers: Vec<ServerConfig>) -> Launch {
        match (servers.remove(0).address, servers.len()) {
            (Address::Stdio(launch), 0) => launch,
            _ => panic!("not one stdio server"),
        }
    }

    fn one(entry: Value) -> String {
        json!({"mcpServers": {"s": entry}}).to_string()
    }

    #[test]
    fn every_dialect_gives_the_same_server() {
        for text in [
            r#"{"mcpServers": {"s": {"command": "npx", "args": ["-y", "p"]}}, "theme": "dark"}"#,
            "{ // mine\r\n\"servers\": {\"s\": {\"type\": \"stdio\", /* ! */ \"command\": \"npx\",\r\n\"args\": [\"-y\", \"p\",],},},}",
            r#"{"mcp": {"servers": {"s": {"command": "npx -y p", "env": null}}}}"#,
            r#"{"mcpServers": {"off": {"command": "${UNSET}", "disabled": true},
                "s": {"command": "npx -y", "args": ["p"], "autoApprove": []}}}"#,
        ] {
            let launch = launch(parse(text).unwrap());
            assert_eq!(launch.program, "npx", "{text}");
            assert_eq!(launch.args, ["-y", "p"], "{text}");
        }
    }

    #[test]
    fn placeholders_are_replaced_once() {
        for (written, meant) in [
            ("${GIVEN}/${env:GIVEN}", "yes/yes"),
            ("${UNSET:-a:b}${EMPTY:-c}${EMPTY}", "a:bc"),
            ("${NESTED}", "${GIVEN}"),
            ("${workspaceFolder}", "/project"),
            ("${input:api-key}", "yes"),
            ("$GIVEN ${1} ${open", "$GIVEN ${1} ${open"),
        ] {
            let text = one(json!({"command": "x", "args": [written]}));
            assert_eq!(launch(parse(&text).unwrap()).args, [meant]);
        }
    }

    #[test]
    fn a_path_with_spaces_is_one_program() {
        for program in [r"C:\Program Files\nodejs\npx.cmd", "/My Apps/server"] {
            let text = one(json!({"command": program}));
            assert_eq!(launch(parse(&text).unwrap()).program, program);
        }
    }

    #[test]
    fn a_file_of_variables_is_read_as_windows_saves_it() {
        let folder = tempfile::tempdir().unwrap();
        let saved = "\u{feff}A=1\r\n# note\r\nB=C:\\My Files\r\nC=\"x y\"\r\n";
        std::fs::write(folder.path().join("vars"), saved).unwrap();
        let text = one(json!({"command": "x", "envFile": "vars"}));
        let read = launch(parse_in(folder.path(), &text).unwrap()).file_env;
        assert_eq!(
            json!(read),
            json!([["A", "1"], ["B", r"C:\My Files"], ["C", "x y"]])
        );
    }

    #[test]
    fn a_fault_is_named() {
        for (text, cause) in [
            ("{\n\"servers\": {".to_owned(), "line 2"),
            (r#"{"mcpservers": {}}"#.to_owned(), "mcpServers"),
            (r#"{"cwd": "C:\Users"}"#.to_owned(), r"\\ for each \"),
            ("[".repeat(100_000), "not valid JSON"),
            (one(json!({"comand": "x"})), "`s`: it needs a \"command\""),
            (one(json!({"command": "x", "args": "y"})), "list"),
            (one(json!({"command": "${UNSET}"})), "UNSET is not set"),
            (one(json!({"url": "${input:my-url}"})), "MY_URL"),
            (
                one(json!({"url": "http://h", "headers": {"A": "b\nc"}})),
                "header \"A\"",
            ),
        ] {
            let error = format!("{:#}", parse(&text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn no_damage_to_a_file_causes_a_panic() {
        let whole = one(json!({"command": "a '天' b", "args": ["${A:-气}"], "env": {"A": 1}}));
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..2000 {
            let kept = whole.chars().filter(|_| random.u8(..) > 4);
            read += usize::from(parse(&kept.collect::<String>()).is_ok());
        }
        assert!((1..2000).contains(&read));
    }
}
