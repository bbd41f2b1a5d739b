//! Keeping a server that floods us with messages from filling memory.
//!
//! rmcp starts a task for each request and notification as fast as they come, and queues every
//! reply, even to a server that is not reading.

use std::sync::Arc;

use futures_util::FutureExt;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;

/// While this many replies wait for the server to take them, its requests are ignored. To stop
/// reading instead would deadlock with a server that writes all it has before it reads.
const MOST_UNSENT: usize = 16;

pub(super) struct Throttled<T> {
    transport: T,
    /// Each unsent reply holds a clone.
    unsent: Arc<()>,
}

impl<T> Throttled<T> {
    pub fn new(transport: T) -> Self {
        let unsent = Arc::default();
        Self { transport, unsent }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Throttled<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let is_reply = matches!(
            message,
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)
        );
        let unsent = is_reply.then(|| self.unsent.clone());
        self.transport.send(message).inspect(|_| drop(unsent))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            // Lets the task for the last message run before another is started.
            tokio::task::yield_now().await;
            match self.transport.receive().await? {
                JsonRpcMessage::Request(_) if Arc::strong_count(&self.unsent) > MOST_UNSENT => {}
                message => return Some(message),
            }
        }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}
