//! One call of a file tool, as the thread that serves it sees it.

use std::sync::Arc;

use crate::permission::paths::Folder;
use crate::tool::Context;

pub(super) struct Call {
    pub folder: Arc<Folder>,
    pub arguments: serde_json::Value,
    pub context: Context,
    /// Closes when the call times out or the run ends.
    pub caller: tokio::sync::oneshot::Sender<()>,
}

impl Call {
    /// An argument that was left out is empty.
    pub fn text(&self, name: &str) -> &str {
        self.arguments[name].as_str().unwrap_or_default()
    }
}
