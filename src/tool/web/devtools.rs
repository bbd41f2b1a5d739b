//! Chromium's DevTools protocol over a pipe: JSON messages, each ended by a zero byte.

use anyhow::{Context, bail};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

const MESSAGE_BYTES: usize = 64 << 20;

pub(super) struct DevTools {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// The part of a message that has come, so that waiting for one can be given up.
    partial: Vec<u8>,
    sent: u64,
    /// The tab that commands go to, once there is one.
    pub session: Option<Value>,
}

impl DevTools {
    pub fn new(input: ChildStdin, output: ChildStdout) -> Self {
        Self {
            input,
            output: BufReader::new(output),
            partial: Vec::new(),
            sent: 0,
            session: None,
        }
    }

    pub async fn call(&mut self, method: &str, parameters: Value) -> anyhow::Result<Value> {
        let id = self.send(method, parameters).await?;
        let mut reply = self.until(|message| message["id"] == id).await?;
        match reply["error"]["message"].as_str() {
            Some(error) => bail!("{method}: {error}"),
            None => Ok(reply["result"].take()),
        }
    }

    /// The next message that is `wanted`.
    pub async fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> anyhow::Result<Value> {
        loop {
            let room = MESSAGE_BYTES.saturating_sub(self.partial.len()) as u64;
            (&mut self.output)
                .take(room)
                .read_until(0, &mut self.partial)
                .await?;
            let bytes = std::mem::take(&mut self.partial);
            let json = bytes
                .strip_suffix(&[0])
                .context("it ended, or the page is too large")?;
            let message = serde_json::from_slice(json)?;
            if wanted(&message) {
                return Ok(message);
            }
            // An `alert` would hold the page for ever.
            if message["method"] == "Page.javascriptDialogOpening" {
                self.send("Page.handleJavaScriptDialog", json!({"accept": false}))
                    .await?;
            }
        }
    }

    async fn send(&mut self, method: &str, parameters: Value) -> anyhow::Result<u64> {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.input
            .write_all(format!("{message}\0").as_bytes())
            .await
            .context("it ended")?;
        Ok(self.sent)
    }
}
