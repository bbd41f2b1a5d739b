//! What another program's configuration file says that a server's tools may not do.
//!
//! What grants something, such as `autoApprove`, is ignored. What restricts is honoured, or else refused by name.

use anyhow::{Context, bail};
use globset::{Glob, GlobMatcher};
use serde_json::Value;

const INCLUDING: [&str; 5] = [
    "includeTools",
    "enabled_tools",
    "allowedTools",
    "allowed_tools",
    "tools",
];
const EXCLUDING: [&str; 5] = [
    "excludeTools",
    "disabled_tools",
    "disabledTools",
    "blockedTools",
    "deniedTools",
];
/// Keys with a restricting word in their name that are understood elsewhere, or that only grant.
const KNOWN: [&str; 5] = [
    "disabled",
    "enabled",
    "autoApprove",
    "alwaysAllow",
    "default_tools_approval_mode",
];
const RESTRICTING_WORDS: &str = "allow approv block confirm deni deny disable exclude filter include only permission restrict sandbox";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Usual,
    /// It asks even if it is read-only.
    Asks,
    Hidden,
}

#[derive(Clone, Default)]
pub(super) struct Restrictions {
    /// A tool must match one glob of each list.
    includes: Vec<Vec<GlobMatcher>>,
    /// What goes before a tool's name, the glob for the two, and the access. The last match counts.
    rules: Vec<(String, GlobMatcher, Access)>,
}

impl Restrictions {
    pub fn read(file: &Value, name: &str, entry: &Value) -> anyhow::Result<Self> {
        let mut read = Self::default();
        read.of_opencode(file, name)?;
        read.of_entry(entry)?;
        // Gemini CLI has spelt a tool in three ways, and Claude Code has a fourth.
        let denied = [
            &file["excludeTools"],
            &file["tools"]["exclude"],
            &file["permissions"]["deny"],
        ];
        for (list, access) in [(&file["permissions"]["ask"], Access::Asks)]
            .into_iter()
            .chain(denied.map(|it| (it, Access::Hidden)))
        {
            for tool in strings(list).filter(|tool| !tool.contains('(')) {
                let tool = if tool == format!("mcp__{name}") {
                    "*"
                } else {
                    tool
                };
                for prefix in [
                    String::new(),
                    format!("{name}__"),
                    format!("mcp_{name}_"),
                    format!("mcp__{name}__"),
                ] {
                    read.add(&prefix, tool, access)?;
                }
            }
        }
        read.of_zed(&file["agent"], name)?;
        Ok(read)
    }

    pub fn access(&self, tool: &str) -> Access {
        if !self
            .includes
            .iter()
            .all(|list| list.iter().any(|glob| glob.is_match(tool)))
        {
            return Access::Hidden;
        }
        let last = self
            .rules
            .iter()
            .rfind(|(prefix, glob, _)| glob.is_match(format!("{prefix}{tool}")));
        last.map_or(Access::Usual, |(.., access)| *access)
    }

    fn add(&mut self, prefix: &str, tools: &str, access: Access) -> anyhow::Result<()> {
        // A later "asks" must not bring back what an earlier list has hidden.
        let first_hidden = self.rules.iter().position(|(.., it)| *it == Access::Hidden);
        let at = first_hidden
            .filter(|_| access == Access::Asks)
            .unwrap_or(self.rules.len());
        self.rules
            .insert(at, (prefix.to_owned(), glob(tools)?, access));
        Ok(())
    }

