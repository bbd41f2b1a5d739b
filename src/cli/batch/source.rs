//! Which kind of file holds the tasks, and its rows.

use std::fs::File;
use std::io::{Read, stdin};
use std::path::Path;

use anyhow::Result;

use super::lines::{Line, lines};
use super::row::{Row, fold};
use super::table;
use super::template::Template;
use crate::output;
use crate::text::counted;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum Kind {
    /// One task a line
    Text,
    /// One object a line: {"id"?, "input", "system"?}
    Jsonl,
    /// A table with a header, whatever separates its cells
    #[value(alias = "tsv")]
    Csv,
}

pub(super) fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// Hands each row that is not blank to `take`.
pub(super) fn read(
    path: &Path,
    kind: Option<Kind>,
    template: Option<&Template>,
    mut take: impl FnMut(Row) -> Result<()>,
) -> Result<()> {
    let source: Box<dyn Read> = match is_standard_stream(path) {
        true => Box::new(stdin()),
        false => Box::new(File::open(path)?),
    };
    let mut lines = lines(source);
    let filled = |line: &Result<Line>| !line.as_ref().is_ok_and(Line::is_blank);
    let Some(first) = lines.find(filled).transpose()? else {
        return Ok(());
    };
    let wanted = template.map_or(vec!["input"], Template::fields);
    let kind = kind.unwrap_or_else(|| guess(path, &first, &wanted));
    let lines = [Ok(first)].into_iter().chain(lines);
    match kind {
        Kind::Text => lines
            .filter(filled)
            .try_for_each(|line| take(Row::from_text(line?))),
        Kind::Jsonl => lines
            .filter(filled)
            .try_for_each(|line| take(Row::from_json(&line?, template.is_some())?)),
        Kind::Csv => {
            let titles = table::read(lines, &wanted, take)?;
            if titles > 0 {
                let titles = counted(titles, "row");
                output::warn(&format!("passed over {titles} above the header"));
            }
            Ok(())
        }
    }
}

/// By the name. A pipe has none, so there the first line counts too.
fn guess(path: &Path, first: &Line, wanted: &[&str]) -> Kind {
    let extension = path.extension().map(|name| name.to_ascii_lowercase());
    let object = Row::from_json(first, true).ok();
    let is_task = object.as_ref().is_some_and(|row| row.get("input").is_ok());
    match extension.as_ref().and_then(|name| name.to_str()) {
        Some("jsonl" | "ndjson" | "json") => Kind::Jsonl,
        Some("csv" | "tsv") => Kind::Csv,
        // Lines of text have no other field.
        _ if wanted != ["input"] && object.is_some() => Kind::Jsonl,
        _ if wanted != ["input"] => Kind::Csv,
        None if is_task => Kind::Jsonl,
        _ => {
            let mut cells = first.text.split([',', ';', '\t']);
            if is_task || cells.any(|cell| fold(cell.trim_matches('"')) == "input") {
                let kind = if is_task { "jsonl" } else { "csv" };
                output::warn(&format!(
                    "each line is taken as a task, though this looks like --input-format {kind}"
                ));
            }
            Kind::Text
        }
    }
}
