//! Adding a server to the user's `config.toml`, and removing it, with the rest of the file kept as it is.

use anyhow::{Context, ensure};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::home::{Home, write_private};
use crate::{encoding, text};

const TABLE: &str = "mcp_servers";

pub(crate) fn add(home: &Home, name: &str, entry: Table) -> anyhow::Result<()> {
    edit(home, |servers| {
        ensure!(
            !servers.contains_key(name),
            "there is a server `{name}` already; remove it first"
        );
        servers.insert(name, Item::Table(entry));
        Ok(())
    })
}

pub(crate) fn remove(home: &Home, name: &str) -> anyhow::Result<()> {
    edit(home, |servers| {
        let removed = servers.remove(name);
        removed
            .map(drop)
            .with_context(|| format!("there is no server `{name}`"))
    })
}

fn edit(
    home: &Home,
    change: impl FnOnce(&mut dyn TableLike) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // It may be a link into the user's dotfiles.
    let path = home
        .config_file()
        .canonicalize()
        .unwrap_or(home.config_file());
    let edit = || {
        let bytes = if path.exists() {
            text::read_settings(&path)?
        } else {
            Vec::new()
        };
        let before = text::decode(&bytes)?;
        let mut file: DocumentMut = before.parse().ok().context("it is not valid TOML")?;
        let mut empty = Table::new();
        empty.set_implicit(true);
        let servers = file
            .entry(TABLE)
            .or_insert(Item::Table(empty))
            .as_table_like_mut();
        change(servers.with_context(|| format!("{TABLE} is not a table"))?)?;
        let ending = encoding::line_ending(&before).unwrap_or("\n");
        let after = encoding::to_lf(&file.to_string()).replace('\n', ending);
        anyhow::Ok(write_private(
            &path,
            &encoding::encode_like(&bytes, &after),
        )?)
    };
    edit().with_context(|| path.display().to_string())
}
