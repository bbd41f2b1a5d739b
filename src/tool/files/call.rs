//! One call of a file tool, as the thread that serves it sees it.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::bail;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::permission::paths::Folder;
use crate::tool::Context;

pub(super) struct Call {
    pub folder: Arc<Folder>,
    pub arguments: Value,
    pub context: Context,
    /// Closes when the call times out or the run ends.
    pub caller: watch::Sender<()>,
}

impl Call {
    /// Has a thread do `work`, since files may be slow.
    pub async fn run<T: Send + 'static>(
        (folder, arguments, context): (Arc<Folder>, Value, Context),
        writes: bool,
        work: impl FnOnce(&Self) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let (working, finished) = mpsc::channel::<()>();
        let _write = writes.then(|| AwaitOnDrop(finished));
        // This is dropped first, so a write that has not begun is given up and not waited for.
        let (caller, _waiting) = watch::channel(());
        let call = Self {
            folder,
            arguments,
            context,
            caller,
        };
        let work = move || {
            let _working = working;
            work(&call)
        };
        tokio::task::spawn_blocking(work).await?
    }

    /// An argument that was left out is empty.
    pub fn text(&self, name: &str) -> &str {
        self.arguments[name].as_str().unwrap_or_default()
    }

    /// An argument that was left out is 0. JSON Schema counts 2.0 as an integer.
    pub fn number(&self, name: &str) -> usize {
        self.arguments[name].as_f64().unwrap_or_default() as usize
    }

    /// Waits for `work`, which is dropped if the call is abandoned.
    pub fn wait<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        Handle::current().block_on(async {
            tokio::select! {
                output = work => output,
                () = self.caller.closed() => bail!("the call was abandoned"),
            }
        })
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
