//! `agent tools`: what a run with these settings would be offered.

use serde::Serialize;
use serde_json::Value;

use super::kit::Kit;
use super::signals::Signals;
use crate::agent::delegate;
use crate::failure::Failure;
use crate::output::{self, approve, json};
use crate::permission::Ruling;
use crate::settings::Settings;
use crate::text::brief;
use crate::tool::ToolSpec;
use crate::tool::toolbox::Toolbox;

#[derive(Serialize)]
pub(super) struct Listed {
    name: String,
    source: String,
    permission: &'static str,
    description: String,
    parameters: Value,
}

pub(crate) async fn run(settings: &Settings) -> Result<(), Failure> {
    let (mut signals, warnings) = (Signals::listen()?, output::warnings());
    let kit = Kit::built_in(settings, approve::user(settings)).map_err(Failure::settings)?;
    let kit = signals
        .unless(kit.with_own(settings, false, &warnings))
        .await?
        .map_err(Failure::settings)?;
    let tools = offered(&kit.toolbox, settings);
    kit.servers.shutdown().await;
    output::out(&json::listing(&tools, settings.format, table))
}

pub(super) fn offered(toolbox: &Toolbox, settings: &Settings) -> Vec<Listed> {
    let delegate = delegate::spec(
        settings
            .team()
            .map(|(name, description, _)| (name, description)),
    );
    let specs = toolbox
        .available()
        .into_iter()
        .map(|tool| tool.spec().clone())
        .chain(delegate);
    let listed = |ToolSpec {
                      name,
                      description,
                      parameters,
                      effect,
                      source,
                      ..
                  }| {
        let permission = match toolbox.policy.rule(&name, effect) {
            Ruling::Run => "runs",
            Ruling::Ask => "asks",
            Ruling::Withdrawn => return None,
        };
        Some(Listed {
            name,
            source,
            permission,
            description,
            parameters,
        })
    };
    specs.filter_map(listed).collect()
}

pub(super) fn table(tools: &[Listed]) -> String {
    let row = |tool: &Listed| {
        [
            tool.name.clone(),
            tool.source.clone(),
            tool.permission.to_owned(),
            brief(&tool.description, 50),
        ]
    };
    output::table(&tools.iter().map(row).collect::<Vec<_>>())
}
