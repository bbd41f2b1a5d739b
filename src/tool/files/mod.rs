//! The file tools. `permission::paths` says where they may go, and `undo` does their writing.

mod browse;
mod call;
mod edit;
mod encoding;

use std::fs;
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, anyhow, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use self::call::Call;
use super::page::whole_or_page;
use super::{Context, Tool, ToolSpec};
use crate::lock::lock;
use crate::permission::Effect::{ReadOnly, Undoable};
use crate::permission::paths::Folder;
use crate::text::counted;
use crate::undo::disk;

pub(crate) fn tools(folder: Arc<Folder>) -> Vec<Arc<dyn Tool>> {
    let text = || json!({"type": "string"});
    let read_file = ToolSpec::new("read_file", "Read a text file.", ReadOnly)
        .required("path", text())
        .optional("start", json!({"type": "integer", "minimum": 0}));
    let about = "Save text to a file, replacing it. Use a relative path.";
    let write_file = ToolSpec::new("write_file", about, Undoable)
        .required("path", text())
        .required("content", text());
    let about = "Replace the one exact occurrence of old in a file with new.";
    let edit_file = ToolSpec::new("edit_file", about, Undoable)
        .required("path", text())
        .required("old", text())
        .required("new", text());
    let about = "List the files in a folder.";
    let list_files = ToolSpec::new("list_files", about, ReadOnly).optional("path", text());
    let about = "Find lines in files that match a regex.";
    let search_files = ToolSpec::new("search_files", about, ReadOnly)
        .required("pattern", text())
        .optional("path", text());
    let tool = |spec, run| -> Arc<dyn Tool> {
        let folder = folder.clone();
        Arc::new(FileTool { spec, folder, run })
    };
    vec![
        tool(read_file, read as Run),
        tool(edit_file, edit),
        tool(list_files, browse::list),
        tool(search_files, browse::search),
        tool(write_file, write),
    ]
}

type Run = fn(&Call) -> anyhow::Result<String>;

struct FileTool {
    spec: ToolSpec,
    folder: Arc<Folder>,
    run: Run,
}

#[async_trait]
impl Tool for FileTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Value, context: &Context) -> anyhow::Result<String> {
        let (caller, _waiting) = oneshot::channel();
        let call = Call {
            folder: self.folder.clone(),
            arguments,
            context: context.clone(),
            caller,
        };
        let run = self.run;
        tokio::task::spawn_blocking(move || run(&call)).await?
    }
}

fn read(call: &Call) -> anyhow::Result<String> {
    let name = call.text("path");
    let path = call.folder.readable(name)?;
    if path.is_dir() {
        let listing = browse::list(call)?;
        return Ok(format!("This is a folder, not a file. In it:\n{listing}"));
    }
    let unreadable = || format!("cannot read {name}");
    let bytes = disk::read(&path).with_context(unreadable)?;
    let bytes = bytes.ok_or_else(|| browse::missing(call))?;
    let text = encoding::to_lf(&encoding::decode(&bytes).with_context(unreadable)?);
    if text.is_empty() {
        return Ok(format!("{name} is empty."));
    }
    let start = call.arguments["start"].as_f64().unwrap_or_default() as usize;
    let limit = call.context.page_chars;
    whole_or_page(&text, start, limit, "call read_file again")
}

fn write(call: &Call) -> anyhow::Result<String> {
    let content = call.text("content");
    change(call, |before| {
        let size = counted(content.chars().count(), "character");
        let report = format!("Wrote {size} to {}.", call.text("path"));
        let Some(before) = before else {
            return Ok((content.into(), report));
        };
        let Ok(old) = encoding::decode(before) else {
            return Ok((content.into(), report + " It was not UTF-8, and now is."));
        };
        let text = match encoding::line_ending(&old) {
            Some(ending) => encoding::to_lf(content).replace('\n', ending),
            None => content.to_owned(),
        };
        Ok((encoding::encode_like(before, &text), report))
    })
}

fn edit(call: &Call) -> anyhow::Result<String> {
    change(call, |before| {
        let before = before.ok_or_else(|| match call.text("old") {
            "" => anyhow!("it does not exist. To make it, call write_file with path and content"),
            _ => browse::missing(call),
        })?;
        let text = encoding::decode(before)?;
        let (text, line) = edit::replace(&text, call.text("old"), call.text("new"))?;
        let report = format!("Edited {} at line {line}.", call.text("path"));
        Ok((encoding::encode_like(before, &text), report))
    })
}

/// Gives a file the content that `make` derives from its present one, and returns its report.
fn change(
    call: &Call,
    make: impl FnOnce(Option<&[u8]>) -> anyhow::Result<(Vec<u8>, String)>,
) -> anyhow::Result<String> {
    // Tasks that edit one file at once must each see the other's edit.
    static WRITING: Mutex<()> = Mutex::new(());
    let name = call.text("path");
    ensure!(
        !name.trim().is_empty() && !name.ends_with('/'),
        "path must name a file, such as \"notes.md\"; its folders are made as needed"
    );
    let path = call.folder.writable(name)?;
    let _writing = lock(&WRITING);
    let attempt = || {
        ensure!(!call.caller.is_closed(), "the call was abandoned");
        let before = disk::read(&path)?;
        // Renaming over a read-only file would succeed.
        let read_only = fs::metadata(&path).is_ok_and(|file| file.permissions().readonly());
        ensure!(!read_only, "it is read-only");
        let (after, report) = make(before.as_deref())?;
        disk::check_size(after.len() as u64, "would be")?;
        let journal = &call.context.journal;
        journal.write(&call.folder, &path, before.as_deref(), &after)?;
        Ok(report)
    };
    attempt().map_err(|why| anyhow!("{name} was not written: {why:#}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::Home;
    use crate::tool::calculator::Calculator;
    use crate::tool::clock::Clock;

    #[test]
    fn the_tools_sent_with_every_request_stay_small() {
        let folder = Folder::new(".".as_ref(), &Home::under("home".as_ref())).unwrap();
        let mut tools = tools(Arc::new(folder));
        tools.push(Arc::new(Calculator::new()));
        tools.push(Arc::new(Clock::new()));
        let specs = tools.iter().map(|tool| tool.spec());
        let sent = specs.map(|spec| json!({"type": "function", "function": spec}));
        let bytes = Value::from_iter(sent).to_string().len();
        assert!(bytes < 1800, "{bytes}");
    }
}
