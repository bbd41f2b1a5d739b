//! The file tools. `permission::paths` says where they may go, and `undo` does their writing.

mod browse;
mod call;
mod edit;
mod write;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use self::call::Call;
use super::page::page;
use super::{Context, Tool, ToolSpec, picture};
use crate::encoding;
use crate::image::Image;
use crate::permission::Effect::{ReadOnly, Undoable};
use crate::permission::paths::Folder;
use crate::text::{brief, fits};
use crate::undo::disk;

pub(crate) fn tools(folder: Arc<Folder>) -> Vec<Arc<dyn Tool>> {
    let text = || json!({"type": "string"});
    let read_file = ToolSpec::new("read_file", "Read a text file or an image.", ReadOnly)
        .required("path", text())
        .optional("start", json!({"type": "integer", "minimum": 0}));
    let about = "Save text to a file, replacing it. Use a relative path.";
    let write_file = ToolSpec::new("write_file", about, Undoable)
        .required("path", text())
        .required("content", text())
        .optional("append", json!({"type": "boolean"}));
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
        tool(edit_file, write::edit),
        tool(list_files, browse::list),
        tool(search_files, browse::search),
        tool(write_file, write::write),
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
        let path = arguments["path"].as_str().unwrap_or_default().trim();
        let next = match self.spec.effect {
            ReadOnly => "Call fetch with it as url",
            _ => "Give a file name, such as \"page.md\"",
        };
        ensure!(
            !path.starts_with("http://") && !path.starts_with("https://"),
            "{} is a URL, not a file. {next}",
            brief(path, 100)
        );
        let (working, finished) = mpsc::channel::<()>();
        let _write = (self.spec.effect == Undoable).then(|| AwaitOnDrop(finished));
        // This is dropped first, so a write that has not begun is given up and not waited for.
        let (caller, _waiting) = oneshot::channel();
        let call = Call {
            folder: self.folder.clone(),
            arguments,
            context: context.clone(),
            caller,
        };
        let run = self.run;
        let work = move || {
            let _working = working;
            run(&call)
        };
        tokio::task::spawn_blocking(work).await?
    }
}

/// Makes a call that a signal or a timeout ends wait for its thread. If the process exited in the
/// middle of a write, the temporary file would stay in the user's folder.
struct AwaitOnDrop(mpsc::Receiver<()>);

impl Drop for AwaitOnDrop {
    fn drop(&mut self) {
        _ = self.0.recv_timeout(Duration::from_secs(10));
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
    // Text comes first, since one that begins with "GIF8" would pass for an image.
    let text = encoding::decode(&bytes);
    if text.is_err()
        && let Some(image) = Image::new(name, &bytes)
    {
        return Ok(picture::attach(image, &call.context));
    }
    let text = encoding::to_lf(&text.with_context(unreadable)?);
    let limit = call.context.page_chars;
    let start = match fits(&text, limit) {
        true => 0,
        false => call.arguments["start"].as_f64().unwrap_or_default() as usize,
    };
    let part = page(&text, start, limit, "call read_file again")?;
    let end = match part.rsplit_once("\n[Characters ") {
        Some((shown, _)) if !text.ends_with(&part) => start + shown.chars().count(),
        _ => usize::MAX,
    };
    call.context.journal.reads.saw(&path, &bytes, start..end);
    Ok(if text.is_empty() {
        format!("{name} is empty.")
    } else {
        part
    })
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