    fn of_entry(&mut self, entry: &Value) -> anyhow::Result<()> {
        let asks = |mode: &Value| mode.as_str().is_some_and(|mode| mode == "prompt");
        if asks(&entry["default_tools_approval_mode"]) {
            self.add("", "*", Access::Asks)?;
        }
        for (key, value) in entry.as_object().into_iter().flatten() {
            let is_set = !(value.is_null()
                || *value == false
                || value.as_array().is_some_and(Vec::is_empty));
            let restricts = RESTRICTING_WORDS
                .split(' ')
                .any(|word| key.to_lowercase().contains(word));
            let is_list = value
                .as_array()
                .is_some_and(|list| list.iter().all(Value::is_string));
            // Gemini CLI lets a name be followed by its arguments.
            let mut names = strings(value).map(|tool| tool.split('(').next().unwrap_or(tool));
            match key.as_str() {
                key if is_list && INCLUDING.contains(&key) => self
                    .includes
                    .push(names.map(glob).collect::<Result<_, _>>()?),
                key if is_list && EXCLUDING.contains(&key) => {
                    names.try_for_each(|tool| self.add("", tool, Access::Hidden))?
                }
                "tools" if let Some(tools) = value.as_object() => {
                    for (tool, settings) in tools {
                        if *settings == false || settings["enabled"] == false {
                            self.add("", tool, Access::Hidden)?;
                        } else if asks(&settings["approval_mode"]) {
                            self.add("", tool, Access::Asks)?;
                        }
                    }
                }
                key if is_set
                    && (restricts || INCLUDING.contains(&key))
                    && !KNOWN.contains(&key) =>
                {
                    bail!(
                        "{key:?} seems to restrict it in a way that agent cannot honour; remove it, and use --deny"
                    )
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Its rules are about `SERVER_TOOL`, and a later one beats an earlier.
    fn of_opencode(&mut self, file: &Value, name: &str) -> anyhow::Result<()> {
        let all = serde_json::json!({"*": file["permission"]});
        let permission = if file["permission"].is_string() {
            &all
        } else {
            &file["permission"]
        };
        for (tools, rule) in [&file["tools"], permission]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten()
        {
            let rule = rule.get("*").unwrap_or(rule);
            let access = match rule.as_str() {
                Some("ask") => Access::Asks,
                _ if *rule == false || rule == "deny" => Access::Hidden,
                _ if *rule == true || rule == "allow" => Access::Usual,
                _ => continue,
            };
            self.rules.push((format!("{name}_"), glob(tools)?, access));
        }
        Ok(())
    }

    fn of_zed(&mut self, agent: &Value, name: &str) -> anyhow::Result<()> {
        let profile = &agent["profiles"][agent["default_profile"].as_str().unwrap_or("write")];
        let tools = profile["context_servers"][name]["tools"]
            .as_object()
            .into_iter()
            .flatten();
        let (on, off): (Vec<_>, Vec<_>) = tools.partition(|(_, is_on)| **is_on == true);
        if profile["enable_all_context_servers"] == false {
            self.includes.push(
                on.iter()
                    .map(|(tool, _)| glob(tool))
                    .collect::<Result<_, _>>()?,
            );
        }
        off.iter()
            .try_for_each(|(tool, _)| self.add("", tool, Access::Hidden))?;
        for (tool, rule) in agent["tool_permissions"]["tools"]
            .as_object()
            .into_iter()
            .flatten()
        {
            match rule["default"].as_str() {
                Some("deny") => self.add(&format!("mcp:{name}:"), tool, Access::Hidden)?,
                Some("confirm") => self.add(&format!("mcp:{name}:"), tool, Access::Asks)?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether the file turns the whole server off.
pub(super) fn is_disabled(file: &Value, name: &str, entry: &Value) -> bool {
    let names = |list: &Value| strings(list).any(|it| it == name);
    let allowed = [&file["mcp"]["allowed"], &file["allowMCPServers"]];
    let excluded = [
        &file["mcp"]["excluded"],
        &file["excludeMCPServers"],
        &file["disabledMcpjsonServers"],
    ];
    entry["disabled"] == true
        || entry["enabled"] == false
        || allowed
            .into_iter()
            .any(|list| list.is_array() && !names(list))
        || excluded.into_iter().any(names)
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

fn glob(text: &str) -> anyhow::Result<GlobMatcher> {
    Ok(Glob::new(text)
        .with_context(|| format!("{text:?} is no name of a tool"))?
        .compile_matcher())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_programs_way_to_hide_a_tool_hides_it_and_no_other() {
        let zed =
            json!({"profiles": {"write": {"context_servers": {"s": {"tools": {"drop": false}}}}}});
        for (file, entry) in [
            (
                json!({}),
                json!({"includeTools": ["read(path)"], "autoApprove": ["drop"]}),
            ),
            (
                json!({}),
                json!({"disabled_tools": ["drop"], "tools": ["*"]}),
            ),
            (json!({}), json!({"tools": {"drop": {"enabled": false}}})),
            (json!({"tools": {"s_*": false, "s_read": true}}), json!({})),
            (
                json!({"permission": {"s_dr*": "deny", "bash": {"rm *": "deny"}}}),
                json!({}),
            ),
            (
                json!({"tools": {"exclude": ["s__drop", "run_shell_command(rm)"]}}),
                json!({}),
            ),
            (
                json!({"permissions": {"deny": ["mcp__s__drop"], "ask": ["mcp__s__drop"]}}),
                json!({}),
            ),
            (json!({"agent": zed}), json!({})),
        ] {
            let read = Restrictions::read(&file, "s", &entry).unwrap();
            assert_eq!(
                ["read", "drop"].map(|it| read.access(it)),
                [Access::Usual, Access::Hidden],
                "{file} {entry}"
            );
        }
    }

    #[test]
    fn a_restriction_that_is_not_understood_is_refused_by_name() {
        for (key, value) in [
            ("sandboxEnabled", json!(true)),
            ("excludeTools", json!("drop")),
        ] {
            let error = Restrictions::read(&json!({}), "s", &json!({key: value}))
                .err()
                .unwrap();
            assert!(error.to_string().contains(key));
        }
        assert!(is_disabled(
            &json!({"mcp": {"allowed": ["other"]}}),
            "s",
            &json!({})
        ));
    }
}
